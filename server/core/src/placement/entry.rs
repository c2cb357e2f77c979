//! What a candidacy's nodes say, and how they are found in the mirror.

use crate::{
    Time,
    api::{Join, Reason},
    mirror::{Group, note_path},
    names::{Claim, GroupName, Handle, Node, Note, Origin, Role, Sequence, Topic, Who},
    store::{Shelf, Step},
};

/// What a client has said of one candidacy: the fields of its join, its stream's attempt and its latest value.
#[derive(Debug)]
pub struct Entry {
    pub group: GroupName,
    pub id: Box<str>,
    pub handle: Handle,
    pub attempt: u32,
    pub priority: i32,
    pub preempt: bool,
    /// The role of the candidacy's first node. Each later node keeps that of the node which it replaces.
    pub role: Role,
    /// Since when the candidacy has known that its host is drained, if it is.
    pub drained_since: Option<Time>,
    value: Box<str>,
    value_version: u32,
}

/// The notes that a candidacy has, or should have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub value: Option<u32>,
    pub drained: bool,
    pub stopping: Option<Reason>,
}

impl Notes {
    pub fn topics(self) -> impl Iterator<Item = Topic> {
        [self.value.map(Topic::Value), self.drained.then_some(Topic::Drained), self.stopping.map(Topic::Stopping)]
            .into_iter()
            .flatten()
    }
}

impl Entry {
    pub fn new(Join { group, id, handle, priority, preempt, value, .. }: Join, role: Role, attempt: u32) -> Self {
        let (id, value) = (id.into(), value.into());
        Self { group, id, handle, attempt, priority, preempt, role, value, value_version: 0, drained_since: None }
    }

    pub fn is_drained(&self) -> bool {
        self.drained_since.is_some()
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// Returns whether the value has changed.
    pub fn set_value(&mut self, value: String) -> bool {
        let has_changed = *self.value != *value;
        if has_changed {
            (self.value, self.value_version) = (value.into(), self.value_version.wrapping_add(1));
        }
        has_changed
    }

    /// The notes that should be in the store. A candidacy in a shared group has a value note even without a value,
    /// because that note is how other brokers learn of the group.
    pub fn notes(&self, stopping: Option<Reason>) -> Notes {
        let value = (!self.value.is_empty() || self.group.is_shared()).then_some(self.value_version);
        Notes { value, drained: self.is_drained(), stopping }
    }

    pub fn note(&self, topic: Topic) -> Note {
        Note::Own { handle: self.handle, attempt: self.attempt, topic }
    }

    /// Whether the node has this candidacy's handle and attempt.
    pub fn matches(&self, node: &Node) -> bool {
        node.claim().is_some_and(|claim| (claim.handle, claim.attempt) == (self.handle, self.attempt))
    }

    /// The node of an earlier attempt, which this attempt may adopt. It is `None` if this attempt or a later one has a
    /// node.
    pub(super) fn earlier_node<'a>(&self, group: &'a Group) -> Option<(&'a Node, &'a Claim)> {
        let latest = group.queue().latest_of(self.handle)?;
        latest.claim().filter(|claim| claim.attempt < self.attempt).map(|claim| (latest, claim))
    }

    /// The step that makes a node at the back of the queue. It keeps the rank and the role of an `old` node.
    pub(super) fn append(&self, group: &Group, token_offset: u64, old: Option<&Node>) -> Step {
        let Self { handle, attempt, priority, preempt, .. } = *self;
        let (role, joined_at) = (old.map_or(self.role, Node::role), old.map(|old| old.rank().1));
        let origin = Origin::Created { offset: token_offset };
        let claim = Claim { handle, attempt, priority, preempt, role, joined_at, origin };
        let path = Shelf::Queue.of(&self.group).child(claim.prefix(group.style()));
        Step::Append { path, data: self.id.to_string(), token_offset }
    }

    /// The steps that put a node with this sequence number and claim in the place of `old`. The new node comes first, so
    /// that no mirror is ever without the candidacy.
    pub(super) fn replace_node(&self, group: &Group, old: &Node, sequence: Sequence, claim: Claim) -> [Step; 2] {
        let path = group.node_path(&self.group, &Node { sequence, who: Who::Tenure(claim) });
        [Step::Create { path, data: self.id.to_string() }, self.delete_node(group, old)]
    }

    /// The steps that create each of the `notes` that the mirror lacks.
    pub(super) fn create_notes(&self, group: &Group, notes: Notes) -> impl Iterator<Item = Step> {
        notes.topics().filter(|topic| !group.has_note(self.note(*topic))).map(|topic| {
            let data = if let Topic::Value(_) = topic { self.value() } else { "" };
            Step::Create { path: note_path(&self.group, self.note(topic)), data: data.into() }
        })
    }

    pub(super) fn delete_node(&self, group: &Group, node: &Node) -> Step {
        Step::Delete(group.node_path(&self.group, node))
    }

    pub(super) fn delete_note(&self, note: Note) -> Step {
        Step::Delete(note_path(&self.group, note))
    }
}
