//! A tuning job's report: each class's winner, and how it got there.

use farm_report::job::{current_note, failure, statuses};
use farm_report::winner::{BestOverall, Finalist, Standing, speed};
use farm_workload::model::{ClassReport, Job};
use farm_workload::text::milliseconds;
use farm_workload::value::describe;

use super::{heading, table};

pub fn report(job: &Job) -> String {
    let classes: String = job.classes.iter().map(|class| class_report(job, class)).collect();
    heading::of_job(job) + &classes
}

fn class_report(job: &Job, class: &ClassReport) -> String {
    let mut lines = vec![format!("trials: {}", statuses(class))];
    lines.extend(failure(class).map(|why| format!("FAILED: {why}")));
    lines.extend(current_note(job, class).map(str::to_owned));
    lines.extend(Standing::all(class).map(|standing| standing_report(&standing)));
    if let Some(BestOverall { parameters, percent_behind, verification }) = BestOverall::of(class) {
        lines.push(format!(
            "\nbest overall ({verification}), {percent_behind:.1}% behind each shape's fastest on average: {}",
            describe(parameters)
        ));
    }
    let indent = |line| format!("\n  {line}").trim_end_matches(' ').to_owned();
    let body: String = lines.join("\n").lines().map(indent).collect();
    format!("\n\n{}{body}", heading::of_class(class))
}

fn standing_report(standing: &Standing) -> String {
    let problem = match standing.problem.is_empty() {
        true => String::new(),
        false => format!("problem: {}\n", describe(standing.problem)),
    };
    let (title, verification) = (standing.title(), standing.verification());
    let best = format!("\n{problem}{title} ({verification}): {}", speed(standing.best));
    if !standing.has_winner {
        return format!("{best}, with {}", describe(&standing.best.parameters));
    }
    let gain = match standing.gain {
        Some(gain) => format!(", {gain:.2}x the start"),
        None => ", and the start did not pass".into(),
    };
    let ties = match standing.tied {
        0 => String::new(),
        tied => format!(", in a tie of {tied}"),
    };
    let caveat = standing.caveat().map_or(String::new(), |caveat| format!("\n{caveat}"));
    let header = ["", "MEDIAN", "SPREAD", "GFLOPS", "CONFIGURATION"];
    let steps = match standing.steps() {
        steps if steps.is_empty() => String::new(),
        steps => format!(
            "\n\n{}",
            table(&["STEP", "NAME", "LAUNCHES", "TIME", "SHARE"], steps.into_iter())
        ),
    };
    format!("{best}{gain}{ties}{caveat}\n{}{steps}", table(&header, standing.short_list().map(row)))
}

fn row(finalist: &Finalist) -> Vec<String> {
    let Finalist { ranked, roles } = finalist;
    vec![
        roles.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        milliseconds(ranked.timing.median_ms),
        finalist.spread(),
        ranked.gflops.map_or("-".into(), |gflops| format!("{gflops:.1}")),
        describe(&ranked.parameters),
    ]
}
