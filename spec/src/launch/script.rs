//! Steps as they travel: loops and expressions are left for the device's host to work out, so
//! that a lease is no larger, and costs the coordinator no more, however often its steps repeat.

use std::sync::Arc;

use farm_data::Element;
use farm_expr::{Dialect, Value};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Argument, Program};

/// A script, for one configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub programs: Vec<Program>,
    /// The values of the script's first names. The rest are its counters and variables.
    pub values: Vec<Value>,
    pub script: Arc<Script>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub terms: Vec<Written>,
    /// The arguments that its launches take, with their names.
    pub args: Vec<(String, Passed<Term>)>,
    pub steps: Vec<Step>,
}

/// An index into [`Script::terms`].
pub type Term = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Written {
    /// A number is kept as text, since JSON has no NaN or infinity.
    Number(String),
    Formula(String),
}

impl Written {
    pub fn text(&self) -> &str {
        let (Self::Number(text) | Self::Formula(text)) = self;
        text
    }
}

/// An argument whose expressions, of type `F`, are yet to be evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Passed<F> {
    /// A scalar, a vector or a struct. Its padding is zero.
    Value {
        bytes: usize,
        parts: Vec<Part<F>>,
    },
    Local {
        items: F,
        item_bytes: usize,
    },
    Fixed(Argument),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part<F> {
    pub offset: usize,
    pub element: Element,
    pub value: F,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub label: Arc<Label>,
    pub when: Option<Term>,
    pub timed: bool,
    pub action: Action,
}

/// How a step is told from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// Counts the script's steps as they are written, from zero.
    pub index: usize,
    /// `2.1` for the first step inside the second. Empty for a launch that is written without steps.
    pub number: String,
    pub name: String,
    /// The counters of the loops around it, outermost first. Empty where a loop has none.
    pub counters: Vec<String>,
}

/// Memory is named by its index for [`super::Data::memory`], and a variable by its place among the
/// script's names. Offsets and sizes count elements, or structs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Launch(LaunchStep),
    Loop(LoopStep),
    Group(Vec<Step>),
    Set(Vec<(usize, Term)>),
    Swap([usize; 2]),
    Fill { to: usize, value: Term, offset: Option<Term>, size: Option<Term> },
    Copy { between: [usize; 2], offsets: [Option<Term>; 2], size: Option<Term> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchStep {
    pub program: usize,
    pub kernel: String,
    pub global: Vec<Term>,
    pub local: Vec<Term>,
    pub offset: Vec<Term>,
    /// Indices into [`Script::args`].
    pub args: Vec<usize>,
}

/// A loop ends after `count` rounds, or before a round for which `condition` is false.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopStep {
    pub count: Option<Term>,
    pub condition: Option<Term>,
    pub counter: Option<usize>,
    pub steps: Vec<Step>,
}

impl Script {
    /// Every step, in the order of [`Label::index`].
    pub fn all_steps(&self) -> Vec<&Step> {
        let mut all = Vec::new();
        let mut pending = self.steps.iter().rev().collect::<Vec<_>>();
        while let Some(step) = pending.pop() {
            if let Action::Group(steps) | Action::Loop(LoopStep { steps, .. }) = &step.action {
                pending.extend(steps.iter().rev());
            }
            all.push(step);
        }
        all
    }

    pub fn texts(&self, terms: &[Term]) -> Vec<String> {
        terms.iter().map(|term| self.terms[*term].text().to_owned()).collect()
    }
}

impl Label {
    /// Such as `step 2.1 (relax), iteration t=3`. `None` for a launch that is written without steps.
    pub fn at(&self, iteration: &[u32]) -> Option<String> {
        let round = |(counter, round): (&String, &u32)| match counter.is_empty() {
            true => round.to_string(),
            false => format!("{counter}={round}"),
        };
        let rounds = self.counters.iter().zip(iteration).map(round).join(" ");
        let within = if rounds.is_empty() { "" } else { ", iteration " };
        let Self { number, name, .. } = self;
        (!number.is_empty()).then(|| format!("step {number} ({name}){within}{rounds}"))
    }
}
