//! A store that keeps the promises of `tenure_core::store`, and no others.

mod entries;
mod facts;
mod foreign;
mod owners;
mod record;
mod sessions;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tenure_core::{
    cluster::{Cluster, WallTime},
    names::{GroupName, Sequence},
    owner,
    store::{Dir, Event as Report, Op, OpId, Outcome, Path, Reading, Shelf, Step, Write},
    tree::Tree,
};

use self::{entries::Entries, record::Backup, sessions::Generation, view::View};
pub use self::{record::Forgetting, view::ViewEvent};
use crate::{
    agenda::{Nanos, nanos},
    brokers::BrokerEvent,
    plan::{Kind, Scenario},
    world::{Event, HEALING, Scope, World},
};

/// Owns a hidden node that stands for a container which has not been reaped, and so keeps its counter.
const CONTAINER: u64 = u64::MAX;

#[derive(Debug)]
pub enum StoreEvent {
    Commit {
        broker: usize,
        generation: usize,
        write: Write,
    },
    CommitEntries(entries::Sent),
    Owner {
        broker: usize,
        generation: usize,
        op: owner::Op,
    },
    Tick {
        generation: usize,
    },
    Expire {
        generation: usize,
    },
    /// A session that no broker keeps alive ends.
    Leave {
        owner: u64,
    },
    Unhide(GroupName),
}

/// A node's creation or deletion.
#[derive(Clone)]
struct Change {
    path: Path,
    reading: Reading,
    ends_commit: bool,
}

pub struct Ensemble {
    tree: Tree,
    /// All changes in order, so that a view can be anywhere in the past.
    log: Vec<Change>,
    pub entries: Entries,
    generations: Vec<Generation>,
    pub owners: owners::Owners,
    cluster: Cluster,
    /// What the brokers' wall clocks showed at the start of the run, by their present setting.
    wall_origin: WallTime,
    backup: Option<Backup>,
    /// How often it has been wiped or restored.
    pub losses: u32,
    /// What the embedded store has on disk: the longest promise that may still run.
    covered: Nanos,
    /// The groups whose counters have been moved to their limit.
    pub aged: BTreeSet<usize>,
    /// The shared groups that an ACL has hidden, and until when.
    pub hidden: BTreeMap<GroupName, Nanos>,
}

/// One broker's connection to the store.
#[derive(Default)]
pub struct Link {
    pub view_stalls_until: Nanos,
    pub writes_stall_until: Nanos,
    pub proofs_stall_until: Nanos,
    generation: usize,
    /// [`Ensemble::losses`] when the broker last saw the record.
    losses_seen: Option<u32>,
    unanswered: BTreeSet<OpId>,
    followed: BTreeSet<GroupName>,
    view: View,
}

impl Ensemble {
    pub fn new() -> Self {
        Self {
            tree: Tree::default(),
            log: Vec::new(),
            entries: Entries::default(),
            generations: Vec::new(),
            owners: owners::Owners::default(),
            cluster: Cluster::new("simulated".into(), 0, Duration::ZERO),
            wall_origin: record::FIRST_WALL_TIME,
            backup: None,
            losses: 0,
            covered: 0,
            aged: BTreeSet::new(),
            hidden: BTreeMap::new(),
        }
    }

    pub fn zxid(&self) -> u64 {
        self.tree.zxid() + self.cluster.token_offset + 1
    }

    /// The children of a directory after so many changes.
    fn children(&self, position: usize, dir: &Dir) -> Vec<String> {
        let mut names = Vec::new();
        for Change { path, reading, .. } in self.log[..position].iter().filter(|change| change.path.dir == *dir) {
            match reading {
                Reading::Gone => names.retain(|name| *name != &path.name),
                _ => names.insert(0, &path.name),
            }
        }
        names.into_iter().cloned().collect()
    }

    /// All nodes that anyone can see.
    pub fn nodes(&self) -> Vec<String> {
        let children = |dir| self.children(self.log.len(), dir).into_iter().map(move |name| format!("{dir:?} {name}"));
        self.tree.dirs().flat_map(children).collect()
    }
}

impl World<'_> {
    pub fn submit(&mut self, broker: usize, op: Op) {
        self.trace(format_args!("  broker {broker} submits {op:?}"));
        let link = &mut self.brokers[broker].link;
        match op {
            // Each write finds its own way, so any may overtake any other.
            Op::Write(write) => {
                link.unanswered.insert(write.id);
                let generation = link.generation;
                if write.is_parking() {
                    self.count("waiters parked");
                }
                self.send(Event::Store(StoreEvent::Commit { broker, generation, write }));
            }
            Op::Cover(lease) => {
                self.ensemble.covered = self.ensemble.covered.max(nanos(lease));
                self.agenda.add(self.now, Event::Broker(broker, BrokerEvent::Covered(lease)));
            }
            Op::Owner(owner::Op::Prepare(horizon)) => self.prepare_horizon(broker, horizon),
            Op::Owner(op) => {
                let generation = link.generation;
                self.send(Event::Store(StoreEvent::Owner { broker, generation, op }));
            }
            Op::Amend(amendment) => self.send_to_view(broker, ViewEvent::Amend(amendment)),
            Op::Unfollow(group) => drop(link.followed.remove(&group)),
            Op::Follow(group) => {
                link.followed.insert(group.clone());
                link.view.forget(&group);
                self.send_to_view(broker, ViewEvent::Relist(group));
            }
            Op::Sync { id, quorum, shared } => {
                let position = if !quorum && self.mishap() { 0 } else { self.ensemble.log.len() };
                self.send_to_view(broker, ViewEvent::Sync { id, position, shared });
            }
            Op::Entries { id, request } => self.submit_for_entries(broker, id, request),
            Op::Read { id, paths } => self.send_to_view(broker, ViewEvent::Read { id, paths }),
        }
    }

    pub fn store_event(&mut self, event: StoreEvent) {
        match event {
            StoreEvent::Commit { broker, generation, write } => self.try_write(broker, generation, write),
            StoreEvent::CommitEntries(sent) => self.commit_entries(sent),
            StoreEvent::Owner { broker, generation, op } => self.owner_op(broker, generation, op),
            StoreEvent::Tick { generation } => self.tick(generation),
            StoreEvent::Expire { generation } => self.expire_if_due(generation),
            StoreEvent::Unhide(group) => {
                for broker in self.addresses.clone() {
                    self.send_to_view(broker, ViewEvent::Relist(group.clone()));
                }
            }
            StoreEvent::Leave { owner } => self.expire_owner(owner),
        }
    }

    fn try_write(&mut self, broker: usize, generation: usize, Write { id, steps, horizon, .. }: Write) {
        let offset = self.ensemble.cluster.token_offset;
        let is_outdated = |step: &Step| matches!(step, Step::Append { token_offset, .. } if *token_offset != offset);
        let died_unsent = !self.brokers[broker].is_running() && self.dice.one_in(2);
        let is_fenced = self.plan.scenario != Scenario::Embedded && self.ensemble.owners.unfenced(generation).is_none();
        let creates = steps.iter().any(|step| matches!(step, Step::Create { .. } | Step::Append { .. }));
        let may_write = self.ensemble.generations[generation].is_alive() && !(is_fenced && creates);
        let owner = may_write.then_some(owners::node_owner(generation, horizon));
        let mut outcome = match owner.filter(|_| !died_unsent && !steps.iter().any(is_outdated) && !self.mishap()) {
            Some(owner) => self.commit(owner, steps),
            None => Outcome::Unsure,
        };
        match &mut outcome {
            Outcome::Done(_) if self.mishap() => {
                self.count("replies lost");
                outcome = Outcome::Unsure;
            }
            Outcome::Done(Some(appended)) if !self.plan.tells_czxid => appended.czxid = None,
            _ => {}
        }
        self.send(Event::Broker(broker, BrokerEvent::Written { id, outcome }));
    }

    pub fn answer_write(&mut self, broker: usize, id: OpId, outcome: Outcome) {
        if self.brokers[broker].link.unanswered.remove(&id) {
            self.report(broker, Report::Written { id, outcome });
        }
    }

    fn commit(&mut self, owner: u64, steps: Vec<Step>) -> Outcome {
        if let [Step::Reset(dir)] = &steps[..]
            && self.ensemble.children(self.ensemble.log.len(), dir).is_empty()
        {
            self.count("counters restarted");
            self.ensemble.tree.commit(CONTAINER, vec![Step::Delete(dir.clone().child(""))], &mut Vec::new());
        }
        let mut changes = Vec::new();
        let outcome = self.ensemble.tree.commit(owner, steps, &mut changes);
        self.publish_changes(changes);
        outcome
    }

    fn expire_owner(&mut self, owner: u64) {
        let mut changes = Vec::new();
        self.ensemble.tree.expire(owner, &mut changes);
        self.publish_changes(changes);
    }

    fn publish_changes(&mut self, changes: Vec<Report>) {
        let (start, count) = (self.ensemble.log.len(), changes.len());
        for (index, change) in changes.into_iter().enumerate() {
            self.trace(format_args!("  the store has {change:?}"));
            let (Report::Created(path) | Report::Deleted(path)) = change else { unreachable!("these are changes") };
            let reading = self.ensemble.tree.read(&path);
            self.ensemble.log.push(Change { path, reading, ends_commit: index + 1 == count });
        }
        if count > 0 {
            self.announce(start);
            (0..self.plan.groups.len()).for_each(|group| self.check_foreign_leader(group));
        }
    }

    /// Brings a group's sequence counter close to its limit.
    pub fn age_counter(&mut self, group: usize) {
        if !matches!(self.plan.groups[group].kind, Kind::Plain | Kind::Ranked) {
            return;
        }
        let dir = Shelf::Queue.of(&self.plan.groups[group].name);
        let container = Step::Create { path: dir.clone().child(""), data: String::new() };
        self.ensemble.tree.commit(CONTAINER, vec![container], &mut Vec::new());
        self.ensemble.tree.skip_to(&dir, Sequence(i32::MAX.cast_unsigned() - self.dice.pick(&[0, 1, 3])));
        self.ensemble.aged.insert(group);
        self.excuse(Scope::Group(group), self.plan.busy_until + HEALING);
    }
}
