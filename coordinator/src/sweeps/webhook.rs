//! Tells another service that a run has ended.

use std::time::Duration;

use farm_model::{Delivery, Sweep, SweepRun, WebhookFormat};
use farm_proto::crypto_provider;
use farm_report::night::NightSummary;
use serde_json::{Value, json};
use ureq::tls::TlsConfig;

use crate::clock::wall_clock;

const MAX_TRIES: u32 = 10;
const FIRST_RETRY_MS: u64 = 1000;
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub fn is_address(text: &str) -> bool {
    let is_web = |uri: ureq::http::Uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some()
    };
    text.parse().is_ok_and(is_web)
}

/// For a sweep that names none.
fn format_for(address: &str) -> WebhookFormat {
    let uri: ureq::http::Uri = address.parse().unwrap_or_default();
    WebhookFormat::of_service(uri.host().unwrap_or_default(), uri.path())
}

fn body(format: WebhookFormat, run: &SweepRun, dashboard: Option<&String>) -> Value {
    let summary = NightSummary::of(run);
    let url = dashboard.map(|url| format!("{url}sweeps/{}", run.night()));
    // Discord takes the least, 2,000 characters.
    let line = format!("{}: {:.1500}", run.night(), summary.line());
    let message = url.iter().fold(line, |line, url| format!("{line}\n{url:.300}"));
    // Slack reads these three characters as markup.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    match format {
        WebhookFormat::Json => json!({
            "text": escaped(&summary.title()),
            "night": run.night(),
            "verdict": summary.verdict(),
            "clean": summary.is_clean(),
            "url": url,
            "run": SweepRun { webhook: None, ..run.clone() },
        }),
        WebhookFormat::Slack | WebhookFormat::Mattermost => json!({ "text": escaped(&message) }),
        WebhookFormat::GoogleChat => json!({ "text": message }),
        WebhookFormat::Discord => {
            json!({ "content": message, "allowed_mentions": { "parse": [] } })
        }
        WebhookFormat::Teams => {
            let block = |text| json!({ "type": "TextBlock", "text": text, "wrap": true });
            let blocks: Vec<_> = message.lines().map(block).collect();
            let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": blocks });
            let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
            json!({ "type": "message", "attachments": [attachment] })
        }
    }
}

/// Makes one try. The pauses between tries double.
pub async fn deliver(sweep: &Sweep, run: &SweepRun, dashboard: Option<&String>) -> Delivery {
    let address = sweep.webhook.clone();
    let named = WebhookFormat::named(&sweep.webhook_format);
    let body = body(named.ok().flatten().unwrap_or_else(|| format_for(&address)), run, dashboard);
    let sent = tokio::task::spawn_blocking(move || {
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider().into());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(ANSWER_WITHIN))
            .max_redirects(0)
            .http_status_as_error(false);
        let request = config.build().new_agent().post(&address);
        let answer = request.content_type("application/json").send(body.to_string());
        match answer.map(|answer| answer.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(format!("HTTP {status}")),
            Err(error) => Err(error.to_string().replace(&address, "the webhook")),
        }
    });
    let tries = run.webhook.as_ref().map_or(0, |delivery| delivery.tries) + 1;
    match sent.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(()) => Delivery { tries, next_try: None, outcome: "delivered".into() },
        Err(cause) if tries >= MAX_TRIES => {
            Delivery { tries, next_try: None, outcome: format!("given up: {cause}") }
        }
        Err(outcome) => {
            let next_try = Some(wall_clock() + (FIRST_RETRY_MS << (tries - 1)));
            Delivery { tries, next_try, outcome }
        }
    }
}
