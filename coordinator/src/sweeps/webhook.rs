//! Tells another service that a run has ended.

use std::time::Duration;

use farm_proto::crypto_provider;
use farm_report::night::NightSummary;
use farm_workload::model::{Delivery, SweepRun};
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

/// Makes one try. The pauses between tries double.
pub async fn deliver(address: &str, run: &SweepRun, dashboard: Option<&String>) -> Delivery {
    let summary = NightSummary::of(run);
    // Chat services show `text`, and read these three characters as markup.
    let text = summary.title().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let body = serde_json::json!({
        "text": text,
        "night": run.night(),
        "clean": summary.is_clean(),
        "url": dashboard.map(|url| format!("{url}sweeps/{}", run.night())),
        "run": SweepRun { webhook: None, ..run.clone() },
    });
    let address = address.to_owned();
    let sent = tokio::task::spawn_blocking(move || {
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider().into());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(ANSWER_WITHIN))
            .max_redirects(0)
            .http_status_as_error(false);
        let answer = config
            .build()
            .new_agent()
            .post(&address)
            .content_type("application/json")
            .send(body.to_string());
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
        Err(cause) => Delivery {
            tries,
            next_try: Some(wall_clock() + (FIRST_RETRY_MS << (tries - 1))),
            outcome: cause,
        },
    }
}
