//! What applications and operators do.

use std::time::Duration;

use tenure_checker::Event as Record;
use tenure_client::session::{Key, Mode};
use tenure_core::api::{Listing, Query};

use crate::{
    agenda::{MICRO, MILLI, SECOND},
    brokers::Asker,
    clients::ClientEvent,
    plan::{Kind, LEASE, STOP_GRACE},
    seats::{Seat, Wish},
    world::{Event, Scope, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Join,
    Leave,
    /// A leader makes way, and queues again.
    Yield,
    /// A latch holds its term for a piece of work.
    Work,
    Publish,
    Transfer,
    Evict,
    /// An operator drains a client's host, or undrains it.
    DrainHost,
    Lookup,
    Reobserve,
    ReplaceClient,
    JoinForeign,
    RaiseTokens,
}

impl Action {
    /// A leader's making way is twice as likely as the others.
    pub fn all() -> impl Iterator<Item = Self> {
        use Action::*;
        let of_candidates = [Join, Leave, Yield, Yield, Work, Publish, ReplaceClient, JoinForeign];
        of_candidates.into_iter().chain([Transfer, Evict, DrainHost, Lookup, Reobserve, RaiseTokens])
    }
}

impl World<'_> {
    pub fn make_move(&mut self) {
        if self.dice.one_in(self.plan.fault_odds) {
            let fault = self.dice.pick(&self.plan.faults);
            self.inject_fault(fault);
        } else {
            let action = self.dice.pick(&self.plan.actions);
            self.trace(format_args!("  {action:?}"));
            self.act(action);
        }
        let next = self.now + self.dice.span(100 * MICRO, LEASE);
        if next < self.plan.busy_until {
            self.agenda.add(next, Event::Move);
        }
    }

    /// Returns `None` if the action is not possible now.
    fn act(&mut self, action: Action) -> Option<()> {
        let group = self.dice.below(self.plan.groups.len());
        let client = self.dice.any(self.awake_clients().into_iter())?;
        match action {
            Action::Join => self.join(client, group),
            Action::Leave => self.leave(client, group),
            Action::Yield => {
                let (leader, &Seat { key, term, .. }) = self.leaders(group).next()?;
                let (token, _) = term?;
                self.awake_clients().contains(&leader).then(|| self.maybe_fail(leader, key, group))?;
                self.make_way(leader, key, token);
            }
            Action::Work => {
                let (leader, &Seat { key, .. }) =
                    self.leaders(group).find(|(_, seat)| seat.wish.mode == Mode::Latch)?;
                self.awake_clients().contains(&leader).then(|| self.run_if_leader(leader, key, group))?;
            }
            Action::Publish => {
                let value = self.value();
                let seat = self.clients[client].seats.iter_mut().find(|seat| seat.wish.group == group)?;
                seat.wish.value.clone_from(&value);
                let key = seat.key;
                self.with_session(client, |session, now| session.publish(now, key, value));
            }
            Action::Transfer | Action::Evict => self.steer(action, client, group)?,
            Action::DrainHost => self.toggle_drain(client)?,
            Action::Lookup => {
                let name = self.plan.groups[group].name.clone();
                let query = match self.dice.below(3) {
                    0 => Query::Leader(name),
                    1 => Query::CheckToken(name, self.ensemble.zxid() - self.dice.between(0, 1)),
                    _ => list_all(),
                };
                let broker = self.dice.any(self.awake_brokers().into_iter())?;
                self.ask(broker, Asker::Operator, query);
            }
            Action::Reobserve => {
                let observer = self.dice.any(0..self.observers.len())?;
                self.unsubscribe_observer(observer).then(|| self.record_observer(observer, Record::Observe))?;
                self.reconnect(observer);
            }
            Action::ReplaceClient => {
                self.dice.one_in(2).then(|| self.client_event(client, ClientEvent::Close))?;
                self.start_client();
            }
            Action::JoinForeign => self.join_foreign(group),
            Action::RaiseTokens => self.dice.one_in(4).then(|| self.raise_tokens())?,
        }
        Some(())
    }

    fn steer(&mut self, action: Action, client: usize, group: usize) -> Option<()> {
        let broker = self.dice.any(self.awake_brokers().into_iter())?;
        let (name, id) = (self.plan.groups[group].name.clone(), self.clients[client].name.clone());
        let length = self.dice.pick(&[2 * MILLI, SECOND, LEASE, LEASE]);
        let timeout = Duration::from_nanos(length);
        let force = action == Action::Evict || self.dice.one_in(4);
        let query = match action {
            Action::Evict => Query::Evict { group: name, candidate: id, timeout },
            _ => Query::Transfer { group: name, to: self.dice.one_in(2).then_some(id), force, timeout },
        };
        self.forced_groups.extend(force.then_some(group));
        // An eviction from the roster ends a slot's term too.
        if force && self.plan.has_slots && self.plan.groups[group].kind == Kind::Roster {
            self.forced_groups.extend(group - self.plan.shards as usize..group);
        }
        if action == Action::Transfer {
            self.excuse(Scope::Group(group), self.now + length);
        }
        self.healed_at = self.healed_at.max(self.now + length + STOP_GRACE);
        self.ask(broker, Asker::Operator, query);
        Some(())
    }

    /// The client's seat in the group. For any of the set's groups, that is the seat of its membership.
    fn seat_for(&self, client: usize, group: usize) -> Option<Key> {
        let is_it = |seat: &&Seat| if self.is_in_set(group) { seat.wish.count > 0 } else { seat.wish.group == group };
        self.clients[client].seats.iter().find(is_it).map(|seat| seat.key)
    }

    pub fn join(&mut self, client: usize, group: usize) {
        if self.clients[client].is_closing || self.seat_for(client, group).is_some() {
            return;
        }
        let (is_ranked, value) = (self.plan.groups[group].kind == Kind::Ranked, self.value());
        let wish = match self.is_in_set(group) {
            true => self.member_wish(value),
            false => Wish {
                group,
                mode: self.dice.pick(&[Mode::Term, Mode::Latch]),
                priority: if is_ranked { self.dice.pick(&[-1, 0, 0, 1, 2]) } else { 0 },
                preempt: is_ranked && self.dice.one_in(2),
                value,
                count: 0,
            },
        };
        self.enter(client, wish);
        self.with_session(client, |_, _| {});
    }

    fn leave(&mut self, client: usize, group: usize) {
        if let Some(key) = self.seat_for(client, group) {
            self.resign(client, key);
        }
        self.with_session(client, |_, _| {});
    }

    fn value(&mut self) -> String {
        if self.dice.one_in(2) { String::new() } else { format!("v{}", self.dice.below(100)) }
    }

    /// Makes sure that the run has a leader to show for itself.
    pub fn populate(&mut self) {
        if !self.clients.iter().flat_map(|client| &client.seats).any(|seat| seat.is_wanted) {
            self.start_client();
            self.join(self.clients.len() - 1, 0);
        }
    }
}

pub fn list_all() -> Query {
    Query::List(Listing {
        prefixes: vec![String::new()],
        contains: String::new(),
        after: String::new(),
        size: 100,
        fold_sets: false,
    })
}
