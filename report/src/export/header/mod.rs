//! All of a job's winners in one C header, and the same as JSON.

mod fallback;
mod in_c;
mod validity;

use std::collections::BTreeSet;

use farm_expr::{Bindings, describe};
use farm_model::{ClassReport, ShapeReport, Task, VerificationLevel};
use farm_spec::winners::{DeviceName, Entry, Winners};

use super::names::job_stem;
use crate::error::Error;
use crate::file::File;
use crate::stored::StoredJob;

pub fn files(stored: &StoredJob, on_note: &mut dyn FnMut(String)) -> Result<Vec<File>, Error> {
    if !matches!(stored.definition.request.task, Task::Tune(_)) {
        return Err(Error::WrongFormat(
            "that format is for a spec of your own; see --format cl or c, and clblast-override"
                .into(),
        ));
    }
    let entry = |class: &ClassReport, device, shape: &ShapeReport, parameters: &Bindings| {
        let problem = &shape.problem;
        let rule = farm_plan::tuning_spec(&stored.definition, class, problem)?
            .rule(problem, parameters)?;
        let record = class.verification(shape, parameters);
        let verified = record.level.is_verified();
        // An application would run a refuted winner without a look at its record.
        let is_refuted = record.level == VerificationLevel::Refuted;
        let entry = Entry { device, verified, verification: Some(record), rule };
        Ok::<_, Error>((!is_refuted).then_some(entry))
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
            entries.extend(entry(class, Some(device.clone()), shape, &winner.parameters)?);
            problems.extend((!problems.contains(&&shape.problem)).then_some(&shape.problem));
        }
        if entries.len() == before {
            on_note(format!("nothing to export for {}", class.short_label()));
        }
    }
    for problem in problems {
        match fallback::best_across_classes(stored, problem) {
            Some((class, shape, parameters)) => {
                entries.extend(entry(class, None, shape, parameters)?)
            }
            None => on_note(format!(
                "no finalist passed on every class, so unknown devices get none that was tuned for {}",
                describe(problem)
            )),
        }
    }
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let records =
        entries.iter().filter(|entry| !entry.verified).flat_map(|entry| &entry.verification);
    for summary in BTreeSet::from_iter(records.map(|record| record.summary())) {
        on_note(format!("some winners have the verdict: {summary}"));
    }
    let stem = job_stem(stored);
    let winners = Winners { name: stored.job.name.clone(), job: stored.job.id.clone(), entries };
    let header = in_c::header(&winners, &stem)?;
    Ok(vec![
        File::new(format!("{stem}-winners.h"), header),
        File::json(format!("{stem}-winners.json"), &winners),
    ])
}
