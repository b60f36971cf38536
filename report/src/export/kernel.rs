//! Winners as `.cl` files that compile as they are, each with its launch sizes.

use farm_workload::model::ClassReport;
use farm_workload::value::{Bindings, describe};

use super::names::{class_stem, comment, shape_suffix};
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;

pub fn files(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for (index, shape) in class.shapes().iter().enumerate() {
        let own = shape.winner.as_ref().map(|winner| ("", &winner.parameters));
        let overall = class.overall().map(|overall| ("-overall", &overall.parameters));
        for (role, parameters) in own.into_iter().chain(overall) {
            let name = format!("{}{}{role}", class_stem(stored, class), shape_suffix(class, index));
            files.extend(one(stored, class, index, parameters, &name)?);
        }
    }
    Ok(files)
}

fn one(
    stored: &StoredJob,
    class: &ClassReport,
    shape: usize,
    parameters: &Bindings,
    name: &str,
) -> Result<[File; 2], Error> {
    let (plan, shape, info) = (stored.definition.plan(class)?, &class.shapes()[shape], &class.info);
    let call = plan.spec().launch(&shape.problem, parameters, parameters)?.call;
    let [global_formulas, local_formulas] = plan.spec().launch_formulas();
    let timed = shape.finalists.iter().find(|finalist| finalist.parameters == *parameters);
    let local = match call.local.is_empty() {
        true => "left to the driver".to_owned(),
        false => format!("{:?} = [{}]", call.local, local_formulas.join(", ")),
    };
    let header = [
        format!(
            "{}, tuned by farm for {} ({} {})",
            stored.job.name, info.name, info.platform, info.driver
        ),
        if class.is_unverified() {
            "UNVERIFIED: its answer was compared with no reference"
        } else {
            "verified"
        }
        .into(),
        format!("problem:     {}", describe(&shape.problem)),
        format!("kernel:      {}", call.kernel),
        format!("global size: {:?} = [{}]", call.global, global_formulas.join(", ")),
        format!("local size:  {local}"),
        format!("options:     {}", call.program.options),
    ];
    let header: String =
        header.iter().map(|line| format!("// {}\n", comment(line).trim_end())).collect();
    let source = format!("{header}\n{}", call.program.text(&stored.source(class, &call.program)?));
    let launch = serde_json::json!({
        "kernel": call.kernel,
        "options": call.program.options,
        "global": call.global,
        "local": (!call.local.is_empty()).then_some(&call.local),
        "global_formulas": global_formulas,
        "local_formulas": local_formulas,
        "problem": shape.problem,
        "parameters": parameters,
        "verified": !class.is_unverified(),
        "time_ms": timed.map(|timed| timed.timing.median_ms),
        "device": info.name,
        "driver": info.driver,
        "job": stored.job.id,
    });
    Ok([File::new(format!("{name}.cl"), source), File::json(format!("{name}.json"), &launch)])
}
