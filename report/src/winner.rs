//! What a tuning job has found for one problem on one device class.

use std::collections::BTreeSet;

use farm_expr::{Bindings, describe};
use farm_model::text::{count, figure, milliseconds};
use farm_model::{
    ClassReport, Dropped, Energy, FailureGroup, Overall, Ranked, ReasonKind, Score, ShapeReport,
    StepTime, Timing, Verification, VerificationLevel,
};

/// How many finalists a short list has, besides the starting configuration.
const SHORT_LIST: usize = 5;

pub struct Standing<'a> {
    shape: &'a ShapeReport,
    pub problem: &'a Bindings,
    /// The winner, or until there is one the fastest of the search.
    pub best: &'a Ranked,
    pub has_winner: bool,
    pub verification: Verification,
    /// How many times as fast as the start the winner is. `None` if the start did not pass.
    pub gain: Option<f64>,
    /// How many finalists cannot be told apart, the winner among them. Zero if it won clearly.
    pub tied: usize,
    /// The winner first.
    pub finalists: Vec<Finalist<'a>>,
}

pub struct Finalist<'a> {
    pub ranked: &'a Ranked,
    pub roles: Vec<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Winner,
    /// As fast as the winner, within the noise.
    Tie,
    /// The configuration that the search began with.
    Start,
}

impl<'a> Standing<'a> {
    /// `None` until a configuration has passed.
    pub fn of(class: &ClassReport, shape: &'a ShapeReport) -> Option<Self> {
        let has_winner = shape.winner.is_some();
        let finalist = |(rank, ranked): (usize, &'a Ranked)| {
            let is_winner = has_winner && rank == 0;
            let is_start = shape.start.iter().any(|start| start.parameters == ranked.parameters);
            let roles = [
                is_winner.then_some(Role::Winner),
                (ranked.tie && !is_winner).then_some(Role::Tie),
                is_start.then_some(Role::Start),
            ];
            Finalist { ranked, roles: roles.into_iter().flatten().collect() }
        };
        let best = shape.winner.as_ref().or(shape.leader.as_ref())?;
        Some(Self {
            shape,
            problem: &shape.problem,
            best,
            has_winner,
            verification: class.verification(shape, &best.parameters),
            gain: shape.gain(),
            tied: shape.finalists.iter().filter(|finalist| finalist.tie).count(),
            finalists: shape.finalists.iter().enumerate().map(finalist).collect(),
        })
    }

    /// One for each of a class's problems that has one.
    pub fn all(class: &'a ClassReport) -> impl Iterator<Item = Self> {
        class.shapes().iter().filter_map(|shape| Self::of(class, shape))
    }

    /// What `best` is.
    pub fn title(&self) -> String {
        match (self.best.timing.score.as_ref().map(objective), self.has_winner) {
            (None, true) => "winner".into(),
            (None, false) => "fastest so far".into(),
            (Some(objective), true) => format!("winner by {objective}"),
            (Some(objective), false) => format!("{objective} so far"),
        }
    }

    /// The time, energy and values of each configuration that none beat in both, during the search.
    pub fn trade_off(&self) -> Vec<Vec<String>> {
        let row = |Ranked { timing, parameters, .. }: &Ranked| {
            vec![
                milliseconds(timing.median_ms),
                energy(timing).unwrap_or_default(),
                describe(parameters),
            ]
        };
        self.shape.trade_off.iter().map(row).collect()
    }

    /// What a user should know before using the winner, besides its verification.
    pub fn caveats(&self) -> Vec<String> {
        let mut all = [caveats(self.best), self.shape.remarks.clone()].concat();
        all.retain(|caveat| self.verification.not_checked.iter().all(|own| own.detail != *caveat));
        all
    }

    /// For a trial with steps: each one's number, name, launches, time and share.
    pub fn steps(&self) -> Vec<Vec<String>> {
        let row = |StepTime { step, name, launches, time_ms, share }: &StepTime| {
            let share = format!("{:.1}%", 100.0 * share);
            vec![step.clone(), name.clone(), launches.to_string(), milliseconds(*time_ms), share]
        };
        self.best.timing.steps.iter().map(row).collect()
    }

    /// The fastest few finalists, and the start wherever it came.
    pub fn short_list(&self) -> impl Iterator<Item = &Finalist<'a>> {
        let ranked = self.finalists.iter().enumerate();
        let shown = ranked
            .filter(|(rank, finalist)| *rank < SHORT_LIST || finalist.roles.contains(&Role::Start));
        shown.map(|(_, finalist)| finalist)
    }

    pub fn one_line(&self) -> String {
        let label = match self.verification.is_plainly_verified() {
            true => String::new(),
            false => format!(" ({})", self.verification.summary()),
        };
        let disturbed = if self.best.timing.is_disturbed() { " (disturbed)" } else { "" };
        let remarks: String =
            self.best.remarks.iter().map(|remark| format!(" ({remark})")).collect();
        format!(
            "{}{label}{disturbed} with {}{remarks}",
            speed(self.best),
            describe(&self.best.parameters)
        )
    }
}

impl Finalist<'_> {
    /// The spread of its times, as a share of their median.
    pub fn spread(&self) -> String {
        format!("{:.1}%", 100.0 * self.ranked.timing.spread_ms / self.ranked.timing.median_ms)
    }
}

/// The configuration that does best over all of a class's problems.
pub struct BestOverall<'a> {
    pub parameters: &'a Bindings,
    /// Behind each problem's fastest, on average.
    pub percent_behind: f64,
    pub verification: Verification,
}

impl<'a> BestOverall<'a> {
    pub fn of(class: &'a ClassReport) -> Option<Self> {
        let Overall { parameters, slowdown } = class.overall()?;
        let verification = class.verification(class.shapes().first()?, parameters);
        Some(Self { parameters, percent_behind: (slowdown - 1.0) * 100.0, verification })
    }
}

/// What a configuration does besides its work, and why its time deserves less trust than others.
pub fn caveats(Ranked { timing, remarks, .. }: &Ranked) -> Vec<String> {
    let clock = timing
        .host_clock
        .then(|| "timed by the host clock: the driver's event times are not believable".into());
    let disturbed =
        timing.is_disturbed().then(|| format!("the timing was disturbed: {}", timing.disturbed));
    remarks.iter().cloned().chain(clock).chain(disturbed).collect()
}

/// How much of the space has a result.
pub fn coverage(shape: &ShapeReport) -> Option<String> {
    let tried = shape.tried;
    let space = shape.space?;
    let percent = 100.0 * tried as f64 / space;
    let share = if percent < 1.0 { "under 1".into() } else { percent.floor().to_string() };
    Some(match space {
        _ if tried as f64 >= space && !shape.space_is_estimated => {
            format!("tried all {}", count(tried, "configuration"))
        }
        _ if shape.space_is_estimated || space > 1e12 => {
            format!("tried {tried} of about {space:.1e} configurations ({share}%)")
        }
        _ => format!("tried {tried} of {space} configurations ({share}%)"),
    })
}

/// One line for each configuration that passed the search and cannot win, fastest first.
pub fn dropped(shape: &ShapeReport) -> Vec<String> {
    let line = |dropped: &Dropped| {
        format!("dropped {}: {}: {}", describe(&dropped.parameters), dropped.status, dropped.detail)
    };
    let more = shape.dropped.len().checked_sub(SHORT_LIST).filter(|more| *more > 0);
    shape
        .dropped
        .iter()
        .take(SHORT_LIST)
        .map(line)
        .chain(more.map(|more| format!("and {more} more were dropped")))
        .collect()
}

/// The commonest causes of failure, each with the first trial that had it.
pub fn failures(class: &ClassReport) -> Vec<String> {
    let line = |FailureGroup { status, count, detail, problem, parameters }: &FailureGroup| {
        let shape = if class.shapes().len() > 1 || class.has_many_kernels() {
            format!(", for {}", describe(problem))
        } else {
            String::new()
        };
        let which = if *count == 1 { "at" } else { "first at" };
        format!("{count} {status}, {which} {}{shape}: {detail}", describe(parameters))
    };
    class.tuning().iter().flat_map(|tuning| &tuning.failures).map(line).collect()
}

/// What is suspect about the spec, apart from what the class's failure says already.
pub fn remarks(class: &ClassReport) -> impl Iterator<Item = &String> {
    let all = class.tuning().into_iter().flat_map(|tuning| &tuning.remarks);
    all.filter(|remark| class.note.kind != ReasonKind::Unverified || class.note.words != **remark)
}

pub fn cache_state(class: &ClassReport) -> &'static str {
    if class.tuning().is_some_and(|tuning| tuning.cold_caches) {
        "cold caches"
    } else {
        "warm caches"
    }
}

/// A time, and the rate that it means where the spec counts operations.
pub fn speed(ranked: &Ranked) -> String {
    let gflops = ranked.gflops.map_or(String::new(), |gflops| format!(", {gflops:.1} GFLOPS"));
    milliseconds(ranked.timing.median_ms) + &gflops + &further_figures(&ranked.timing)
}

/// Its energy and its metrics, each after a comma.
pub fn further_figures(timing: &Timing) -> String {
    let metrics = timing
        .metrics
        .iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", figure(value.as_f64()?))));
    energy(timing).into_iter().chain(metrics).map(|figure| format!(", {figure}")).collect()
}

pub fn energy(timing: &Timing) -> Option<String> {
    let Energy { joules, uncertainty_joules, .. } = timing.energy.as_ref()?;
    let (scale, unit) = if *joules < 1.0 { (1e3, "mJ") } else { (1.0, "J") };
    Some(format!(
        "{} {unit} ± {:.0}%",
        figure(joules * scale),
        (100.0 * uncertainty_joules / joules).ceil()
    ))
}

/// Such as "lowest energy".
pub fn objective(score: &Score) -> String {
    format!("{} {}", if score.is_maximized { "highest" } else { "lowest" }, score.objective)
}

/// The record of each of a class's winners, with its shape.
pub fn verifications(class: &ClassReport) -> impl Iterator<Item = (&ShapeReport, Verification)> {
    let own =
        |shape: &ShapeReport| Some(class.verification(shape, &shape.winner.as_ref()?.parameters));
    class.shapes().iter().filter_map(move |shape| Some((shape, own(shape)?)))
}

/// For a class with many winners: each verdict that any of them has, once.
pub fn summaries(class: &ClassReport) -> BTreeSet<String> {
    verifications(class).map(|(_, record)| record.summary()).collect()
}

/// What follows a figure or a state that is less than verified.
pub fn level_suffix(level: VerificationLevel) -> String {
    if level.is_verified() { String::new() } else { format!(" ({level})") }
}
