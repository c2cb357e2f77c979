//! Batches operations for the store, and routes its answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use super::{
    Broker, Timer,
    candidacy::{Io, Key},
    describe::Description,
};
use crate::{
    api::QueryId,
    names::{GroupName, Request, Sequence},
    store::{Op, OpId, Outcome, Path, Reading, Step, Write},
};

/// How long anything waits before it syncs and tries again.
const SWEEP: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Append {
        token_offset: u64,
    },
    Adopt(Sequence),
    Publish,
    /// Publishes again what should be in the store already.
    Repair,
    /// Gets out of an exhausted queue, or restarts it.
    Vacate,
    Remove,
}

pub(super) enum Writer {
    Candidacy(Key, Purpose),
    Request(QueryId, GroupName, Request),
    Withdrawal(GroupName, Request),
}

/// Something that goes on after a sync.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Waiter {
    Candidacy(Key),
    Query(QueryId),
    Withdrawal(GroupName, Request),
}

enum Reader {
    /// For each path, whose token it gives, for which place and with which offset.
    Tokens(Vec<(Key, Sequence, u64)>),
    Description(Description),
}

#[derive(Default)]
struct NextSync {
    waiters: Vec<Waiter>,
    shared: BTreeSet<GroupName>,
    quorum: bool,
}

#[derive(Default)]
pub(super) struct StoreIo {
    last_id: OpId,
    writes: BTreeMap<OpId, Writer>,
    syncs: BTreeMap<OpId, Vec<Waiter>>,
    reads: BTreeMap<OpId, Reader>,
    next_sync: NextSync,
    next_read: Vec<((Key, Sequence, u64), Path)>,
    /// What waits for the sweep after the next, and for the next: each gets at least one whole period.
    resting: [BTreeSet<Waiter>; 2],
    sweep_is_set: bool,
}

impl StoreIo {
    pub fn writes_in_flight(&self) -> usize {
        self.writes.len()
    }

    fn next_id(&mut self) -> OpId {
        self.last_id += 1;
        self.last_id
    }

    /// Drops all that a lost view leaves unanswered.
    pub fn forget_view(&mut self) {
        *self = Self { last_id: self.last_id, writes: mem::take(&mut self.writes), ..Self::default() };
    }
}

impl Broker {
    pub(super) fn write(&mut self, writer: Writer, owner: usize, steps: Vec<Step>) {
        let id = self.io.next_id();
        self.io.writes.insert(id, writer);
        self.ops.push(Op::Write(Write { id, owner, steps }));
    }

    pub(super) fn written(&mut self, id: OpId, outcome: Outcome) {
        match self.io.writes.remove(&id) {
            Some(Writer::Candidacy(key, purpose)) => self.candidacy_written(key, purpose, outcome),
            Some(Writer::Request(query, ..)) if self.queries.contains_key(&query) => {
                self.request_written(query, outcome)
            }
            Some(Writer::Request(_, group, request)) => self.withdraw(&group, request),
            // Whatever the outcome, the mirror will tell.
            Some(Writer::Withdrawal(group, request)) => self.sync_later(Waiter::Withdrawal(group, request)),
            None => {}
        }
    }

    /// Goes on once the mirror is current. Without a view it does nothing: regaining one restarts all that waits.
    pub(super) fn sync(&mut self, waiter: Waiter, quorum: bool, groups: &[GroupName]) {
        if self.live {
            let next = &mut self.io.next_sync;
            next.waiters.push(waiter);
            next.quorum |= quorum;
            next.shared.extend(groups.iter().filter(|group| group.is_shared()).cloned());
        }
    }

    pub(super) fn resync(&mut self, key: Key) {
        let candidacy = self.candidacy_mut(key);
        candidacy.io = Io::Syncing;
        let group = candidacy.group.clone();
        self.sync(Waiter::Candidacy(key), true, &[group]);
    }

    pub(super) fn synced(&mut self, id: OpId) {
        for waiter in self.io.syncs.remove(&id).unwrap_or_default() {
            match waiter {
                Waiter::Candidacy(key) => {
                    self.candidacy_mut(key).io = Io::Idle;
                    self.advance(key);
                }
                Waiter::Query(query) => self.run_query(query),
                Waiter::Withdrawal(group, request) => self.check_withdrawn(group, request),
            }
        }
    }

    pub(super) fn rest(&mut self, key: Key) {
        self.candidacy_mut(key).io = Io::Resting;
        self.sync_later(Waiter::Candidacy(key));
    }

    /// Waits for the mirror to show a write. It never will if the node went again at once, so the sweep stands by.
    pub(super) fn await_mirror(&mut self, key: Key, io: Io) {
        self.candidacy_mut(key).io = io;
        if !self.check_arrival(key) {
            self.sync_later(Waiter::Candidacy(key));
        }
    }

    pub(super) fn check_arrival(&mut self, key: Key) -> bool {
        let candidacy = &self.candidacies[&key];
        let arrived = self.live && candidacy.has_arrived(&self.groups[&candidacy.group]);
        if arrived {
            for resting in &mut self.io.resting {
                resting.remove(&Waiter::Candidacy(key));
            }
            self.candidacy_mut(key).io = Io::Idle;
            self.advance(key);
        }
        arrived
    }

    fn sync_later(&mut self, waiter: Waiter) {
        if self.live {
            self.io.resting[0].insert(waiter);
            self.set_sweep();
        }
    }

    fn set_sweep(&mut self) {
        if !mem::replace(&mut self.io.sweep_is_set, true) {
            self.timers.insert((self.now + SWEEP, Timer::Sweep));
        }
    }

    pub(super) fn sweep(&mut self) {
        self.io.sweep_is_set = false;
        self.io.resting.swap(0, 1);
        for waiter in mem::take(&mut self.io.resting[0]) {
            match waiter {
                Waiter::Candidacy(key) => self.resync(key),
                other => self.sync(other, true, &[]),
            }
        }
        if !self.io.resting[1].is_empty() {
            self.set_sweep();
        }
    }

    pub(super) fn read_token(&mut self, key: Key, place: Sequence, offset: u64, path: Path) {
        self.io.next_read.push(((key, place, offset), path));
    }

    pub(super) fn read_description(&mut self, description: Description, paths: Vec<Path>) {
        self.start_read(Reader::Description(description), paths);
    }

    fn start_read(&mut self, reader: Reader, paths: Vec<Path>) {
        let id = self.io.next_id();
        self.io.reads.insert(id, reader);
        self.ops.push(Op::Read { id, paths });
    }

    pub(super) fn read(&mut self, id: OpId, readings: Vec<Reading>) {
        match self.io.reads.remove(&id) {
            Some(Reader::Tokens(wanted)) => {
                for ((key, place, offset), reading) in wanted.into_iter().zip(&readings) {
                    self.token_read(key, place, offset, reading);
                }
            }
            Some(Reader::Description(description)) => self.complete_description(description, readings),
            None => {}
        }
    }

    pub(super) fn flush_io(&mut self) {
        let NextSync { waiters, shared, quorum } = mem::take(&mut self.io.next_sync);
        if !waiters.is_empty() {
            let id = self.io.next_id();
            self.io.syncs.insert(id, waiters);
            self.ops.push(Op::Sync { id, quorum, shared: shared.into_iter().collect() });
        }
        if !self.io.next_read.is_empty() {
            let (wanted, paths) = mem::take(&mut self.io.next_read).into_iter().unzip();
            self.start_read(Reader::Tokens(wanted), paths);
        }
    }
}
