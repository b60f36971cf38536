//! The keys of a spec whose kernel has been rewritten.

use farm_data::Fill;
use farm_opencl_c::rewrite::{self, AXES, names, size_name};
use toml::{Table, Value};

use crate::launch::{Data, LaunchStep};
use crate::spec::Spec;
use crate::spec::file::Rewritten;

/// The problem value of the check that runs only a part of the launch. That has sizes which no group divides.
const PART: &str = "FARM_PART";
/// The one parameter of a kernel that has no other, since a search needs one.
const UNCHANGED: &str = "FARM_UNCHANGED";
const LAUNCH_KEYS: [&str; 6] = ["source", "kernel", "global", "local", "offset", "round_up"];
/// Places are counted in an `int`, with room for a last group's padding.
const LARGEST_SIZE: u64 = 1 << 30;

pub struct Tables<'a> {
    keys: Table,
    spec: &'a Spec,
    step: &'a LaunchStep,
    /// Whether the reference is ours: the original kernel, launched as the spec launches it.
    has_added_reference: bool,
}

fn to_toml(value: &farm_expr::Value) -> Value {
    value.as_i64().map_or_else(|| value.to_string().into(), Value::from)
}

fn table<'a>(keys: &'a mut Table, key: &str) -> Option<&'a mut Table> {
    keys.entry(key).or_insert(Table::new().into()).as_table_mut()
}

impl<'a> Tables<'a> {
    /// Writes the launch without a step, and gives the spec a right answer if it has none.
    pub fn new(mut keys: Table, spec: &'a Spec, step: &'a LaunchStep, source: &str) -> Self {
        keys.remove("rewrites");
        let own_source = keys.get("source").cloned();
        if let Some(reference) = keys.get_mut("reference").and_then(Value::as_table_mut) {
            own_source.into_iter().for_each(|own| _ = reference.entry("source").or_insert(own));
        }
        let steps = keys.remove("steps");
        let mut launch =
            steps.and_then(|steps| steps.get(0)?.as_table().cloned()).unwrap_or_default();
        let names = spec.args.all.iter().map(|arg| arg.name.clone());
        let args = launch.remove("args").unwrap_or(Vec::from_iter(names).into());
        keys.extend(launch.into_iter().filter(|(key, _)| LAUNCH_KEYS.contains(&&**key)));
        keys.insert("source".into(), source.into());
        keys.insert("rewritten_args".into(), args.clone());
        let has_output = spec.args.buffers.iter().any(|buffer| buffer.output);
        let has_added_reference = spec.reference.is_none() && !spec.is_verified() && has_output;
        if has_added_reference {
            let launch = keys.clone().into_iter().filter(|(key, _)| LAUNCH_KEYS.contains(&&**key));
            keys.insert(
                "reference".into(),
                Table::from_iter(launch.chain([("args".into(), args)])).into(),
            );
        }
        Self { keys, spec, step, has_added_reference }
    }

    fn extend<T: Into<Value>>(&mut self, key: &str, more: impl IntoIterator<Item = T>) {
        let old = self.keys.remove(key).map(|old| old.as_array().cloned().unwrap_or(vec![old]));
        let all = old.into_iter().flatten().chain(more.into_iter().map(Into::into));
        self.keys.insert(key.into(), Vec::from_iter(all).into());
    }

    /// `pins` are further constraints, and `data` is the start's.
    pub fn use_rewritten(
        &mut self,
        source: &str,
        done: &rewrite::Rewritten,
        pins: &[String],
        data: &Data,
    ) {
        self.keys.insert("source".into(), source.into());
        let parameters = done
            .parameters
            .iter()
            .map(|own| (own.name.clone(), Vec::from_iter(own.values.iter().map(to_toml)).into()));
        table(&mut self.keys, "parameters")
            .into_iter()
            .for_each(|own| own.extend(parameters.clone()));
        self.extend("constraints", done.constraints.iter().chain(pins).cloned());
        let hint = |hint: &farm_expr::Bindings| {
            Table::from_iter(hint.iter().map(|(name, value)| (name.clone(), to_toml(value))))
        };
        self.extend("hints", done.hints.iter().map(hint));
        if done.parameters.iter().any(|own| own.name == names::MATH) {
            let key =
                if self.keys.contains_key("build_options") { "build_options" } else { "options" };
            self.extend(key, [format!("{{{}}}", names::MATH)]);
        }
        if done.takes_sizes {
            let script = self.spec.script();
            let mut sizes = [&self.step.global, &self.step.local].map(|terms| script.texts(terms));
            sizes[1].resize(self.step.global.len(), "0".into());
            // The rest of an output without a fill would stay poison.
            let are_filled = data.buffers.iter().all(|buffer| buffer.fill != Fill::Poison);
            if self.has_added_reference && done.ignores_sizes && are_filled {
                self.check_a_part(&mut sizes);
            }
            self.free_the_sizes(sizes, done);
        }
    }

    fn check_a_part(&mut self, [global, local]: &mut [Vec<String>; 2]) {
        global
            .iter_mut()
            .for_each(|size| *size = format!("({PART} ? ({size}) // 2 | 1 : ({size}))"));
        local.iter_mut().for_each(|size| *size = format!("({PART} ? 0 : ({size}))"));
        if let Some(reference) = table(&mut self.keys, "reference") {
            reference.remove("round_up");
            reference.extend([
                ("global".into(), global.clone().into()),
                ("local".into(), local.clone().into()),
            ]);
        }
        table(&mut self.keys, "problem")
            .into_iter()
            .for_each(|problem| _ = problem.insert(PART.into(), 0.into()));
        self.extend("run_time", [PART]);
        self.extend("for_checks", [PART]);
        self.extend("checks", [Table::from_iter([(PART.into(), 1.into())])]);
    }

    fn free_the_sizes(&mut self, [global, local]: [Vec<String>; 2], done: &rewrite::Rewritten) {
        let has = |name: &str| done.parameters.iter().any(|own| own.name == name);
        let is_free = format!("{}X > 0", names::GROUP);
        let mut own_global = Vec::new();
        let mut own_local = Vec::new();
        for (at, axis) in AXES.iter().enumerate().take(global.len()) {
            let [group, items] = [names::GROUP, names::ITEMS].map(|name| format!("{name}{axis}"));
            let mut size = global[at].clone();
            if at < 2 && has(names::SWAP) {
                size = format!("{} ? ({}) : ({size})", names::SWAP, global[1 - at]);
            }
            if has(&items) {
                size = format!("ceil_div({size}, {items})");
            }
            own_global.push(format!("{is_free} ? round_up({size}, {group}) : ({})", global[at]));
            own_local.push(format!("{is_free} ? {group} : ({})", local[at]));
        }
        self.keys.remove("round_up");
        self.keys
            .extend([("global".into(), own_global.into()), ("local".into(), own_local.into())]);
        self.extend("constraints", global.iter().map(|size| format!("({size}) <= {LARGEST_SIZE}")));
        let argument = |(axis, size): (&&str, &String)| {
            let name = size_name(axis);
            Table::from_iter(
                [("name", &*name), ("type", "int"), ("value", size)]
                    .map(|(key, value)| (key.into(), value.into())),
            )
        };
        self.extend("rewritten_args", AXES.iter().zip(&global).map(argument));
    }

    /// Where the original gives the right answer and the user no tolerance, every bit must stay.
    pub fn finish(mut self, record: &Rewritten) -> String {
        if (self.has_added_reference || self.spec.is_own_reference()) && !record.may_round {
            let exact = Table::from_iter([("bits".into(), true.into())]);
            let args =
                self.keys.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten();
            let buffers = args.zip(&self.spec.args.all).filter(|(_, arg)| arg.memory().is_some());
            for keys in buffers.filter_map(|(keys, _)| keys.as_table_mut()) {
                keys.insert("tolerance".into(), exact.clone().into());
            }
        }
        if let Some(parameters) = table(&mut self.keys, "parameters").filter(|own| own.is_empty()) {
            parameters.insert(UNCHANGED.into(), vec![1].into());
        }
        self.keys.extend(Value::try_from(record).map(|record| ("rewritten".into(), record)));
        self.keys.to_string()
    }
}
