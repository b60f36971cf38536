//! The lines that open the report of a job of any kind, and of each of its classes.

use farm_model::{ClassReport, Job};
use farm_report::job::duration;

pub fn of_job(job: &Job) -> String {
    let took = duration(job).map_or(String::new(), |took| format!(" after {took}"));
    format!("job {} ({}): {}{took}", job.id.short(), job.name, job.state)
}

pub fn of_class(report @ ClassReport { info, class, .. }: &ClassReport) -> String {
    let name = report.short_label();
    let driver = info.driver_label();
    format!("{name} ({} {driver}), class {}", info.platform, class.of_devices())
}
