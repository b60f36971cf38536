//! Notices when something else has used the device, or slowed it, during a measurement.

mod control;
mod host;

use std::time::{Duration, Instant};

use farm_model::DeviceKind;

use self::control::Control;
use self::host::HostWatch;
pub use self::host::LEAST_WATCH;
use super::nvml::NvidiaCard;
use super::session::Session;
use crate::protocol::{Failure, Measured};
use crate::timing::Sample;

/// A card is looked at this often at most, which takes about a twentieth of its time.
const VERDICT_LASTS: Duration = Duration::from_millis(100);
/// After a second try on a card has not helped, there is none for this long.
const GIVE_UP_FOR: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Watcher {
    control: Control,
    /// Loaded when it is first needed.
    nvml: Option<Option<NvidiaCard>>,
    last_verdict: Option<(Instant, Option<String>)>,
    last_second_try: Option<Instant>,
}

impl Watcher {
    /// Takes series of samples, and takes them again if they were disturbed. `take` is told whether
    /// it makes the second try. `most_threads` says how many of so many cores each can keep busy.
    pub fn measure(
        &mut self,
        session: &Session,
        most_threads: impl Fn(usize) -> Vec<f64>,
        mut take: impl FnMut(bool) -> Result<Vec<Vec<Sample>>, Failure>,
    ) -> Result<Measured, Failure> {
        let mut is_second_try = false;
        loop {
            let watch = Self::begin(session, &most_threads);
            let mut series = take(is_second_try)?;
            let disturbance = self.judge(session, watch, &mut series);
            if is_second_try || disturbance.is_none() || !self.wait_for_second_try(session) {
                return Ok(Measured { series, disturbance });
            }
            is_second_try = true;
        }
    }

    fn begin(session: &Session, most_threads: impl Fn(usize) -> Vec<f64>) -> Option<HostWatch> {
        if session.info.kind != DeviceKind::Cpu {
            return None;
        }
        // A driver may start more threads than this process has cores for.
        let usable = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        let cores = usable.min(session.info.limits.compute_units as usize);
        Some(HostWatch::begin(most_threads(cores)))
    }

    /// What disturbed these series. On a CPU it also takes the waits out of them.
    fn judge(
        &mut self,
        session: &Session,
        watch: Option<HostWatch>,
        series: &mut [Vec<Sample>],
    ) -> Option<String> {
        if let Some(watch) = watch {
            return watch.judge(series);
        }
        if self.last_verdict.as_ref().is_none_or(|(at, _)| at.elapsed() >= VERDICT_LASTS) {
            let nvml = self.nvml.get_or_insert_with(|| NvidiaCard::open(session));
            let of_nvml = nvml.as_ref().and_then(NvidiaCard::disturbance);
            let verdict = of_nvml.or_else(|| self.control.disturbance(session));
            self.last_second_try = self.last_second_try.filter(|_| verdict.is_some());
            self.last_verdict = Some((Instant::now(), verdict));
        }
        self.last_verdict.clone()?.1
    }

    /// Returns false if a second try is not worth making.
    fn wait_for_second_try(&mut self, session: &Session) -> bool {
        if session.info.kind == DeviceKind::Cpu {
            return true;
        }
        if self.last_second_try.is_some_and(|at| at.elapsed() < GIVE_UP_FOR) {
            return false;
        }
        std::thread::sleep(VERDICT_LASTS);
        self.last_second_try = Some(Instant::now());
        true
    }
}
