//! The course of a call that speaks for a term: a save, or a leader's read.

use std::{cmp::Reverse, mem};

use super::{
    CheckpointAnswer, CheckpointQuery, Checkpoints, Purpose, Save,
    desk::{Place, Stored},
    failure, format,
};
use crate::{
    Code,
    api::QueryId,
    election::Scene,
    entries::{Change, Collection, Commit, Outcome, Request},
    mirror::{Condition, unreadable},
    names::{GroupName, Node},
    queries::Context,
    store::{Op, Path, Reading},
};

impl Checkpoints {
    pub(super) fn advance_for_leader(&mut self, id: QueryId, cx: &mut Context) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some((group, token)) = call.query.term().map(|(group, token)| (group.clone(), token)) else { return };
        let Some(desk) = self.desks.get_mut(&group) else { return };
        let line = Scene { mirror: cx.mirror, candidacies: cx.candidacies }.line(&group);
        if *line.group.condition() == Condition::Unreadable {
            return self.answer(id, Err(unreadable(&group)), cx);
        }
        match desk.place_of(token, line) {
            Place::First(node) => {
                desk.leader = Some(node.clone());
                let node = line.group.node_path(&group, node);
                match (&call.query, call.found.take()) {
                    (CheckpointQuery::Save(_), _) => self.save(id, &group, node, cx),
                    (_, Some(found)) => self.answer(id, Ok(CheckpointAnswer::Found(found)), cx),
                    (_, None) => self.waits.read_entry(id, &group, cx.effects),
                }
            }
            Place::Unread(node, offset) => {
                let paths = vec![line.group.node_path(&group, node)];
                self.waits.tokens.insert(cx.effects.request(|id| Op::Read { id, paths }), (id, node.clone(), offset));
            }
            // The term may have been granted by a broker whose mirror is ahead of this one.
            Place::Behind | Place::Nowhere if !call.is_synced => self.waits.syncs.ask(id, true, [&group]),
            Place::Behind => desk.waiting.push(id),
            Place::Nowhere => {
                let message = format!("the token {token} is not the present term of {group:?}");
                self.answer(id, Err(Code::Aborted.because(message)), cx);
            }
        }
    }

    pub(super) fn take_token(
        &mut self,
        id: QueryId,
        node: Node,
        offset: u64,
        reading: Option<&Reading>,
        cx: &mut Context,
    ) {
        let Some((group, _)) = self.calls.get(&id).and_then(|call| call.query.term()) else { return };
        match (reading, self.desks.get_mut(group)) {
            (Some(Reading::Found { czxid, .. }), Some(desk)) => {
                desk.learn_token(node, czxid.saturating_add(offset));
                self.advance(id, cx);
            }
            (Some(Reading::Hidden), _) => self.answer(id, Err(unreadable(group)), cx),
            _ => self.waits.syncs.ask(id, true, [group]),
        }
    }

    /// The save's `node` is the first in the store's queue, if it still exists.
    fn save(&mut self, id: QueryId, group: &GroupName, node: Path, cx: &mut Context) {
        let (Some(call), Some(desk)) = (self.calls.get(&id), self.desks.get_mut(group)) else { return };
        let CheckpointQuery::Save(Save { checkpoint, sequence }) = &call.query else { return };
        if desk.is_writing {
            return desk.waiting.push(id);
        }
        let names = cx.mirror.entries(Collection::Checkpoints);
        let Some(stored) = desk.stored.or_else(|| (!names.contains(group.as_str())).then(Stored::default)) else {
            return self.waits.read_entry(id, group, cx.effects);
        };
        let last = if stored.token == checkpoint.token { stored.sequence } else { 0 };
        if (1..=last).contains(sequence) {
            // This save has been written before, or a later one of its term has overtaken it.
            return self.answer(id, Ok(CheckpointAnswer::Saved), cx);
        }
        if stored.version.is_none() && names.len() + self.waits.creations >= self.most {
            let message = format!(
                "the store may hold {} checkpoints; delete some with `tenure checkpoint GROUP --delete`, or raise the \
                 brokers' --max-checkpoints",
                self.most
            );
            desk.stored = None;
            return self.answer(id, Err(Code::ResourceExhausted.because(message)), cx);
        }
        desk.is_writing = true;
        self.waits.creations += usize::from(stored.version.is_none());
        let next = Stored { token: checkpoint.token, sequence: last.max(*sequence), ..stored };
        let data = format::write(checkpoint, next.sequence);
        let changes = vec![Change::Put { key: format::key(group), data, replaces: stored.version }];
        let commit = Request::Commit(Commit { node: Some(node), changes });
        self.waits.send(id, commit, Purpose::Save(group.clone(), next), cx.effects);
    }

    pub(super) fn saved(&mut self, id: QueryId, group: &GroupName, next: Stored, outcome: &Outcome, cx: &mut Context) {
        self.waits.creations -= usize::from(next.version.is_none());
        let Some(desk) = self.desks.get_mut(group) else { return };
        (desk.is_writing, desk.stored) = (false, None);
        match outcome {
            Outcome::Done(versions) => {
                desk.stored = Some(Stored { version: versions.first().copied(), ..next });
                self.answer(id, Ok(CheckpointAnswer::Saved), cx);
            }
            Outcome::Conflict => self.advance(id, cx),
            // The term is over, or another broker has adopted it and so given it a new node.
            Outcome::NodeGone => self.waits.syncs.ask(id, true, [group]),
            _ => self.answer(id, Err(failure(outcome)), cx),
        }
        self.wake(group, cx);
    }

    /// Lets the group's waiting calls go on. The latest save goes first, since it makes the earlier ones needless.
    pub(super) fn wake(&mut self, group: &GroupName, cx: &mut Context) {
        let mut waiting = self.desks.get_mut(group).map(|desk| mem::take(&mut desk.waiting)).unwrap_or_default();
        waiting.sort_by_key(|id| match self.calls.get(id).map(|call| &call.query) {
            Some(CheckpointQuery::Save(save)) if save.sequence > 0 => Some(Reverse(save.sequence)),
            _ => None,
        });
        waiting.into_iter().for_each(|id| self.advance(id, cx));
        self.close_desk_if_idle(group, cx);
    }
}
