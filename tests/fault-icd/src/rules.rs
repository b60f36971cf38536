//! The faults file, whose variable has a name that workers inherit. Each line is
//! `POINT FAULT [VALUE] [if=TEXT] [once]`, such as `launch error -54 if=MARK_3`.
//!
//! `if` limits a rule to programs whose source holds the text, with `_` standing for a space too,
//! and `$` for the end of a line.
//! `once` limits it to a single time across all processes.

use std::{env, fs};

pub struct Rule {
    pub fault: String,
    pub value: String,
}

/// The first rule for this point that applies to the program with this source.
pub fn find(point: &str, source: &str) -> Option<Rule> {
    let path = env::var("POCL_FAULTS").ok()?;
    let text = fs::read_to_string(&path).ok()?;
    text.lines().enumerate().find_map(|(number, line)| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [at, fault, rest @ ..] = &words[..] else { return None };
        let mut conditions = rest.iter().filter_map(|word| word.strip_prefix("if="));
        let applies = *at == point
            && conditions.all(|text| source.replace(' ', "_").contains(&text.replace('$', "\n")))
            && (!rest.contains(&"once") || leave_mark(&number.to_string()));
        let value = rest.first().filter(|word| !word.starts_with("if=") && **word != "once");
        applies.then(|| Rule {
            fault: (*fault).into(),
            value: value.copied().unwrap_or_default().into(),
        })
    })
}

/// Makes a file that tests and other workers can see. False if it was there already.
pub fn leave_mark(name: &str) -> bool {
    // Workers may write to a driver's cache, and to little else.
    env::var("POCL_FAULTS_CACHE_DIR")
        .is_ok_and(|folder| fs::File::create_new(format!("{folder}/{name}")).is_ok())
}
