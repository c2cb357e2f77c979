//! The cluster's record, and stores that forget.

use std::time::Duration;

use tenure_core::{
    cluster::{Amendment, Cluster, WallTime},
    store::{Event as Report, Sighting},
    tree::Tree,
};

use super::{Change, Entries, StoreEvent, ViewEvent, owners::Owners};
use crate::{
    agenda::{MICRO, MILLI, SECOND},
    brokers::Life,
    plan::{LEASE, PROMPT, STORE_SESSION, Scenario},
    world::{Event, HEALING, Scope, World},
};

/// The wall clock at the start of a run: long after the first store was made.
pub const FIRST_WALL_TIME: WallTime = 1_000_000_000_000;
/// How far a wall clock steps back, so that it is behind all tokens.
const STEP_BACK: WallTime = 1_000_000_000;

/// Each way in which a store forgets leaves just one of the witnesses that G2 can count on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forgetting {
    /// It is wiped or restored, while one broker cannot reach it and goes on renewing.
    BehindACutOffBroker,
    /// It is wiped, all brokers restart, and the wall clock steps back.
    ClientsRemember,
    /// It is wiped or restored, all clients die, and the wall clock steps back.
    BrokersRemember,
    /// It is wiped, and all brokers and clients restart.
    OnlyTheClockRemembers,
}

#[derive(Clone)]
pub struct Backup {
    tree: Tree,
    owners: Owners,
    log: Vec<Change>,
    entries: Entries,
    cluster: Cluster,
}

impl World<'_> {
    fn wall_time(&self) -> WallTime {
        self.ensemble.wall_origin + self.now / MICRO
    }

    /// Returns whether the store has forgotten anything since this broker last saw the record.
    pub(super) fn report_record(&mut self, broker: usize) -> bool {
        let seen = self.brokers[broker].link.losses_seen.replace(self.ensemble.losses);
        let has_forgotten = seen.is_some_and(|seen| seen < self.ensemble.losses);
        let forgotten = has_forgotten.then_some(Duration::from_nanos(STORE_SESSION));
        let sighting = Sighting { cluster: self.ensemble.cluster.clone(), at: self.wall_time(), forgotten };
        self.report(broker, Report::Record(sighting));
        has_forgotten
    }

    pub(super) fn amend(&mut self, broker: usize, amendment: &Amendment) {
        if self.mishap() {
            return self.report(broker, Report::Amended(amendment.tokens_above, Err("the write is refused".into())));
        }
        self.set_record(self.ensemble.cluster.amended(self.ensemble.tree.zxid(), amendment));
        self.report_record(broker);
        self.report(broker, Report::Amended(amendment.tokens_above, Ok(())));
    }

    fn set_record(&mut self, cluster: Cluster) {
        if cluster != self.ensemble.cluster {
            self.ensemble.cluster = cluster;
            self.addresses.clone().into_iter().for_each(|broker| self.send_to_view(broker, ViewEvent::Record));
        }
    }

    pub fn raise_tokens(&mut self) {
        // The embedded store is raised only while its broker is down.
        if self.plan.scenario != Scenario::Embedded {
            let token_offset = self.ensemble.cluster.token_offset + self.dice.between(1, 1000);
            self.set_record(Cluster { token_offset, ..self.ensemble.cluster.clone() });
            // Joins fail until their broker has heard.
            self.excuse(Scope::All, self.now + PROMPT);
        }
    }

    pub fn forget(&mut self, how: Forgetting, cut_off: usize) {
        use Forgetting::*;
        let super::Ensemble { tree, log, entries, cluster, losses, .. } = &self.ensemble;
        // A second loss could take away the only witness of the first.
        if *losses > 0 {
            return;
        }
        if self.ensemble.backup.is_none() {
            return self.ensemble.backup = Some(Backup {
                owners: self.ensemble.owners.clone(),
                tree: tree.clone(),
                log: log.clone(),
                entries: entries.clone(),
                cluster: cluster.clone(),
            });
        }
        if matches!(how, ClientsRemember | BrokersRemember) {
            self.ensemble.wall_origin -= STEP_BACK;
        }
        let has_survivors = matches!(how, BehindACutOffBroker | BrokersRemember);
        let is_restore = has_survivors && self.dice.one_in(2);
        self.lose_data(is_restore);
        for broker in self.addresses.clone() {
            if !has_survivors {
                self.stop_broker(broker, Life::Exited);
                let restart = self.now + self.dice.span(MILLI, SECOND);
                self.agenda.add(restart, Event::Start(self.brokers[broker].address));
                continue;
            }
            let away = if how == BehindACutOffBroker && broker == cut_off { 2 * STORE_SESSION } else { 100 * MILLI };
            let back_at = self.now + self.dice.between(MILLI, away);
            self.lose_view(broker, back_at);
            self.settle(broker);
        }
        if matches!(how, BrokersRemember | OnlyTheClockRemembers) {
            for client in self.awake_clients() {
                self.kill_client(client);
                self.start_client();
            }
        }
        self.excuse(Scope::All, self.now + 2 * STORE_SESSION + HEALING);
    }

    fn lose_data(&mut self, is_restore: bool) {
        self.count(if is_restore { "stores restored" } else { "stores wiped" });
        self.ensemble.losses += 1;
        self.record(None, None, tenure_checker::Event::Forgot);
        // The clients' leases are longer than the wait of a new store, so they must speak up.
        let new =
            Cluster::new(format!("new{}", self.ensemble.losses), self.wall_time(), Duration::from_nanos(LEASE / 2));
        let empty = Backup {
            tree: Tree::default(),
            owners: Owners::default(),
            log: Vec::new(),
            entries: Entries::default(),
            cluster: new,
        };
        let Backup { tree, owners, log, entries, cluster } =
            self.ensemble.backup.take().filter(|_| is_restore).unwrap_or(empty);
        (self.ensemble.tree, self.ensemble.log, self.ensemble.cluster) = (tree, log, cluster);
        self.ensemble.entries = entries;
        self.ensemble.owners = owners;
        for owner in self.ensemble.tree.owners() {
            self.agenda.add(self.now + STORE_SESSION, Event::Store(StoreEvent::Leave { owner }));
        }
        self.ensemble.generations.iter_mut().for_each(super::Generation::forget);
    }
}
