//! Rewrites a kernel that has no parameters into one that has. Each rewrite is a module that says
//! when it is legal, changes the source, and adds the macros that turn it on.
//!
//! With each parameter at its first value, the kernel is the original.

mod aligned;
mod builtins;
mod constants;
mod draft;
mod fast_math;
mod group;
mod hints;
mod ids;
mod items;
mod prefix;
mod reals;
mod request;
mod restrict;
mod swap;
#[cfg(test)]
mod tests;
mod ties;
mod unroll;
mod wrapper;

use self::draft::Draft;
pub use self::draft::{Parameter, Rewritten};
pub use self::request::{AXES, Facts, Local, Obstacle, Rewrite, names, size_name};
use crate::macros::Macros;
use crate::syntax::{STACK_BYTES, Unit};

/// Applies those of `wanted` that are legal. The error says why none can be.
pub fn rewrite(
    source: &str,
    kernel: &str,
    macros: &Macros,
    facts: &Facts,
    wanted: &[Rewrite],
) -> Result<Rewritten, Obstacle> {
    let work = || {
        wrapper::check_names_are_free(source, kernel)?;
        let unit = Unit::read(source, kernel, macros)?;
        ties::check_can_be_replaced(&unit, facts)?;
        let mut draft = Draft::new(&unit, facts, macros);
        for rewrite in Rewrite::ALL.into_iter().filter(|rewrite| wanted.contains(rewrite)) {
            let apply = match rewrite {
                Rewrite::Group => group::apply,
                Rewrite::Items => items::apply,
                Rewrite::Swap => swap::apply,
                Rewrite::Constants => constants::apply,
                Rewrite::Restrict => restrict::apply,
                Rewrite::Aligned => aligned::apply,
                Rewrite::Unroll => unroll::apply,
                Rewrite::FastMath => fast_math::apply,
            };
            let obstacle = apply(&mut draft).err();
            draft.done.ruled_out.extend(obstacle.map(|obstacle| (rewrite, obstacle)));
        }
        Ok(wrapper::finish(draft))
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(Err(Obstacle::NotAnalysed))
    })
}
