//! Further checks of kernels that have passed once: with other values in guards and in local
//! memory, and with other inputs.

use std::path::PathBuf;

use farm_data::Guard;
use farm_model::{CircumstanceKind, Reason, ReasonKind, Remark, Status, Topic};

use super::channel::send;
use super::errors::wrong;
use super::kernels::Loaded;
use super::session::Session;
use crate::protocol::{Cause, Failure, Message, Step};

/// `second_draws` has, for each kernel, a fixture with other random inputs, if there can be one.
pub fn finalists(
    session: &Session,
    loaded: &[Loaded],
    second_draws: &[Option<PathBuf>],
) -> Result<Vec<Remark>, Failure> {
    let mut remarks = vec![Remark::checked(Topic::Guards, "other values around its buffers")];
    for (index, kernel) in (0..).zip(loaded) {
        send(&Message::Candidate(index));
        for guard in [Guard::Lowest, Guard::Highest, Guard::Odd] {
            let run = || {
                kernel.run.scrub(session, &kernel.buffers.borrow(), guard)?;
                kernel.run(session).map(drop)
            };
            with_guard(session, kernel, guard, run).map_err(name_other_values)?;
        }
    }
    for ((index, kernel), fixture) in (0..).zip(loaded).zip(second_draws) {
        let Some(fixture) = fixture else { continue };
        send(&Message::Candidate(index));
        kernel.buffers.borrow_mut().use_fixture(session, fixture)?;
        kernel.run.scrub(session, &kernel.buffers.borrow(), Guard::Ordinary)?;
        run_and_check(session, kernel)
            .and_then(|()| kernel.buffers.borrow().check_inputs(session, false))
            .map_err(|failure| failure.with(CircumstanceKind::OtherInputs, ""))?;
    }
    for (index, kernel) in (0..).zip(loaded) {
        kernel.buffers.borrow_mut().use_fixture(session, &kernel.fixture)?;
        let unscrubbed = kernel.run.unscrubbed.get().cloned();
        remarks.extend(unscrubbed.map(|remark| Remark { finalist: Some(index), ..remark }));
    }
    if second_draws.iter().all(Option::is_some) {
        remarks.push(Remark::checked(Topic::OtherInputs, "other random inputs"));
    }
    Ok(remarks)
}

fn name_other_values(failure: Failure) -> Failure {
    match failure.detail.kind {
        ReasonKind::WrongAnswer | ReasonKind::NotANumber => failure.with(
            CircumstanceKind::Explained,
            ", in a run with other values in unwritten local and private memory",
        ),
        _ => failure,
    }
}

/// Has `run` leave an answer with these guards in place, and checks it.
pub fn with_guard<T>(
    session: &Session,
    kernel: &Loaded,
    guard: Guard,
    run: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Failure> {
    kernel.buffers.borrow_mut().use_guards(session, |_| guard)?;
    // An index that is read from a guard may take the worker down.
    let description = "a run with extreme values around the buffers".into();
    send(&Message::Step(Some(Step { name: "guards".into(), description })));
    let done = run()?;
    send(&Message::Step(None));
    kernel.check(session).map_err(|failure| stray_read(session, kernel, guard, failure))?;
    kernel.buffers.borrow_mut().use_guards(session, |_| Guard::Ordinary).map(|()| done)
}

fn run_and_check(session: &Session, kernel: &Loaded) -> Result<(), Failure> {
    kernel.run(session).and_then(|_| kernel.check_on_host(session))
}

/// Names the buffer whose guard alone decides the answer. Without one the failure stays as it is.
fn stray_read(session: &Session, kernel: &Loaded, guard: Guard, failure: Failure) -> Failure {
    let passes_with = |changed: Option<usize>| {
        let own = |index| if Some(index) == changed { guard } else { Guard::Ordinary };
        let placed = kernel.buffers.borrow_mut().use_guards(session, own);
        placed.and_then(|()| run_and_check(session, kernel)).is_ok()
    };
    let names: Vec<_> =
        kernel.buffers.borrow().data.buffers.iter().map(|buffer| buffer.name.clone()).collect();
    // A race is wrong only now and then, so each way is tried twice.
    let decides = |index: &usize| (0..2).all(|_| !passes_with(Some(*index)) && passes_with(None));
    let is_wrong_answer = (failure.status, failure.cause) == (Status::Fail, Cause::Ran);
    match (0..names.len()).filter(|_| is_wrong_answer).find(decides) {
        Some(index) => {
            let name = &names[index];
            let detail = failure.detail;
            let words =
                format!("it reads outside `{name}`: with other values around that, {detail}");
            wrong(Reason::new(ReasonKind::StrayRead, words).in_buffer(name, None))
        }
        None => failure,
    }
}
