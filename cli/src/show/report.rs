//! A job's report: each class's winner, and how it got there.

use farm_workload::model::{ClassReport, Job, JobState, Ranked, ShapeReport};
use farm_workload::value::describe;
use serde_json::Value;

use super::{date, milliseconds, table};

const FINALISTS_SHOWN: usize = 5;

pub fn job_json(job: &Job) -> Value {
    let mut json = serde_json::json!(job);
    json["submitted_at"] = date(job.submitted_at).into();
    json["finished_at"] = job.finished_at.map(date).into();
    for (index, class) in job.classes.iter().enumerate() {
        for (shape, report) in class.shapes().iter().enumerate() {
            json["classes"][index]["shapes"][shape]["gain"] = report.gain().into();
        }
    }
    json
}

pub fn job(job: &Job) -> String {
    let took = job.finished_at.map(|end| milliseconds(end.saturating_sub(job.submitted_at) as f64));
    let took = took.map_or(String::new(), |took| format!(" after {took}"));
    let classes: String = match job.kind() == Some(farm_workload::model::JobKind::Conformance) {
        true => (1..).zip(&job.classes).map(|(column, class)| test_report(column, class)).collect(),
        false => job.classes.iter().map(|class| class_report(class, job.state)).collect(),
    };
    format!("job {} ({}): {}{took}{classes}", job.id.short(), job.name, job.state)
}

pub fn counts(class: &ClassReport) -> String {
    let mut counts: Vec<_> = class.counts.iter().collect();
    counts.sort_by_key(|(status, _)| *status != "pass");
    let counts: Vec<_> = counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
    match (counts.is_empty(), class.reused) {
        (true, _) => "no trials".into(),
        (false, 0) => counts.join(", "),
        (false, reused) => format!("{} ({reused} from earlier jobs)", counts.join(", ")),
    }
}

pub fn speed(ranked: &Ranked) -> String {
    let gflops = ranked.gflops.map_or(String::new(), |gflops| format!(", {gflops:.1} GFLOPS"));
    milliseconds(ranked.timing.median_ms) + &gflops
}

/// `column` is the class's number in the matrix that follows.
fn test_report(column: usize, class: &ClassReport) -> String {
    let (info, tests) = (&class.info, class.tests().cloned().unwrap_or_default());
    let mut lines = vec![
        format!(
            "\n\n[{column}] {} ({} {}), class {}",
            info.name, info.platform, info.driver, class.class
        ),
        format!("tests: {}", counts(class)),
    ];
    if !tests.baselines.is_empty() {
        let verdicts = tests.verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}"));
        lines.push(format!("baseline: {}", tests.baselines.join(", ")));
        lines.push(format!("verdicts: {}", verdicts.collect::<Vec<_>>().join(", ")));
    }
    if class.state == JobState::Failed {
        lines.push(format!("FAILED: {}", class.note));
    }
    lines.join("\n    ")
}

fn class_report(class: &ClassReport, job: JobState) -> String {
    let info = &class.info;
    let mut lines = vec![format!("trials: {}", counts(class))];
    match class.state {
        JobState::Failed => lines.push(format!("FAILED: {}", class.note)),
        _ if job == JobState::Paused || class.note.is_empty() => {}
        _ => lines.push(class.note.clone()),
    }
    let label = if class.is_unverified() { "unverified" } else { "verified" };
    for shape in class.shapes() {
        lines.extend(shape_report(shape, label));
    }
    if let Some(overall) = class.overall() {
        let behind = (overall.slowdown - 1.0) * 100.0;
        let parameters = describe(&overall.parameters);
        lines.push(format!("\nbest overall ({label}), {behind:.1}% behind each shape's fastest on average: {parameters}"));
    }
    let body: String = lines
        .join("\n")
        .lines()
        .map(|line| format!("\n  {line}").trim_end_matches(' ').to_owned())
        .collect();
    format!("\n\n{} ({} {}), class {}{body}", info.name, info.platform, info.driver, class.class)
}

fn shape_report(shape: &ShapeReport, label: &str) -> Option<String> {
    let problem = match shape.problem.is_empty() {
        true => String::new(),
        false => format!("problem: {}\n", describe(&shape.problem)),
    };
    let Some(winner) = &shape.winner else {
        let leader = shape.leader.as_ref()?;
        return Some(format!(
            "\n{problem}fastest so far ({label}): {}, with {}",
            speed(leader),
            describe(&leader.parameters)
        ));
    };
    let gain = shape
        .gain()
        .map_or(", and the start did not pass".into(), |gain| format!(", {gain:.2}x the start"));
    let ties = match shape.finalists.iter().filter(|finalist| finalist.tie).count() {
        0 => String::new(),
        tied => format!(", in a tie of {tied}"),
    };
    let clock = if winner.timing.host_clock {
        "\ntimed by the host clock: the driver's event times are not believable"
    } else {
        ""
    };
    let is_start = |finalist: &Ranked| {
        shape.start.as_ref().is_some_and(|start| start.parameters == finalist.parameters)
    };
    let shown = shape
        .finalists
        .iter()
        .enumerate()
        .filter(|(rank, f)| *rank < FINALISTS_SHOWN || is_start(f));
    let rows = shown.map(|(rank, finalist)| {
        let roles = [
            (rank == 0, "winner"),
            (rank > 0 && finalist.tie, "tie"),
            (is_start(finalist), "start"),
        ];
        let roles: Vec<_> =
            roles.iter().filter(|(holds, _)| *holds).map(|(_, role)| *role).collect();
        let timing = &finalist.timing;
        vec![
            roles.join(", "),
            milliseconds(timing.median_ms),
            format!("{:.1}%", 100.0 * timing.spread_ms / timing.median_ms),
            finalist.gflops.map_or("-".into(), |gflops| format!("{gflops:.1}")),
            describe(&finalist.parameters),
        ]
    });
    let finalists = table(&["", "MEDIAN", "SPREAD", "GFLOPS", "CONFIGURATION"], rows);
    Some(format!("\n{problem}winner ({label}): {}{gain}{ties}{clock}\n{finalists}", speed(winner)))
}
