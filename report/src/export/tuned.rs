//! A capture's winners as the folder that `farm apply` takes.

use farm_model::{ClassReport, Digest, KernelReport};
use farm_spec::SpecError;
use farm_spec::launch::Commands;
use farm_spec::suite::captured::Captured;
use farm_spec::tuned::{INDEX, Index, Kernel, Original, Program, Winner};
use itertools::Itertools;

use super::kernel;
use super::names::{class_stem, job_stem, shape_suffix};
use crate::capture::winners;
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;

/// No files for a job that has not ended.
pub fn files(stored: &StoredJob) -> Result<Vec<File>, Error> {
    if !stored.job.state.is_finished() {
        return Ok(Vec::new());
    }
    let mut files = Vec::new();
    let mut kernels = Vec::new();
    for class in &stored.job.classes {
        let Some((report, specs)) =
            class.capture_report().zip(stored.definition.specs.get(&class.class))
        else {
            continue;
        };
        for planned in Captured::read(specs)?.kernels {
            let mut kernel = Kernel {
                name: planned.name,
                device: class.info.clone(),
                original: None,
                winners: Vec::new(),
            };
            if let Some(own) = report.kernels.iter().find(|own| own.test == planned.test) {
                add_search(stored, class, own, &mut kernel, &mut files)?;
            }
            kernels.push(kernel);
        }
    }
    files.push(File::json(INDEX, &serde_json::json!(Index::new(kernels))));
    Ok(files.into_iter().unique_by(|file| file.name.clone()).collect())
}

fn add_search(
    stored: &StoredJob,
    class: &ClassReport,
    report: &KernelReport,
    kernel: &mut Kernel,
    files: &mut Vec<File>,
) -> Result<(), Error> {
    let Some(shape) = report.shapes.first().and_then(|index| class.shapes().get(*index as usize))
    else {
        return Ok(());
    };
    let spec = farm_plan::tuning_spec(&stored.definition, class, &shape.problem)?;
    let data = spec.launch(&shape.problem, spec.start(), spec.start())?.data;
    let Some(Commands::Call(call)) = data.reference_commands() else {
        return Err(SpecError::new(&report.test, "it has no original launch").into());
    };
    let source = stored.source(class, &call.program)?;
    let name = format!("{}-original-{:.12}.cl", job_stem(stored), Digest::of(&source));
    kernel.original = Some(Original {
        program: Program::new(name.clone(), &source, call.program.options.clone()),
        global: call.global.clone(),
        local: call.local.clone(),
        has_offset: !call.offset.is_empty(),
    });
    files.push(File::new(name, source));
    for (index, shape, winner) in winners(class, report) {
        let stem = class_stem(stored, class) + &shape_suffix(class, index);
        let own = kernel::one(stored, class, index, &winner.parameters, &stem)?;
        let launch = spec.launch(&shape.problem, &winner.parameters, spec.start())?;
        let options = launch.commands.programs()[0].options.clone();
        kernel.winners.push(Winner {
            program: Program::new(
                own[0].name.clone(),
                &String::from_utf8_lossy(&own[0].contents),
                options,
            ),
            replacement: spec.replacement(&shape.problem, &winner.parameters)?,
        });
        files.extend(own);
    }
    Ok(())
}
