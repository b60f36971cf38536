//! A rewritten configuration as something that can stand in for the original kernel.

use farm_expr::Bindings;
use farm_opencl_c::rewrite::{AXES, names, size_name};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::launch::{Argument, Commands, Dispatch};
use crate::spec::{Spec, SpecError};

/// How to launch it, and what must hold for that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// Whether the original's global size follows its own arguments.
    pub takes_sizes: bool,
    /// `None` if it is launched with the original's sizes.
    pub shape: Option<Shape>,
    /// Whether it is right only for the local size that it was tuned with.
    pub needs_local: bool,
    pub constants: Vec<Constant>,
    /// The arguments that must be buffers or images, counted from zero.
    pub memories: Vec<usize>,
    pub may_overlap: bool,
    pub needs_alignment: bool,
    /// Whether it was held to a tolerance, and not to the original's bits.
    pub may_round: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub group: Vec<u64>,
    pub items: Vec<u64>,
    pub is_swapped: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Constant {
    /// Counted from zero.
    pub argument: usize,
    pub name: String,
    pub bytes: Vec<u8>,
}

fn number(parameters: &Bindings, name: &str) -> Option<u64> {
    parameters.get(name)?.as_i64()?.try_into().ok()
}

impl Shape {
    pub fn of(parameters: &Bindings) -> Option<Self> {
        let sides =
            |name: &'static str| AXES.map(|axis| number(parameters, &format!("{name}{axis}")));
        let group = Vec::from_iter(sides(names::GROUP).into_iter().flatten());
        let items =
            sides(names::ITEMS).into_iter().take(group.len()).map(|own| own.unwrap_or(1)).collect();
        let is_swapped = number(parameters, names::SWAP) > Some(0);
        (group.first() > Some(&0)).then_some(Self { group, items, is_swapped })
    }
}

impl Replacement {
    /// The global and the local size of one of its launches, from the original's global size.
    pub fn formulas(&self, launch: &Dispatch) -> [Vec<String>; 2] {
        let mut global =
            Vec::from_iter(AXES[..launch.global.len()].iter().map(|axis| size_name(axis)));
        if let Some(Shape { group, items, is_swapped }) = &self.shape {
            if *is_swapped {
                global.swap(0, 1);
            }
            for ((size, group), items) in global.iter_mut().zip(group).zip(items) {
                *size = format!("round_up(ceil_div({size}, {items}), {group})");
            }
        }
        [global, launch.local.iter().map(ToString::to_string).collect()]
    }

    /// What a configuration does to the original, such as "groups of 64x2, 4x1 items, restrict".
    pub fn in_words(parameters: &Bindings) -> String {
        let mut words = Vec::new();
        if let Some(Shape { group, items, is_swapped }) = Shape::of(parameters) {
            words.push(format!("groups of {}", group.iter().join("x")));
            words.extend(
                items
                    .iter()
                    .any(|count| *count > 1)
                    .then(|| format!("{} items", items.iter().join("x"))),
            );
            words.extend(is_swapped.then(|| "swapped".into()));
        }
        let switches = [
            (names::FIXED_GROUP, "fixed group"),
            (names::CONSTANTS, "constants"),
            (names::RESTRICT, "restrict"),
            (names::ALIGNED, "aligned"),
            (names::UNROLL, "unrolled"),
        ];
        words.extend(
            switches
                .into_iter()
                .filter(|(name, _)| number(parameters, name) > Some(0))
                .map(|(_, word)| word.into()),
        );
        words.extend(
            parameters
                .get(names::MATH)
                .map(ToString::to_string)
                .filter(|option| !option.is_empty()),
        );
        words.join(", ")
    }
}

impl Spec {
    /// The levels of constants that its configurations have, the highest first.
    pub fn levels_of_constants(&self) -> Vec<i64> {
        let constants = self.rewritten.iter().flat_map(|own| &own.constants);
        constants.map(|(_, level)| *level).chain([0]).sorted().rev().dedup().collect()
    }

    pub fn level_of_constants(parameters: &Bindings) -> i64 {
        number(parameters, names::CONSTANTS).unwrap_or(0) as i64
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|own| own.name == name)
    }

    /// Why its kernel has stayed as it was, if it has.
    pub fn obstacle_to_rewrites(&self) -> Option<&str> {
        self.rewritten.as_ref()?.obstacle.as_deref()
    }

    /// The source that its kernel was rewritten from, by its name in the bundle.
    pub fn original_source(&self) -> Option<&str> {
        self.rewritten.as_ref().filter(|own| own.obstacle.is_none()).map(|own| &*own.original)
    }

    pub fn replacement(
        &self,
        problem: &Bindings,
        parameters: &Bindings,
    ) -> Result<Replacement, SpecError> {
        let (Some(rewritten), Commands::Call(call)) =
            (&self.rewritten, self.launch(problem, parameters, parameters)?.commands)
        else {
            return Err(SpecError::new(&self.file, "its kernel is not rewritten"));
        };
        let level = Self::level_of_constants(parameters);
        let constant = |&(argument, _): &(usize, i64)| match call.args.get(argument)? {
            Argument::Scalar(bytes) => Some(Constant {
                argument,
                name: self.steps.args.get(argument)?.name.clone(),
                bytes: bytes.clone(),
            }),
            _ => None,
        };
        Ok(Replacement {
            takes_sizes: rewritten.takes_sizes,
            shape: Shape::of(parameters),
            needs_local: rewritten.needs_local || number(parameters, names::FIXED_GROUP) > Some(0),
            constants: rewritten
                .constants
                .iter()
                .filter(|(_, least)| *least <= level)
                .filter_map(constant)
                .collect(),
            memories: call
                .args
                .iter()
                .positions(|argument| matches!(argument, Argument::Buffer(_)))
                .collect(),
            may_overlap: rewritten.may_overlap,
            needs_alignment: number(parameters, names::ALIGNED) > Some(0),
            may_round: rewritten.may_round,
        })
    }
}
