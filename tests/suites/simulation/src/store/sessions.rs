//! Store sessions and their proofs. A session may expire at the very instant at which its last proof runs out.

use std::{mem, time::Duration};

use tenure_core::{
    Time, owner,
    store::{Event as Report, Outcome},
    tree::Tree,
};

use super::StoreEvent;
use crate::{
    agenda::{Nanos, SECOND},
    brokers::BrokerEvent,
    plan::{LEASE, STORE_SESSION, Scenario, TICK},
    world::{Event, World},
};

/// The store session that owns a broker's nodes between two `Lost` events. Its index is its id.
pub struct Generation {
    broker: usize,
    proved_until: Nanos,
    /// The longer horizons that its broker has announced.
    horizons: Vec<Duration>,
    has_expired: bool,
    /// The store was wiped or restored, which the broker learns only with its next view.
    is_forgotten: bool,
}

impl Generation {
    pub fn forget(&mut self) {
        (self.has_expired, self.is_forgotten) = (true, true);
    }

    pub fn is_alive(&self) -> bool {
        !self.has_expired
    }
}

impl World<'_> {
    pub fn connect_store(&mut self, broker: usize) {
        if self.plan.scenario == Scenario::Embedded {
            let clock = self.brokers[broker].clock;
            let quiet_until = clock.when(clock.read(self.now) + Duration::from_nanos(self.ensemble.covered));
            return self.agenda.add(quiet_until.max(self.now), Event::Broker(broker, BrokerEvent::Reopened));
        }
        self.begin_generation(broker);
        self.rebuild_view(broker, self.now);
    }

    pub fn reopen_embedded(&mut self, broker: usize) {
        self.begin_generation(broker);
        self.report(broker, Report::Proof(Time::MAX));
        self.rebuild_view(broker, self.now);
    }

    /// The embedded store's nodes die with their broker. ZooKeeper has yet to notice.
    pub fn disconnect_store(&mut self) {
        if self.plan.scenario == Scenario::Embedded {
            self.ensemble.tree = Tree::after(self.ensemble.tree.zxid());
            self.ensemble.log.clear();
            self.ensemble.entries.outlast_nodes();
            self.ensemble.generations.iter_mut().for_each(|generation| generation.has_expired = true);
        }
    }

    fn begin_generation(&mut self, broker: usize) {
        let generation = self.ensemble.generations.len();
        self.ensemble.generations.push(Generation {
            broker,
            proved_until: self.now + STORE_SESSION,
            horizons: Vec::new(),
            has_expired: false,
            is_forgotten: false,
        });
        self.brokers[broker].link.generation = generation;
        if self.plan.scenario != Scenario::Embedded {
            self.register_owner(broker, generation);
            self.agenda.add(self.now, Event::Store(StoreEvent::Tick { generation }));
        }
        self.report(broker, Report::Ready { max_lease: Duration::from_nanos(LEASE) });
    }

    /// A real store opens a session for the horizon. This one lengthens the generation's.
    pub(super) fn prepare_horizon(&mut self, broker: usize, horizon: Duration) {
        let generation = &mut self.ensemble.generations[self.brokers[broker].link.generation];
        generation.horizons.push(horizon);
        generation.proved_until = generation.proved_until.max(self.now + STORE_SESSION);
        let until = self.brokers[broker].clock.read(self.now + STORE_SESSION);
        let (generation, answer) = (self.brokers[broker].link.generation, Some(owner::Event::Proof { horizon, until }));
        self.agenda.add(self.now, Event::Broker(broker, BrokerEvent::Owner { generation, answer }));
    }

    pub fn proved_until(&self, broker: usize) -> Nanos {
        self.ensemble.generations[self.brokers[broker].link.generation].proved_until
    }

    pub fn give_up_sessions(&mut self, broker: usize) {
        self.report(broker, Report::Lost);
        for id in mem::take(&mut self.brokers[broker].link.unanswered) {
            self.report(broker, Report::Written { id, outcome: Outcome::Unsure });
        }
        self.begin_generation(broker);
    }

    pub(super) fn tick(&mut self, generation: usize) {
        let Generation { broker, proved_until, has_expired, is_forgotten, .. } = self.ensemble.generations[generation];
        if is_forgotten {
            return;
        }
        let process = &self.brokers[broker];
        let is_in_use = process.is_running() && process.link.generation == generation;
        if is_in_use && process.paused_until.max(process.link.proofs_stall_until) <= self.now {
            if has_expired {
                self.give_up_sessions(broker);
                return self.settle(broker);
            }
            self.prove(broker, generation);
        } else if !has_expired && (!is_in_use || proved_until <= self.now + TICK) {
            let slack = self.dice.pick(&[0, 0, SECOND]);
            self.agenda.add(self.now.max(proved_until + slack), Event::Store(StoreEvent::Expire { generation }));
        }
        if is_in_use {
            self.agenda
                .add(self.now + self.dice.between(TICK * 3 / 4, TICK), Event::Store(StoreEvent::Tick { generation }));
        }
    }

    fn prove(&mut self, broker: usize, generation: usize) {
        self.ensemble.generations[generation].proved_until = self.now + STORE_SESSION;
        let until = self.brokers[broker].clock.read(self.now + STORE_SESSION);
        self.report(broker, Report::Proof(until));
        for horizon in self.ensemble.generations[generation].horizons.clone() {
            self.report(broker, Report::Owner(owner::Event::Proof { horizon, until }));
        }
        self.settle(broker);
    }

    pub(super) fn expire_if_due(&mut self, index: usize) {
        let generation = &mut self.ensemble.generations[index];
        let is_due = self.plan.sessions_expire && generation.proved_until <= self.now;
        if is_due && !mem::replace(&mut generation.has_expired, true) {
            self.owners_of(index).into_iter().for_each(|(owner, _)| self.expire_owner(owner));
            self.count("store sessions expired");
        }
    }
}
