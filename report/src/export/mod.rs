//! A job as files, in each format that `farm export` and the `Export` call offer.

mod clblast;
mod deqp;
mod gemm;
mod header;
mod junit;
mod kernel;
mod names;
mod steps;
mod suite;
mod summary;
mod t4;
mod tables;
mod trials;
mod tuned;

use farm_expr::describe;
use farm_model::{ClassReport, ExportFormat, Job, JobKind, Task, VerificationLevel};

pub use self::junit::{junit, junit_of_refusal};
pub(crate) use self::kernel::program_file;
pub(crate) use self::names::literal;
pub use self::summary::{markdown, markdown_of_refusal};
pub use self::tables::tests_csv;
use crate::error::Error;
use crate::file::File;
use crate::findings::Finding;
use crate::stored::StoredJob;
use crate::winner::verifications;

pub fn description(format: ExportFormat) -> &'static str {
    match format {
        ExportFormat::Cl => {
            "Each winner as a .cl file that compiles as it is, with its launch sizes. For a capture, also what `farm apply` needs"
        }
        ExportFormat::C => gemm::HEADERS,
        ExportFormat::Library => gemm::LIBRARY,
        ExportFormat::Header => {
            "One C header that picks a valid winner for a device and a problem, and the same as JSON"
        }
        ExportFormat::Clblast => clblast::DATABASE,
        ExportFormat::ClblastOverride => clblast::OVERRIDES,
        ExportFormat::T4 => "All trials, in the autotuning community's T4 format",
        ExportFormat::Markdown => "A conformance or fuzzing job's summary, for a merge request",
        ExportFormat::Suite => "A fuzzing job's findings, as a conformance suite",
        ExportFormat::Csv => "All configurations or tests, as a table",
        ExportFormat::Junit => "A conformance or fuzzing job's tests, as JUnit XML",
        ExportFormat::Deqp => {
            "A conformance or fuzzing job's tests, as deqp-runner's results.csv and failures.csv"
        }
    }
}

/// The formats that have something for a job as it stands.
pub fn formats(job: &Job, task: &Task) -> Vec<ExportFormat> {
    use ExportFormat::*;
    let has_winner =
        job.classes.iter().flat_map(ClassReport::shapes).any(|shape| shape.winner.is_some());
    let libraries = job.classes.iter().filter_map(ClassReport::library_report);
    let mut families = libraries.flat_map(|library| &library.families);
    let has_parameters = has_winner || families.any(|family| !family.parameters.is_empty());
    let has_trials = !job.pruned && crate::job::trials(job) > 0;
    let Some(workload) = farm_blas::workload_of(task) else {
        let suite = (!Finding::all(job).is_empty()).then_some(Suite);
        return suite
            .into_iter()
            .chain([Junit, Csv, Deqp, Markdown].into_iter().filter(|_| has_trials))
            .collect();
    };
    // A library's source is in the job's results.
    let has_source = workload.library().is_none() || !job.pruned;
    let mut formats = Vec::from_iter((has_winner && has_source).then_some(Cl));
    formats.extend(workload.formats().iter().filter(|_| has_parameters));
    formats.extend([T4, Csv].into_iter().filter(|_| has_trials));
    formats
}

/// Whether the results must come with their attempts' logs.
pub fn needs_logs(format: ExportFormat) -> bool {
    format == ExportFormat::Junit
}

/// At least one file. `on_note` hears of what is left out.
pub fn files(
    stored: &StoredJob,
    format: ExportFormat,
    mut on_note: impl FnMut(String),
) -> Result<Vec<File>, Error> {
    let job = &stored.job;
    let mut files = Vec::new();
    for class in &job.classes {
        // CLBlast's database has no place for a record, and a refutation must not be missed.
        let is_told =
            |level| format == ExportFormat::Clblast || level == VerificationLevel::Refuted;
        for (shape, record) in verifications(class).filter(|(_, record)| is_told(record.level)) {
            let problem = describe(&shape.problem);
            let record = record.lines().join("; ");
            on_note(format!("the winner for {} {problem}: {record}", class.short_label()));
        }
    }
    match job.kind() {
        Some(JobKind::Fuzzing) if format == ExportFormat::Suite => files = suite::files(job)?,
        Some(JobKind::Conformance | JobKind::Fuzzing) => files = of_tests(stored, format)?,
        _ if format == ExportFormat::Header => files = header::files(stored, &mut on_note)?,
        _ if format == ExportFormat::Library => files = gemm::library(stored, &mut on_note)?,
        _ if format == ExportFormat::Cl
            && matches!(stored.definition.request.task, Task::Capture(_)) =>
        {
            files = tuned::files(stored)?
        }
        Some(JobKind::Tuning) | None => {
            for class in &job.classes {
                let own = of_tuned_class(stored, class, format, &mut on_note)?;
                if own.is_empty() {
                    on_note(format!("nothing to export for {}", class.short_label()));
                }
                files.extend(own);
            }
        }
    }
    match files.is_empty() {
        true if job.pruned => Err(Error::Pruned(job.id.clone())),
        true => Err(Error::NoWinner { job: job.id.clone(), state: job.state }),
        false => Ok(files),
    }
}

fn of_tuned_class(
    stored: &StoredJob,
    class: &ClassReport,
    format: ExportFormat,
    on_note: &mut dyn FnMut(String),
) -> Result<Vec<File>, Error> {
    match format {
        ExportFormat::Cl => kernel::files(stored, class),
        ExportFormat::C => gemm::headers(stored, class),
        ExportFormat::Clblast => clblast::database(stored, class, on_note),
        ExportFormat::ClblastOverride => clblast::overrides(stored, class, on_note),
        // Each is one for all classes.
        ExportFormat::Header | ExportFormat::Library => Ok(Vec::new()),
        ExportFormat::T4 => Ok(t4::files(stored, class)),
        ExportFormat::Csv => tables::configurations_csv(stored, class),
        ExportFormat::Junit | ExportFormat::Deqp | ExportFormat::Markdown => {
            Err(Error::WrongFormat("that format is for conformance jobs".into()))
        }
        ExportFormat::Suite => Err(Error::WrongFormat("that format is for fuzzing jobs".into())),
    }
}

fn of_tests(stored: &StoredJob, format: ExportFormat) -> Result<Vec<File>, Error> {
    use ExportFormat::*;
    let name = names::job_stem(stored);
    match format {
        Junit | Csv | Markdown | Deqp if stored.job.pruned => {
            Err(Error::Pruned(stored.job.id.clone()))
        }
        Junit => Ok(vec![File::new(name + ".xml", junit(stored)?)]),
        Csv => Ok(vec![File::new(name + ".csv", tests_csv(stored)?)]),
        Markdown => Ok(vec![File::new(name + ".md", markdown(stored))]),
        Deqp => {
            let files = stored.job.classes.iter().map(|class| deqp::files(stored, class));
            Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ if stored.job.kind() == Some(JobKind::Fuzzing) => Err(Error::WrongFormat(
            "a fuzzing job is exported with --format suite, junit, csv, deqp or markdown".into(),
        )),
        _ => Err(Error::WrongFormat(
            "a conformance job is exported with --format junit, csv, deqp or markdown".into(),
        )),
    }
}
