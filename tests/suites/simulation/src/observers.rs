//! Observers. Each stays with its broker for as long as that runs, so the broker itself must put them right.

use tenure_checker::{Event as Record, State, Violation};
use tenure_core::{
    Refusal,
    api::{Answer, Input, Interest, Query, View},
    names::GroupName,
};

use crate::{
    agenda::MILLI,
    brokers::Asker,
    plan::{Kind, Scenario},
    workload::Action,
    world::{Event, World},
};

pub struct Observer {
    pub group: usize,
    pub seen: View,
    /// Its group, or a prefix of that group's name.
    interest: Interest,
    broker: Option<usize>,
    /// The token of the group's head in the store when it last asked for the present state.
    head_when_asked: Option<u64>,
    is_subscribed: bool,
}

impl World<'_> {
    pub fn start_observers(&mut self) {
        for observer in 0..self.dice.below(3) {
            // Nobody leads a roster, which is the last group.
            let group = self.dice.below(self.plan.groups.len() - usize::from(self.plan.shards > 0));
            let name = self.plan.groups[group].name.clone();
            let prefix = name.as_str()[..self.dice.below(name.as_str().len() + 1)].to_owned();
            let interest = if self.dice.one_in(2) { Interest::Group(name) } else { Interest::Prefixes(vec![prefix]) };
            self.observers.push(Observer {
                group,
                seen: View::Unknown,
                interest,
                head_when_asked: None,
                broker: None,
                is_subscribed: false,
            });
            self.record_observer(observer, Record::Observe);
            self.connect_observer(observer);
        }
    }

    pub fn connect_observer(&mut self, observer: usize) {
        let Some(broker) = self.dice.any(self.awake_brokers().into_iter()) else { return self.reconnect(observer) };
        self.observers[observer].broker = Some(broker);
        self.observers[observer].head_when_asked = self.head_token(self.observers[observer].group);
        self.ask(broker, Asker::Observer(observer), Query::Observe(self.observers[observer].interest.clone()));
    }

    pub fn subscribe_observer(&mut self, observer: usize, answer: Result<Answer, Refusal>) {
        let Ok(Answer::Observing(_, views)) = answer else { return self.reconnect(observer) };
        self.observers[observer].is_subscribed = true;
        let Observer { group, head_when_asked, .. } = self.observers[observer];
        let name = &self.plan.groups[group].name;
        let view = views.into_iter().find(|(shown, _)| shown == name).map_or(View::Vacant, |(_, view)| view);
        // A storm makes syncs stale. A head that may step aside is not shown at once, and one past an overflow never.
        let is_plain = self.plan.groups[group].kind == Kind::Plain && !self.plan.actions.contains(&Action::Transfer);
        let is_settled = matches!(self.plan.scenario, Scenario::Incidents | Scenario::BrokerLoss)
            && is_plain
            && !self.ensemble.aged.contains(&group);
        // The head's node outlasts its term, and a broker that knows the term to be over rightly says "vacant".
        // A drained head may step aside too.
        let undrained = (0..self.clients.len()).filter(|&client| !self.is_drained(client));
        let mut seats = undrained.flat_map(|client| &self.clients[client].seats);
        let is_led = head_when_asked == self.head_token(group)
            && seats.any(|seat| seat.wish.group == group && seat.term.is_some_and(|it| Some(it.0) == head_when_asked));
        if is_settled && is_led && view == View::Vacant {
            self.fail(Violation::ObserverMisled(format!("o{observer} was first told that a led group is vacant")));
        }
        self.see(observer, view);
    }

    pub fn show_observers(&mut self, broker: usize, name: &GroupName, view: &View) {
        for observer in 0..self.observers.len() {
            let Observer { group, broker: at, is_subscribed, .. } = self.observers[observer];
            if is_subscribed && at == Some(broker) && self.plan.groups[group].name == *name {
                self.see(observer, view.clone());
            }
        }
    }

    pub fn drop_observers(&mut self, broker: usize) {
        for observer in 0..self.observers.len() {
            if self.observers[observer].broker == Some(broker) {
                self.reconnect(observer);
            }
        }
    }

    /// A `Watch` stream ends when its broker loses sight of the store. Only such a stream can follow a prefix.
    pub fn end_watches(&mut self, broker: usize) {
        for observer in 0..self.observers.len() {
            let Observer { interest, broker: at, is_subscribed, .. } = &self.observers[observer];
            if *is_subscribed && *at == Some(broker) && matches!(interest, Interest::Prefixes(_)) {
                self.input(broker, Input::Unobserve(interest.clone()));
                self.reconnect(observer);
            }
        }
    }

    /// Ends a subscription whose broker is awake, and says whether there was one.
    pub fn unsubscribe_observer(&mut self, observer: usize) -> bool {
        let Observer { broker: Some(broker), is_subscribed: true, .. } = self.observers[observer] else {
            return false;
        };
        let is_awake = self.awake_brokers().contains(&broker);
        if is_awake {
            self.observers[observer].is_subscribed = false;
            self.input(broker, Input::Unobserve(self.observers[observer].interest.clone()));
            self.settle(broker);
        }
        is_awake
    }

    pub fn reconnect(&mut self, observer: usize) {
        (self.observers[observer].broker, self.observers[observer].is_subscribed) = (None, false);
        self.see(observer, View::Unknown);
        self.agenda.add(self.now + self.dice.span(MILLI, 500 * MILLI), Event::Observe(observer));
    }

    fn see(&mut self, observer: usize, view: View) {
        let (state, token) = match &view {
            View::Led(leader) => (State::Led, leader.token),
            View::Vacant => (State::Vacant, 0),
            View::Unknown => (State::Unknown, 0),
        };
        self.observers[observer].seen = view;
        self.record_observer(observer, Record::Observed { state, token });
    }

    pub fn record_observer(&mut self, observer: usize, event: Record) {
        self.record_at(self.now, Some(format!("o{observer}")), Some(self.observers[observer].group), event);
    }
}
