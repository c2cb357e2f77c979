//! Spreads nodes over owner sessions, each of which holds nodes of one horizon.
//!
//! Closing a ZooKeeper session writes one transaction with all its paths. Past `jute.maxbuffer` (1 MiB) that can take
//! the ensemble down and keep it from restarting, so no session gets near that size.
//!
//! Invariant: an owner's load is never below the size of its nodes. Each create adds to the load, whatever its outcome.
//! Anyone can delete a node, so a load falls only when the owner counts its nodes in ZooKeeper.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use tenure_core::{
    Time,
    store::{OpId, Step, Write},
};

use super::layout::Layout;

const BYTES_PER_OWNER: usize = 800_000;
/// ZooKeeper allows 60 connections from one address by default.
const MOST_OWNERS: usize = 48;
/// A count lists all nodes, so it is made only when no owner has room, and when this broker has deleted this much…
const DELETES_WORTH_A_COUNT: usize = BYTES_PER_OWNER / 8;
/// …or others have had this long to delete.
const AGE_WORTH_A_COUNT: Duration = Duration::from_secs(5);
/// A sequence number that has overflowed has a sign and ten digits.
const SEQUENCE_BYTES: usize = 11;
/// In a transaction, each path follows its length.
const LENGTH_BYTES: usize = size_of::<i32>();

/// What a path takes in the transaction that closes its session.
pub fn bytes(path: &str) -> usize {
    LENGTH_BYTES + path.len()
}

/// The bytes that a write creates and deletes.
#[derive(Clone, Copy, Default)]
pub struct Size {
    created: usize,
    deleted: usize,
}

impl Size {
    pub fn of(write: &Write, layout: &Layout) -> Self {
        let mut size = Self::default();
        let bytes_of = |path| LENGTH_BYTES + layout.path_len(path);
        for step in &write.steps {
            match step {
                Step::Create { path, .. } => size.created += bytes_of(path),
                Step::Append { path, .. } => size.created += bytes_of(path) + SEQUENCE_BYTES,
                Step::Delete(path) => size.deleted += bytes_of(path),
                Step::Reset(_) => {}
            }
        }
        size
    }
}

/// What the caller must do. Owners are numbered in the order of opening, and the first is open from the start.
#[derive(Debug, PartialEq, Eq)]
pub enum Order {
    /// Open an owner for nodes with this horizon, or with the base one.
    Open(Option<Duration>),
    Send(usize, Write),
    /// Have this owner count its nodes while it has no write in flight, and pass the sum to [`Budget::counted`].
    Count(usize),
    /// No owner has room for this write.
    Refuse(OpId),
}

#[derive(Default)]
struct Load {
    /// The horizon of all its nodes, if that is above the base.
    horizon: Option<Duration>,
    /// The last count, and the creates that have been answered since.
    settled: usize,
    /// The creates that have not been answered.
    pending: usize,
    awaits_count: bool,
}

pub struct Budget {
    loads: Vec<Load>,
    /// The writes that have no owner yet.
    waiting: VecDeque<(Size, Write)>,
    /// The owner of each write that has been sent and not answered.
    sent: BTreeMap<OpId, (usize, Size)>,
    counted_at: Time,
    deleted_since_count: usize,
    /// The waiting writes have had their count. Another would only hold them up again.
    has_counted: bool,
    orders: Vec<Order>,
}

impl Budget {
    pub fn new(now: Time) -> Self {
        let (waiting, sent, deleted_since_count, has_counted, orders) = Default::default();
        Self { loads: vec![Load::default()], waiting, sent, counted_at: now, deleted_since_count, has_counted, orders }
    }

    pub fn add(&mut self, size: Size, write: Write) {
        // A write that needs no room never waits for a count.
        if size.created == 0 || self.waiting.is_empty() {
            let owner = if size.created == 0 { Some(0) } else { self.owner_with_room(size, write.horizon) };
            if let Some(owner) = owner {
                return self.send(owner, size, write);
            }
        }
        self.waiting.push_back((size, write));
    }

    pub fn take_orders(&mut self, now: Time) -> Vec<Order> {
        while let Some((size, write)) = self.waiting.pop_front() {
            self.prepare(write.horizon);
            if let Some(owner) = self.owner_with_room(size, write.horizon) {
                self.send(owner, size, write);
                continue;
            }
            self.count_if_worthwhile(now);
            if self.loads.iter().any(|load| load.awaits_count) {
                self.waiting.push_front((size, write));
                break;
            } else if self.open(write.horizon) {
                self.send(self.loads.len() - 1, size, write);
            } else {
                self.orders.push(Order::Refuse(write.id));
            }
        }
        self.has_counted &= !self.waiting.is_empty();
        std::mem::take(&mut self.orders)
    }

    /// Opens an owner for this horizon, unless there is one.
    pub fn prepare(&mut self, horizon: Option<Duration>) {
        if self.loads.iter().all(|load| load.horizon != horizon) {
            self.open(horizon);
        }
    }

    /// Returns false if there are too many owners.
    fn open(&mut self, horizon: Option<Duration>) -> bool {
        let is_allowed = self.loads.len() < MOST_OWNERS;
        if is_allowed {
            self.loads.push(Load { horizon, ..Load::default() });
            self.orders.push(Order::Open(horizon));
        }
        is_allowed
    }

    fn owner_with_room(&self, size: Size, horizon: Option<Duration>) -> Option<usize> {
        let has_room = |load: &Load| load.settled + load.pending + size.created <= BYTES_PER_OWNER;
        self.loads.iter().position(|load| load.horizon == horizon && has_room(load))
    }

    fn send(&mut self, owner: usize, size: Size, write: Write) {
        self.loads[owner].pending += size.created;
        self.sent.insert(write.id, (owner, size));
        self.orders.push(Order::Send(owner, write));
    }

    fn count_if_worthwhile(&mut self, now: Time) {
        let is_outdated =
            self.deleted_since_count >= DELETES_WORTH_A_COUNT || now >= self.counted_at + AGE_WORTH_A_COUNT;
        if self.has_counted || !is_outdated {
            return;
        }
        (self.counted_at, self.deleted_since_count, self.has_counted) = (now, 0, true);
        for (owner, load) in self.loads.iter_mut().enumerate().filter(|(_, load)| load.settled > 0) {
            load.awaits_count = true;
            self.orders.push(Order::Count(owner));
        }
    }

    /// Takes note that a write has been answered. Returns false if it had been already.
    pub fn settle(&mut self, id: OpId) -> bool {
        let Some((owner, size)) = self.sent.remove(&id) else { return false };
        self.loads[owner].pending -= size.created;
        self.loads[owner].settled += size.created;
        self.deleted_since_count += size.deleted;
        true
    }

    /// Takes note that a write has been answered without ever reaching ZooKeeper.
    pub fn withdraw(&mut self, id: OpId) {
        if let Some((owner, size)) = self.sent.remove(&id) {
            self.loads[owner].pending -= size.created;
        }
    }

    pub fn awaits_count(&self, owner: usize) -> bool {
        self.loads[owner].awaits_count
    }

    pub fn counted(&mut self, owner: usize, bytes: usize) {
        let load = &mut self.loads[owner];
        (load.settled, load.awaits_count) = (bytes, false);
    }

    pub fn unanswered(&self) -> Vec<OpId> {
        self.sent.keys().copied().chain(self.waiting.iter().map(|(_, write)| write.id)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF: Size = Size { created: BYTES_PER_OWNER / 2, deleted: 0 };

    fn write(id: OpId) -> Write {
        Write::new(id, Vec::new())
    }

    fn submit(budget: &mut Budget, id: OpId, size: Size, now: Time) -> Vec<Order> {
        budget.add(size, write(id));
        budget.take_orders(now)
    }

    /// The first owner is full, with write 1 answered and write 2 not.
    fn full_owner() -> Budget {
        let mut budget = Budget::new(Time::ZERO);
        for id in [1, 2] {
            assert_eq!(submit(&mut budget, id, HALF, Time::ZERO), [Order::Send(0, write(id))]);
        }
        assert!(budget.settle(1) && !budget.settle(1));
        budget
    }

    #[test]
    fn a_count_frees_what_was_deleted_and_keeps_what_is_unanswered() {
        let (mut budget, now) = (full_owner(), Time::ZERO);
        let delete = Size { created: 0, deleted: HALF.created };
        assert_eq!(submit(&mut budget, 3, delete, now), [Order::Send(0, write(3))]);
        budget.settle(3);
        assert_eq!(submit(&mut budget, 4, HALF, now), [Order::Count(0)]);
        assert_eq!(submit(&mut budget, 5, HALF, now), []);
        assert_eq!(submit(&mut budget, 6, delete, now), [Order::Send(0, write(6))]);
        assert_eq!(budget.unanswered(), [2, 6, 4, 5]);
        budget.settle(6);
        budget.counted(0, 0);
        assert_eq!(budget.take_orders(now), [Order::Send(0, write(4)), Order::Open(None), Order::Send(1, write(5))]);
    }

    /// G1: another broker clears all nodes of a session at once.
    #[test]
    fn nodes_of_two_horizons_never_share_an_owner() {
        let (mut budget, horizon) = (Budget::new(Time::ZERO), Some(Duration::from_secs(31)));
        let long = |id| Write { horizon, ..write(id) };
        budget.add(HALF, long(1));
        assert_eq!(budget.take_orders(Time::ZERO), [Order::Open(horizon), Order::Send(1, long(1))]);
        budget.prepare(horizon);
        (2..=4).for_each(|id| budget.add(HALF, write(id)));
        assert_eq!(budget.take_orders(Time::ZERO)[2..], [Order::Open(None), Order::Send(2, write(4))]);
    }

    #[test]
    fn writes_are_refused_at_the_limit_until_a_count_finds_room() {
        let mut budget = full_owner();
        let last = 2 * MOST_OWNERS as OpId;
        (3..=last).for_each(|id| budget.add(HALF, write(id)));
        let opened = budget.take_orders(Time::ZERO).into_iter().filter(|order| *order == Order::Open(None));
        assert_eq!(opened.count(), MOST_OWNERS - 1);
        assert_eq!(submit(&mut budget, 1000, HALF, Time::ZERO), [Order::Refuse(1000)]);

        let later = Time::ZERO + AGE_WORTH_A_COUNT;
        assert_eq!(submit(&mut budget, 1001, HALF, later), [Order::Count(0)]);
        budget.counted(0, 0);
        assert_eq!(budget.take_orders(later), [Order::Send(0, write(1001))]);
    }
}
