//! Other processes on the cores of a CPU device.

use std::time::{Duration, Instant};

use crate::timing::{Sample, drop_held_up, leave_out_waits, relative_spread, seems_held_up};
use crate::worker::thread_clock::ThreadClock;

/// The host's CPU time is counted in hundredths of a second, so a shorter watch shows nothing.
pub const LEAST_WATCH: Duration = Duration::from_millis(100);
/// With less than this on other processes, a driver's threads were waiting only for each other.
const LEAST_CORES: f64 = 0.25;
/// Without any wait for a core, only times that spread this much are laid to a busy host.
const UNSTEADY_SPREAD: f64 = 0.05;
/// Shorter kernels spread that much on any host.
const SHORTEST_STEADY_MS: f64 = 0.1;

pub struct HostWatch {
    began: Instant,
    others_ms: f64,
    /// How many threads each kernel can keep busy.
    most_threads: Vec<f64>,
}

/// The CPU time of all other processes so far, with what a hypervisor took, and the count of cores.
fn others_ms() -> (f64, usize) {
    let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).map_while(|it| it.parse().ok()).collect();
    let (idle, waiting_for_disk) = (3, 4);
    let busy =
        ticks.iter().enumerate().take(8).filter(|(at, _)| ![idle, waiting_for_disk].contains(at));
    let busy_ms = busy.map(|(_, ticks)| ticks).sum::<f64>() * 1e3
        / rustix::param::clock_ticks_per_second() as f64;
    let cores = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
    (busy_ms - ThreadClock::read().total_ms(), cores)
}

impl HostWatch {
    pub fn begin(most_threads: Vec<f64>) -> Self {
        Self { others_ms: others_ms().0, began: Instant::now(), most_threads }
    }

    pub fn judge(self, series: &mut [Vec<Sample>]) -> Option<String> {
        let (watched, (now_ms, cores)) = (self.began.elapsed(), others_ms());
        let taken = (watched >= LEAST_WATCH)
            .then(|| (now_ms - self.others_ms) / watched.as_secs_f64() / 1e3);
        let busy = |taken: f64| {
            format!("other processes kept {:.1} of {cores} cores busy", taken.min(cores as f64))
        };
        if series.iter().any(|samples| seems_held_up(samples)) {
            let taken = match taken {
                None => return Some("its threads waited for a core".into()),
                Some(taken) => Some(taken).filter(|taken| *taken >= LEAST_CORES)?,
            };
            series
                .iter_mut()
                .zip(self.most_threads)
                .for_each(|(samples, most)| leave_out_waits(samples, most));
            return Some(format!(
                "{}, so this is the CPU time of the kernel's threads",
                busy(taken)
            ));
        }
        series.iter_mut().for_each(drop_held_up);
        let is_unsteady = |samples: &Vec<Sample>| {
            samples.iter().all(|it| it.event_ms > SHORTEST_STEADY_MS)
                && relative_spread(samples) > UNSTEADY_SPREAD
        };
        taken
            .filter(|taken| *taken > 0.45 * cores as f64 && series.iter().all(is_unsteady))
            .map(busy)
    }
}
