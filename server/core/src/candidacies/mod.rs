//! This broker's candidacies: who is admitted, and which of them each event concerns.
//!
//! Invariant: a candidacy's node is deleted only when its client has said that it has stopped, its process is dead, or the
//! promise to it has run out. A candidacy is forgotten only when the mirror shows that its nodes are gone.

mod adoptions;
mod ledger;
mod life;
mod phase;

use std::{
    collections::{BTreeMap, HashMap, hash_map},
    mem,
    time::Duration,
};

use smallvec::SmallVec;

use self::ledger::{Ledger, Waits};
pub use self::{
    life::Life,
    phase::{Departure, Phase},
};
use crate::{
    Code, Invariant, Refusal,
    api::{Join, News, SessionId, Standing},
    continuity::Continuity,
    effects::{Effects, Key},
    leases::{Leases, Session},
    limits,
    mirror::{Mirror, Queue},
    names::{GroupName, Handle, Node, Role},
    placement::{Entry, Placement},
    require,
    store::{Op, OpId, Outcome, Reading},
};

/// A resume or a rejoin may exceed the limits on candidacies by this factor, so that it never loses its room to a
/// newcomer. For a moment one of a client's seats can have three candidacies here: the one on its old stream, the
/// resume that says that this has ended, and the new join.
const HEADROOM: usize = 3;

/// The parts that a candidacy uses.
pub struct Context<'a> {
    pub mirror: &'a mut Mirror,
    pub continuity: &'a mut Continuity,
    pub leases: &'a mut Leases,
    pub effects: &'a mut Effects,
}

pub struct Candidacy {
    entry: Entry,
    phase: Phase,
    placement: Placement,
    /// The candidacy is a resume that waits for its turn to be adopted. It has asked nothing of the store yet.
    awaits_turn: bool,
}

impl Candidacy {
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The token of this node of the candidacy, if that is known.
    pub fn token_of(&self, node: &Node) -> Option<u64> {
        self.placement.token_at(node.sequence)
    }

    /// Whether the candidacy is waiting, and the mirror shows all its writes. Only then may it be granted, or step
    /// aside.
    pub fn is_movable(&self) -> bool {
        matches!(self.phase, Phase::Waiting { .. }) && self.placement.is_idle()
    }

    pub fn is_on_roster(&self) -> bool {
        matches!(self.entry.role, Role::Member(..))
    }
}

pub struct Candidacies {
    most: usize,
    table: BTreeMap<Key, Box<Candidacy>>,
    /// The candidacies of each handle. A client that resumes on the same broker has one on each of its streams.
    by_handle: HashMap<Handle, SmallVec<[Key; 1]>>,
    per_group: HashMap<GroupName, u32>,
    lease_expiries: u64,
    ledger: Ledger,
}

/// What other parts may ask.
impl Candidacies {
    pub fn new(most: usize, stop_grace: Duration) -> Self {
        let (table, by_handle, per_group) = Default::default();
        Self {
            most,
            table,
            by_handle,
            per_group,
            lease_expiries: 0,
            ledger: Ledger { stop_grace, ..Ledger::default() },
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get(&self, key: Key) -> Option<&Candidacy> {
        self.table.get(&key).map(|candidacy| &**candidacy)
    }

    pub fn count_in(&self, group: &GroupName) -> usize {
        self.per_group.get(group).map_or(0, |count| *count as usize)
    }

    /// The candidacy of this broker whose node this is.
    pub fn local(&self, node: &Node) -> Option<(Key, &Candidacy)> {
        self.with_handle(node.handle()?).find(|(_, candidacy)| candidacy.placement.owns(&candidacy.entry, node))
    }

    /// Whether the node's client has told this broker that it has stopped, or is proved dead. The successor then need
    /// not wait for the delete to reach the store.
    pub fn has_stopped(&self, node: &Node) -> bool {
        self.ledger.has_stopped(node)
    }

    /// The first node of the queue whose client is not known to have stopped.
    pub fn head<'a>(&self, queue: &'a Queue) -> Option<&'a Node> {
        self.ledger.head(queue)
    }

    pub fn stopping_leaders(&self) -> usize {
        self.ledger.stopping_leaders
    }

    pub fn lease_expiries(&self) -> u64 {
        self.lease_expiries
    }

    pub fn writes_in_flight(&self) -> usize {
        self.ledger.writes.len()
    }

    fn with_handle(&self, handle: Handle) -> impl Iterator<Item = (Key, &Candidacy)> {
        self.by_handle.get(&handle).into_iter().flatten().filter_map(|key| Some((*key, self.get(*key)?)))
    }

    fn of_session(&self, session: SessionId) -> impl Iterator<Item = (Key, &Candidacy)> {
        let all = Key { session, number: 0 }..=Key { session, number: u64::MAX };
        self.table.range(all).map(|(key, candidacy)| (*key, &**candidacy))
    }
}

/// Beginnings and ends.
impl Candidacies {
    pub fn check_unused(&self, key: Key) -> Result<(), Refusal> {
        if self.table.contains_key(&key) {
            return Err(Code::FailedPrecondition
                .because(format!("the candidacy number {} is in use on this stream", key.number)));
        }
        Ok(())
    }

    /// Admits or refuses a join, which is a resume if it has a `standing`. The key must have passed
    /// [`Self::check_unused`].
    pub fn join(&mut self, key: Key, join: Result<(Join, Role), News>, standing: Option<Standing>, cx: &mut Context) {
        if let (Ok((join, _)), Some(_)) = (&join, standing) {
            self.drop_superseded(key.session, join.handle, cx);
        }
        let Some(session) = cx.leases.get_mut(key.session) else { return };
        let admitted = join.and_then(|(join, role)| {
            self.check_request(&join, session, cx.mirror).map_err(News::Refused)?;
            self.check_room(&join, standing.is_some(), session, cx.mirror).map_err(News::RefusedForNow)?;
            Ok((join, role))
        });
        let (join, role) = match admitted {
            Ok((join, role)) => (Join { group: cx.mirror.keep(&join.group, cx.effects), ..join }, role),
            Err(news) => return cx.leases.tell(key, news, cx.effects),
        };
        session.add_candidacy();
        if standing.is_none() {
            session.note_join();
        }
        *self.per_group.entry(join.group.clone()).or_default() += 1;
        self.by_handle.entry(join.handle).or_default().push(key);
        let entry = Entry::new(join, role, session.attempt());
        self.table.insert(
            key,
            Box::new(Candidacy { entry, phase: Phase::Joining, placement: Placement::default(), awaits_turn: false }),
        );
        self.with(key, cx, |life| life.begin(standing));
    }

    /// Drops the resumes of earlier streams that still wait for their turn, so that a client which connects again and
    /// again does not add a copy of itself each time.
    fn drop_superseded(&mut self, session: SessionId, handle: Handle, cx: &mut Context) {
        let attempt = cx.leases.get(session).map_or(0, Session::attempt);
        let earlier = self.with_handle(handle).filter(|(_, it)| it.awaits_turn && it.entry.attempt < attempt);
        let keys: Vec<_> = earlier.map(|(key, _)| key).collect();
        self.with_each(keys, cx, |life| life.supersede());
    }

    /// Begins as many adoptions as there is room for. The mirror must be live.
    pub fn begin_adoptions(&mut self, cx: &mut Context) {
        if self.ledger.adoptions.has_room() {
            while let Some(key) = self.ledger.adoptions.next(cx.effects.now()) {
                self.with(key, cx, |life| life.take_turn());
            }
        }
    }

    fn check_request(&self, join: &Join, session: &Session, mirror: &Mirror) -> Result<(), Refusal> {
        mirror.admit(&join.group)?;
        if self.with_handle(join.handle).any(|(_, other)| other.entry.attempt == session.attempt()) {
            return Err(Code::AlreadyExists.because("this secret is in use with the same attempt number"));
        }
        Ok(())
    }

    fn check_room(&self, join: &Join, is_resume: bool, session: &Session, mirror: &Mirror) -> Result<(), Refusal> {
        let headroom = if is_resume || session.may_rejoin() { HEADROOM } else { 1 };
        let in_group = mirror.group(&join.group).queue().len().max(self.count_in(&join.group));
        let counts = [
            ("a session with this lease", session.candidacies(), session.most_candidacies()),
            ("this broker", self.len(), self.most),
            ("a group", in_group, limits::CANDIDACIES_PER_GROUP),
        ];
        match counts.into_iter().find(|(_, count, limit)| *count >= limit.saturating_mul(headroom)) {
            Some((what, _, limit)) => {
                Err(Code::ResourceExhausted.because(format!("{what} may hold {limit} candidacies")))
            }
            None => Ok(()),
        }
    }

    /// Acts on one candidacy, if it still exists.
    pub fn with(&mut self, key: Key, cx: &mut Context, act: impl FnOnce(&mut Life)) {
        let Some(candidacy) = self.table.get_mut(&key) else { return };
        let mut life = Life { key, candidacy, ledger: &mut self.ledger, cx, is_gone: false };
        act(&mut life);
        if life.is_gone {
            self.forget(key, cx);
        }
    }

    fn with_each(&mut self, keys: impl IntoIterator<Item = Key>, cx: &mut Context, act: impl Fn(&mut Life)) {
        keys.into_iter().for_each(|key| self.with(key, cx, &act));
    }

    fn forget(&mut self, key: Key, cx: &mut Context) {
        let Some(Candidacy { entry, .. }) = self.table.remove(&key).map(|candidacy| *candidacy) else { return };
        if let hash_map::Entry::Occupied(mut keys) = self.by_handle.entry(entry.handle) {
            keys.get_mut().retain(|other| *other != key);
            if keys.get().is_empty() {
                keys.remove();
            }
        }
        cx.mirror.release(&entry.group, cx.effects);
        match self.per_group.entry(entry.group) {
            hash_map::Entry::Occupied(count) if *count.get() == 1 => {
                self.ledger.prospects.remove(count.key());
                self.ledger.vacated.remove(&count.remove_entry().0);
            }
            count => _ = count.and_modify(|count| *count -= 1),
        }
        cx.leases.remove_candidacy(key.session, cx.effects);
    }

    /// Ends all of a session's candidacies, because its promise has run out or its process has died.
    pub fn expire_session(&mut self, session: SessionId, departure: Departure, cx: &mut Context) {
        let has_lapsed = departure == Departure::Unknown && self.of_session(session).any(|(_, it)| !it.phase.is_over());
        self.lease_expiries += u64::from(has_lapsed);
        // Rosters go first: other brokers would plan to give the vacant shards back to a member that is still there.
        let mut keys: Vec<_> = self.of_session(session).map(|(key, it)| (!it.is_on_roster(), key)).collect();
        keys.sort();
        self.with_each(keys.into_iter().map(|(_, key)| key), cx, |life| life.expire(departure));
    }

    /// Holds `waiting` back from this candidacy of the group, and no longer from any other.
    pub fn note_prospect(&mut self, group: &GroupName, prospect: Option<Key>) {
        let former = match prospect {
            Some(key) => self.ledger.prospects.insert(group.clone(), key),
            None => self.ledger.prospects.remove(group),
        };
        self.ledger.placed.extend(former.filter(|key| Some(*key) != prospect));
    }

    /// Stops timing the group's handover if its next leader is on another broker.
    pub fn note_head(&mut self, group: &GroupName, mirror: &Mirror) {
        let is_timed = self.ledger.vacated.contains_key(group);
        if is_timed && self.head(mirror.group(group).queue()).is_none_or(|head| self.local(head).is_none()) {
            self.ledger.vacated.remove(group);
        }
    }
}

/// The store's answers. Each method ignores the id of an operation that another part has sent.
impl Candidacies {
    pub fn written(&mut self, id: OpId, outcome: &Outcome, cx: &mut Context) {
        if let Some(key) = self.ledger.writes.remove(&id) {
            self.with(key, cx, |life| life.written(outcome.clone()));
        }
    }

    pub fn synced(&mut self, id: OpId, cx: &mut Context) {
        let keys = self.ledger.waits.syncs.answered(id);
        self.with_each(keys, cx, |life| life.wake());
    }

    pub fn read(&mut self, id: OpId, readings: &[Reading], cx: &mut Context) {
        for (key, reading) in self.ledger.waits.reads.remove(&id).into_iter().flatten().zip(readings) {
            self.with(key, cx, |life| life.read(reading));
        }
    }

    pub fn amended(&mut self, cx: &mut Context) {
        let keys = mem::take(&mut self.ledger.waits.offset);
        self.with_each(keys, cx, |life| life.wake());
    }

    pub fn sweep(&mut self, cx: &mut Context) {
        let keys = self.ledger.waits.syncs.sweep(cx.effects);
        self.with_each(keys, cx, |life| life.resync());
    }

    pub fn follow_mirror(&mut self, cx: &mut Context) {
        for handle in cx.mirror.take_changed() {
            let keys = self.by_handle.get(&handle).cloned().unwrap_or_default();
            self.with_each(keys, cx, |life| life.mirror_changed());
        }
    }

    /// The list of drained hosts has changed, so some candidacies need a note, or no longer do.
    pub fn follow_drains(&mut self, cx: &mut Context) {
        let outdated = self.table.iter().filter(|(_, it)| it.entry.is_drained() != cx.mirror.is_drained(&it.entry.id));
        let keys: Vec<_> = outdated.map(|(key, _)| *key).collect();
        self.with_each(keys, cx, |life| life.mirror_changed());
    }

    pub fn regain_view(&mut self, cx: &mut Context) {
        self.ledger.waits = Waits::default();
        self.ledger.adoptions.clear();
        let keys: Vec<_> = self.table.keys().copied().collect();
        self.with_each(keys, cx, |life| life.view_regained());
    }

    /// Sends `waiting` to each newly placed candidacy that was not granted, and updates the notes of all newly placed
    /// ones.
    pub fn follow_up(&mut self, cx: &mut Context) {
        let keys = mem::take(&mut self.ledger.placed);
        self.with_each(keys, cx, |life| life.follow_up());
    }

    /// Sends the syncs and reads that have been collected. The mirror must be live.
    pub fn flush(&mut self, effects: &mut Effects) {
        let waits = &mut self.ledger.waits;
        waits.syncs.flush(effects);
        if !waits.unsent_reads.is_empty() {
            let (keys, paths) = mem::take(&mut waits.unsent_reads).into_iter().unzip();
            waits.reads.insert(effects.request(|id| Op::Read { id, paths }), keys);
        }
    }

    pub fn check(&self, mirror: &Mirror, leases: &Leases) -> Invariant {
        let count = |test: fn(&Candidacy) -> bool| self.table.values().filter(|candidacy| test(candidacy)).count();
        let sum = |counts: hash_map::Values<'_, Handle, u32>| counts.sum::<u32>() as usize;
        require(
            sum(self.ledger.stopped.values()) == count(|it| it.phase.has_stopped()),
            "only the stopped are skipped",
        )?;
        let adopting = count(|it| matches!(it.phase, Phase::Resuming(_)) && !it.awaits_turn);
        require(self.ledger.adoptions.under_way == adopting, "the adoptions that are under way are counted")?;
        require(self.stopping_leaders() == count(|it| it.phase.stop().is_some()), "stopping leaders are counted")?;
        require(self.writes_in_flight() == count(|it| it.placement.is_writing()), "a candidacy has at most one write")?;
        require(self.per_group.values().sum::<u32>() as usize == self.len(), "each candidacy counts in its group")?;
        require(self.by_handle.values().map(SmallVec::len).sum::<usize>() == self.len(), "each handle is indexed")?;
        require(self.ledger.vacated.keys().all(|group| self.count_in(group) > 0), "a handover is timed only here")?;
        self.table.iter().try_for_each(|(key, candidacy)| {
            let Candidacy { entry, phase, placement, .. } = &**candidacy;
            require(leases.get(key.session).is_some(), "a session outlives its candidacies")?;
            require(mirror.is_kept(&entry.group), "a candidacy keeps its group in the mirror")?;
            let token = placement.sequence().and_then(|place| placement.token_at(place));
            require(phase.token().is_none_or(|led| token == Some(led)), "a leader has the token of its place")
        })
    }
}
