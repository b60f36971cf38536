//! A fuzzing job's findings over all its classes, and what each class has checked.

use std::collections::BTreeMap;

use farm_model::text::count;
use farm_model::{ArgumentKind, Bug, ClassReport, FuzzFinding, FuzzReport, GeneratedArgument, Job};
use farm_spec::suite::generated::element_of;
use itertools::Itertools;
use serde_json::{Value, json};

const VALUES_SHOWN: usize = 8;

pub struct Finding<'a> {
    pub bug: &'a Bug,
    pub wrong_on: Vec<(&'a ClassReport, &'a FuzzFinding)>,
    pub right_on: Vec<&'a ClassReport>,
}

impl<'a> Finding<'a> {
    /// New ones come first.
    pub fn all(job: &'a Job) -> Vec<Self> {
        let classes = || job.classes.iter().filter_map(|class| Some((class, class.fuzzing()?)));
        let mut all = BTreeMap::new();
        for (class, fuzzing) in classes() {
            for own @ FuzzFinding { bug, known, .. } in &fuzzing.findings {
                let right_on = classes().filter(|(_, other)| other.passed.contains(&bug.name));
                let new = || Self {
                    bug,
                    wrong_on: Vec::new(),
                    right_on: right_on.map(|(class, _)| class).collect(),
                };
                all.entry((known, &bug.name)).or_insert_with(new).wrong_on.push((class, own));
            }
        }
        all.into_values().collect()
    }

    fn is_known(&self) -> bool {
        self.wrong_on.iter().any(|(_, own)| own.known)
    }

    /// Whether it is new, and how many kernels have hit it.
    pub fn standing(&self) -> String {
        let age = if self.is_known() { "known" } else { "new" };
        match self.wrong_on.iter().map(|(_, own)| own.hits).sum() {
            0 => age.into(),
            hits => format!("{age}, hit by {}", count(hits, "kernel")),
        }
    }

    /// Returns `None` if no class has shown it right.
    pub fn right_on_in_words(&self) -> Option<String> {
        (!self.right_on.is_empty())
            .then(|| self.right_on.iter().map(|class| driver(class)).join("; "))
    }

    /// Its sizes and options, and then the start of each argument.
    pub fn launch_lines(&self) -> Vec<String> {
        let test = &self.bug.test;
        let mut launch = format!("global {:?}, local {:?}", test.global, test.local);
        launch.extend((!test.offset.is_empty()).then(|| format!(", offset {:?}", test.offset)));
        launch.extend((!test.options.is_empty()).then(|| format!(", built with {}", test.options)));
        [launch].into_iter().chain(test.arguments.iter().map(argument_line)).collect()
    }

    pub fn json(&self) -> Value {
        let wrong = |(class, own): &(&ClassReport, &FuzzFinding)| {
            json!({
                "class": class.class,
                "device": driver(class),
                "status": own.status,
                "detail": own.detail.to_string(),
                "trial": own.trial,
                "hits": own.hits,
            })
        };
        let right = |class: &&ClassReport| json!({ "class": class.class, "device": driver(class) });
        let mut json = json!(self.bug);
        json["known"] = self.is_known().into();
        json["wrong_on"] = self.wrong_on.iter().map(wrong).collect();
        json["right_on"] = self.right_on.iter().map(right).collect();
        json
    }
}

pub fn driver(class: &ClassReport) -> String {
    format!("{} ({} {})", class.short_label(), class.info.platform, class.info.driver)
}

/// Each exactly, as TOML writes numbers.
pub(crate) fn values(argument: &GeneratedArgument, bytes: &[u8]) -> Vec<String> {
    let element = element_of(argument);
    let value = |bytes: &[u8]| match element.is_real() {
        true => format!("{:?}", element.read(bytes)).to_lowercase(),
        false => element.show(bytes),
    };
    bytes.chunks_exact(element.size()).map(value).collect()
}

fn argument_line(argument: &GeneratedArgument) -> String {
    let name = &argument.name;
    let shown = |bytes: &[u8]| match &values(argument, bytes)[..] {
        all if all.len() <= VALUES_SHOWN => all.join(", "),
        all => format!("{}, and {} more", all[..VALUES_SHOWN].join(", "), all.len() - VALUES_SHOWN),
    };
    let contents = &argument.contents;
    match (argument.kind, &argument.expected) {
        (ArgumentKind::Local, _) => format!("{name} has {} bytes", contents.len()),
        (_, None) => format!("{name} = {}", shown(contents)),
        (_, Some(expected)) if contents.iter().all(|byte| *byte == 0) => {
            format!("{name} must go from zeros to {}", shown(expected))
        }
        (_, Some(expected)) => {
            format!("{name} must go from {} to {}", shown(contents), shown(expected))
        }
    }
}

/// "960 kernels, 2 findings".
pub fn summary(fuzzing: &FuzzReport) -> String {
    format!(
        "{}, {}",
        count(fuzzing.cases, "kernel"),
        count(fuzzing.findings.len() as u64, "finding")
    )
}

/// What a class has checked and found, and what it has left open.
pub fn class_lines(fuzzing: &FuzzReport) -> Vec<String> {
    let FuzzReport { seed, cases, lines, fuzzed_ms, unrepeated, unexamined, .. } = *fuzzing;
    let checked = match lines.checked_div(cases) {
        None => "checked no new kernel".into(),
        Some(lines) => {
            let rate = 1000.0 * cases as f64 / fuzzed_ms.max(1) as f64;
            format!(
                "checked {} from seed {seed}, of {lines} lines on average, {rate:.1} a second",
                count(cases, "kernel")
            )
        }
    };
    let known = fuzzing.findings.iter().filter(|finding| finding.known).count();
    let found = format!("findings: {} new, {known} known", fuzzing.findings.len() - known);
    let passed = fuzzing.passed.len() as u64;
    let passed = (passed > 0).then(|| {
        format!("right here: {} of earlier jobs or other drivers", count(passed, "finding"))
    });
    let open = [(unrepeated, "among others, and not by itself"), (unexamined, "and not shrunk")];
    let open = open.into_iter().filter(|(number, _)| *number > 0);
    let open = open.map(|(number, how)| format!("wrong {how}: {}", count(number, "kernel")));
    [checked, found].into_iter().chain(passed).chain(open).collect()
}
