//! Says whether a candidate still shows the same fault of the same driver.

use std::sync::Arc;

use farm_data::compare;
use farm_model::{Asked, Status, TrialResult};
use farm_plan::reduce::{Sizes, Symptom};
use farm_spec::launch::Launch;

use crate::error::Error;
use crate::{Client, Session};

#[derive(Clone)]
pub struct Candidate {
    pub source: Arc<str>,
    pub sizes: Sizes,
}

#[derive(Clone)]
pub struct Evidence {
    pub result: TrialResult,
    /// With [`Symptom::OtherOutputs`]: the other class's.
    pub right_outputs: Vec<Vec<u8>>,
}

pub struct Judge {
    pub client: Arc<Client>,
    pub launches: Vec<Launch>,
    pub symptom: Symptom,
    pub failing: Session,
    /// A class on which every candidate must pass.
    pub other: Option<Session>,
    pub sanitizer: Option<Session>,
}

/// One result for each of the session's classes.
pub async fn run_on(
    session: &Session,
    candidate: &Candidate,
    outputs: bool,
) -> Result<Vec<TrialResult>, Error> {
    let asked = Asked { source: candidate.source.to_string(), outputs, ..Asked::default() };
    let mut results = Vec::new();
    let proposal = (candidate.sizes.0.clone(), asked);
    session.measure(vec![proposal], |_, result| results.push(result)).await?;
    Ok(results)
}

async fn passes(session: Option<&Session>, candidate: &Candidate) -> Result<bool, Error> {
    let Some(session) = session else { return Ok(true) };
    let results = run_on(session, candidate, false).await?;
    Ok(results.iter().all(|result| result.outcome.status == Status::Pass))
}

impl Judge {
    pub fn launch(&self, candidate: &Candidate) -> Result<Launch, Error> {
        let launch = candidate.sizes.apply(&self.launches, &candidate.source);
        launch.map_err(|cause| Error::Setting(cause.into()))
    }

    /// Returns `None` if the candidate no longer fails.
    pub async fn judge(&self, candidate: &Candidate) -> Result<Option<Evidence>, Error> {
        // Oclgrind comes first. It is the quickest to refuse the many that do not build, and it keeps
        // those that never end, or write anywhere, from the devices.
        if candidate.source.trim().is_empty() || !passes(self.sanitizer.as_ref(), candidate).await?
        {
            return Ok(None);
        }
        let outputs = self.symptom == Symptom::OtherOutputs;
        let mut result = run_on(&self.failing, candidate, outputs).await?.remove(0);
        if !self.symptom.fits(&result.outcome) {
            return Ok(None);
        }
        let Some(other) = self.other.as_ref().filter(|_| outputs) else {
            let passes = passes(self.other.as_ref(), candidate).await?;
            return Ok(passes.then_some(Evidence { result, right_outputs: Vec::new() }));
        };
        let right = run_on(other, candidate, true).await?.remove(0).outcome;
        if right.status != Status::Pass || right.outputs == result.outcome.outputs {
            return Ok(None);
        }
        let launch = self.launch(candidate)?;
        let mut right_outputs = Vec::new();
        let mut difference = None;
        let buffers = launch.data.buffers.iter().filter(|buffer| buffer.output);
        let pairs = result.outcome.outputs.iter().zip(&right.outputs);
        for (buffer, (own, right)) in buffers.zip(pairs).collect::<Vec<_>>() {
            let own = self.client.download(&own.digest).await?;
            let right = self.client.download(&right.digest).await?;
            difference = difference.or(compare(buffer, &own, &right).err());
            right_outputs.push(right);
        }
        Ok(difference.map(|detail| {
            for attempt in &mut result.outcome.attempts {
                attempt.status = Status::Fail;
                attempt.detail = detail.clone();
            }
            result.outcome.status = Status::Fail;
            result.outcome.detail = detail;
            Evidence { result, right_outputs }
        }))
    }
}
