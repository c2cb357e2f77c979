//! What the store holds for one group.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::queue::Queue;
use crate::{
    Code, Refusal, Time,
    api::Reason,
    names::{Claim, GroupName, Handle, Node, Note, Request, Sequence, Style, Topic},
    store::{Path, Shelf},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Sound,
    /// The sequence counter has overflowed, so nobody can join until the queue has emptied.
    Exhausted,
    /// The queue of this shared group has not been listed in the present view.
    Unlisted,
    /// This shared group has a node whose owner would order the queue differently. The text says which.
    Clashing(Box<str>),
    /// An ACL hides the queue of this shared group, so the mirror's copy of it may be outdated.
    Unreadable,
}

#[derive(Debug)]
pub struct Group {
    pub(super) queue: Queue,
    pub(super) notes: BTreeSet<Note>,
    pub(super) condition: Condition,
    pub(super) style: Style,
    /// How many callers of [`Mirror::keep`](super::Mirror::keep) still need the group.
    pub(super) keepers: u32,
    /// The sequence number that is first in the queue, and when this broker first saw it there.
    pub(super) first: Option<(Sequence, Time)>,
}

impl Group {
    pub(super) const fn new(condition: Condition) -> Self {
        Self { queue: Queue::EMPTY, notes: BTreeSet::new(), condition, style: Style::Latch, keepers: 0, first: None }
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn condition(&self) -> &Condition {
        &self.condition
    }

    pub fn style(&self) -> Style {
        self.style
    }

    /// Why no Tenure candidate may lead this group for now.
    pub fn obstacle(&self, name: &GroupName) -> Option<Refusal> {
        match &self.condition {
            Condition::Clashing(fault) => Some(Code::FailedPrecondition.because(&**fault)),
            Condition::Unreadable => Some(unreadable(name)),
            Condition::Sound | Condition::Exhausted | Condition::Unlisted => None,
        }
    }

    /// The place that was first in the queue at the group's last review, and since when it had been.
    pub fn first(&self) -> Option<(Sequence, Time)> {
        self.first
    }

    /// Since when the node has been first in the queue, if it is.
    pub fn first_since(&self, node: &Node) -> Option<Time> {
        self.first.filter(|(place, _)| *place == node.sequence).map(|(_, since)| since)
    }

    pub fn node_path(&self, name: &GroupName, node: &Node) -> Path {
        Shelf::Queue.of(name).child(node.name(self.style))
    }

    pub fn has_notes(&self) -> bool {
        !self.notes.is_empty()
    }

    pub fn has_note(&self, note: Note) -> bool {
        self.notes.contains(&note)
    }

    /// What operators have asked for, with forced transfers first.
    pub fn requests(&self) -> impl Iterator<Item = Request> {
        self.notes.iter().map_while(|note| match note {
            Note::Request(request) => Some(*request),
            Note::Own { .. } => None,
        })
    }

    /// A candidacy's notes from the given attempts, oldest first.
    pub fn notes_of(&self, handle: Handle, attempts: RangeInclusive<u32>) -> impl DoubleEndedIterator<Item = Note> {
        let first = Note::Own { handle, attempt: *attempts.start(), topic: Topic::FIRST };
        let last = Note::Own { handle, attempt: *attempts.end(), topic: Topic::LAST };
        self.notes.range(first..=last).copied()
    }

    /// The note that holds the node's published value.
    pub fn value_of(&self, node: &Node) -> Option<Note> {
        self.notes_of(node.claim()?.handle, 0..=u32::MAX).rfind(|note| matches!(note.topic(), Some(Topic::Value(_))))
    }

    /// Whether the node's own broker has noted that its host is drained. A foreign node never is.
    pub fn is_drained(&self, node: &Node) -> bool {
        let note = |claim: &Claim| Note::Own { handle: claim.handle, attempt: claim.attempt, topic: Topic::Drained };
        node.claim().is_some_and(|claim| self.has_note(note(claim)))
    }

    /// Why this candidacy has been asked to stop, if a note says so.
    pub fn stopping(&self, handle: Handle) -> Option<Reason> {
        self.notes_of(handle, 0..=u32::MAX).rev().find_map(|note| match note.topic() {
            Some(Topic::Stopping(reason)) => Some(reason),
            _ => None,
        })
    }

    /// Applies the creation or deletion of a node.
    pub(super) fn change_queue(&mut self, node: Node, exists: bool) {
        if !exists {
            return self.queue.remove(&node);
        }
        // A usable number in an empty queue means that the counter has restarted.
        if self.queue.is_empty() && !node.sequence.has_overflowed() {
            self.condition = Condition::Sound;
        }
        self.queue.insert(node);
    }

    /// Applies the creation or deletion of a shared group's child. Returns the handle of its node.
    pub(super) fn change_shared_queue(&mut self, child: &str, exists: bool) -> Option<Handle> {
        // The change follows on from a listing that this copy lacks. Alone, it would show too few rivals.
        if matches!(self.condition, Condition::Unlisted | Condition::Unreadable) {
            return None;
        }
        let node = Node::parse(child, self.style)?;
        let handle = node.handle();
        if exists {
            self.queue.insert(node)
        } else {
            self.queue.remove(&node)
        }
        handle
    }

    /// Replaces a shared queue with a new listing. Returns the handles whose nodes have come or gone.
    pub(super) fn relist(&mut self, name: &GroupName, children: &[String]) -> Vec<Handle> {
        let style = self.style;
        let clash = children.iter().find_map(|child| clash(name, style, child));
        self.condition = clash.map_or(Condition::Sound, |fault| Condition::Clashing(fault.into()));
        let new = children.iter().filter_map(|child| Node::parse(child, style)).collect();
        let old = std::mem::replace(&mut self.queue, new);
        let only_in = |one: &Queue, other: &Queue| -> Vec<Handle> {
            let nodes = one.all().filter(|node| !other.at(node.sequence).any(|same| same == *node));
            nodes.filter_map(Node::handle).collect()
        };
        [only_in(&old, &self.queue), only_in(&self.queue, &old)].concat()
    }
}

pub fn note_path(group: &GroupName, note: Note) -> Path {
    Shelf::Notes.of(group).child(note.to_string())
}

pub fn unreadable(name: &GroupName) -> Refusal {
    Code::PermissionDenied.because(format!("an ACL keeps this broker from listing {name:?}"))
}

/// Why a child of a shared group keeps Tenure from leading there, if it does.
fn clash(group: &GroupName, style: Style, child: &str) -> Option<String> {
    let fault = match (Node::parse(child, style), Style::of_node(child)) {
        (Some(node), _) if node.sequence.has_overflowed() => {
            "whose sequence number has overflowed; stop all candidates and delete the path".into()
        }
        (Some(_), _) => return None,
        (None, Some(other)) => {
            format!("of the style {other}, not {style}; start the broker with --share {group}={other}")
        }
        // A child without a sequence number stands in nobody's queue. It may be another group's directory.
        (None, None) if Node::parse_own(child).is_none() => return None,
        (None, None) => "which is no participant of a latch, lock or kazoo election".into(),
    };
    Some(format!("{group:?} holds the node {child:?}, {fault}"))
}
