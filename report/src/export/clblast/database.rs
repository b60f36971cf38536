//! The files that CLBlast's own tuners write, which its `database.py` imports.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use farm_blas::library::LibraryKernel;
use farm_blas::library::clblast::{CLBLAST, common_names};
use farm_expr::{Bindings, describe};
use farm_model::text::count;
use farm_model::{ClassReport, DeviceInfo, DeviceKind, Ranked, ShapeReport};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{settled, tuned_kernel};
use crate::error::Error;
use crate::export::names::{class_tag, shape_suffix, slug};
use crate::export::trials::tried;
use crate::file::File;
use crate::stored::StoredJob;

/// Configurations with their times, the winner first.
type Entries = Vec<(Bindings, f64)>;

const FASTER: &str =
    "measured no slower than the winner, and `database.py` would take the fastest entry for it";

struct Writer<'a> {
    stored: &'a StoredJob,
    class: &'a ClassReport,
    files: Vec<File>,
    /// How many passing configurations are left out, by the reason.
    left_out: BTreeMap<&'static str, u64>,
    odd_sizes: BTreeSet<&'static str>,
}

pub fn database(
    stored: &StoredJob,
    class: &ClassReport,
    on_note: &mut dyn FnMut(String),
) -> Result<Vec<File>, Error> {
    let mut writer = Writer {
        stored,
        class,
        files: Vec::new(),
        left_out: BTreeMap::new(),
        odd_sizes: BTreeSet::new(),
    };
    if class.library_report().is_none() {
        let kernel = tuned_kernel(stored)?;
        for (index, shape) in class.shapes().iter().enumerate() {
            let Some(winner) = &shape.winner else { continue };
            writer.add_search(kernel, index, &winner.parameters, &shape_suffix(class, index));
        }
    }
    for (kernel, family) in settled(class, on_note) {
        let had = writer.files.len();
        match family.shape {
            Some(shape) => writer.add_search(kernel, shape as usize, &family.parameters, ""),
            None => {
                let entries = family.candidates.iter().map(entry).collect();
                writer.add(kernel, &family.problem, entries, &family.parameters, "")
            }
        }
        if writer.files.len() == had {
            on_note(format!(
                "{} is left out: it keeps the shipped parameters, which the job did not time",
                family.family
            ));
        }
    }
    for (why, n) in writer.left_out {
        let passed = count(n, "configuration");
        on_note(format!("left out for {}: {passed} that passed, but {why}", class.short_label()));
    }
    if !writer.odd_sizes.is_empty() {
        let families = writer.odd_sizes.iter().join(", ");
        on_note(format!(
            "CLBlast's database has other sizes for {families}, so `database.py` will ask which entries to keep"
        ));
    }
    Ok(writer.files)
}

fn entry(ranked: &Ranked) -> (Bindings, f64) {
    (ranked.parameters.clone(), ranked.timing.median_ms)
}

/// For a job whose trials are gone, or whose agent did not say.
fn identity(info: &DeviceInfo) -> [String; 4] {
    let kind = match info.kind {
        DeviceKind::Cpu => "CPU",
        DeviceKind::Gpu => "GPU",
        DeviceKind::Accelerator => "accelerator",
    };
    let name = if info.board.is_empty() { &info.name } else { &info.board };
    common_names([kind, &info.vendor, &info.architecture, name])
}

/// Each of a family's files: its name, the kernel's, and the one parameter that it is limited to.
fn parts(kernel: LibraryKernel) -> Vec<(String, &'static str, Option<&'static str>)> {
    let name = kernel.family.name;
    let own = kernel.family.kernel().map_or(name, |searched| searched.names[0]);
    match name {
        "xdot" => vec![
            ("xdot_1".into(), own, Some("WGS1")),
            ("xdot_2".into(), "XdotEpilogue", Some("WGS2")),
        ],
        "xgemm" | "xgemm_direct" => vec![(format!("{name}_1"), own, None)],
        "gemm_routine" => vec![(name.into(), "gemm_kernel_selection", None)],
        _ => vec![(name.into(), own, None)],
    }
}

/// The `arg_` keys, which must be those of the family's other entries in the database.
fn arguments(kernel: LibraryKernel, problem: &Bindings) -> impl Iterator<Item = (String, Value)> {
    let keys = match kernel.family.name {
        "xaxpy" => "n=N alpha=ALPHA",
        "xdot" | "trsv_routine" => "n=N",
        "xgemv" | "xgemv_fast" | "xgemv_fast_rot" => "m=M n=N alpha=ALPHA beta=BETA",
        "transpose" => "m=M n=M alpha=ALPHA",
        "xgemm" | "xgemm_direct" => "m=M n=N k=K alpha=ALPHA beta=BETA",
        "invert" => "n=ORDER m=64 k=16",
        "xconvgemm" => {
            "channels=CHANNELS height=HEIGHT width=WIDTH kernel_h=3 kernel_w=3 num_kernels=FILTERS batch_count=BATCH"
        }
        "gemm_routine" => "from=64 to=LARGEST step=64",
        _ => "m=M n=N alpha=ALPHA",
    };
    keys.split(' ').filter_map(|pair| pair.split_once('=')).map(move |(key, name)| {
        let scale = problem.get(name).and_then(|value| value.as_f64()).unwrap_or(2.0);
        let text = match key {
            "alpha" | "beta" if kernel.precision.is_complex() => {
                format!("{scale:.2}{:+.2}i", scale / 4.0)
            }
            "alpha" | "beta" => format!("{scale:.2}"),
            _ => problem.get(name).map_or(name.into(), ToString::to_string),
        };
        (format!("arg_{key}"), text.into())
    })
}

impl Writer<'_> {
    /// A finalist has its time from the finals.
    fn add_search(&mut self, kernel: LibraryKernel, index: usize, winner: &Bindings, suffix: &str) {
        let ShapeReport { problem, finalists, dropped, .. } = &self.class.shapes()[index];
        let mut entries: Entries = finalists.iter().map(entry).collect();
        let version =
            self.stored.library_source(self.class, kernel).map_or(&[][..], |found| &found.version);
        for it in tried(self.stored, self.class, index) {
            let is_new = finalists.iter().all(|finalist| finalist.parameters != *it.parameters);
            let Some(timing) = it.search.outcome.timing().filter(|_| is_new) else { continue };
            if dropped.iter().any(|dropped| dropped.parameters == *it.parameters) {
                *self.left_out.entry("then failed in the finals or in real calls").or_default() +=
                    1;
            } else if kernel.family.restrictions(version).any(|own| !own.allows(it.parameters)) {
                *self.left_out.entry("this release of CLBlast cannot launch").or_default() += 1;
            } else {
                entries.push((it.parameters.clone(), timing.median_ms));
            }
        }
        self.add(kernel, problem, entries, winner, suffix);
    }

    fn add(
        &mut self,
        kernel: LibraryKernel,
        problem: &Bindings,
        mut entries: Entries,
        winner: &Bindings,
        suffix: &str,
    ) {
        let Some(&(_, best_ms)) = entries.iter().find(|(own, _)| own == winner) else { return };
        let all = entries.len();
        entries.retain(|(parameters, time)| parameters == winner || *time > best_ms);
        entries.sort_by(|a, b| a.1.total_cmp(&b.1));
        if entries.len() < all {
            *self.left_out.entry(FASTER).or_default() += (all - entries.len()) as u64;
        }
        if kernel.family.sizes_with(problem) != kernel.family.sizes_with(&Bindings::new()) {
            self.odd_sizes.insert(kernel.family.name);
        }
        let said =
            self.stored.library_source(self.class, kernel).and_then(|found| found.device.clone());
        let [kind, vendor, architecture, name] = said.unwrap_or_else(|| identity(&self.class.info));
        let code = kernel.precision.code();
        for (family, kernel_name, only) in parts(kernel) {
            let listed = |parameters: &Bindings| {
                let mut listed = parameters.clone();
                listed.retain(|name, _| only.is_none_or(|only| only == name));
                listed.insert("PRECISION".into(), i64::from(code).into());
                listed.sort_keys();
                listed
            };
            let mut seen = HashSet::new();
            let results = entries.iter().map(|(parameters, time)| (listed(parameters), time));
            let results = results.filter(|(parameters, _)| seen.insert(describe(parameters)));
            // The database takes this family's times as scores, and compares them across devices.
            let unit = if family == "gemm_routine" { best_ms } else { 1.0 };
            let result = |(parameters, time)| json!({ "kernel": kernel_name, "time": time / unit, "parameters": parameters });
            let mut file = json!({
                "kernel_family": family,
                "precision": code.to_string(),
                "best_kernel": kernel_name,
                "best_time": format!("{:.4}", best_ms / unit),
                "best_parameters": describe(&listed(winner)),
                "clblast_device_type": kind,
                "clblast_device_vendor": vendor,
                "clblast_device_architecture": architecture,
                "clblast_device_name": name,
                "results": results.map(result).collect::<Vec<_>>(),
            });
            arguments(kernel, problem).for_each(|(key, value)| file[key] = value);
            let device = match self.stored.job.classes.len() {
                1 => String::new(),
                _ => format!("_{:.40}-{}", slug(&name), class_tag(self.stored, self.class)),
            };
            let name = format!("{}_{family}_{code}{device}{suffix}.json", CLBLAST.id);
            self.files.push(File::json(name, &file));
        }
    }
}
