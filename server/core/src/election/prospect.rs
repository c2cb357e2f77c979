//! Finds the waiter that is about to be elected, so that it is not told to wait.
//!
//! A client that will not wait leaves when it is told to. If a head that steps aside and the waiter that it steps aside
//! for were both told so, nobody would lead.

use std::time::Duration;

use super::Line;
use crate::{
    candidacies::Phase,
    effects::{Effects, Key, Timer},
};

/// A head that has stayed for this long is taken to lead.
const DOUBT: Duration = Duration::from_millis(500);

/// This broker's candidacy that is due and has not been told `waiting` yet, unless the head is known or taken to lead.
pub fn prospect(line: Line, effects: &mut Effects) -> Option<Key> {
    if line.head().is_some_and(|head| line.leads_here(head)) {
        return None;
    }
    let (key, _) = line.local(line.due()?).filter(|(_, it)| it.phase() == Phase::Waiting { told: false })?;
    let until = line.head().and_then(|head| line.group.first_since(head)).unwrap_or(effects.now()) + DOUBT;
    (effects.now() < until).then(|| {
        effects.set_timer(until, Timer::Review(line.name.clone()));
        key
    })
}
