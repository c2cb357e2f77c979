//! What the checks need to know of the store's true state.

use tenure_core::{
    names::{Ask, Intent, Node, Note, Origin, Request, Topic},
    store::{Event as Report, Path, Reading, Shelf},
};

use super::Change;
use crate::world::World;

impl World<'_> {
    /// The node that leads a group, in the store's present state.
    pub(super) fn head(&self, group: usize) -> Option<(Node, Path)> {
        let dir = Shelf::Queue.of(&self.plan.groups[group].name);
        let Report::Listing { names, .. } = self.ensemble.tree.listing(&dir) else { unreachable!("it is a listing") };
        let nodes = names.into_iter().filter_map(|name| Some((Node::parse_own(&name)?, dir.clone().child(name))));
        nodes.min_by_key(|(node, _)| node.sequence)
    }

    /// Whether an operator has moved the shard to its present leader.
    pub fn is_pinned(&self, shard: usize) -> bool {
        self.head(shard).and_then(|(node, _)| node.stake()).is_some_and(|it| matches!(it.intent, Intent::Pinned { .. }))
    }

    pub fn head_token(&self, group: usize) -> Option<u64> {
        let (node, path) = self.head(group)?;
        match (node.claim()?.origin, self.ensemble.tree.read(&path)) {
            (Origin::Adopted { token }, _) => Some(token),
            (Origin::Created { offset }, Reading::Found { czxid, .. }) => Some(czxid + offset),
            _ => None,
        }
    }

    /// Whether any of the group's candidacies has been marked as drained, so that others may have passed it.
    pub fn has_had_drained_candidates(&self, group: usize) -> bool {
        let dir = Shelf::Notes.of(&self.plan.groups[group].name);
        let notes = self.ensemble.log.iter().filter(|change| change.path.dir == dir);
        notes.filter_map(|change| Note::parse(&change.path.name)).any(|note| note.topic() == Some(Topic::Drained))
    }

    /// Whether a transfer has ever named a candidacy of the client, which may then lead out of turn.
    pub fn was_transferred_to(&self, client: usize, group: usize) -> bool {
        let (name, id) = (&self.plan.groups[group].name, &self.clients[client].name);
        let changes = || self.ensemble.log.iter().filter(|change| change.path.dir.group == *name);
        let is_clients = |handle| {
            let has_id = |change: &&Change| matches!(&change.reading, Reading::Found { data, .. } if data == id);
            changes()
                .filter(has_id)
                .filter_map(|change| Node::parse_own(&change.path.name))
                .any(|node| node.is_of(handle))
        };
        let mut notes = changes().filter(|change| change.path.dir.shelf == Shelf::Notes);
        notes.any(|change| match Note::parse(&change.path.name) {
            Some(Note::Request(Request { ask: Ask::Lead(_), handle, .. })) => is_clients(handle),
            _ => false,
        })
    }
}
