//! Times through the jobs that have timed the same work on the same hardware, and their steps.

mod doubt;
mod noise;
mod rechecks;
mod repeats;
mod timed;
mod trend;

pub use self::doubt::{Round, next_round};
pub use self::rechecks::{next_rechecks, timing_in, with_rechecks};
pub use self::repeats::combine;
pub use self::timed::{Timed, describe_step, subject};
pub use self::trend::{Reading, Step, Trend};
