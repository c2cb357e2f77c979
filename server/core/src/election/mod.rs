//! Decides who leads: a queue and this broker's candidacies go in, and decisions come out.
//!
//! Invariant: only the head of a queue is ever granted. Priorities, transfers and drains get their way by asking a
//! leader to stop, and by making heads step aside before they are granted.

mod drain;
mod line;
mod parking;
mod prospect;

use smallvec::SmallVec;

pub use self::{
    line::{Line, Scene},
    parking::Parking,
    prospect::prospect,
};
use crate::{
    api::{News, Reason},
    candidacies::Phase,
    effects::{Effects, Key},
    leases::Leases,
    names::{Ask, Node, Request, Urgency},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Grant {
        key: Key,
        token: u64,
    },
    /// The waiter goes to the back of the line. That is also how a parked one comes back.
    StepAside(Key),
    Park(Key),
    AskToStop(Key, Reason, Urgency),
    Dismiss(Key, News),
    /// The member should stand for this shard or slot.
    Offer(Key, u32),
    /// No slot is free for the member.
    TellWaiting(Key),
    /// The request has been fulfilled, so its note can go.
    Withdraw(Request),
}

pub type Decisions = SmallVec<[Decision; 1]>;

/// The decisions that are forced on this broker's candidacies: by an operator's request, or because Tenure cannot use
/// the shared group for now.
pub fn obey(line: Line) -> Decisions {
    let mut decisions = Decisions::new();
    if let Some(refusal) = line.group.obstacle(line.name) {
        let locals = line.group.queue().all().filter_map(|node| line.local(node));
        decisions.extend(locals.map(|(key, _)| Decision::Dismiss(key, News::RefusedForNow(refusal.clone()))));
    }
    decisions.extend(line.group.requests().filter_map(|request| {
        let (key, candidacy) = line.local(line.group.queue().latest_of(request.handle)?)?;
        match (request.ask, candidacy.phase()) {
            (Ask::Evict, Phase::Waiting { .. }) => Some(Decision::Dismiss(key, News::Lost(Reason::Evicted))),
            (Ask::Evict, Phase::Leading { .. } | Phase::Stopping { .. }) => {
                Some(Decision::AskToStop(key, Reason::Evicted, Urgency::Forced))
            }
            (Ask::Yield(urgency), Phase::Leading { .. } | Phase::Stopping { .. }) => {
                Some(Decision::AskToStop(key, Reason::Transferred, urgency))
            }
            _ => None,
        }
    }));
    decisions
}

/// Decides whether the group's head is granted, steps aside or is asked to stop. Only the head's own broker
/// decides. A roster's head is never granted.
pub fn decide(line: Line, leases: &Leases, effects: &mut Effects) -> Decisions {
    let Some((head, (key, candidacy))) =
        line.head().filter(|head| !head.is_member()).and_then(|head| Some((head, line.local(head)?)))
    else {
        return Decisions::new();
    };
    if candidacy.phase().token().is_some() {
        return review_leader(line, key, head)
            .or_else(|| drain::review_leader(line, key, candidacy, effects))
            .into_iter()
            .collect();
    }
    // A head whose host has just been drained waits for its note, so that all brokers agree on who is due.
    if !candidacy.is_movable() || candidacy.entry().is_drained() != line.group.is_drained(head) {
        return Decisions::new();
    }
    match line.due().filter(|due| due.sequence != head.sequence) {
        Some(due) => make_way(line, due),
        // Nobody would hear a grant on a closed stream. If the client is alive, it is resuming elsewhere.
        None if !leases.get(key.session).is_some_and(|session| session.is_listening()) => Decisions::new(),
        None => candidacy.token_of(head).map(|token| Decision::Grant { key, token }).into_iter().collect(),
    }
}

fn review_leader(line: Line, key: Key, leader: &Node) -> Option<Decision> {
    match line.favourite() {
        Some(favourite) if favourite.node == leader => Some(Decision::Withdraw(favourite.request)),
        Some(favourite) => Some(Decision::AskToStop(key, favourite.reason, favourite.urgency)),
        None => {
            let mut higher = line.by_rank().take_while(|node| node.priority() > leader.priority());
            let is_preempted =
                higher.any(|node| node.claim().is_some_and(|claim| claim.preempt) && !line.group.is_drained(node));
            is_preempted.then_some(Decision::AskToStop(key, Reason::Preempted, Urgency::Patient))
        }
    }
}

/// All of this broker's waiters that are ahead of `due` step aside together, which saves a round trip for each.
///
/// A drained waiter parks instead. A broker of version 0.1.0 knows no drains, so it would see that waiter as due, and the
/// two would step aside for each other for ever.
fn make_way(line: Line, due: &Node) -> Decisions {
    let way = |node: &Node| {
        let (key, _) = line.local(node).filter(|(_, candidacy)| candidacy.is_movable())?;
        let parks = line.group.is_drained(node) && parking::may_park(line, node);
        Some(if parks { Decision::Park(key) } else { Decision::StepAside(key) })
    };
    line.by_place().take_while(|node| node.sequence < due.sequence).filter_map(way).collect()
}
