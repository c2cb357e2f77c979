//! What must be true once all has healed, and once everyone has gone.

use std::mem;

use tenure_checker::{Event as Record, Violation};
use tenure_core::{
    Stats,
    api::{Answer, Participant, Query, View},
};

use crate::{
    agenda::MILLI,
    brokers::Asker,
    clients::ClientEvent,
    plan::{Kind, PROMPT},
    seats::Seat,
    workload::list_all,
    world::World,
};

/// The verdict on a healed system whose brokers do not say what its clients believe.
fn disagreement(evidence: String) -> String {
    format!("Disagreement: {evidence}")
}

impl World<'_> {
    /// Compares what clients believe with what brokers and observers say.
    pub fn audit(&mut self) -> Result<(), String> {
        self.audit_set()?;
        let mut led = 0;
        for group in 0..self.plan.groups.len() {
            led += usize::from(self.audit_group(group)?);
        }
        match self.consult(list_all())? {
            Answer::Page { groups, .. } if groups.len() == led => Ok(()),
            other => Err(disagreement(format!("{led} groups have a leader, yet the listing is {other:?}"))),
        }
    }

    /// Returns whether the group has a leader.
    fn audit_group(&mut self, group: usize) -> Result<bool, String> {
        let name = self.plan.groups[group].name.clone();
        let queue = match self.consult(Query::Leader(name.clone()))? {
            Answer::Queue(queue) => queue,
            other => return Err(disagreement(format!("asked for the leader of {name}, a broker says {other:?}"))),
        };
        if self.plan.groups[group].kind == Kind::Roster {
            let (members, places) = (self.members().count(), queue.len());
            // A slot's holder that has lost its place on the roster takes no new one until its term is over.
            let waiters = self.members().filter(|(_, seat)| seat.term.is_none()).count();
            return if (waiters..=members).contains(&places) {
                Ok(places > 0)
            } else {
                Err(disagreement(format!("{members} members have {places} places")))
            };
        }
        let seats: Vec<_> = self.clients.iter().flat_map(|c| &c.seats).filter(|s| s.wish.group == group).collect();
        let Some((leader, seat)) = self.leaders(group).next() else {
            let stalled = Violation::Stalled(format!("{name} has no leader in the end, with the queue {queue:?}"));
            return if seats.is_empty() && queue.is_empty() { Ok(false) } else { Err(stalled.to_string()) };
        };
        let token = seat.term.map_or(0, |(token, _)| token);
        let is_leader = |shown: &Participant| {
            (&shown.id, shown.token, &shown.value) == (&self.clients[leader].name, token, &seat.wish.value)
        };
        // Behind an overflowed counter, candidates wait outside the queue until it has emptied.
        let all_queue = !self.ensemble.aged.contains(&group);
        if !queue.first().is_some_and(is_leader) || (all_queue && queue.len() != seats.len()) {
            return Err(disagreement(format!(
                "c{leader} leads {} in {name} with token {token}, yet the queue is {queue:?}",
                seats.len()
            )));
        }
        let preempts = |rival: &Seat| rival.wish.preempt && rival.wish.priority > seat.wish.priority;
        let undrained = (0..self.clients.len()).filter(|&client| !self.is_drained(client));
        let mut rivals = undrained.flat_map(|client| &self.clients[client].seats).filter(|it| it.wish.group == group);
        if all_queue {
            self.audit_drains(group, leader)?;
        }
        if all_queue && rivals.any(preempts) {
            return Err(disagreement(format!("c{leader} still leads {name}, although it is to be preempted")));
        }
        for observer in self.observers.iter().filter(|observer| observer.group == group) {
            if !matches!(&observer.seen, View::Led(shown) if is_leader(shown)) {
                let misled = format!("c{leader} leads {name} in the end, yet an observer sees {:?}", observer.seen);
                return Err(Violation::ObserverMisled(misled).to_string());
            }
        }
        self.audit_checkpoint(leader, group, token)?;
        match self.consult(Query::CheckToken(name.clone(), token))? {
            Answer::TokenIsCurrent(true) => Ok(true),
            other => {
                Err(disagreement(format!("c{leader} leads {name} with token {token}, yet its check says {other:?}")))
            }
        }
    }

    /// Asks any broker, and waits for its answer.
    pub fn consult(&mut self, query: Query) -> Result<Answer, String> {
        let broker = self.dice.pick(&self.addresses);
        self.ask(broker, Asker::Auditor, query.clone());
        while self.brokers[broker].audit_answers.is_empty() {
            self.run_until(self.now + 10 * MILLI)?;
        }
        let answer = mem::take(&mut self.brokers[broker].audit_answers).remove(0);
        answer.map_err(|refusal| disagreement(format!("{query:?} is refused in the end: {refusal}")))
    }

    /// Closes all clients and observers, and lists what remains (G8).
    pub fn shut_down(&mut self) -> Result<Vec<String>, String> {
        for observer in 0..self.observers.len() {
            self.unsubscribe_observer(observer);
            self.record_observer(observer, Record::Exit);
        }
        self.awake_clients().into_iter().for_each(|client| self.client_event(client, ClientEvent::Close));
        self.run_until(self.now + PROMPT)?;
        self.delete_history()?;
        let mut leftovers = self.ensemble.nodes();
        leftovers.extend(self.awake_clients().into_iter().map(|client| format!("c{client} has not finished closing")));
        for &broker in &self.addresses {
            let (stats, unanswered) = (self.brokers[broker].core.stats(), self.brokers[broker].askers.len());
            let idle = Stats {
                checkpoints: stats.checkpoints,
                lease_expiries: stats.lease_expiries,
                proof_margin: stats.proof_margin,
                ..Stats::default()
            };
            if stats != idle || unanswered > 0 {
                leftovers.push(format!("broker {broker} has {stats:?} and {unanswered} unanswered queries"));
            }
        }
        Ok(leftovers)
    }
}
