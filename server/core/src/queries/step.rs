//! What a query needs next.

use super::describe::{Audience, Description};
use crate::{
    Refusal, Time,
    api::Answer,
    election::Line,
    entries::Change,
    names::{GroupName, Request},
};

pub enum Step {
    /// Keep these groups in the mirror too, sync, and look again.
    Sync(Vec<GroupName>),
    /// Complete this description, and pass the participants back.
    Describe(Description),
    /// Look again when the query's group changes. With a time, the query's deadline moves there.
    Wait(Option<Time>),
    /// Look again when this group changes. The query is making progress, so its timeout starts again.
    WaitFor(GroupName),
    /// Look again when this group changes, or within a second, and keep the query's deadline.
    Watch(GroupName),
    /// Make this change to the list of drained hosts, sync, and look again.
    Commit(Change),
    /// Write this request's note, sync, and look again.
    Write(Request),
    Answer(Result<Answer, Refusal>),
}

impl Step {
    pub fn describe_head(line: Line) -> Self {
        Self::Describe(Description::of(line, line.head(), Audience::Query))
    }

    pub fn describe_queue(line: Line) -> Self {
        Self::Describe(Description::of_queue(line))
    }
}

impl Description {
    /// Describes the head, and then the others in the order in which they are due to lead. While all nodes are parked,
    /// there is no head, and the first participant has no token.
    pub fn of_queue(line: Line) -> Self {
        let head = line.head();
        let others = line.by_turn().filter(|node| head.is_none_or(|head| node.sequence != head.sequence));
        let mut nodes: Vec<_> = head.into_iter().chain(others).collect();
        // When the mirror shows half of an adoption or of a step aside, it has one candidacy twice.
        nodes.dedup_by(|next, node| node.handle().is_some_and(|handle| next.is_of(handle)));
        Self::of(line, nodes, Audience::Query)
    }
}
