//! Puts the rewritten source together. Where the launch's sizes are free, the original kernel becomes
//! a function, and a new kernel calls it for each of its items.

use itertools::Itertools;
use regex::regex;

use super::draft::{Draft, Rewritten};
use super::request::{AXES, Obstacle, names};
use super::{hints, ids, prefix};
use crate::syntax::print;
use crate::tokens::{bracketed, tokenize};
use crate::without_comments;

pub fn check_names_are_free(source: &str, kernel: &str) -> Result<(), Obstacle> {
    let is_needed = |word: &String| {
        matches!(word.strip_prefix(kernel), Some("_item" | "_has_work"))
            || regex!("^(farm|FARM)_").is_match(word) && !word.starts_with("FARM_ONCE_")
    };
    let taken = tokenize(&without_comments(source)).into_iter().find(is_needed);
    taken.map_or(Ok(()), |name| Err(Obstacle::TakenName(name)))
}

pub fn finish(mut draft: Draft) -> Rewritten {
    let kernel = &draft.unit.functions[0];
    let (lists, _) = draft.unit.list_after(kernel.name_at);
    let mut with_promises = draft.slots.clone();
    for (list, [before, after]) in lists.iter().zip(&draft.around_names) {
        let slot = &mut with_promises[list.end - 1];
        slot.splice(..0, before.iter().map(ToString::to_string));
        slot.extend(after.iter().map(ToString::to_string));
    }
    let code = match draft.done.takes_sizes {
        true => {
            let parameters =
                lists.iter().map(|list| text(&with_promises[list.clone()]).trim().to_owned());
            as_items(&draft, parameters.filter(|own| !own.is_empty()).collect())
        }
        false => text(&with_promises),
    };
    // The build's options still define them, and they have been expanded already.
    let expanded = draft.macros.defined.keys().filter(|name| draft.unit.tokens.contains(name));
    let undefined: String = expanded.map(|name| format!("#undef {name}\n")).collect();
    draft.done.hints = hints::hints(&draft);
    let guard = guard(&draft.unit.guesses);
    Rewritten { source: format!("{guard}{undefined}{}\n{code}", draft.preamble), ..draft.done }
}

/// Has the driver's own preprocessor confirm the branches that were taken.
fn guard(guesses: &[String]) -> String {
    let any = guesses.iter().map(|guess| format!("({guess})")).join(" \\\n    || ");
    let refusal = "#error \"the original depends on a macro that this driver defines\"";
    if guesses.is_empty() { String::new() } else { format!("#if {any}\n{refusal}\n#endif\n") }
}

fn text(slots: &[Vec<String>]) -> String {
    print(slots.iter().flatten().map(String::as_str))
}

/// `parameters` are the original's, as the new kernel declares them.
fn as_items(draft: &Draft, parameters: Vec<String>) -> String {
    let unit = draft.unit;
    let kernel = &unit.functions[0];
    let name = &kernel.name;
    let (_, close) = unit.list_after(kernel.name_at);
    let list = draft.slots[kernel.name_at + 1..=close].concat();
    let function = |head: String, body: Vec<String>| {
        text(&[vec![format!("__attribute__((always_inline)) {head}")], list.clone(), body])
    };
    let item = function(format!("void {name}_item"), draft.slots[kernel.body.clone()].concat());
    let test = prefix::body(draft).filter(|_| draft.has_parameter(names::TOGETHER));
    let test = test.map(|body| function(format!("bool {name}_has_work"), body));

    // A prototype of the kernel would clash with the new one.
    let mut others = draft.slots.clone();
    others[kernel.whole.clone()].fill(Vec::new());
    for own in unit.declarations.iter().map(|own| unit.range(&own.span)) {
        if unit.tokens[own.clone()].windows(2).any(|pair| pair[0] == *name && pair[1] == "(") {
            others[own].fill(Vec::new());
        }
    }
    let head = (kernel.whole.start..kernel.name_at).chain(close..kernel.body.start);
    let attributes = head.filter(|at| unit.tokens[*at] == "__attribute__");
    let attributes: String = attributes
        .map(|at| text(&[unit.tokens[at..bracketed(&unit.tokens, at + 1).1].to_vec()]))
        .collect();
    let new = NewKernel { draft, name, has_test: test.is_some() }.text(parameters, &attributes);
    let (before, after) = others.split_at(kernel.whole.start);
    // A function that is only declared before the kernel is defined after it.
    [text(before), item, test.unwrap_or_default(), new, text(after)].concat()
}

struct NewKernel<'a> {
    draft: &'a Draft<'a>,
    name: &'a str,
    has_test: bool,
}

impl NewKernel<'_> {
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, &'static str, String)> + Clone {
        AXES.into_iter()
            .enumerate()
            .take(self.draft.facts.dimensions)
            .map(|(at, axis)| (at, axis, axis.to_lowercase()))
    }

    /// A parameter's name, or `otherwise` if its rewrite was not asked for.
    fn parameter(&self, name: &str, axis: &str, otherwise: &str) -> String {
        let name = format!("{name}{axis}");
        if self.draft.has_parameter(&name) { name } else { otherwise.into() }
    }

    fn text(&self, parameters: Vec<String>, attributes: &str) -> String {
        let Self { draft, name, .. } = self;
        let sizes = ids::names(draft.facts.dimensions).split_off(draft.facts.dimensions);
        let parameters = parameters
            .into_iter()
            .chain(sizes.iter().map(|size| format!("const int {size}")))
            .join(",\n    ");
        let arguments: String =
            draft.unit.kernel.parameters.iter().map(|own| format!("{}, ", own.name)).collect();
        let group = AXES.map(|axis| self.parameter(names::GROUP, axis, "1")).join(", ");
        let offset = |at| {
            if draft.facts.has_offset {
                format!(" - get_global_offset({at})")
            } else {
                String::new()
            }
        };
        let own_place =
            self.axes().map(|(at, ..)| format!("get_global_id({at}){}, ", offset(at))).join("");
        let own_sizes = self.axes().map(|(at, ..)| format!("get_global_size({at})")).join(", ");
        let (starts, places) = (self.starts(&sizes), self.places());
        let call =
            |function| format!("{name}_{function}({arguments}{places}, {})", sizes.join(", "));
        let is_inside = self
            .axes()
            .map(|(_, _, x)| format!("FARM_AT_{} < farm_end_{x}", x.to_uppercase()))
            .join(" && ");
        let one_by_one =
            self.loops("    ", "#pragma unroll 1", &format!("if ({is_inside}) {};", call("item")));
        let together = match draft.has_parameter(names::TOGETHER) {
            true => self.together(&call("item"), &call("has_work")),
            false => String::new(),
        };
        let has_own_groups = format!("{}X", names::GROUP);
        format!(
            "#if {has_own_groups}\n__attribute__((reqd_work_group_size({group})))\n#else\n{attributes}#endif\n\
             kernel void {name}(\n    {parameters}) {{\n\
             #if !{has_own_groups}\n    {name}_item({arguments}{own_place}{own_sizes});\n#else\n\
             {starts}{together}{one_by_one}#endif\n}}\n\n"
        )
    }

    /// Declares where the work-item's first item is in each dimension, and where that dimension ends.
    fn starts(&self, sizes: &[String]) -> String {
        let swap = self.parameter(names::SWAP, "", "0");
        let lines = self.axes().map(|(at, axis, x)| {
            let group = self.parameter(names::GROUP, axis, "1");
            let items = self.parameter(names::ITEMS, axis, "1");
            let spread = self.parameter(names::SPREAD, axis, "0");
            let end = match at < 2 && sizes.len() > 1 {
                true => format!("{swap} ? {} : {}", sizes[1 - at], sizes[at]),
                false => sizes[at].clone(),
            };
            format!(
                "    const int farm_first_{x} = (int)get_group_id({at}) * {group} * {items}\n        \
                 + (int)get_local_id({at}) * ({spread} ? 1 : {items});\n    \
                 const int farm_step_{x} = {spread} ? {group} : 1;\n    \
                 const int farm_end_{x} = {end};\n\
                 #define FARM_AT_{axis} (farm_first_{x} + farm_{x} * farm_step_{x})\n"
            )
        });
        lines.collect()
    }

    /// An item's place in the original launch, as arguments.
    fn places(&self) -> String {
        let mut places = Vec::from_iter(self.axes().map(|(_, axis, _)| format!("FARM_AT_{axis}")));
        if self.draft.has_parameter(names::SWAP) {
            let swap = names::SWAP;
            places.splice(
                ..2,
                [
                    format!("{swap} ? FARM_AT_Y : FARM_AT_X"),
                    format!("{swap} ? FARM_AT_X : FARM_AT_Y"),
                ],
            );
        }
        places.join(", ")
    }

    /// Runs a statement for each of the work-item's items.
    fn loops(&self, indent: &str, pragma: &str, statement: &str) -> String {
        let heads = self.axes().rev().map(|(_, axis, x)| {
            let items = self.parameter(names::ITEMS, axis, "1");
            format!("{pragma}\n{indent}for (int farm_{x} = 0; farm_{x} < {items}; farm_{x}++)\n")
        });
        format!("{}{indent}    {statement}\n", heads.collect::<String>())
    }

    /// Runs all items with no branch between them, if all are inside the launch and have work.
    fn together(&self, item: &str, has_work: &str) -> String {
        let last = |(_, axis, x)| {
            format!("farm_first_{x} + ({}{axis} - 1) * farm_step_{x} < farm_end_{x}", names::ITEMS)
        };
        let are_inside = self.axes().map(last).join("\n        && ");
        let tests =
            self.loops("    ", "#pragma unroll", &format!("farm_all = farm_all && {has_work};"));
        format!(
            "#if {}\n    bool farm_all = {are_inside};\n{}    if (farm_all) {{\n{}        return;\n    }}\n#endif\n",
            names::TOGETHER,
            if self.has_test { &tests } else { "" },
            self.loops("        ", "#pragma unroll", &format!("{item};")),
        )
    }
}
