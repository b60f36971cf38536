//! When a sweep is due. Times are milliseconds since 1970.

use chrono::{DateTime, TimeZone};
use chrono_tz::Tz;
use croner::Cron;

const MAX_BYTES: usize = 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ScheduleError {
    #[error("`{0:.80}` is not a cron schedule such as `30 2 * * *`: {1}")]
    Cron(String, String),
    #[error("`{0:.80}` is not a time zone such as `Europe/Oslo`")]
    Zone(String),
}

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: Tz,
}

/// What to do about a sweep whose time has come, or passed.
#[derive(Debug, PartialEq)]
pub struct Due {
    /// Whether a time went by, and its deadline too.
    pub missed: bool,
    pub start: bool,
    pub next: Option<u64>,
}

impl Schedule {
    /// `None` for an empty expression. An empty zone is UTC.
    pub fn parse(expression: &str, zone: &str) -> Result<Option<Self>, ScheduleError> {
        let zone = match zone.trim() {
            "" => Tz::UTC,
            name => Tz::from_str_insensitive(name).map_err(|_| ScheduleError::Zone(name.into()))?,
        };
        if expression.trim().is_empty() {
            return Ok(None);
        }
        let wrong = |cause: String| ScheduleError::Cron(expression.into(), cause);
        if expression.len() > MAX_BYTES {
            return Err(wrong(format!("it is past the limit of {MAX_BYTES} bytes")));
        }
        let cron: Cron = expression
            .trim()
            .parse()
            .map_err(|error: croner::errors::CronError| wrong(error.to_string()))?;
        let schedule = Self { cron, zone };
        schedule.next_after(0).ok_or_else(|| wrong("it never comes".into()))?;
        Ok(Some(schedule))
    }

    /// A time that the clocks skip comes at the moment of the jump. One that they repeat comes once.
    pub fn next_after(&self, time: u64) -> Option<u64> {
        let mut from: DateTime<Tz> = self.zone.timestamp_opt((time / 1000) as i64, 0).single()?;
        // Within a repeated hour the library may answer with that hour's first pass, in the past.
        loop {
            from = self.cron.find_next_occurrence(&from, false).ok()?;
            if from.timestamp_millis() > time as i64 {
                return Some(from.timestamp_millis() as u64);
            }
        }
    }

    /// A run that is late starts as long as its own deadline has not passed. However many times
    /// went by, at most one run makes up for them.
    pub fn catch_up(&self, due: u64, now: u64, deadline_ms: u64) -> Due {
        let still_useful =
            self.next_after(now.saturating_sub(deadline_ms).max(due.saturating_sub(1)));
        let start = still_useful.is_some_and(|time| time <= now);
        Due { missed: now.saturating_sub(due) >= deadline_ms, start, next: self.next_after(now) }
    }
}

#[cfg(test)]
mod tests {
    use farm_model::text::date;

    use super::*;

    const HOUR: u64 = 3_600_000;

    fn at(text: &str) -> u64 {
        DateTime::parse_from_rfc3339(text).unwrap().timestamp_millis() as u64
    }

    fn nightly() -> Schedule {
        Schedule::parse("30 2 * * *", "europe/oslo").unwrap().unwrap()
    }

    fn next_three(from: &str) -> Vec<String> {
        let times = std::iter::successors(Some(at(from)), |time| nightly().next_after(*time));
        times.skip(1).take(3).map(date).collect()
    }

    #[test]
    fn time_that_spring_skips_comes_at_the_jump() {
        assert_eq!(
            next_three("2027-03-26T12:00:00Z"),
            ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        );
    }

    #[test]
    fn time_that_autumn_repeats_comes_once() {
        assert_eq!(
            next_three("2027-10-29T12:00:00Z"),
            ["2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]
        );
        // Also when it is asked in the hour's second pass, as after a restart.
        assert_eq!(next_three("2027-10-31T01:10:00Z")[0], "2027-11-01T01:30:00Z");
    }

    #[test]
    fn late_run_starts_only_within_its_deadline() {
        let due = at("2027-01-10T01:30:00Z");
        let after = |hours| {
            let Due { missed, start, next } = nightly().catch_up(due, due + hours * HOUR, 4 * HOUR);
            (missed, start, (next.unwrap() - due) / HOUR)
        };
        assert_eq!(after(0), (false, true, 24));
        assert_eq!(after(3), (false, true, 24));
        assert_eq!(after(5), (true, false, 24));
        assert_eq!(after(73), (true, true, 96));
    }

    #[test]
    fn mistakes_are_refused() {
        assert_eq!(Schedule::parse("", "Oslo").err(), Some(ScheduleError::Zone("Oslo".into())));
        for expression in ["nightly", "61 2 * * *", "0 0 31 2 *"] {
            assert!(
                matches!(Schedule::parse(expression, ""), Err(ScheduleError::Cron(..))),
                "{expression}"
            );
        }
    }
}
