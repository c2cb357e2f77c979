//! G10, which no fault excuses. A save is named by its token and its sequence number, and saves rise in that order.

use crate::Violation;
use crate::history::Group;
use crate::record::{Event, Nanos};

/// Evidence that a save had taken effect by `at`, from a call that began at `since`.
struct Effect {
    save: (u64, u64),
    since: Nanos,
    at: Nanos,
}

/// A leader reads every save of earlier terms that ever takes effect, and all of its own that it knows to have.
pub(crate) fn fenced(group: &Group, losses: &[Nanos]) -> Result<(), Violation> {
    let effects = Vec::from_iter(group.entries.iter().filter_map(|entry| match entry.event {
        Event::Saved { token, sequence, since } => Some(Effect { save: (token, sequence), since, at: entry.at }),
        Event::Restored { found, since, .. } => Some(Effect { save: found?, since, at: entry.at }),
        _ => None,
    }));
    for entry in &group.entries {
        let Event::Restored { token, found, since } = entry.event else { continue };
        let is_owed = |effect: &&Effect| {
            let span = since.min(effect.since)..=entry.at.max(effect.at);
            (effect.save.0 < token || effect.at < since) && !losses.iter().any(|loss| span.contains(loss))
        };
        if let Some(Effect { save, at, .. }) = effects.iter().filter(is_owed).find(|it| found < Some(it.save)) {
            return Err(Violation::SaveMissed(format!(
                "in {}, {} read {found:?} with token {token} at {}, yet the save {save:?} had taken effect at {at}",
                group.name, entry.who, entry.at
            )));
        }
    }
    Ok(())
}
