//! A group's queue, as it looks once this broker's own knowledge is added to the mirror.

use crate::{
    api::Reason,
    candidacies::{Candidacies, Candidacy},
    effects::Key,
    mirror::{Group, Mirror},
    names::{Ask, GroupName, Intent, Node, Request, Summons, Urgency},
};

/// All that an election or a lookup may read.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub mirror: &'a Mirror,
    pub candidacies: &'a Candidacies,
}

/// One group's queue, together with what this broker knows of its own candidacies there.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub name: &'a GroupName,
    pub group: &'a Group,
    candidacies: &'a Candidacies,
}

/// The target of a transfer that is under way, or the member that replaces a shard's evicted leader.
pub struct Favourite<'a> {
    pub node: &'a Node,
    pub request: Request,
    /// Why and how the leader is asked to stop.
    pub reason: Reason,
    pub urgency: Urgency,
}

impl<'a> Scene<'a> {
    pub fn line(self, name: &'a GroupName) -> Line<'a> {
        Line { name, group: self.mirror.group(name), candidacies: self.candidacies }
    }
}

impl<'a> Line<'a> {
    /// The candidacy of this broker whose node this is.
    pub fn local(self, node: &Node) -> Option<(Key, &'a Candidacy)> {
        self.candidacies.local(node)
    }

    pub fn leads_here(self, node: &Node) -> bool {
        self.local(node).is_some_and(|(_, candidacy)| candidacy.phase().token().is_some())
    }

    /// The only node that may lead.
    pub fn head(self) -> Option<&'a Node> {
        self.candidacies.head(self.group.queue())
    }

    /// The nodes in line whose clients are not known to have stopped, in the order of their places.
    pub fn by_place(self) -> impl Iterator<Item = &'a Node> {
        self.group.queue().in_line().filter(move |node| !self.candidacies.has_stopped(node))
    }

    /// The nodes whose clients are not known to have stopped, parked ones included, in the order of their ranks.
    pub fn by_rank(self) -> impl Iterator<Item = &'a Node> {
        self.group.queue().by_rank().filter(move |node| !self.candidacies.has_stopped(node))
    }

    /// The same nodes in the order in which they are due to lead, which puts those of drained hosts last.
    pub fn by_turn(self) -> impl Iterator<Item = &'a Node> {
        let is_drained = move |node: &&Node| self.group.is_drained(node);
        self.by_rank().filter(move |node| !is_drained(node)).chain(self.by_rank().filter(is_drained))
    }

    /// Whether the node may yet lead.
    pub fn is_running(self, node: &Node) -> bool {
        !self.candidacies.has_stopped(node) && node.is_in_the_running()
    }

    pub fn favourite(self) -> Option<Favourite<'a>> {
        self.group.requests().find_map(|request| {
            let (node, reason, urgency) = match request.ask {
                Ask::Lead(urgency) => (self.group.queue().latest_of(request.handle)?, Reason::Transferred, urgency),
                Ask::Stand(Summons::Transfer(urgency)) => (self.summoned(request)?, Reason::Transferred, urgency),
                Ask::Stand(Summons::Eviction) => (self.summoned(request)?, Reason::Evicted, Urgency::Forced),
                Ask::Yield(_) | Ask::Evict => return None,
            };
            self.is_running(node).then_some(Favourite { node, request, reason, urgency })
        })
    }

    /// The node with which a member has obeyed this request to stand.
    pub fn summoned(self, request: Request) -> Option<&'a Node> {
        self.by_rank().find(|node| {
            node.stake()
                .is_some_and(|it| it.member == request.handle.into() && matches!(it.intent, Intent::Pinned { .. }))
        })
    }

    /// Who should get the lead when it is free.
    pub fn due(self) -> Option<&'a Node> {
        self.favourite().map(|favourite| favourite.node).or_else(|| self.by_turn().next())
    }

    /// Who should get the lead when the head has gone.
    pub fn next(self) -> Option<&'a Node> {
        // When the mirror shows half of a move, it has the head's candidacy twice.
        let is_head = |node: &Node| self.head().is_some_and(|head| head.is_twin_of(node));
        self.favourite().map(|favourite| favourite.node).into_iter().chain(self.by_turn()).find(|node| !is_head(node))
    }
}
