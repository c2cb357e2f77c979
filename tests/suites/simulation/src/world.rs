//! The state of a run, and its course: moves and faults, healing, an audit, a shutdown and the verdict.

use std::{
    collections::BTreeSet,
    fmt::{self, Write},
};

use tenure_checker::{self as checker, FaultKind, History, Record};

use crate::{
    Tally,
    agenda::{Agenda, MICRO, MILLI, Nanos, SECOND},
    brokers::{BrokerEvent, BrokerProcess},
    clients::{Client, ClientEvent},
    dice::Dice,
    faults::Fault,
    network::Stream,
    observers::Observer,
    plan::{LEASE, PROMPT, Plan, STORE_SESSION, Scenario, TICK},
    store::{Ensemble, StoreEvent},
};

/// Far more than any run needs that is not going round in circles.
const MOST_STEPS: u64 = 200_000;
/// How long the worst fault may take to heal: a store session, and then a lease that a latecomer was promised.
pub const HEALING: Nanos = STORE_SESSION + TICK + LEASE;

#[derive(Debug)]
pub enum Event {
    Move,
    /// One fault follows another at its most awkward moment.
    Fault(Fault),
    Client(usize, ClientEvent),
    Broker(usize, BrokerEvent),
    Store(StoreEvent),
    /// A call for a checkpoint reaches a broker.
    Checkpoint(crate::checkpoints::Call),
    /// A broker starts at this address.
    Start(usize),
    /// This observer connects.
    Observe(usize),
}

/// What a fault touches, for the checker.
#[derive(Clone, Copy)]
pub enum Scope {
    All,
    OneBroker,
    Client(usize),
    Group(usize),
}

pub struct World<'a> {
    pub now: Nanos,
    pub dice: Dice,
    pub plan: Plan,
    pub agenda: Agenda<Event>,
    pub ensemble: Ensemble,
    /// Every process that has run, the dead too.
    pub brokers: Vec<BrokerProcess>,
    /// The latest broker at each address.
    pub addresses: Vec<usize>,
    pub clients: Vec<Client>,
    pub observers: Vec<Observer>,
    pub streams: Vec<Stream>,
    /// The groups in which an eviction or a forced transfer may have cut work off.
    pub forced_groups: BTreeSet<usize>,
    /// When the last fault must have healed.
    pub healed_at: Nanos,
    /// When the broker that was lost last is healthy again.
    pub all_brokers_back_at: Nanos,
    /// Whether the clients write their inputs down.
    pub is_transcribed: bool,
    history: History,
    failure: Option<String>,
    steps: u64,
    tally: &'a mut Tally,
    trace: Option<&'a mut String>,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, tally: &'a mut Tally, trace: Option<&'a mut String>) -> Self {
        let mut dice = Dice::new(seed);
        let plan = Plan::new(&mut dice);
        Self {
            now: 0,
            dice,
            healed_at: plan.busy_until,
            plan,
            agenda: Agenda::new(),
            ensemble: Ensemble::new(),
            brokers: Vec::new(),
            addresses: Vec::new(),
            clients: Vec::new(),
            observers: Vec::new(),
            streams: Vec::new(),
            forced_groups: BTreeSet::new(),
            all_brokers_back_at: 0,
            is_transcribed: false,
            history: History::default(),
            failure: None,
            steps: 0,
            tally,
            trace,
        }
    }

    pub fn run(&mut self) -> Result<(), String> {
        if let Some(trace) = &mut self.trace {
            **trace += &format!("{:?}\n", self.plan);
        }
        self.record(None, None, checker::Event::Start { prompt: PROMPT, stale: None });
        (0..self.plan.brokers).for_each(|address| self.start_broker(address));
        self.run_until(100 * MILLI)?;
        (0..self.plan.clients).for_each(|_| self.start_client());
        self.start_observers();
        self.run_until(200 * MILLI)?;
        if self.plan.scenario == Scenario::Storm {
            self.excuse(Scope::All, self.plan.busy_until + LEASE + HEALING);
        }
        self.agenda.add(self.now, Event::Move);
        self.run_until(self.plan.busy_until)?;
        while self.now < self.healed_at + PROMPT {
            self.run_until(self.healed_at + PROMPT)?;
        }
        if self.ensemble.owners.len() > self.plan.brokers {
            return Err(checker::Violation::LeftBehind("a dead owner's record".into()).to_string());
        }
        self.populate();
        self.run_until(self.now + PROMPT)?;
        self.audit()?;
        self.audit_history()?;
        let leftovers = self.shut_down()?;
        self.record(None, None, checker::Event::End { leftovers });
        *self.tally.entry("steps").or_default() += self.steps;
        checker::judge(std::mem::take(&mut self.history)).map(drop).map_err(|error| error.to_string())
    }

    pub fn run_until(&mut self, until: Nanos) -> Result<(), String> {
        while self.failure.is_none()
            && let Some(((at, ticket), event)) = self.agenda.next(until)
        {
            self.now = at;
            match self.held_until(&event) {
                later if later > at => self.agenda.defer(later, ticket, event),
                _ => self.step(*event),
            }
        }
        self.now = until;
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Until when a pause or a stall keeps an event from happening.
    fn held_until(&self, event: &Event) -> Nanos {
        match event {
            // After half of all pauses, the messages that have piled up come before the timer.
            Event::Client(client, ClientEvent::Wake) => self.clients[*client].paused_until.next_multiple_of(2),
            Event::Client(client, _) => self.clients[*client].paused_until,
            Event::Broker(broker, event) => self.brokers[*broker].held_until(event),
            Event::Store(StoreEvent::Commit { broker, .. } | StoreEvent::Owner { broker, .. }) => {
                self.brokers[*broker].link.writes_stall_until
            }
            _ => 0,
        }
    }

    fn step(&mut self, event: Event) {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            self.fail("the run does not come to rest");
        }
        self.trace(format_args!("{event:?}"));
        match event {
            Event::Move => self.make_move(),
            Event::Fault(fault) => self.inject_fault(fault),
            Event::Client(client, event) => self.client_event(client, event),
            Event::Broker(broker, event) => self.broker_event(broker, event),
            Event::Store(event) => self.store_event(event),
            Event::Checkpoint(call) => self.deliver_call(call),
            Event::Start(address) => self.start_broker(address),
            Event::Observe(observer) => self.connect_observer(observer),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.now < self.plan.busy_until
    }

    /// Whether something that usually goes well does not.
    pub fn mishap(&mut self) -> bool {
        self.plan.scenario == Scenario::Storm && self.is_busy() && self.dice.one_in(self.plan.mishap_odds)
    }

    /// When something that is sent now arrives.
    pub fn arrival(&mut self) -> Nanos {
        self.now + if self.mishap() { self.dice.span(2 * MILLI, LEASE) } else { self.dice.span(50 * MICRO, 3 * MILLI) }
    }

    pub fn send(&mut self, event: Event) {
        let at = self.arrival();
        self.agenda.add(at, event);
    }

    pub fn record(&mut self, client: Option<usize>, group: Option<usize>, event: checker::Event) {
        self.record_at(self.now, client.map(|client| self.clients[client].name.clone()), group, event);
    }

    pub fn record_at(&mut self, at: Nanos, who: Option<String>, group: Option<usize>, event: checker::Event) {
        let record = Record { at, who, group: group.map(|group| self.plan.groups[group].name.as_str().into()), event };
        self.trace(format_args!("  {record:?}"));
        self.history.push(record).expect("the record is complete");
    }

    /// Tells the checker of trouble that must have healed by `until`.
    pub fn excuse(&mut self, scope: Scope, until: Nanos) {
        self.healed_at = self.healed_at.max(until);
        let (client, group, kind) = match scope {
            Scope::All => (None, None, None),
            Scope::OneBroker => (None, None, Some(FaultKind::Broker)),
            Scope::Client(client) => (Some(client), None, None),
            Scope::Group(group) => (None, Some(group), None),
        };
        self.record(client, group, checker::Event::Fault { until, kind });
    }

    pub fn fail(&mut self, why: impl fmt::Display) {
        self.failure.get_or_insert_with(|| why.to_string());
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn trace(&mut self, line: fmt::Arguments) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:3}.{:09} {line}", self.now / SECOND, self.now % SECOND).expect("a string grows");
        }
    }
}
