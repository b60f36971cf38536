//! A finished job's records, held against what other jobs have shown.
//!
//! The stored job never changes. So deleting a job takes its evidence back, and nights, which read
//! their jobs as stored, keep their conclusions.

use std::collections::HashMap;
use std::iter::repeat;

use farm_expr::Bindings;
use farm_model::{
    ClassDetails, ClassReport, Digest, Evidence, Job, JobDefinition, VerificationLevel, is_named,
};

use crate::kinds::tuning_spec;

pub struct Review {
    evidence: Vec<Evidence>,
    /// Whether a piece of evidence is about a spec's configuration. Many jobs share the answer.
    is_about: HashMap<Digest, bool>,
}

/// Release 0.1.0, which named no builds, did not note a kernel that was its own reference.
fn may_hide_self_reference(class: &ClassReport) -> bool {
    class.info.build.is_empty() && !class.shapes().is_empty() && !class.has_many_kernels()
}

impl Review {
    pub fn new(evidence: Vec<Evidence>) -> Self {
        Self { evidence, is_about: HashMap::new() }
    }

    /// Whether [`Self::apply`] could change the job, and its definition is worth reading.
    pub fn may_change(&self, job: &Job) -> bool {
        let is_suspect = |class: &ClassReport| {
            let mut finalists = class.shapes().iter().flat_map(|shape| &shape.finalists);
            finalists.any(|ranked| {
                self.evidence.iter().any(|own| own.may_concern(&job.name, &ranked.parameters))
            })
        };
        job.state.is_finished()
            && job.classes.iter().any(|class| may_hide_self_reference(class) || is_suspect(class))
    }

    pub fn apply(&mut self, job: &mut Job, definition: &JobDefinition) {
        for class in job.classes.iter_mut() {
            let stored = class.clone();
            let ClassDetails::Tuning(tuning) = &mut class.details else { continue };
            tuning.self_reference |= may_hide_self_reference(&stored)
                && tuning_spec(definition, &stored, &Bindings::new())
                    .is_ok_and(|spec| spec.is_own_reference());
            let shapes = tuning.shapes.iter_mut().zip(stored.shapes());
            let records = shapes
                .flat_map(|(shape, stored)| shape.verifications_mut().zip(repeat(&stored.problem)));
            for ((parameters, record), problem) in records {
                if tuning.self_reference {
                    record.limit_to(VerificationLevel::Unchanged);
                }
                let is_named = is_named(&definition.request.search.overruled, parameters);
                for evidence in self.against(&job.name, definition, &stored, problem, parameters) {
                    // Nobody can have overruled a wrong answer that came later.
                    let could_be_known =
                        evidence.is_from_sanitizer() || evidence.job_number < job.number;
                    record.add_evidence(evidence.finding(), is_named && could_be_known);
                }
            }
        }
    }

    fn against(
        &mut self,
        name: &str,
        definition: &JobDefinition,
        class: &ClassReport,
        problem: &Bindings,
        parameters: &Bindings,
    ) -> Vec<&Evidence> {
        let Some(bundle) = definition.specs.get(&class.class) else { return Vec::new() };
        let is_about = |evidence: &&Evidence| {
            let question = (bundle.digest(), &class.class, problem, parameters, &evidence.code);
            *self.is_about.entry(Digest::of_json(&question)).or_insert_with(|| {
                tuning_spec(definition, class, problem)
                    .is_ok_and(|spec| spec.is_refuted_by(evidence, bundle, parameters))
            })
        };
        let suspect = self.evidence.iter().filter(|own| own.may_concern(name, parameters));
        suspect.filter(|own| class.is_subject_to(own)).filter(is_about).collect()
    }
}
