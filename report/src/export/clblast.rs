//! Winners for CLBlast: for its database, or to apply at run time.

use farm_workload::library::LibraryKernel;
use farm_workload::library::clblast::CLBLAST;
use farm_workload::model::{ClassReport, DeviceInfo, DeviceKind, Ranked};
use farm_workload::value::{Bindings, describe};
use serde_json::json;

use super::names::{class_stem, comment, shape_suffix, slug};
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;

pub const DATABASE: &str = "JSON for CLBlast's database.py";
pub const OVERRIDES: &str = "C code that applies each winner to an installed CLBlast";

fn tuned_kernel(stored: &StoredJob) -> Result<LibraryKernel, Error> {
    let kernel = stored.definition.request.task.library_kernel();
    kernel.filter(|kernel| kernel.family.library.id == CLBLAST.id).ok_or_else(|| {
        Error::WrongFormat(format!(
            "this format is for jobs from `farm submit tune-xgemm --kernel {}`",
            CLBLAST.id
        ))
    })
}

/// Type, vendor, architecture and name, spelled as the library looks them up.
fn identity(info: &DeviceInfo) -> [String; 4] {
    let kind = match info.kind {
        DeviceKind::Cpu => "CPU",
        DeviceKind::Gpu => "GPU",
        DeviceKind::Accelerator => "accelerator",
    };
    let vendor = match info.vendor.as_str() {
        "Intel(R) Corporation" | "GenuineIntel" => "Intel",
        "Advanced Micro Devices, Inc." => "AMD",
        "NVIDIA Corporation" => "NVIDIA",
        other => other,
    };
    let architecture = match info.architecture.as_str() {
        "gfx803" => "Fiji",
        "gfx900" => "Vega",
        other => other,
    };
    let name = if info.board.is_empty() { &info.name } else { &info.board };
    [kind.into(), vendor.into(), architecture.into(), name.replacen("pthread-", "", 1)]
}

/// The importer picks the fastest entry itself, so each file lists only finalists, and none that
/// measured faster than the confirmed winner.
pub fn database(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let LibraryKernel { family, precision } = tuned_kernel(stored)?;
    let (code, [kind, vendor, architecture, name]) = (precision.code(), identity(&class.info));
    let with_precision = |ranked: &Ranked| {
        let mut parameters = ranked.parameters.clone();
        parameters.insert_sorted("PRECISION".into(), i64::from(code).into());
        parameters
    };
    let mut files = Vec::new();
    for (index, shape) in class.shapes().iter().enumerate() {
        let Some(winner) = &shape.winner else { continue };
        let slower =
            shape.finalists.iter().filter(|other| other.timing.median_ms > winner.timing.median_ms);
        let entry = |ranked: &Ranked| json!({ "kernel": family.kernel, "time": ranked.timing.median_ms, "parameters": with_precision(ranked) });
        let size = |name: &str| shape.problem[name].to_string();
        let scale = |name: &str| {
            let value = shape.problem[name].as_f64().unwrap_or_default();
            if precision.is_complex() {
                format!("{value:.2}{:+.2}i", value / 4.0)
            } else {
                format!("{value:.2}")
            }
        };
        let file = json!({
            "kernel_family": family.tuner_name,
            "precision": code.to_string(),
            "best_kernel": family.kernel,
            "best_time": format!("{:.4}", winner.timing.median_ms),
            "best_parameters": describe(&with_precision(winner)),
            "arg_m": size("M"),
            "arg_n": size("N"),
            "arg_k": size("K"),
            "arg_alpha": scale("ALPHA"),
            "arg_beta": scale("BETA"),
            "clblast_device_type": kind,
            "clblast_device_vendor": vendor,
            "clblast_device_architecture": architecture,
            "clblast_device_name": name,
            "results": std::iter::once(winner).chain(slower).map(entry).collect::<Vec<_>>(),
        });
        let device = match stored.job.classes.len() {
            1 => String::new(),
            _ => format!("_{:.40}-{:.6}", slug(&name), slug(&class.class)),
        };
        let (tuner, shape) = (family.tuner_name, shape_suffix(class, index));
        files.push(File::json(format!("{}_{tuner}_{code}{device}{shape}.json", CLBLAST.id), &file));
    }
    Ok(files)
}

pub fn overrides(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let LibraryKernel { family, precision } = tuned_kernel(stored)?;
    let (kernel, routine, code) = (family.kernel, family.routine, precision.code());
    let file = |suffix: String, parameters: &Bindings, tuned_for: String| {
        let name = class_stem(stored, class) + &suffix;
        let function = format!("farm_apply_{}", name.replace('-', "_"));
        let names: Vec<_> = parameters.keys().map(|name| format!("{name:?}")).collect();
        let values: Vec<_> = parameters.values().map(ToString::to_string).collect();
        let text = format!(
            "// {kernel} parameters for {device}, tuned by farm for {tuned_for}.
// Include this file, and call its function once before the first {routine} on the device.
#include <clblast_c.h>

static inline CLBlastStatusCode {function}(cl_device_id device) {{
    const char *names[] = {{{names}}};
    const size_t values[] = {{{values}}};
    return CLBlastOverrideParameters(device, \"{kernel}\", (CLBlastPrecision){code}, {count}, names, values);
}}
",
            device = comment(&format!("{} (driver {})", class.info.name, class.info.driver_label())),
            names = names.join(", "),
            values = values.join(", "),
            count = parameters.len(),
        );
        File::new(name + ".c", text)
    };
    let shapes = class.shapes().iter().enumerate().filter_map(|(index, shape)| {
        Some(file(
            shape_suffix(class, index),
            &shape.winner.as_ref()?.parameters,
            comment(&describe(&shape.problem)),
        ))
    });
    let overall = class
        .overall()
        .into_iter()
        .map(|best| file("-overall".into(), &best.parameters, "all of its shapes".into()));
    Ok(shapes.chain(overall).collect())
}
