//! A tuning job's report: each class's winner, and how it got there.

use farm_expr::describe;
use farm_model::text::milliseconds;
use farm_model::{ClassReport, Job, ShapeReport};
use farm_report::job::{current_note, failure, statuses};
use farm_report::overview::{self, Block};
use farm_report::winner::{self, BestOverall, Finalist, Standing, speed};

use super::{heading, table};

pub fn report(job: &Job) -> String {
    let classes: String = job.classes.iter().map(|class| class_report(job, class)).collect();
    heading::of_job(job) + &classes
}

fn class_report(job: &Job, class: &ClassReport) -> String {
    let mut lines = vec![format!("trials: {}", statuses(class))];
    let failures = winner::failures(class);
    lines.extend(failures.iter().map(|line| format!("  {line}")));
    if !failures.is_empty() {
        lines.push(format!("  `farm logs {}` has each one's full output", job.id.short()));
    }
    lines.extend(winner::remarks(class).map(|remark| format!("note: {remark}")));
    lines.extend(failure(class).map(|why| format!("FAILED: {why}")));
    lines.extend(current_note(job, class).map(ToString::to_string));
    lines.extend(overview(class));
    let shapes = class.shapes().iter().filter(|_| !class.has_many_kernels());
    lines.extend(shapes.filter_map(|shape| shape_report(class, shape)));
    if let Some(BestOverall { parameters, percent_behind, verification }) = BestOverall::of(class) {
        lines.push(format!(
            "\nbest overall ({}), {percent_behind:.1}% behind each shape's {} on average: {}",
            verification.summary(),
            if class.objective().is_some() { "best" } else { "fastest" },
            describe(parameters)
        ));
    }
    let indent = |line| format!("\n  {line}").trim_end_matches(' ').to_owned();
    let body: String = lines.join("\n").lines().map(indent).collect();
    format!("\n\n{}{body}", heading::of_class(class))
}

/// A blank line stands on each side of a table.
fn overview(class: &ClassReport) -> Vec<String> {
    let mut lines = Vec::new();
    for block in overview::of(class) {
        match block {
            Block::Line(line) => lines.push(line),
            Block::Table { columns, rows } => {
                lines.pop_if(|last| last.is_empty());
                let header = Vec::from_iter(columns.iter().map(|name| name.to_uppercase()));
                let header = Vec::from_iter(header.iter().map(String::as_str));
                lines.extend([String::new(), table(&header, rows.into_iter()), String::new()]);
            }
        }
    }
    lines
}

fn shape_report(class: &ClassReport, shape: &ShapeReport) -> Option<String> {
    let standing = Standing::of(class, shape);
    let dropped = winner::dropped(shape);
    (standing.is_some() || !dropped.is_empty()).then_some(())?;
    let problem =
        (!shape.problem.is_empty()).then(|| format!("problem: {}", describe(&shape.problem)));
    let coverage = winner::coverage(shape)
        .map(|coverage| format!("{coverage}, with {}", winner::cache_state(class)));
    let standing = standing.as_ref().map(standing_report);
    let lines = problem.into_iter().chain(coverage).chain(dropped).chain(standing);
    Some(lines.map(|line| format!("\n{line}")).collect())
}

fn standing_report(standing: &Standing) -> String {
    let title = standing.title();
    let verification = standing.verification.summary();
    let best = format!("{title} ({verification}): {}", speed(standing.best));
    let title = "\n\nnone beat these in both time and energy:\n";
    let trade_off =
        table_unless_empty(title, &["TIME", "ENERGY", "CONFIGURATION"], standing.trade_off())
            .unwrap_or_default();
    if !standing.has_winner {
        return format!("{best}, with {}{trade_off}", describe(&standing.best.parameters));
    }
    let gain = match standing.gain {
        Some(gain) if standing.best.timing.score.is_some() => {
            format!(", {gain:.2}x as good as the start")
        }
        Some(gain) => format!(", {gain:.2}x the start"),
        None => ", and the start did not pass".into(),
    };
    let ties = match standing.tied {
        0 => String::new(),
        tied => format!(", in a tie of {tied}"),
    };
    let caveats = standing.caveats().into_iter().map(|caveat| format!("note: {caveat}"));
    let caveat: String =
        caveats.chain(standing.verification.notes()).map(|line| format!("\n{line}")).collect();
    let header = ["", "MEDIAN", "SPREAD", "GFLOPS", "CONFIGURATION"];
    let finalists = table(&header, standing.short_list().map(row));
    let header = ["STEP", "NAME", "LAUNCHES", "TIME", "SHARE"];
    let steps = table_unless_empty("\n\n", &header, standing.steps()).unwrap_or_default();
    format!("{best}{gain}{ties}{caveat}\n{finalists}{steps}{trade_off}")
}

fn table_unless_empty(lead: &str, header: &[&str], rows: Vec<Vec<String>>) -> Option<String> {
    (!rows.is_empty()).then(|| format!("{lead}{}", table(header, rows.into_iter())))
}

fn row(finalist: &Finalist) -> Vec<String> {
    let Finalist { ranked, roles } = finalist;
    vec![
        roles.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        milliseconds(ranked.timing.median_ms),
        finalist.spread(),
        ranked.gflops.map_or("-".into(), |gflops| format!("{gflops:.1}")),
        describe(&ranked.parameters) + &winner::further_figures(&ranked.timing),
    ]
}
