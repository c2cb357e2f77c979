//! Keeps a long queue's next leader right behind its head, at a cost of a few writes for each handover.
//!
//! A waiter that steps aside is in the way again at the next handover, and a transaction has room for only one append
//! to a queue. So where many are in the way, they park instead: they leave the line and keep their rank. Each comes
//! back once, when it is next.
//!
//! Invariant: parking only changes who is in line. A parked node is never the head, so it is never granted.

use super::{Decision, Decisions, Line};
use crate::names::{Node, Role};

pub struct Parking {
    /// Up to this many nodes ahead of the next leader step aside, unless the group has parked nodes already.
    most_in_the_way: usize,
}

impl Parking {
    pub fn new(most_in_the_way: usize) -> Self {
        Self { most_in_the_way }
    }

    /// Decides which of this broker's waiters park, and whether one comes back. Every broker does so for its own waiters
    /// at once, while the leader still leads, so that the handover waits for none of it.
    pub fn decide(&self, line: Line) -> Decisions {
        let Some(next) = line.next().filter(|next| may_park(line, next)) else {
            return Decisions::new();
        };
        let ahead = || line.by_place().take_while(|node| node.sequence < next.sequence);
        if !line.group.queue().has_parked() && ahead().nth(self.most_in_the_way).is_none() {
            return Decisions::new();
        }
        let movable =
            |node: &Node| line.local(node).filter(|(_, candidacy)| candidacy.is_movable()).map(|(key, _)| key);
        let due = line.due();
        // A drained waiter stays out of line for as long as another could lead.
        let comes_back = next.is_parked() && (!line.group.is_drained(next) || due == Some(next));
        let comeback = Some(next).filter(|_| comes_back).and_then(movable).map(Decision::StepAside);
        let in_the_way = ahead().filter(|node| Some(*node) != due).filter_map(movable);
        comeback.into_iter().chain(in_the_way.map(Decision::Park)).collect()
    }
}

/// In a shared group, Curator would take a parked node for the first in its queue. A set's queues are its own business.
pub(super) fn may_park(line: Line, node: &Node) -> bool {
    !line.name.is_shared() && node.role() == Role::Plain
}
