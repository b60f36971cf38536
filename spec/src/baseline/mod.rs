//! Baselines, skips and flakes in deqp-runner's formats, and the verdicts that follow from them.

mod expected;
mod patterns;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use farm_model::text::without_bom;
use farm_model::{
    BaselineFile, BaselineKind, CircumstanceKind, DeviceInfo, Outcome, Status, Verdict,
};
use regex::RegexSet;

pub use self::expected::{Expected, Known};
pub use self::patterns::Patterns;
pub use self::scope::Scope;
use crate::spec::SpecError;

const MAX_PATTERNS: usize = 10_000;
const STATUSES: &str = "Fail, Crash, Timeout, Missing, ExpectedFail, Flake, Pass, Skip and Warn";

/// All that is known about tests on one class.
#[derive(Default)]
pub struct Baseline {
    /// The files that it was made from, the most general first.
    pub files: Vec<String>,
    known: BTreeMap<String, Known>,
    skips: Vec<(String, RegexSet)>,
    flakes: Vec<(String, RegexSet)>,
}

impl Baseline {
    /// Every file is checked, also those for other classes. Where several name a test, the one
    /// with the narrowest scope holds.
    pub fn new(files: &[BaselineFile], device: &DeviceInfo) -> Result<Self, SpecError> {
        let mut files: Vec<_> =
            files.iter().map(|file| (Scope::parse(&file.scope), file)).collect();
        files.sort_by_key(|(scope, _)| scope.narrowness());
        let (mut own, mut others) = (Self::default(), Self::default());
        let compiler = Patterns::default();
        for (scope, file) in files {
            let list = || patterns(file, &compiler).map(|set| (file.name.clone(), set));
            let baseline = if scope.covers(device) { &mut own } else { &mut others };
            baseline.files.push(file.name.clone());
            match file.kind {
                BaselineKind::Fails => baseline.known.extend(entries(file)?),
                BaselineKind::Skips => baseline.skips.push(list()?),
                BaselineKind::Flakes => baseline.flakes.push(list()?),
            }
        }
        Ok(own)
    }

    /// The skip list that names the test.
    pub fn skipped_by(&self, name: &str) -> Option<&str> {
        self.skips.iter().find(|(_, set)| set.is_match(name)).map(|(file, _)| file.as_str())
    }

    pub fn is_flaky(&self, name: &str) -> bool {
        self.flakes.iter().any(|(_, set)| set.is_match(name))
    }

    /// Expects of a test, and of its subtests, what another driver did.
    pub fn expect_as(&mut self, name: &str, outcome: &Outcome) {
        let subtests =
            outcome.subtests().iter().map(|sub| (format!("{name}@{}", sub.name), sub.status));
        let all = subtests.chain([(name.to_owned(), outcome.status)]);
        self.known.extend(all.map(|(name, status)| (entry_name(&name), Known::of(status))));
    }

    pub fn known(&self, name: &str) -> Known {
        self.known.get(&entry_name(name)).copied().unwrap_or_default()
    }

    pub fn expected(&self, name: &str) -> Expected {
        let prefix = entry_name(name) + "@";
        let after = self.known.range(prefix.clone()..);
        let subtests =
            after.map_while(|(name, known)| Some((name.strip_prefix(&prefix)?.to_owned(), *known)));
        Expected {
            test: self.known(name),
            subtests: subtests.collect(),
            is_skipped: self.skipped_by(name).is_some(),
        }
    }

    /// The verdict on one name's status, whatever its subtests did.
    pub fn verdict(&self, name: &str, status: Status) -> Verdict {
        match self.known(name).verdict(status) {
            Verdict::Missing => Verdict::Missing,
            _ if self.skipped_by(name).is_some() => Verdict::Skip,
            verdict => self.excuse_flake(name, verdict),
        }
    }

    fn excuse_flake(&self, name: &str, verdict: Verdict) -> Verdict {
        let is_excused = verdict > Verdict::ExpectedFail && self.is_flaky(name);
        if is_excused { Verdict::KnownFlake } else { verdict }
    }

    /// Gives a test and its subtests their verdicts.
    pub fn judge(&self, name: &str, outcome: &mut Outcome) {
        let is_skipped = self.skipped_by(name).is_some();
        for subtest in &mut outcome.test_mut().subtests {
            let own = self.verdict(&format!("{name}@{}", subtest.name), subtest.status);
            subtest.verdict = if is_skipped { Verdict::Skip } else { self.excuse_flake(name, own) };
        }
        let failed = outcome.subtests().iter().filter(|sub| Known::of(sub.status) != Known::Pass);
        let own = match (self.verdict(name, outcome.status), failed.map(|sub| sub.verdict).max()) {
            _ if is_skipped && outcome.status == Status::Pass => Verdict::NeedlessSkip,
            // A test that fails only through its subtests is as excused as they are.
            (Verdict::Regression | Verdict::Flake, Some(gravest))
                if matches!(outcome.status, Status::Fail | Status::Flake) =>
            {
                gravest
            }
            (own, _) => own,
        };
        let news = outcome.subtests().iter().map(|sub| sub.verdict).filter(|v| *v > Verdict::Skip);
        outcome.test_mut().verdict = Some(news.fold(own, Verdict::max));
        if own == Verdict::Regression
            && !self.known.contains_key(name)
            && let Some(near) = self.known.keys().find(|known| known.eq_ignore_ascii_case(name))
        {
            let hint = format!(" (the baseline has `{near}`, but names are case-sensitive)");
            outcome.detail.add(CircumstanceKind::Explained, hint);
        }
    }
}

/// A name as a baseline holds it. Its line has no quoting, so commas become dashes.
pub fn entry_name(name: &str) -> String {
    name.trim().replace(',', "-")
}

/// The lines that are neither blank nor comments, with their numbers.
fn lines(file: &BaselineFile) -> impl Iterator<Item = (usize, &str)> {
    let text = without_bom(&file.text);
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn entries(file: &BaselineFile) -> Result<BTreeMap<String, Known>, SpecError> {
    let mut found = BTreeMap::new();
    for (number, line) in lines(file) {
        let wrong = |cause| SpecError::new(format!("{}:{number}", file.name), cause);
        let Some((name, known)) = parse_entry(line).map_err(wrong)? else { continue };
        let (first, said) = *found.entry(name.clone()).or_insert((number, known));
        if said != known {
            return Err(wrong(format!("`{name}` is {known} here, but {said} on line {first}")));
        }
    }
    Ok(found.into_iter().map(|(name, (_, known))| (name, known)).collect())
}

/// Reads `name,Status`, which a duration may follow. `None` for a line that says nothing.
pub fn parse_entry(line: &str) -> Result<Option<(String, Known)>, String> {
    const SEPARATORS: [char; 3] = [',', ';', '\t'];
    fn bare(cell: &str) -> &str {
        let cell = cell.trim();
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).trim()
    }
    let mut rest = without_bom(line).trim().trim_end_matches(SEPARATORS).trim();
    if rest.is_empty() || bare(rest).starts_with('#') || rest.starts_with("\"#") {
        return Ok(None);
    }
    loop {
        let Some((name, last)) = rest.rsplit_once(SEPARATORS) else {
            return Err(format!(
                "expected NAME,STATUS, such as `api@clfinish,Fail`, not `{line:.80}`"
            ));
        };
        let status = bare(last.split(" #").next().unwrap_or(last));
        if status.parse::<f64>().is_ok() || status.eq_ignore_ascii_case("duration") {
            rest = name;
            continue;
        }
        let known = match status.to_lowercase().replace(['-', '_', ' '], "").as_str() {
            "status" => return Ok(None),
            "pass"
            | "skip"
            | "warn"
            | "unexpectedpass"
            | "unexpectedimprovement"
            | "unexpectedimprovement(pass)"
            | "unexpectedimprovement(skip)"
            | "unexpectedimprovement(warn)" => Known::Pass,
            "fail" | "builderror" | "launcherror" | "unexpectedimprovement(fail)" => Known::Fail,
            "crash" | "missing" | "unexpectedimprovement(crash)" => Known::Crash,
            "timeout" => Known::Timeout,
            "expectedfail" => Known::ExpectedFail,
            "flake" | "knownflake" => Known::Flake,
            _ => return Err(format!("unknown status `{status:.40}` (there are {STATUSES})")),
        };
        return match entry_name(bare(name)) {
            name if name.is_empty() => Err("the test's name is missing".into()),
            name => Ok(Some((name, known))),
        };
    }
}

fn patterns(file: &BaselineFile, compiler: &Patterns) -> Result<RegexSet, SpecError> {
    let place = |number| format!("{}:{number}", file.name);
    if let Some((number, _)) = lines(file).nth(MAX_PATTERNS) {
        let cause = format!("past the limit of {MAX_PATTERNS} patterns");
        return Err(SpecError::new(place(number), cause));
    }
    // As a pattern it would match nothing, and the test would run after all.
    let is_entry = |line: &str| line.contains(',') && matches!(parse_entry(line), Ok(Some(_)));
    if let Some((number, _)) = lines(file).find(|(_, line)| is_entry(line)) {
        let cause = "expected a regular expression, not NAME,STATUS";
        return Err(SpecError::new(place(number), cause));
    }
    let (numbers, texts): (Vec<_>, Vec<_>) = lines(file).unzip();
    compiler.compile(&texts, &file.name, |index| place(numbers[index]))
}
