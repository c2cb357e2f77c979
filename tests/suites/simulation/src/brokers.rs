//! Broker processes: the real core and wire translation, in a shell that does what the server's engine does.

use std::{collections::BTreeMap, time::Duration};

use tenure_contract::proto::SessionRequest;
use tenure_core::{
    Broker, Refusal, Settings,
    api::{Answer, Input, Notice, Open, Query, QueryId, Reply, TermChange},
    names::Shares,
    store::{self, OpId, Outcome},
};

use crate::{
    agenda::{Alarm, Clock, MICRO, MILLI, Nanos},
    clients::ClientEvent,
    plan::{SHARE, STOP_GRACE},
    store::{Link, ViewEvent},
    wire,
    world::{Event, World},
};

#[derive(Debug)]
pub enum BrokerEvent {
    Wake,
    Request {
        stream: usize,
        request: SessionRequest,
    },
    Disconnected {
        stream: usize,
    },
    ProcessExited {
        stream: usize,
    },
    Written {
        id: OpId,
        outcome: Outcome,
    },
    Covered(Duration),
    Owner {
        generation: usize,
        answer: Option<tenure_core::owner::Event>,
    },
    View {
        epoch: u32,
        event: ViewEvent,
    },
    /// The embedded store has waited out the promises of the last run.
    Reopened,
    /// The broker has handed its clients over.
    Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Running,
    /// Its machine resets its connections.
    Exited,
    /// Its machine has gone with it.
    Vanished,
}

pub enum Asker {
    Observer(usize),
    /// The answer only has to come.
    Operator,
    Auditor,
    Drainer {
        client: usize,
        asked_at: Nanos,
    },
    Leader(crate::checkpoints::Call),
}

pub struct BrokerProcess {
    pub core: Broker,
    pub address: usize,
    pub clock: Clock,
    pub life: Life,
    pub is_leaving: bool,
    pub paused_until: Nanos,
    pub link: Link,
    pub askers: BTreeMap<QueryId, Asker>,
    pub audit_answers: Vec<Result<Answer, Refusal>>,
    last_query: QueryId,
    alarm: Alarm,
}

impl BrokerProcess {
    pub fn is_running(&self) -> bool {
        self.life == Life::Running
    }

    pub fn refuses_connections(&self) -> bool {
        self.life == Life::Exited
    }

    pub fn held_until(&self, event: &BrokerEvent) -> Nanos {
        self.paused_until.max(match event {
            BrokerEvent::Wake => self.paused_until.next_multiple_of(2),
            BrokerEvent::View { .. } => self.link.view_stalls_until,
            BrokerEvent::Written { .. } | BrokerEvent::Owner { .. } => self.link.writes_stall_until,
            _ => 0,
        })
    }
}

impl World<'_> {
    pub fn start_broker(&mut self, address: usize) {
        let broker = self.brokers.len();
        let settings = Settings {
            max_checkpoints: 100,
            shares: Shares(vec![SHARE.parse().expect("the share is valid")]),
            stop_grace: Duration::from_nanos(STOP_GRACE),
            max_candidacies: 100_000,
            most_in_the_way: self.plan.most_in_the_way,
            history: self.plan.keeps_history.then_some(Duration::from_secs(3600)),
            nonce: self.dice.between(0, u64::MAX),
        };
        let same_machine = self.addresses.get(address).map(|&earlier| self.brokers[earlier].clock);
        self.brokers.push(BrokerProcess {
            core: Broker::new(settings),
            address,
            clock: same_machine.unwrap_or_else(|| self.dice.clock()),
            life: Life::Running,
            is_leaving: false,
            paused_until: 0,
            link: Link::default(),
            askers: BTreeMap::new(),
            audit_answers: Vec::new(),
            last_query: 0,
            alarm: Alarm::default(),
        });
        self.addresses.resize(self.addresses.len().max(address + 1), broker);
        self.addresses[address] = broker;
        self.connect_store(broker);
    }

    pub fn stop_broker(&mut self, broker: usize, life: Life) {
        self.brokers[broker].life = life;
        for stream in 0..self.streams.len() {
            if self.streams[stream].broker == broker && life == Life::Exited {
                self.close_down(stream);
            }
        }
        self.drop_observers(broker);
        self.disconnect_store();
    }

    pub fn broker_event(&mut self, broker: usize, event: BrokerEvent) {
        if !self.brokers[broker].is_running() {
            return;
        }
        match event {
            BrokerEvent::Wake => return self.settle(broker),
            BrokerEvent::Exit => return self.stop_broker(broker, Life::Exited),
            BrokerEvent::Request { stream, request } => self.take_request(broker, stream, request),
            BrokerEvent::Disconnected { stream } => self.input(broker, Input::Disconnected(stream as u64)),
            BrokerEvent::ProcessExited { stream } => self.input(broker, Input::ProcessExited(stream as u64)),
            BrokerEvent::Written { id, outcome } => self.answer_write(broker, id, outcome),
            BrokerEvent::Covered(lease) => self.report(broker, store::Event::Covered(lease, Ok(()))),
            BrokerEvent::Owner { generation, answer } => self.answer_owner_op(broker, generation, answer),
            BrokerEvent::View { epoch, event } => self.view_event(broker, epoch, event),
            BrokerEvent::Reopened => self.reopen_embedded(broker),
        }
        // A busy broker takes several inputs before it decides.
        if self.dice.one_in(8) {
            self.agenda.add(self.now + self.dice.span(10 * MICRO, 3 * MILLI), Event::Broker(broker, BrokerEvent::Wake));
        } else {
            self.settle(broker);
        }
    }

    fn take_request(&mut self, broker: usize, stream: usize, mut request: SessionRequest) {
        let session = stream as u64;
        if let Some(open) = request.open.take() {
            let open = wire::open(&open, self.streams[stream].cluster_id.clone()).expect("the client's open is valid");
            self.input(broker, Input::Open(session, Open { tied: self.is_tied(stream), ..open }));
        }
        for command in wire::commands(request).expect("the client's requests are valid") {
            self.input(broker, Input::Command(session, command));
        }
    }

    pub fn input(&mut self, broker: usize, input: Input) {
        let process = &mut self.brokers[broker];
        process.core.handle(process.clock.read(self.now), input);
    }

    pub fn report(&mut self, broker: usize, event: store::Event) {
        self.trace(format_args!("  broker {broker} hears {event:?}"));
        let process = &mut self.brokers[broker];
        let is_blind = event == store::Event::ViewLost;
        process.core.handle_store(process.clock.read(self.now), event);
        if is_blind {
            self.end_watches(broker);
        }
    }

    pub fn ask(&mut self, broker: usize, asker: Asker, query: Query) {
        self.trace(format_args!("  broker {broker} is asked {query:?}"));
        let process = &mut self.brokers[broker];
        process.last_query += 1;
        let id = process.last_query;
        process.askers.insert(id, asker);
        self.input(broker, Input::Query(id, query));
        self.settle(broker);
    }

    pub fn settle(&mut self, broker: usize) {
        let BrokerProcess { core, clock, alarm, .. } = &mut self.brokers[broker];
        core.settle(clock.read(self.now));
        if let Some(at) =
            core.next_wake().filter(|wake| *wake < Duration::MAX / 2).map(|wake| clock.when(wake).max(self.now))
            && alarm.set(self.now, at)
        {
            self.agenda.add(at, Event::Broker(broker, BrokerEvent::Wake));
        }
        let (ops, notices) = (core.take_ops(), core.take_notices());
        if let Err(rule) = core.check_invariants() {
            self.fail(format_args!("Invariant: broker {broker} breaks the rule that {rule}"));
        }
        ops.into_iter().for_each(|op| self.submit(broker, op));
        let mut notices = notices.into_iter().peekable();
        while let Some(notice) = notices.next() {
            self.trace(format_args!("  broker {broker} says {notice:?}"));
            match notice {
                Notice::Session(session, reply) => {
                    let mut replies = vec![reply];
                    let is_next = |next: &Notice| matches!(next, Notice::Session(same, _) if *same == session);
                    while let Some(Notice::Session(_, reply)) = notices.next_if(|next| is_next(next) && !self.mishap())
                    {
                        self.trace(format_args!("    with {reply:?}"));
                        replies.push(reply);
                    }
                    self.respond(session as usize, replies);
                }
                Notice::Answer(id, answer) => self.take_answer(broker, id, answer),
                Notice::View(group, view) => self.show_observers(broker, &group, &view),
                Notice::Term(record) if record.change == TermChange::Adopted => self.count("terms adopted"),
                Notice::Term(_) | Notice::History(_) | Notice::SessionGone(_) => {}
            }
        }
    }

    fn respond(&mut self, stream: usize, replies: Vec<Reply>) {
        let (response, end) = wire::session_response(replies);
        if let Some(mut response) = response {
            if let Some(limits) = response.opened.as_mut().and_then(|opened| opened.limits.as_mut()) {
                (limits.batch, limits.window) =
                    self.plan.batch.map_or((limits.batch, limits.window), |it| (it, 2 * it));
            }
            self.send_down(stream, ClientEvent::Response { attempt: self.streams[stream].attempt, response });
        }
        if let Some(status) = end {
            self.refuse_down(stream, status.err().and_then(|refusal| refusal.cluster_id).map(String::from));
        }
    }

    fn take_answer(&mut self, broker: usize, id: QueryId, answer: Result<Answer, Refusal>) {
        match (self.brokers[broker].askers.remove(&id).expect("a query is answered once"), answer) {
            (Asker::Observer(observer), answer) => self.subscribe_observer(observer, answer),
            (Asker::Leader(call), answer) => self.take_call_answer(call, answer),
            (Asker::Auditor, answer) => self.brokers[broker].audit_answers.push(answer),
            (Asker::Operator, Ok(Answer::Transferred(_))) => self.count("transfers done"),
            (Asker::Operator, Ok(Answer::Evicted)) => self.count("evictions done"),
            (Asker::Drainer { client, asked_at }, Ok(Answer::Drained { kept })) => {
                self.check_drain(client, asked_at, &kept)
            }
            (Asker::Operator | Asker::Drainer { .. }, _) => {}
        }
    }

    /// The brokers that can take an input now.
    pub fn awake_brokers(&self) -> Vec<usize> {
        let is_awake = |broker: &BrokerProcess| broker.is_running() && broker.paused_until <= self.now;
        self.addresses.iter().copied().filter(|&broker| is_awake(&self.brokers[broker])).collect()
    }
}
