//! Turns nodes into participants, and reads from the store what their names do not say.

use crate::{
    api::Participant,
    candidacies::Candidacy,
    election::Line,
    mirror::note_path,
    names::{Node, Origin, Topic},
    store::{Path, Reading},
};

/// For whom a description is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// A caller, who gets all that this broker knows.
    Query,
    /// Observers, who are updated only when a node or a note changes. They must therefore not be shown a value that no
    /// note holds yet.
    Observers,
}

enum Missing {
    /// The id, and also the token if that is the node's `czxid` plus this offset.
    Node(Option<u64>),
    Value,
}

#[derive(Default)]
pub struct Description {
    participants: Vec<Option<Participant>>,
    /// For each path to read, the participant that it completes.
    missing: Vec<(usize, Missing)>,
    paths: Vec<Path>,
}

impl Description {
    pub fn of<'a>(line: Line, nodes: impl IntoIterator<Item = &'a Node>, audience: Audience) -> Self {
        let mut description = Self::default();
        nodes.into_iter().for_each(|node| description.add(line, node, audience));
        description
    }

    pub fn add(&mut self, line: Line, node: &Node, audience: Audience) {
        let local = line.local(node).map(|(_, candidacy)| candidacy);
        let mut participant =
            Participant { handle: node.handle(), priority: node.priority(), ..Participant::default() };
        if audience == Audience::Query {
            let asked_here = local.and_then(|local| local.phase().stop()).map(|stop| stop.reason);
            participant.drained = line.group.is_drained(node);
            participant.stopping = asked_here.or_else(|| line.group.stopping(node.handle()?));
        }
        let value_note = line.group.value_of(node);
        let may_show = |local: &&Candidacy| {
            let wanted = local.entry().notes(None).value.map(|version| local.entry().note(Topic::Value(version)));
            audience == Audience::Query || value_note == wanted
        };
        if let Some((entry, token)) = local.filter(may_show).and_then(|it| Some((it.entry(), it.token_of(node)?))) {
            (participant.id, participant.value) = (entry.id.to_string(), entry.value().to_owned());
            participant.token = token;
        } else {
            let offset = match node.claim().map(|claim| claim.origin) {
                Some(Origin::Created { offset }) => Some(offset),
                Some(Origin::Adopted { token }) => {
                    participant.token = token;
                    None
                }
                Some(Origin::Parked) | None => None,
            };
            self.read(line.group.node_path(line.name, node), Missing::Node(offset));
            value_note.into_iter().for_each(|note| self.read(note_path(line.name, note), Missing::Value));
        }
        self.participants.push(Some(participant));
    }

    fn read(&mut self, path: Path, missing: Missing) {
        self.paths.push(path);
        self.missing.push((self.participants.len(), missing));
    }

    /// The paths whose readings [`Self::complete`] needs, if it needs any.
    pub fn take_paths(&mut self) -> Option<Vec<Path>> {
        Some(std::mem::take(&mut self.paths)).filter(|paths| !paths.is_empty())
    }

    /// The participants in order, with `None` where a node went before it could be read.
    pub fn complete(mut self, readings: Vec<Reading>) -> Vec<Option<Participant>> {
        for ((index, missing), reading) in self.missing.into_iter().zip(readings) {
            match (&mut self.participants[index], missing, reading) {
                (Some(participant), Missing::Node(offset), Reading::Found { data, czxid }) => {
                    participant.id = data;
                    participant.token = offset.map_or(participant.token, |offset| czxid.saturating_add(offset));
                }
                (Some(participant), Missing::Value, Reading::Found { data, .. }) => participant.value = data,
                (participant, _, Reading::Gone) => *participant = None,
                _ => {}
            }
        }
        self.participants
    }
}
