//! Checkpoints: one small durable value for a group, which only its leader may write (G10).
//!
//! Invariant: a save is sent only once the mirror has shown its token's node as the first in the store's queue, and the
//! store applies it only while that node exists. A leader's read is sent only after the same sight. The nodes of all
//! earlier terms are gone by then, so each of their saves has either taken effect or never will.

mod api;
mod desk;
mod format;
mod leaders;

use std::{collections::BTreeMap, mem, ops::Bound};

pub use self::api::{Checkpoint, CheckpointAnswer, CheckpointQuery, Save};
use self::desk::{Desk, Stored};
use crate::{
    Code, Invariant, Refusal, Time,
    api::{Answer, Notice, QueryId},
    effects::{Effects, Timer},
    election::Scene,
    entries::{Change, Collection, Commit, Entry, Outcome, Request},
    limits,
    mirror::Mirror,
    names::{GroupName, Node},
    queries::Context,
    require,
    store::{OpId, Reading},
    syncs::Syncs,
};

struct Call {
    query: CheckpointQuery,
    deadline: Time,
    /// The mirror has been brought up to date since the call came.
    is_synced: bool,
    /// The checkpoint, once a leader's read has fetched it.
    found: Option<Option<Checkpoint>>,
}

/// What a request to the store is for.
enum Purpose {
    Read(GroupName),
    Page(Vec<GroupName>, Option<GroupName>),
    Delete,
    /// What will be stored if it succeeds, with the version that it replaces.
    Save(GroupName, Stored),
}

/// The answers that calls wait for. None of them comes once the view is lost, so all are dropped then.
#[derive(Default)]
struct Waits {
    syncs: Syncs<QueryId>,
    /// The reads of nodes, each with the offset that makes its `czxid` a token.
    tokens: BTreeMap<OpId, (QueryId, Node, u64)>,
    entries: BTreeMap<OpId, (QueryId, Purpose)>,
    /// How many of the saves under way make a new checkpoint.
    creations: usize,
}

pub struct Checkpoints {
    most: usize,
    calls: BTreeMap<QueryId, Call>,
    /// Each desk keeps its group in the mirror.
    desks: BTreeMap<GroupName, Desk>,
    waits: Waits,
}

/// What callers and other parts ask for.
impl Checkpoints {
    pub fn new(most: usize) -> Self {
        Self { most, calls: BTreeMap::new(), desks: BTreeMap::new(), waits: Waits::default() }
    }

    pub fn open_calls(&self) -> usize {
        self.calls.len()
    }

    pub fn begin(&mut self, id: QueryId, query: CheckpointQuery, cx: &mut Context) {
        if let Err(refusal) = self.admit(&query, cx.mirror) {
            return cx.effects.notify(Notice::Answer(id, Err(refusal)));
        }
        if let Some((group, _)) = query.term() {
            let open_desk = || {
                cx.mirror.keep(group, cx.effects);
                Desk::default()
            };
            self.desks.entry(group.clone()).or_insert_with(open_desk).calls += 1;
        }
        let deadline = cx.effects.now() + limits::LOOKUP_TIMEOUT;
        cx.effects.set_timer(deadline, Timer::Checkpoint(id));
        self.calls.insert(id, Call { query, deadline, is_synced: false, found: None });
        self.advance(id, cx);
    }

    fn admit(&self, query: &CheckpointQuery, mirror: &Mirror) -> Result<(), Refusal> {
        query.term().map_or(Ok(()), |(group, _)| mirror.admit(group))?;
        if self.calls.len() >= limits::OPEN_QUERIES {
            let message = format!("{} calls for checkpoints are under way here", limits::OPEN_QUERIES);
            return Err(Code::ResourceExhausted.because(message));
        }
        mirror.require_live()
    }

    /// The group has changed. The mirror must be live.
    pub fn review(&mut self, group: &GroupName, cx: &mut Context) {
        let Some(desk) = self.desks.get_mut(group) else { return };
        desk.follow(Scene { mirror: cx.mirror, candidacies: cx.candidacies }.line(group));
        self.wake(group, cx);
    }

    pub fn time_out(&mut self, id: QueryId, cx: &mut Context) {
        self.answer(id, Err(Code::Unavailable.because("this broker's store did not answer in time")), cx);
    }

    pub fn lose_view(&mut self, cx: &mut Context) {
        self.waits = Waits::default();
        for id in Vec::from_iter(self.calls.keys().copied()) {
            self.answer(id, Err(Code::Unavailable.because("this broker has lost sight of its store")), cx);
        }
        mem::take(&mut self.desks).keys().for_each(|group| cx.mirror.release(group, cx.effects));
    }

    /// Sends the syncs that have been collected. The mirror must be live.
    pub fn flush(&mut self, effects: &mut Effects) {
        self.waits.syncs.flush(effects);
    }

    pub fn check(&self, mirror: &Mirror) -> Invariant {
        let at_desks = self.calls.values().filter(|call| call.query.term().is_some()).count();
        require(self.desks.values().map(|desk| desk.calls).sum::<usize>() == at_desks, "desks count their calls")?;
        require(self.desks.values().all(Desk::is_needed), "a desk goes when it is not needed")?;
        require(self.desks.keys().all(|group| mirror.is_kept(group)), "a desk keeps its group in the mirror")
    }
}

/// The store's answers. Each method ignores the id of an operation that another part has sent.
impl Checkpoints {
    pub fn synced(&mut self, op: OpId, cx: &mut Context) {
        for id in self.waits.syncs.answered(op) {
            self.calls.entry(id).and_modify(|call| call.is_synced = true);
            self.advance(id, cx);
        }
    }

    pub fn read(&mut self, op: OpId, readings: &[Reading], cx: &mut Context) {
        if let Some((id, node, offset)) = self.waits.tokens.remove(&op) {
            self.take_token(id, node, offset, readings.first(), cx);
        }
    }

    pub fn answered(&mut self, op: OpId, outcome: &Outcome, cx: &mut Context) {
        let Some((id, purpose)) = self.waits.entries.remove(&op) else { return };
        let answer = match (purpose, outcome) {
            (Purpose::Save(group, stored), _) => return self.saved(id, &group, stored, outcome, cx),
            (Purpose::Read(group), Outcome::Read(entries)) => {
                return self.take_entry(id, &group, entries.first().and_then(Option::as_ref), cx);
            }
            (Purpose::Page(groups, continues_after), Outcome::Read(entries)) => {
                let found = groups.iter().zip(entries).filter_map(|(group, it)| Some(checkpoint(group, it.as_ref()?)));
                Ok(CheckpointAnswer::Page { checkpoints: found.collect(), continues_after })
            }
            (Purpose::Delete, Outcome::Done(_)) => Ok(CheckpointAnswer::Deleted { existed: true }),
            (Purpose::Delete, Outcome::Conflict) => Ok(CheckpointAnswer::Deleted { existed: false }),
            _ => Err(failure(outcome)),
        };
        self.answer(id, answer, cx);
    }

    fn take_entry(&mut self, id: QueryId, group: &GroupName, entry: Option<&Entry>, cx: &mut Context) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        if let (Some(desk), Some(_)) = (self.desks.get_mut(group), call.query.term()) {
            desk.stored = Some(Stored::of(group, entry));
        }
        call.found = Some(entry.map(|entry| checkpoint(group, entry)));
        self.advance(id, cx);
    }
}

/// The course of one call.
impl Checkpoints {
    /// Takes the call's next step. It must not be waiting for the store.
    fn advance(&mut self, id: QueryId, cx: &mut Context) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        match &call.query {
            CheckpointQuery::Save(_) | CheckpointQuery::Get(_, Some(_)) => self.advance_for_leader(id, cx),
            CheckpointQuery::Get(group, None) => match call.found.take() {
                Some(found) => self.answer(id, Ok(CheckpointAnswer::Found(found)), cx),
                None => self.waits.read_entry(id, group, cx.effects),
            },
            CheckpointQuery::List { .. } if !call.is_synced => self.waits.syncs.ask(id, true, []),
            CheckpointQuery::List { prefixes, after } => {
                let (groups, continues_after) = select(prefixes, after, cx.mirror);
                let read = Request::Read { keys: groups.iter().map(format::key).collect(), quorum: true };
                self.waits.send(id, read, Purpose::Page(groups, continues_after), cx.effects);
            }
            CheckpointQuery::Delete(group) => {
                let changes = vec![Change::Delete { key: format::key(group), version: None }];
                self.waits.send(id, Request::Commit(Commit { node: None, changes }), Purpose::Delete, cx.effects);
            }
        }
    }

    fn answer(&mut self, id: QueryId, answer: Result<CheckpointAnswer, Refusal>, cx: &mut Context) {
        let Some(Call { query, deadline, .. }) = self.calls.remove(&id) else { return };
        cx.effects.cancel_timer(deadline, Timer::Checkpoint(id));
        cx.effects.notify(Notice::Answer(id, answer.map(Answer::Checkpoint)));
        if let Some((group, _)) = query.term()
            && let Some(desk) = self.desks.get_mut(group)
        {
            desk.calls -= 1;
            desk.waiting.retain(|other| *other != id);
            self.close_desk_if_idle(group, cx);
        }
    }

    fn close_desk_if_idle(&mut self, group: &GroupName, cx: &mut Context) {
        if self.desks.get(group).is_some_and(|desk| !desk.is_needed()) {
            self.desks.remove(group);
            cx.mirror.release(group, cx.effects);
        }
    }
}

impl Waits {
    fn send(&mut self, id: QueryId, request: Request, purpose: Purpose, effects: &mut Effects) {
        self.entries.insert(effects.request(|op| request.op(op)), (id, purpose));
    }

    fn read_entry(&mut self, id: QueryId, group: &GroupName, effects: &mut Effects) {
        let read = Request::Read { keys: vec![format::key(group)], quorum: true };
        self.send(id, read, Purpose::Read(group.clone()), effects);
    }
}

fn checkpoint(group: &GroupName, entry: &Entry) -> Checkpoint {
    format::parse(group, &entry.data).checkpoint
}

fn failure(outcome: &Outcome) -> Refusal {
    match outcome {
        Outcome::Denied(why) => Code::PermissionDenied.because(why),
        Outcome::Failed(why) => Code::ResourceExhausted.because(why),
        _ => Code::Unavailable.because("the store's answer does not fit the request"),
    }
}

/// The groups of a page in order, and the last of them if there is another page.
fn select(prefixes: &[String], after: &str, mirror: &Mirror) -> (Vec<GroupName>, Option<GroupName>) {
    let (all, mut groups) = (mirror.entries(Collection::Checkpoints), Vec::new());
    for prefix in prefixes.iter().map(String::as_str) {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let names = all.range::<str, _>((start, Bound::Unbounded)).take_while(|name| name.starts_with(prefix));
        groups.extend(names.filter_map(|name| GroupName::new(name).ok()).take(limits::CHECKPOINTS_PER_PAGE + 1));
    }
    groups.sort();
    groups.dedup();
    let has_more = groups.len() > limits::CHECKPOINTS_PER_PAGE;
    groups.truncate(limits::CHECKPOINTS_PER_PAGE);
    let continues_after = groups.last().filter(|_| has_more).cloned();
    (groups, continues_after)
}
