//! What the driver does under `farm apply`: it launches a winner where all of its assumptions hold,
//! and the original anywhere else.

mod builds;
mod compare;
mod identities;
mod instances;
mod launches;
mod table;

use std::path::Path;

use super::mode::Mode;

/// Returns `None` if this copy's folder has no winners.
pub fn mode(folder: &Path) -> Option<Mode> {
    table::load(folder)
        .map(|()| Mode { hooks: &[launches::HOOKS, instances::HOOKS], answer: identities::answer })
}
