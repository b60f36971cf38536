//! Makes the trial fail again, and finds out what can show that the driver is at fault.

use std::sync::Arc;

use farm_model::{ClassReport, DeviceKind, JobRequest, SessionOptions, Status, TrialResult};
use farm_plan::reduce::{Sizes, Symptom, reads_open_group_size};
use farm_report::reduce::{Checks, FailingLaunch};
use itertools::Itertools;

use super::judge::{Candidate, Judge, run_on};
use super::reducer::Reducer;
use crate::error::Error;
use crate::gather::PreparedJob;
use crate::{Client, Session};

/// Opens sessions on one trial, and removes their jobs at the end.
pub struct Sessions {
    pub client: Arc<Client>,
    /// The trial's job, with the deadlines that candidates get.
    pub request: JobRequest,
    pub class: ClassReport,
    pub failed: TrialResult,
    pub opened: Vec<farm_model::JobId>,
}

impl Sessions {
    async fn open(
        &mut self,
        selector: String,
        has_driver: bool,
        sanitize: bool,
    ) -> Result<Session, Error> {
        let mut request = JobRequest {
            selectors: vec![selector],
            each_device: false,
            against: String::new(),
            ..self.request.clone()
        };
        request.drivers.retain(|build| has_driver && build.id() == self.class.upload);
        request.search.session = Some(SessionOptions { shrinks: Some(self.failed.trial.clone()) });
        request.search.sanitize = sanitize;
        let job = PreparedJob { request, arrays: Vec::new(), files: Vec::new() };
        let session = Session::open(self.client.clone(), job).await?;
        self.opened.push(session.job.id.clone());
        Ok(session)
    }

    /// Their results are of use to nobody.
    pub async fn remove(self) {
        for job in &self.opened {
            drop(self.client.cancel_job(job).await);
            drop(self.client.delete_job(job).await);
        }
    }

    fn own_class(&self) -> String {
        // A fault that its twin does not have is the device's own.
        match self.failed.passed_on_twin.is_some() || self.class.class.is_for_one() {
            true => format!("id={}", self.failed.device),
            false => format!("class={}", self.class.class.of_devices()),
        }
    }

    /// The inner error says why there is none. CPUs come first, since a candidate may never end.
    async fn other_class(
        &mut self,
        whole: &Candidate,
    ) -> Result<Result<ClassReport, String>, Error> {
        let others = format!("class!={}", self.class.class.of_devices());
        let all = match self.open(others, false, false).await {
            Err(Error::BadRequest(_)) => {
                return Ok(Err("the farm has no other device class that can run it".into()));
            }
            opened => opened?,
        };
        let results = run_on(&all, whole, false).await.unwrap_or_default();
        let class_of =
            |result: &TrialResult| all.job.classes.iter().find(|class| class.class == result.class);
        let passed = results.iter().filter(|result| result.outcome.status == Status::Pass);
        let passed = passed.filter_map(|result| Some((class_of(result)?, result)));
        let chosen = passed.min_by_key(|(class, result)| {
            let is_simulator = class.info.name.contains("Oclgrind");
            (class.info.kind != DeviceKind::Cpu, is_simulator, result.outcome.duration_ms())
        });
        let end = |result: &TrialResult| format!("{} on {}", result.outcome.status, result.model);
        let ends = results.iter().take(3).map(end).join(", ");
        let found = chosen.map(|(class, _)| class.clone()).ok_or_else(|| {
            format!("it passes on no other class ({ends}), so the kernel itself may be wrong")
        });
        all.end().await?;
        Ok(found)
    }

    /// `source` is the whole text of the launch's first program.
    pub async fn start(
        &mut self,
        FailingLaunch { launches, index }: FailingLaunch,
        source: Arc<str>,
    ) -> Result<(Reducer, Checks), Error> {
        let whole = |keeps_answers| Candidate {
            source: source.clone(),
            sizes: Sizes::whole(index, keeps_answers),
        };
        let failing = self.open(self.own_class(), true, false).await?;
        let again = run_on(&failing, &whole(true), false).await?.remove(0).outcome;
        let recorded = self.failed.outcome.status;
        let other_class = match recorded == Status::Fail && reads_open_group_size(&launches[index], &source) {
            true => Err("each driver chooses its own local size, and the kernel reads that; give it a `local`".into()),
            false => self.other_class(&whole(true)).await?,
        };
        let other = match &other_class {
            Ok(class) => Some(self.open(format!("class={}", class.class), false, false).await?),
            Err(_) => None,
        };

        // Another class's outputs can be the answers only where a buffer has no padding.
        let outputs = launches[index].data.buffers.iter().filter(|buffer| buffer.output);
        let mut records = outputs.filter_map(|buffer| buffer.record.as_ref());
        let can_compare =
            other.is_some() && records.all(|record| record.size == record.packed_bytes());
        let mut judge = Judge {
            client: self.client.clone(),
            launches,
            symptom: Symptom::OtherOutputs,
            failing,
            other,
            sanitizer: None,
        };
        for symptom in Symptom::to_try(recorded, &again, can_compare) {
            let first = whole(matches!(symptom, Symptom::WrongAnswer(_)));
            judge.symptom = symptom;
            if let Some(evidence) = judge.judge(&first).await? {
                let mut reducer = Reducer::new(judge, first, evidence);
                // Oclgrind is a simulator, and needs few work-groups.
                reducer.shrink_sizes().await?;
                let sanitizer = self.sanitizer(&reducer.best()).await?;
                let vouched = sanitizer.as_ref().map(drop).map_err(String::clone);
                let checks = Checks { other: other_class, sanitizer: vouched };
                reducer.judge.sanitizer = sanitizer.ok();
                return Ok((reducer, checks));
            }
        }
        if again.status == recorded {
            return Err(Error::NotReduced(
                "the trial does not fail in the same way twice, so it cannot be reduced. A race does that, which `--sanitize` finds".into(),
            ));
        }
        let now = format!("{} {}", again.status, again.detail);
        Err(Error::NotReduced(format!(
            "launched by itself, the trial's kernel does not end in `{recorded}` again, but in: {}. What fails only now and then, \
             or only in printing or in a winner's further checks, cannot be reduced",
            now.trim()
        )))
    }

    /// The inner error says why Oclgrind cannot vouch for the kernel.
    async fn sanitizer(&mut self, candidate: &Candidate) -> Result<Result<Session, String>, Error> {
        let session = match self.open(self.own_class(), true, true).await {
            Err(Error::BadRequest(_)) => return Ok(Err("no agent has Oclgrind".into())),
            opened => opened?,
        };
        let outcome = run_on(&session, candidate, false).await?.remove(0).outcome;
        Ok(match outcome.status {
            Status::Pass => Ok(session),
            Status::Fail => Err(format!("the kernel has a fault of its own. {}", outcome.detail)),
            _ => Err(outcome.detail.to_string()),
        })
    }
}
