//! What the admin lets everyone else ask for.

use std::time::Duration;

use crate::error::{RequestError, refuse};

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub priority: Option<i32>,
    pub timeout_ms: Option<u64>,
    /// For all of one owner's uploads that the farm still has.
    pub upload_bytes: Option<u64>,
}

impl Limits {
    /// `timeout_ms` is the longest that the job asks for, in its flags or its files.
    pub fn check_job(&self, priority: i32, timeout_ms: u64) -> Result<(), RequestError> {
        let time = |ms| humantime::format_duration(Duration::from_millis(ms));
        if let Some(limit) = self.priority.filter(|limit| priority > *limit) {
            refuse!(
                Invalid,
                "the priority {priority} is past this farm's `max_priority` of {limit}"
            );
        }
        let Some(limit) = self.timeout_ms.filter(|limit| timeout_ms > *limit) else {
            return Ok(());
        };
        let [asked, limit] = [timeout_ms, limit].map(time);
        refuse!(
            Invalid,
            "the job has a timeout of {asked}, which is past this farm's `max_timeout` of {limit}"
        )
    }
}
