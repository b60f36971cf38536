//! Guesses at what a kernel's undefined macros are for, and at its launch sizes.

use farm_opencl_c::declarations::Kernel;
use farm_opencl_c::preprocess::Preprocessed;
use farm_opencl_c::usage::{Body, Undefined};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;

/// For one, two and three dimensions: the names of the problem's sizes, and the value of each.
const PROBLEMS: [(&[&str], i64); 3] =
    [(&["N"], 1 << 20), (&["W", "H"], 512), (&["W", "H", "D"], 64)];
/// For one, two and three dimensions: the work-group sizes to try along each.
/// The first is where the search starts.
const GROUPS: [&[&[i64]]; 3] = [
    &[&[64, 16, 32, 128, 256]],
    &[&[8, 4, 16, 32], &[8, 1, 2, 4, 16]],
    &[&[4, 8, 16], &[4, 1, 2, 8], &[4, 1, 2]],
];
/// What sizes are usually called, along each dimension.
const SIZE_NAMES: [&str; 3] = [
    "[nmk]|w|nx|len|.*(size|count|length|width|cols|columns|stride|pitch|elements|elems)|num_?.*|ld.",
    "h|ny|.*(height|rows)",
    "nz|.*depth",
];
const GROUP_NAMES: &str = ".*(block|group|local|wg|threads).*|tile(_?(size|dim))?|ts|[bt][xyz]";
const WORK_NAMES: &str = ".*(per_?(thread|item|wi)|wpt).*";

#[derive(Default)]
pub struct Proposal {
    /// The problem's size along each dimension, by name.
    pub sizes: Vec<String>,
    pub global: Vec<String>,
    pub local: Vec<String>,
    /// Values as TOML writes them, each with a remark.
    pub problem: IndexMap<String, (String, &'static str)>,
    /// Problem values that must not become macros, since the source does not expect them.
    pub run_time: Vec<String>,
    pub parameters: IndexMap<String, (Vec<i64>, &'static str)>,
}

fn is_like(name: &str, pattern: &str) -> bool {
    let pattern = Regex::new(&format!("(?-u)^(?:{pattern})$").replace('.', "[a-z0-9_]"));
    pattern.expect("the pattern is valid").is_match(&name.to_lowercase())
}

/// The dimension that a size of this name runs along.
pub fn axis_of_size(name: &str, dimensions: usize) -> Option<usize> {
    (0..3).rev().find(|axis| is_like(name, SIZE_NAMES[*axis])).map(|axis| axis.min(dimensions - 1))
}

fn axis_by_suffix(name: &str) -> Option<usize> {
    let name = name.to_lowercase();
    let is_suffixed =
        |end: &&str| name.ends_with(&format!("_{end}")) || name.len() == 2 && name.ends_with(*end);
    ["x", "y", "z"].iter().position(is_suffixed)
}

impl Proposal {
    pub fn new(
        source: &Preprocessed,
        kernel: &Kernel,
        others: &[&Kernel],
        undefined: &IndexMap<String, Undefined>,
    ) -> Self {
        let body = Body::new(&source.tokens[kernel.body.clone()]);
        let dimensions = body.dimensions();
        let (names, size) = PROBLEMS[dimensions - 1];
        let groups = GROUPS[dimensions - 1];
        let mut this = Self { local: kernel.required_group.clone(), ..Self::default() };
        this.local.resize(dimensions, String::new());
        let mut divisors = vec![String::new(); dimensions];
        let mut sizes = vec![None; dimensions];
        for (name, Undefined { positions, is_type }) in undefined {
            let is_elsewhere = |at: &usize| others.iter().any(|other| other.whole.contains(at));
            let in_code = positions.iter().any(|at| source.tokens.get(*at) == Some(name));
            let default = source.defaults.get(name).copied();
            let is_required =
                this.local.iter().position(|size| size.split(' ').any(|word| word == name));
            let suffix = axis_by_suffix(name).filter(|axis| *axis < dimensions);
            let is_per_item = is_like(name, WORK_NAMES) || is_like(name, "tile_size_[xyz]");
            let is_for_others = positions.iter().all(is_elsewhere);
            let is_group = !is_per_item
                && !is_for_others
                && (is_like(name, GROUP_NAMES) || body.sizes_local_memory(name));
            let group_axis = is_required.or(suffix).unwrap_or(0);
            let (mut values, remark) = if *is_type {
                this.problem.insert(name.clone(), ("\"float\"".into(), "a type"));
                continue;
            } else if is_required.is_some()
                || is_group && kernel.required_group.is_empty() && this.local[group_axis].is_empty()
            {
                // Without a suffix it is the side of a square or a cube.
                let axes =
                    if suffix.is_some() { group_axis..group_axis + 1 } else { 0..dimensions };
                let open = this.local[axes].iter_mut().filter(|slot| slot.is_empty());
                open.for_each(|slot| slot.clone_from(name));
                (groups[group_axis].to_vec(), "looks like a work-group size")
            } else if let Some(axis) = axis_of_size(name, dimensions).filter(|_| {
                in_code
                    && !is_per_item
                    && !is_like(name, ".*(block|tile|vec|unroll|filter|kernel|mask).*")
            }) {
                let size = default.unwrap_or(size).to_string();
                this.problem.insert(name.clone(), (size, "looks like a size"));
                sizes[axis].get_or_insert(name.clone());
                continue;
            } else if let Some(axis) = body
                .axis_met(name, &["*"])
                .or((is_per_item && !is_for_others).then_some(suffix.unwrap_or(0)))
            {
                divisors[axis] += &format!(" / {name}");
                (vec![1, 2, 4], "looks like the work of one work-item")
            } else if let Some(compared) =
                source.compared_with.get(name).filter(|values| values.len() > 1)
            {
                (compared.clone(), "the values that `#if` compares it with")
            } else if !in_code && !is_like(name, ".*unroll.*") || matches!(default, Some(0 | 1)) {
                let compared = source.compared_with.get(name).and_then(|values| values.first());
                let on = compared.copied().filter(|value| *value != 0).unwrap_or(1);
                (vec![0, on], "looks like a switch")
            } else if let Some(default) = default {
                (vec![default / 2, default.saturating_mul(2)], "around the source's default")
            } else {
                (vec![1, 2, 4], "a guess")
            };
            values.splice(0..0, default);
            let values: Vec<_> = values.into_iter().unique().collect();
            if is_for_others {
                this.problem
                    .insert(name.clone(), (values[0].to_string(), "only other kernels read it"));
            } else {
                this.parameters.insert(name.clone(), (values, remark));
            }
        }
        let unused = |name: &str, is_taken: &dyn Fn(&String) -> bool| {
            let mut names = (0..).map(|count| name.to_owned() + &"_".repeat(count));
            names.find(|name| !is_taken(name)).unwrap_or_default()
        };
        for axis in 0..dimensions {
            let name = sizes[axis].take().unwrap_or_else(|| {
                let name = unused(names[axis], &|name| undefined.contains_key(name));
                this.problem.insert(name.clone(), (size.to_string(), "a size to tune for"));
                this.run_time.push(name.clone());
                name
            });
            this.global.push(format!("{name}{}", divisors[axis]));
            this.sizes.push(name);
            if this.local[axis].is_empty() && body.needs_flat_groups(axis) {
                this.local[axis] = "1".into();
            } else if this.local[axis].is_empty() {
                let suffix = if dimensions == 1 { "" } else { ["_X", "_Y", "_Z"][axis] };
                let name = unused(&format!("GROUP{suffix}"), &|name| source.tokens.contains(name));
                this.parameters
                    .insert(name.clone(), (groups[axis].to_vec(), "the work-group size"));
                this.local[axis] = name;
            }
        }
        this
    }

    /// What each of the source's undefined macros is at the start of the search.
    pub fn starting_values(&self) -> IndexMap<String, String> {
        let constants = self.problem.iter().filter(|(name, _)| !self.run_time.contains(name));
        let constants =
            constants.map(|(name, (value, _))| (name.clone(), value.trim_matches('"').into()));
        let parameters = self.parameters.iter();
        let firsts = parameters.map(|(name, (values, _))| (name.clone(), values[0].to_string()));
        constants.chain(firsts).collect()
    }
}
