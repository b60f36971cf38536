//! Hooks that know whether the program holds a queue up itself, so that nothing waits for it then.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::real::{Handle, Pointer, hooks, locked};

static UNSET_USER_EVENTS: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

hooks! {
    84 clCreateUserEvent(context: Handle, error: Pointer) -> Handle, |pass_on| {
        let event = pass_on();
        locked(&UNSET_USER_EVENTS).extend(event.unless_null());
        event
    };
    85 clSetUserEventStatus(event: Handle, status: i32) -> i32, |pass_on| {
        locked(&UNSET_USER_EVENTS).remove(&event);
        pass_on()
    };
}

pub fn has_unset_user_events() -> bool {
    !locked(&UNSET_USER_EVENTS).is_empty()
}
