//! G5, G6 and G7: what must happen, and must not, outside faults.

use std::collections::{BTreeMap, BTreeSet};

use crate::Violation;
use crate::faults::{Fault, calm_for};
use crate::history::{Entry, Group, Run};
use crate::record::{Event, FaultKind, Nanos, State};

/// Who wants the lead and who has been told that it leads, as the entries go by.
#[derive(Default)]
struct Standings<'a> {
    wanting: BTreeSet<&'a str>,
    leading: BTreeMap<&'a str, u64>,
}

impl<'a> Standings<'a> {
    fn apply(&mut self, entry: &'a Entry) {
        let who = entry.who.as_str();
        match entry.event {
            Event::Join { .. } => _ = self.wanting.insert(who),
            Event::Left => _ = self.wanting.remove(who),
            Event::Elected { token } => _ = self.leading.insert(who, token),
            Event::Lost { .. } => _ = self.leading.remove(who),
            Event::Exit => _ = (self.wanting.remove(who), self.leading.remove(who)),
            _ => {}
        }
    }

    fn token(&self) -> Option<u64> {
        self.leading.values().copied().max()
    }
}

/// The stretches of time, up to `end`, for which `holds` stayed true. It is asked after each entry.
fn stretches<'a>(group: &'a Group, end: Nanos, mut holds: impl FnMut(&'a Entry) -> bool) -> Vec<(Nanos, Nanos)> {
    let mut found = Vec::new();
    let mut since = None;
    for entry in group.entries.iter().take_while(|entry| entry.at <= end) {
        if holds(entry) {
            since.get_or_insert(entry.at);
        } else {
            found.extend(since.take().map(|from| (from, entry.at)));
        }
    }
    found.extend(since.map(|from| (from, end)));
    found
}

/// G5: a group that has candidates soon has a leader.
pub(crate) fn progress(group: &Group, faults: &[&Fault], run: &Run) -> Result<(), Violation> {
    let mut standings = Standings::default();
    let leaderless = stretches(group, run.end, |entry| {
        standings.apply(entry);
        !standings.wanting.is_empty() && standings.token().is_none()
    });
    match leaderless.into_iter().find(|&(from, until)| calm_for(run.prompt, from, until, faults)) {
        Some((from, until)) => {
            Err(Violation::Stalled(format!("{} had candidates and no leader from {from} to {until}", group.name)))
        }
        None => Ok(()),
    }
}

/// G6: it takes more than the loss of a broker to end a term that nobody asked to end.
pub(crate) fn disposable_brokers(group: &Group, faults: &[&Fault], run: &Run) -> Result<(), Violation> {
    let mut elected = BTreeMap::new();
    for Entry { at, who, event } in &group.entries {
        match event {
            Event::Elected { .. } => _ = elected.insert(who, *at),
            Event::Lost { token, reason } if reason == "expired" || reason == "removed" => {
                let began = elected.get(who).copied().unwrap_or_default();
                let excuses = |fault: &&Fault| match fault.kind {
                    Some(FaultKind::Broker) => reason == "removed" && fault.from.abs_diff(began) <= run.prompt,
                    _ => fault.endangers(who) && fault.overlaps(at.saturating_sub(run.prompt), *at),
                };
                if !faults.iter().any(excuses) {
                    return Err(Violation::TermDisturbed(format!(
                        "in {}, {who} lost token {token} at {at} as {reason}, with no fault to explain it",
                        group.name
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// G7: observers see changes in order, and soon.
pub(crate) fn fresh_observers(group: &Group, faults: &[&Fault], run: &Run) -> Result<(), Violation> {
    let observes = |entry: &&Entry| matches!(entry.event, Event::Observe | Event::Observed { .. });
    let observers: BTreeSet<_> = group.entries.iter().filter(observes).map(|entry| &entry.who).collect();
    for who in observers {
        let misled = |evidence: String| Err(Violation::ObserverMisled(format!("in {}, {who} {evidence}", group.name)));
        let mut highest = 0;
        for entry in group.entries.iter().filter(|entry| entry.who == *who) {
            match entry.event {
                Event::Observe | Event::Observed { state: State::Unknown, .. } => highest = 0,
                Event::Observed { state: State::Led, token } if (1..highest).contains(&token) => {
                    return misled(format!("saw token {token} at {}, after token {highest}", entry.at));
                }
                Event::Observed { token, .. } => highest = highest.max(token),
                _ => {}
            }
        }

        let wrong = sightings_where(group, run, who, |(state, seen), token| {
            state == State::Unknown || seen != token.unwrap_or(0)
        });
        if let Some((from, until)) = wrong.into_iter().find(|&(from, until)| calm_for(run.prompt, from, until, faults))
        {
            return misled(format!("did not see the present state from {from} to {until}"));
        }

        let Some(stale) = run.stale else { continue };
        let mut pauses = faults.to_vec();
        pauses.retain(|fault| fault.kind == Some(FaultKind::Pause) && fault.endangers(who));
        let outdated = sightings_where(group, run, who, |(_, seen), token| seen != 0 && Some(seen) < token);
        if let Some((from, until)) = outdated.into_iter().find(|&(from, until)| calm_for(stale, from, until, &pauses)) {
            return misled(format!("kept an outdated leader from {from} to {until} without saying unknown"));
        }
    }
    Ok(())
}

/// The stretches in which one sighting of `who` and the leader's token satisfied `test`.
fn sightings_where(
    group: &Group,
    run: &Run,
    who: &str,
    test: impl Fn((State, u64), Option<u64>) -> bool,
) -> Vec<(Nanos, Nanos)> {
    let mut standings = Standings::default();
    let mut sighting = None;
    stretches(group, run.end, |entry| {
        standings.apply(entry);
        match entry.event {
            _ if entry.who != who => {}
            // An observer that chooses to begin anew does not lengthen a delay for which the brokers are to blame.
            Event::Observe if sighting.is_some() => return false,
            Event::Observe => sighting = Some((State::Unknown, 0)),
            Event::Observed { state, token } => sighting = Some((state, token)),
            Event::Exit => sighting = None,
            _ => {}
        }
        sighting.is_some_and(|sighting| test(sighting, standings.token()))
    })
}
