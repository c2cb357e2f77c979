//! Operators drain hosts, and what must follow from that. Each client is a host of its own.

use std::time::Duration;

use tenure_core::{
    api::Query,
    entries::Collection,
    names::{GroupName, Host},
};

use crate::{
    agenda::{MILLI, Nanos, SECOND},
    brokers::Asker,
    plan::{Kind, LEASE, STOP_GRACE},
    world::World,
};

impl World<'_> {
    /// Drains the client's host, or undrains it if it is drained.
    pub fn toggle_drain(&mut self, client: usize) -> Option<()> {
        let broker = self.dice.any(self.awake_brokers().into_iter())?;
        let host = Host::new(&self.clients[client].name).expect("the name is valid");
        let length = self.dice.pick(&[2 * MILLI, SECOND, LEASE, LEASE]);
        self.healed_at = self.healed_at.max(self.now + length.max(LEASE) + STOP_GRACE);
        if self.is_drained(client) {
            self.ask(broker, Asker::Operator, Query::Undrain(host));
        } else {
            let query = Query::Drain { host, timeout: Duration::from_nanos(length) };
            self.ask(broker, Asker::Drainer { client, asked_at: self.now }, query);
        }
        Some(())
    }

    pub fn is_drained(&self, client: usize) -> bool {
        self.ensemble.entries.get(&Collection::Drains.key(&self.clients[client].name)).is_some()
    }

    /// A drain answers only when each term that the host had before it is over, or is listed as `kept`.
    pub fn check_drain(&mut self, client: usize, asked_at: Nanos, kept: &[GroupName]) {
        self.count("drains done");
        for group in 0..self.plan.groups.len() {
            let name = self.plan.groups[group].name.clone();
            // No other broker can see a grant that is ahead of the store, or a group that an ACL hides.
            let is_visible = self.plan.groups[group].kind != Kind::Roster && !self.ensemble.hidden.contains_key(&name);
            let goes_on = self.leaders(group).any(|(leader, seat)| {
                leader == client && !seat.is_early && seat.term.is_some_and(|(_, since)| since < asked_at)
            });
            if goes_on && is_visible && !kept.contains(&name) {
                self.fail(format_args!("DrainIncomplete: the drain of c{client} is done, yet it still leads {name}"));
            }
        }
    }

    /// Once all has healed, a drained host leads only where no other host has a candidate.
    pub fn audit_drains(&self, group: usize, leader: usize) -> Result<(), String> {
        let stands = |client: usize| self.clients[client].seats.iter().any(|seat| seat.wish.group == group);
        match (0..self.clients.len()).find(|&client| stands(client) && !self.is_drained(client)) {
            Some(other) if self.is_drained(leader) => {
                let name = &self.plan.groups[group].name;
                Err(format!("DrainedHostLeads: c{leader} leads {name} in the end, although c{other} could"))
            }
            _ => Ok(()),
        }
    }
}
