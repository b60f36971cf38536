//! Tells systemd how a service is doing. Outside a unit, all of this does nothing.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

pub fn ready() {
    notify(NotifyState::Ready);
}

pub fn stopping() {
    notify(NotifyState::Stopping);
}

/// Reports in for as long as `is_alive` answers, and says yes.
pub async fn feed_watchdog(is_alive: impl AsyncFn() -> bool) -> Infallible {
    let mut micros = 0;
    if sd_notify::watchdog_enabled(false, &mut micros) {
        while is_alive().await {
            notify(NotifyState::Watchdog);
            tokio::time::sleep(Duration::from_micros(micros / 4)).await;
        }
    }
    std::future::pending().await
}
