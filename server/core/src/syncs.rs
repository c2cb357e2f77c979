//! Lets many waiters share one sync, now or at a later sweep.
//!
//! A *sync* asks the store to bring the mirror up to date. A waiter whose write has failed, or has not yet appeared in
//! the mirror, *rests* until a *sweep*: the periodic moment at which such waiters sync and try again.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use crate::{
    Time,
    effects::{Effects, Timer},
    names::GroupName,
    store::{Op, OpId},
};

const SWEEP_PERIOD: Duration = Duration::from_millis(200);

/// The waiters of one part. No sync is answered once the view is lost, so that part starts again with a new `Syncs`
/// when the view is back.
pub struct Syncs<W> {
    unsent: Vec<W>,
    /// The shared groups that the unsent sync must bring up to date.
    shared: BTreeSet<GroupName>,
    needs_quorum: bool,
    sent: BTreeMap<OpId, Vec<W>>,
    /// Each waiter rests for at least one whole period, so the newcomers skip the next sweep.
    newly_resting: BTreeSet<W>,
    resting: BTreeSet<W>,
    sweep_at: Option<Time>,
}

impl<W> Default for Syncs<W> {
    fn default() -> Self {
        let (unsent, shared, sent, newly_resting, resting) = Default::default();
        Self { unsent, shared, needs_quorum: false, sent, newly_resting, resting, sweep_at: None }
    }
}

impl<W: Ord> Syncs<W> {
    /// Adds the waiter to the next sync, which also covers those of its `groups` that are shared.
    pub fn ask<'a>(&mut self, waiter: W, quorum: bool, groups: impl IntoIterator<Item = &'a GroupName>) {
        self.unsent.push(waiter);
        self.needs_quorum |= quorum;
        self.shared.extend(groups.into_iter().filter(|group| group.is_shared()).cloned());
    }

    pub fn flush(&mut self, effects: &mut Effects) {
        if !self.unsent.is_empty() {
            let (quorum, shared) = (mem::take(&mut self.needs_quorum), mem::take(&mut self.shared));
            let id = effects.request(|id| Op::Sync { id, quorum, shared: shared.into_iter().collect() });
            self.sent.insert(id, mem::take(&mut self.unsent));
        }
    }

    /// The waiters of the sync that has been answered. There are none if another part sent it.
    pub fn answered(&mut self, id: OpId) -> Vec<W> {
        self.sent.remove(&id).unwrap_or_default()
    }

    /// Keeps the waiter until a sweep returns it.
    pub fn rest(&mut self, waiter: W, effects: &mut Effects) {
        self.newly_resting.insert(waiter);
        self.schedule(effects);
    }

    pub fn stop_resting(&mut self, waiter: &W) {
        self.newly_resting.remove(waiter);
        self.resting.remove(waiter);
    }

    /// The waiters that have rested long enough.
    pub fn sweep(&mut self, effects: &mut Effects) -> BTreeSet<W> {
        if self.sweep_at.take_if(|at| *at <= effects.now()).is_none() {
            return BTreeSet::new();
        }
        let rested = mem::replace(&mut self.resting, mem::take(&mut self.newly_resting));
        if !self.resting.is_empty() {
            self.schedule(effects);
        }
        rested
    }

    fn schedule(&mut self, effects: &mut Effects) {
        if self.sweep_at.is_none() {
            effects.set_timer(*self.sweep_at.insert(effects.now() + SWEEP_PERIOD), Timer::Sweep);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_rests_for_a_whole_period_however_late_it_comes() {
        let (mut syncs, mut effects) = (Syncs::default(), Effects::default());
        syncs.rest("early", &mut effects);
        effects.set_now(SWEEP_PERIOD);
        assert!(syncs.sweep(&mut effects).is_empty());
        syncs.rest("late", &mut effects);
        effects.set_now(2 * SWEEP_PERIOD);
        assert_eq!(syncs.sweep(&mut effects), BTreeSet::from(["early"]));
        effects.set_now(3 * SWEEP_PERIOD);
        assert_eq!(syncs.sweep(&mut effects), BTreeSet::from(["late"]));
    }
}
