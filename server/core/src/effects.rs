//! The store operations, notices and timers that the parts ask for. The parts add them here, and
//! [`Broker`](crate::Broker) hands them on.

use std::{collections::BTreeSet, mem};

use crate::{
    Time,
    api::{Notice, QueryId, SessionId, TermRecord},
    names::GroupName,
    store::{Op, OpId},
};

/// Names a candidacy on this broker: its stream, and the number that its client gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub session: SessionId,
    pub number: u64,
}

/// A moment at which a part wants to be called. Only a query's timer is ever cancelled. For the others, the part checks
/// whether there is still something to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The promise to this session may have run out.
    Lease(SessionId),
    /// A stopping leader's note or cut-off is due, or the promise to a dismissed candidacy has run out.
    Candidacy(Key),
    /// The candidacies and withdrawals that wait for a sweep sync and try again.
    Sweep,
    Query(QueryId),
    /// A call for a checkpoint has run out of time.
    Checkpoint(QueryId),
    /// The group's election and observers need another look.
    Review(GroupName),
    /// The odd shards of all sets are due to be shared out again.
    Sharing,
}

#[derive(Default)]
pub struct Effects {
    now: Time,
    last_op: OpId,
    ops: Vec<Op>,
    notices: Vec<Notice>,
    terms: Vec<TermRecord>,
    timers: BTreeSet<(Time, Timer)>,
    touched: BTreeSet<GroupName>,
}

impl Effects {
    /// The time of the input that is being handled.
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn set_now(&mut self, now: Time) {
        self.now = now;
    }

    /// Sends an operation whose answer needs no id.
    pub fn submit(&mut self, op: Op) {
        self.ops.push(op);
    }

    /// Sends an operation, and returns the id that its answer will have.
    pub fn request(&mut self, op: impl FnOnce(OpId) -> Op) -> OpId {
        self.last_op += 1;
        self.ops.push(op(self.last_op));
        self.last_op
    }

    pub fn notify(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// History takes the change once this batch's decisions are made, and hands it on as a notice.
    pub fn report_term(&mut self, record: TermRecord) {
        self.terms.push(record);
    }

    pub fn take_terms(&mut self) -> Vec<TermRecord> {
        mem::take(&mut self.terms)
    }

    pub fn set_timer(&mut self, at: Time, timer: Timer) {
        self.timers.insert((at, timer));
    }

    pub fn cancel_timer(&mut self, at: Time, timer: Timer) {
        self.timers.remove(&(at, timer));
    }

    /// Marks the group as changed, so that its election and its observers are reviewed before this batch of decisions
    /// goes out.
    pub fn touch(&mut self, group: &GroupName) {
        self.touched.insert(group.clone());
    }

    pub fn has_touched_groups(&self) -> bool {
        !self.touched.is_empty()
    }

    pub fn take_touched(&mut self) -> BTreeSet<GroupName> {
        mem::take(&mut self.touched)
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn pop_due_timer(&mut self) -> Option<Timer> {
        self.next_timer().filter(|at| *at <= self.now)?;
        self.timers.pop_first().map(|(_, timer)| timer)
    }

    pub fn take_ops(&mut self) -> Vec<Op> {
        mem::take(&mut self.ops)
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        mem::take(&mut self.notices)
    }
}
