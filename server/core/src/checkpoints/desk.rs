//! What this broker remembers of a group whose leader uses its checkpoint, so that a save needs no read.

use super::format;
use crate::{
    api::QueryId,
    election::Line,
    entries::{Entry, Version},
    names::{GroupName, Node, Origin},
};

/// How far into a queue a token is looked for. It can be granted only behind nodes that are being deleted.
const DEEPEST_SEARCH: usize = 16;

/// Where a token's node stands in the store's queue, as the mirror shows it.
pub enum Place<'a> {
    First(&'a Node),
    /// It may have been granted early, while the delete of its predecessor's node is still under way.
    Behind,
    Nowhere,
    /// That depends on this node's token, which is its `czxid` plus this offset.
    Unread(&'a Node, u64),
}

/// What a save must know of the checkpoint that it replaces. A mistake costs only a retry, since the store checks the
/// version.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    /// It is `None` if the group has no checkpoint.
    pub version: Option<Version>,
    pub token: u64,
    pub sequence: u64,
}

impl Stored {
    pub fn of(group: &GroupName, entry: Option<&Entry>) -> Self {
        entry.map_or_else(Self::default, |entry| {
            let saved = format::parse(group, &entry.data);
            Self { version: Some(entry.version), token: saved.checkpoint.token, sequence: saved.sequence }
        })
    }
}

#[derive(Default)]
pub struct Desk {
    /// How many open calls use it.
    pub calls: usize,
    /// The calls that wait for the queue to change, or for their turn to write.
    pub waiting: Vec<QueryId>,
    /// Saves take turns, since they would only conflict with each other.
    pub is_writing: bool,
    pub stored: Option<Stored>,
    /// The term that last used it, by its node.
    pub leader: Option<Node>,
    /// The tokens that had to be read from the store.
    tokens: Vec<(Node, u64)>,
}

impl Desk {
    /// Unlike an election, this does not skip nodes whose clients have stopped: their saves may still be on the way.
    pub fn place_of<'a>(&self, token: u64, line: Line<'a>) -> Place<'a> {
        let mut nodes = line.group.queue().in_line();
        for (place, node) in nodes.by_ref().take(DEEPEST_SEARCH).enumerate() {
            let found = match node.claim().map(|claim| claim.origin) {
                Some(Origin::Adopted { token }) => token,
                Some(Origin::Created { offset }) => match self.known_token(node, line) {
                    Some(token) => token,
                    None => return Place::Unread(node, offset),
                },
                // No broker grants ahead of a foreign node.
                _ => return Place::Nowhere,
            };
            if found == token {
                return if place == 0 { Place::First(node) } else { Place::Behind };
            } else if found > token {
                return Place::Nowhere;
            }
        }
        if nodes.next().is_some() { Place::Behind } else { Place::Nowhere }
    }

    fn known_token(&self, node: &Node, line: Line) -> Option<u64> {
        let read = self.tokens.iter().find(|(known, _)| known == node).map(|(_, token)| *token);
        read.or_else(|| line.local(node)?.1.token_of(node))
    }

    pub fn learn_token(&mut self, node: Node, token: u64) {
        self.tokens.retain(|(known, _)| *known != node);
        self.tokens.push((node, token));
    }

    /// Forgets the nodes that have left the queue.
    pub fn follow(&mut self, line: Line) {
        let is_there = |node: &Node| line.group.queue().at(node.sequence).any(|other| other == node);
        self.tokens.retain(|(node, _)| is_there(node));
        if self.leader.take_if(|node| !is_there(node)).is_some() {
            self.stored = None;
        }
    }

    pub fn is_needed(&self) -> bool {
        self.calls > 0 || self.is_writing || self.leader.is_some()
    }
}
