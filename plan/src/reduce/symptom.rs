//! Whether a smaller form of a trial shows the same fault.

use farm_model::{Cause, Outcome, Reason, Status};
use farm_spec::launch::{Command, Launch};

/// What "fails in the same way" means.
#[derive(Clone, PartialEq)]
pub enum Symptom {
    /// The same status, for the same cause. No answer is looked at.
    Failure(Status, Cause),
    /// Its outputs are not those of the other class.
    OtherOutputs,
    /// Held against the trial's own answers, the very same element is wrong in the very same way.
    WrongAnswer(Reason),
}

impl Symptom {
    /// Those to try, the best first. `again` is how the trial's launch ended when it ran by itself.
    pub fn to_try(recorded: Status, again: &Outcome, can_compare: bool) -> Vec<Self> {
        let is_same = again.status == recorded;
        let is_wrong = recorded == Status::Fail;
        let symptoms = [
            (is_wrong && can_compare).then_some(Self::OtherOutputs),
            is_same.then(|| Self::Failure(again.status, again.detail.cause())),
            (is_same && is_wrong).then(|| Self::WrongAnswer(again.detail.clone())),
        ];
        symptoms.into_iter().flatten().collect()
    }

    /// For [`Self::OtherOutputs`], the outputs remain to be compared.
    pub fn fits(&self, Outcome { status, detail, .. }: &Outcome) -> bool {
        match self {
            Self::Failure(wanted, cause) => status == wanted && detail.cause() == *cause,
            Self::WrongAnswer(wanted) => detail == wanted,
            Self::OtherOutputs => *status == Status::Pass,
        }
    }
}

/// Whether the kernel reads a local size that is left to the driver. Two drivers may then rightly
/// give different answers.
pub fn reads_open_group_size(launch: &Launch, source: &str) -> bool {
    let readers = [
        "get_local_",
        "get_enqueued_local_size",
        "get_group_id",
        "get_num_groups",
        "work_group_",
        "sub_group_",
    ];
    let Ok(expansion) = launch.commands.expand(&launch.data) else { return false };
    let mut commands = expansion.operations.iter().map(|operation| &operation.command);
    commands.any(|command| matches!(command, Command::Launch(launch) if launch.local.is_empty()))
        && readers.iter().any(|name| source.contains(name))
}
