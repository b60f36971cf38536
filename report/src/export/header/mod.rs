//! All of a job's winners in one C header, and the same as JSON.

mod fallback;
mod in_c;
mod validity;

use farm_expr::{Bindings, describe};
use farm_model::{ClassReport, Task};
use farm_spec::winners::{DeviceName, Entry, Winners};

use super::names::job_stem;
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;

pub fn files(stored: &StoredJob, on_note: &mut dyn FnMut(String)) -> Result<Vec<File>, Error> {
    if !matches!(stored.definition.request.task, Task::Tune(_)) {
        return Err(Error::WrongFormat(
            "that format is for a spec of your own; see --format c, and clblast-override".into(),
        ));
    }
    let entry = |class: &ClassReport, device, problem: &Bindings, parameters: &Bindings| {
        let rule = farm_plan::tuning_spec(&stored.definition, class, problem)?
            .rule(problem, parameters)?;
        Ok::<_, Error>(Entry { device, verified: !class.is_unverified(), rule })
    };
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for class in &stored.job.classes {
        let info = &class.info;
        let before = entries.len();
        let device = DeviceName {
            name: info.name.clone(),
            platform: info.platform.clone(),
            driver: info.driver.clone(),
        };
        for (shape, winner) in
            class.shapes().iter().filter_map(|shape| Some((shape, shape.winner.as_ref()?)))
        {
            entries.push(entry(class, Some(device.clone()), &shape.problem, &winner.parameters)?);
            problems.extend((!problems.contains(&&shape.problem)).then_some(&shape.problem));
        }
        if entries.len() == before {
            on_note(format!("nothing to export for {}", class.short_label()));
        }
    }
    for problem in problems {
        match fallback::best_across_classes(stored, problem) {
            Some((class, parameters)) => entries.push(entry(class, None, problem, parameters)?),
            None => on_note(format!(
                "no finalist passed on every class, so unknown devices get none that was tuned for {}",
                describe(problem)
            )),
        }
    }
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    if entries.iter().any(|entry| !entry.verified) {
        on_note("some winners are unverified: nothing told a right answer from a wrong one".into());
    }
    let stem = job_stem(stored);
    let winners = Winners { name: stored.job.name.clone(), job: stored.job.id.clone(), entries };
    let header = in_c::header(&winners, &stem)?;
    Ok(vec![
        File::new(format!("{stem}-winners.h"), header),
        File::json(format!("{stem}-winners.json"), &winners),
    ])
}
