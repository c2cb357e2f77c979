//! Brokers on one store in memory. Everything arrives at once, except what a story holds back.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use tenure_core::{
    Broker, Settings, Time,
    api::{Input, Notice, Open, SessionId},
    cluster::Cluster,
    entries::{self, Collection, Request},
    limits::MOST_IN_THE_WAY,
    names::Shares,
    store::{Event, Op, Outcome, Shelf, Sighting, Step, Write},
    tree::Tree,
};

use self::pages::Pages;

#[path = "pages.rs"]
mod pages;

pub const LEASE: Duration = Duration::from_secs(5);
pub const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub broker: usize,
    pub session: SessionId,
}

pub struct Actor {
    pub core: Broker,
    /// Writes that have not reached the store.
    pub writes: VecDeque<Write>,
    pub holds_writes: bool,
    /// Changes, and answers to syncs and reads, are held back. Answers to writes are not.
    pub holds_view: bool,
    /// The next write commits, and is answered with `Unsure`.
    pub loses_reply: bool,
    view: Vec<Event>,
}

pub struct Stage {
    pub tree: Tree,
    pub cluster: Cluster,
    pub pages: Pages,
    pub brokers: Vec<Actor>,
    pub notices: Vec<Notice>,
    pub now: Time,
    last_id: u64,
}

impl Stage {
    pub fn new(brokers: usize) -> Self {
        Self::with_room(brokers, 100)
    }

    pub fn with_room(brokers: usize, max_candidacies: usize) -> Self {
        Self::with(brokers, max_candidacies, None)
    }

    pub fn with(brokers: usize, max_candidacies: usize, history: Option<Duration>) -> Self {
        let actor = |nonce| {
            let shares = Shares(vec!["/shared".parse().unwrap()]);
            let core = Broker::new(Settings {
                max_checkpoints: 100,
                shares,
                stop_grace: GRACE,
                max_candidacies,
                most_in_the_way: MOST_IN_THE_WAY,
                history,
                nonce,
            });
            let (writes, view) = Default::default();
            Actor { core, writes, holds_writes: false, holds_view: false, loses_reply: false, view }
        };
        let brokers = (0..brokers as u64).map(|index| actor(index << 32)).collect();
        let (tree, cluster) = (Tree::default(), Cluster::new("c".into(), 0, Duration::ZERO));
        let mut stage =
            Self { tree, cluster, pages: Pages::default(), brokers, notices: Vec::new(), now: Time::ZERO, last_id: 0 };
        for broker in 0..stage.brokers.len() {
            let ready = Event::Ready { max_lease: LEASE };
            for event in [ready, stage.record(), Event::Proof(Time::MAX), Event::ViewLive] {
                stage.report(broker, event);
            }
        }
        stage
    }

    /// The wall clock stands at zero, so that tokens count from 1.
    pub fn record(&self) -> Event {
        Event::Record(Sighting { cluster: self.cluster.clone(), at: 0, forgotten: None })
    }

    pub fn open(&mut self, broker: usize, attempt: u32) -> Stream {
        self.open_with(broker, Open { attempt, ..Open::default() })
    }

    pub fn open_with(&mut self, broker: usize, open: Open) -> Stream {
        let session = self.next_id();
        self.input(broker, Input::Open(session, open));
        Stream { broker, session }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn input(&mut self, broker: usize, input: Input) {
        self.brokers[broker].core.handle(self.now, input);
        self.settle();
    }

    pub fn report(&mut self, broker: usize, event: Event) {
        self.brokers[broker].core.handle_store(self.now, event);
        self.settle();
    }

    /// Lets through all that was held back.
    pub fn release(&mut self, broker: usize) {
        (self.brokers[broker].holds_writes, self.brokers[broker].holds_view) = (false, false);
        self.settle();
    }

    pub fn wait(&mut self, length: Duration) {
        let end = self.now + length;
        while self.now < end {
            self.now = self.brokers.iter().filter_map(|actor| actor.core.next_wake()).fold(end, Time::min);
            self.settle();
        }
    }

    /// Changes the store, and tells all views.
    pub fn commit(&mut self, steps: Vec<Step>) -> Outcome {
        let mut changes = Vec::new();
        let outcome = self.tree.commit(0, steps, &mut changes);
        for change in changes {
            let change = match change {
                Event::Created(path) | Event::Deleted(path) if path.dir.is_shared() => self.tree.listing(&path.dir),
                change => change,
            };
            self.brokers.iter_mut().for_each(|actor| actor.view.push(change.clone()));
        }
        outcome
    }

    pub fn perform(&mut self, broker: usize, write: Write) {
        let outcome = self.commit(write.steps);
        let outcome = if mem::take(&mut self.brokers[broker].loses_reply) { Outcome::Unsure } else { outcome };
        self.brokers[broker].core.handle_store(self.now, Event::Written { id: write.id, outcome });
    }

    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            if (0..self.brokers.len()).filter(|&broker| self.step(broker)).count() == 0 {
                return;
            }
        }
        panic!("the brokers do not come to rest");
    }

    /// Returns whether anything happened.
    fn step(&mut self, broker: usize) -> bool {
        let Self { tree, now, cluster, pages, .. } = self;
        let (mut amended, mut drains) = (None, Vec::new());
        let actor = &mut self.brokers[broker];
        actor.core.settle(*now);
        assert_eq!(actor.core.check_invariants(), Ok(()));
        self.notices.extend(actor.core.take_notices());
        for op in actor.core.take_ops() {
            match op {
                Op::Entries { id, request } if Pages::serves(&request) => {
                    actor.view.push(Event::Entries { id, outcome: pages.answer(request) });
                }
                Op::Write(write) => actor.writes.push_back(write),
                Op::Sync { id, shared, .. } => {
                    actor.view.extend(shared.iter().map(|group| tree.listing(&Shelf::Queue.of(group))));
                    actor.view.push(Event::Synced { id });
                }
                Op::Read { id, paths } => {
                    actor.view.push(Event::Read { id, readings: paths.iter().map(|path| tree.read(path)).collect() });
                }
                Op::Amend(amendment) => {
                    (*cluster, amended) = (cluster.amended(tree.zxid(), &amendment), Some(amendment.tokens_above))
                }
                Op::Entries { id, request: Request::Commit(commit) }
                    if commit.changes[0].key().collection == Collection::Drains =>
                {
                    drains.push((id, commit.changes[0].names().expect("the list is mirrored")));
                }
                Op::Entries { .. } => {}
                Op::Cover(lease) => actor.core.handle_store(*now, Event::Covered(lease, Ok(()))),
                Op::Follow(_) | Op::Unfollow(_) | Op::Owner(_) => {}
            }
        }
        for (id, names) in drains {
            self.brokers.iter_mut().for_each(|actor| actor.view.push(Event::Names(names.clone())));
            self.brokers[broker].view.push(Event::Entries { id, outcome: entries::Outcome::Done(Vec::new()) });
        }
        if let Some(tokens_above) = amended {
            let record = self.record();
            self.brokers.iter_mut().for_each(|actor| actor.view.push(record.clone()));
            self.brokers[broker].view.push(Event::Amended(tokens_above, Ok(())));
        }
        let (actor, now) = (&mut self.brokers[broker], &self.now);
        if !actor.holds_view && !actor.view.is_empty() {
            mem::take(&mut actor.view).into_iter().for_each(|event| actor.core.handle_store(*now, event));
            return true;
        }
        let write = if actor.holds_writes { None } else { actor.writes.pop_front() };
        write.map(|write| self.perform(broker, write)).is_some()
    }

    /// G8: neither the store nor any broker holds anything.
    #[track_caller]
    pub fn assert_empty(&self) {
        let listings: BTreeMap<_, _> = self.tree.dirs().map(|dir| (dir, self.tree.listing(dir))).collect();
        assert!(listings.is_empty(), "{listings:?}");
        for stats in self.brokers.iter().map(|actor| actor.core.stats()) {
            let held = [stats.candidacies, stats.groups, stats.requests, stats.writes_in_flight];
            assert!(held == [0; 4], "{stats:?}");
        }
    }
}
