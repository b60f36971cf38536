//! Steps as specs and suites write them. docs/arguments.md describes each key.

use farm_expr::Value;
use serde::Deserialize;
use toml::Spanned;

use crate::spec::arguments::ArgFile;
use crate::spec::written::{Formula, Table, TextOr};

/// An argument's name, or one that only this launch takes.
pub type Taken = Spanned<TextOr<ArgFile>>;
pub type Steps = Spanned<Vec<Spanned<StepFile>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepFile {
    pub name: Option<String>,
    pub when: Option<Formula>,
    pub timed: Option<bool>,
    pub kernel: Option<Spanned<String>>,
    pub source: Option<Spanned<String>>,
    pub defines: Option<Table<Spanned<Value>>>,
    pub global: Option<Spanned<Vec<Formula>>>,
    pub local: Option<Spanned<Vec<Formula>>>,
    pub offset: Option<Spanned<Vec<Formula>>>,
    pub round_up: Option<Spanned<bool>>,
    pub args: Option<Spanned<Vec<Taken>>>,
    pub steps: Option<Steps>,
    pub repeat: Option<Formula>,
    #[serde(rename = "while")]
    pub condition: Option<Formula>,
    pub index: Option<Spanned<String>>,
    pub set: Option<Table<Formula>>,
    pub swap: Option<Spanned<Vec<Spanned<String>>>>,
    pub fill: Option<Spanned<String>>,
    pub value: Option<Formula>,
    pub copy: Option<Spanned<String>>,
    pub to: Option<Spanned<String>>,
    /// The first element that a fill writes, or a copy reads.
    pub first: Option<Formula>,
    pub to_first: Option<Formula>,
    pub size: Option<Formula>,
}

/// The keys of a launch, which stand in a step or, without steps, in the table around.
#[derive(Clone, Copy)]
pub struct LaunchKeys<'a> {
    pub kernel: &'a Option<Spanned<String>>,
    pub global: &'a Option<Spanned<Vec<Formula>>>,
    pub local: &'a Option<Spanned<Vec<Formula>>>,
    pub offset: &'a Option<Spanned<Vec<Formula>>>,
    pub round_up: &'a Option<Spanned<bool>>,
    pub args: Option<&'a Spanned<Vec<Taken>>>,
    pub steps: &'a Option<Steps>,
}

/// Serde's `flatten` would lose places, and let unknown keys pass.
macro_rules! launch_keys {
    ($table:expr, $args:expr) => {
        $crate::spec::steps::LaunchKeys {
            kernel: &$table.kernel,
            global: &$table.global,
            local: &$table.local,
            offset: &$table.offset,
            round_up: &$table.round_up,
            args: $args,
            steps: &$table.steps,
        }
    };
}
pub(crate) use launch_keys;

impl LaunchKeys<'_> {
    /// Whether each key but `steps` is given.
    pub fn keys(&self) -> [(&'static str, bool); 6] {
        [
            ("kernel", self.kernel.is_some()),
            ("global", self.global.is_some()),
            ("local", self.local.is_some()),
            ("offset", self.offset.is_some()),
            ("round_up", self.round_up.is_some()),
            ("args", self.args.is_some()),
        ]
    }
}

impl StepFile {
    pub(super) fn launch_keys(&self) -> LaunchKeys<'_> {
        launch_keys!(self, self.args.as_ref())
    }

    /// Whether each key is given, apart from those that any step may have.
    pub(super) fn keys(&self) -> Vec<(&'static str, bool)> {
        let others = [
            ("source", self.source.is_some()),
            ("defines", self.defines.is_some()),
            ("steps", self.steps.is_some()),
            ("repeat", self.repeat.is_some()),
            ("while", self.condition.is_some()),
            ("index", self.index.is_some()),
            ("set", self.set.is_some()),
            ("swap", self.swap.is_some()),
            ("fill", self.fill.is_some()),
            ("value", self.value.is_some()),
            ("copy", self.copy.is_some()),
            ("to", self.to.is_some()),
            ("first", self.first.is_some()),
            ("to_first", self.to_first.is_some()),
            ("size", self.size.is_some()),
        ];
        [&self.launch_keys().keys()[..], &others].concat()
    }
}

/// Every step, and those inside it.
pub(super) fn all_steps(steps: &Option<Steps>) -> Vec<&StepFile> {
    let own = steps.iter().flat_map(Spanned::get_ref).map(Spanned::get_ref);
    own.flat_map(|step| [step].into_iter().chain(all_steps(&step.steps))).collect()
}

pub fn step_sources(steps: &Option<Steps>) -> impl Iterator<Item = &Spanned<String>> {
    all_steps(steps).into_iter().filter_map(|step| step.source.as_ref())
}
