//! The tokens that any driver's preprocessor would give for one kernel.

use indexmap::IndexSet;

use super::error::Unreadable;
use crate::declarations::top_level_items;
use crate::macros::{EITHER_DRIVER, Macros};
use crate::packing;
use crate::preprocess::preprocess;
use crate::reach::items_reached_from;

const TIED_TO_THEIR_PLACE: [&str; 5] =
    ["__LINE__", "__FILE__", "__func__", "__FUNCTION__", "__COUNTER__"];

pub struct Source {
    pub tokens: Vec<String>,
    pub guesses: IndexSet<String>,
}

/// The items that `kernel` reaches, in their order, with the pragmas that bear on them.
pub fn of_kernel(source: &str, kernel: &str, macros: &Macros) -> Result<Source, Unreadable> {
    let [fewest, most] =
        EITHER_DRIVER.map(|driver| read(source, kernel, &Macros { driver, ..macros.clone() }));
    let Source { tokens, mut guesses } = fewest?;
    let most = most.ok().filter(|most| most.tokens == tokens).ok_or(Unreadable::DriverMacros)?;
    // A condition that went both ways does not matter.
    guesses.retain(|guess| most.guesses.contains(guess));
    if tokens.iter().any(|token| token == packing::PRAGMA) {
        return Err(Unreadable::Directive("#pragma pack".into()));
    }
    match tokens.iter().find(|token| TIED_TO_THEIR_PLACE.contains(&token.as_str())) {
        Some(token) => Err(Unreadable::Unportable(token.clone())),
        None => Ok(Source { tokens, guesses }),
    }
}

fn read(source: &str, kernel: &str, macros: &Macros) -> Result<Source, Unreadable> {
    let read = preprocess(source, macros).map_err(Unreadable::Macros)?;
    if let Some(directive) = read.unfollowed {
        return Err(Unreadable::Directive(directive));
    }
    let reached = items_reached_from(&read.tokens, kernel).ok_or(Unreadable::TooLarge)?;
    let mut pragmas = read.pragmas.into_iter().peekable();
    let mut tokens = Vec::new();
    for item in top_level_items(&read.tokens) {
        let is_reached = reached.iter().any(|own| own.whole == item.whole);
        // A declaration's range leaves out its semicolon.
        for at in item.whole.start..item.whole.end + usize::from(item.body.is_none()) {
            while let Some((_, pragma)) = pragmas.next_if(|(place, _)| *place <= at) {
                tokens.extend((is_reached || at == item.whole.start).then_some(pragma));
            }
            tokens.extend(is_reached.then(|| read.tokens[at].clone()));
        }
    }
    Ok(Source { tokens, guesses: read.guesses })
}
