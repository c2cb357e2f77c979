//! When a leader on a drained host is asked to stop.

use std::time::Duration;

use super::{Decision, Line};
use crate::{
    api::Reason,
    candidacies::Candidacy,
    effects::{Effects, Key, Timer},
    names::Urgency,
};

/// How long the host's other candidacies get to be marked as drained. Until then they look like successors, and a term
/// that nobody can take over would end for nothing.
const MARKING: Duration = Duration::from_millis(500);

pub fn review_leader(line: Line, key: Key, leader: &Candidacy, effects: &mut Effects) -> Option<Decision> {
    let marked_at = leader.entry().drained_since? + MARKING;
    line.due().filter(|due| !line.group.is_drained(due) && line.head() != Some(due))?;
    if marked_at > effects.now() {
        effects.set_timer(marked_at, Timer::Review(line.name.clone()));
        return None;
    }
    Some(Decision::AskToStop(key, Reason::Drained, Urgency::Patient))
}
