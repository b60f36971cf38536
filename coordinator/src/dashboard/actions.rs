//! What a user can do from a page. Each action needs the role that the same call of the API needs.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::Path;
use axum::response::Redirect;
use farm_model::{DeviceAction, DeviceId, Digest, JobState, Role};
use maud::{Markup, html};
use uuid::Uuid;

use super::FarmState;
use super::params::Params;
use super::parts::{device_path, job_path};
use crate::access::{Caller, roles_for};
use crate::error::{RequestError, refuse};
use crate::services::Submitter;

#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Cancel,
    Retry,
    RunSweep,
    Accept,
    Unaccept,
    Drain,
    Resume,
}

impl Action {
    fn roles(self) -> &'static [Role] {
        let call = match self {
            Self::Cancel => "farm.v1.Farm/CancelJob",
            Self::Retry => "farm.v1.Farm/RetryJob",
            Self::RunSweep => "farm.v1.Sweeps/StartRun",
            Self::Accept | Self::Unaccept => "farm.v1.Sweeps/AcceptProblems",
            Self::Drain | Self::Resume => "farm.v1.Farm/ControlDevice",
        };
        roles_for(call).unwrap_or_default()
    }

    /// What an action that stops work asks first, and the answer that confirms it.
    fn confirmation(self, target: &str) -> Option<(String, &'static str)> {
        match self {
            Self::Cancel => Some((format!("Stop job {target:.8} for good?"), "Yes, cancel it")),
            Self::Drain => Some((format!("Take {target} out of service?"), "Yes, drain it")),
            Self::Retry | Self::RunSweep | Self::Accept | Self::Unaccept | Self::Resume => None,
        }
    }

    /// Nothing for a caller who may not do it. `fields` stand before the button.
    pub fn form(self, caller: &Caller, target: &str, fields: Markup) -> Markup {
        let label = match self {
            Self::Cancel => "Cancel this job",
            Self::Retry => "Retry",
            Self::RunSweep => "Run now",
            Self::Accept => "Accept",
            Self::Unaccept => "Take back",
            Self::Drain => "Drain",
            Self::Resume => "Resume",
        };
        // The key keeps the script from turning one button into another under the user's focus.
        html! { @if caller.clone().require(self.roles()).is_ok() {
            form.action method="post" action={ "/actions/" (self) } data-key={ (self) " " (target) } {
                input type="hidden" name="target" value=(target);
                input type="hidden" name="once" value=(Uuid::new_v4());
                (fields)
                @match self.confirmation(target) {
                    None => button { (label) },
                    Some((question, answer)) => details { summary { (label) } p { (question) " " button.bad { (answer) } } },
                }
            }
        } }
    }

    pub fn button(self, caller: &Caller, target: &str) -> Markup {
        self.form(caller, target, html! {})
    }
}

/// A form that is posted again with the same `once` leads to where it led the first time.
pub async fn act(
    farm: FarmState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    posted: Bytes,
) -> Result<Redirect, RequestError> {
    let action: Action =
        name.parse().map_err(|_| RequestError::NotFound("there is no such action".into()))?;
    let caller = caller.require(action.roles())?;
    let posted = Params::parse(&posted);
    let once = match posted.text("once") {
        "" => Uuid::new_v4().to_string(),
        given => given.into(),
    };
    let key = Digest::of_json(&(&caller.token.name, name, once));
    let work = carry_out(farm.clone(), caller, action, posted);
    Ok(Redirect::to(&farm.posted_forms.once(key, work).await?))
}

/// Gives the page to go on to.
async fn carry_out(
    farm: FarmState,
    caller: Caller,
    action: Action,
    posted: Params,
) -> Result<String, RequestError> {
    let target = posted.text("target");
    let by = caller.token.name.clone();
    if target.is_empty() {
        refuse!(Invalid, "the action names no `target`");
    }
    let then = match action {
        Action::Cancel => {
            let job = farm.jobs.find(target).await?;
            caller.may_steer(&job)?;
            job_path(&farm.jobs.steer(&job.id, JobState::Cancelled).await?.id)
        }
        Action::Retry => job_path(
            &farm.jobs.retry(target, "", Submitter::of(caller, farm.settings.limits)).await?.id,
        ),
        Action::RunSweep => format!("/sweeps/{}", farm.sweeps.start_run_now(target).await?.night()),
        Action::Accept | Action::Unaccept => {
            let note = matches!(action, Action::Accept).then(|| posted.text("note").into());
            farm.sweeps.accept(target, &[posted.text("problem").into()], by.clone(), note).await?;
            posted.own_path("then").into()
        }
        Action::Drain | Action::Resume => {
            let is_drain = matches!(action, Action::Drain);
            let wanted = if is_drain { DeviceAction::Drain } else { DeviceAction::Resume };
            let devices = farm.devices.control(target, wanted).await?;
            device_path(devices.first().map_or(&DeviceId::default(), |device| &device.id))
        }
    };
    tracing::info!(%by, %action, target, "from the dashboard");
    Ok(then)
}
