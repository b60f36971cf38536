//! Questions that span jobs: what changed, what is still wrong, when it broke, and what is best.

mod best;
mod diffs;
mod nights;
mod reading;
mod review;
mod timelines;

pub use self::best::best;
pub use self::diffs::{changes_since, job_diff, jobs_before};
pub use self::nights::{
    earlier_runs, find_night, judge_night, named_night_diff, next_rechecks, night_report,
    open_problems,
};
pub use self::review::reviewed;
pub use self::timelines::{entry_history, subject_history};

/// How many jobs or nights back a history goes.
const HISTORY_JOBS: usize = 90;
/// How many jobs are searched for those that are wanted.
const JOBS_SEARCHED: usize = 2000;
