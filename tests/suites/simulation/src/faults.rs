//! What goes wrong, and how long the guarantees allow for each fault to heal.

use tenure_core::api::Input;

use crate::{
    agenda::{MILLI, Nanos, nanos},
    brokers::{BrokerEvent, Life},
    clients::ClientEvent,
    network::{NEVER, Reach},
    plan::{LEASE, PROMPT, STORE_SESSION, Scenario, TICK},
    store::Forgetting,
    world::{Event, HEALING, Scope, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Client(ClientFault),
    Broker(BrokerFault),
    Store(StoreFault),
    Forget(Forgetting),
    /// The store is away for as long as the brokers tolerate.
    ToleratedOutage,
    /// Some brokers, and never all, vanish together with their clients.
    KillHosts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientFault {
    Kill,
    Pause,
    /// One end of its stream or both are told that it is gone.
    Cut,
    /// Its stream is cut, and it is paused while it resumes or just after.
    PauseOnTheMove,
    /// One direction of its stream is held up, or goes silent for good.
    Stall,
    /// What it sends to some brokers, on new streams too, arrives much later.
    Partition,
    /// Some of its addresses, or all, lead to brokers of another cluster.
    Misroute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BrokerFault {
    Kill,
    Leave,
    Pause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFault {
    StallView,
    StallWrites,
    StallProofs,
    /// All three stall.
    CutOff,
    /// All three stall, for every broker.
    Outage,
    LoseView,
    /// The broker gives up its store sessions, which live on for a while.
    GiveUp,
    Overflow,
    /// An ACL keeps all brokers from listing a shared group.
    Hide,
}

impl Fault {
    pub fn of(scenario: Scenario) -> &'static [Self] {
        use {BrokerFault as B, ClientFault as C, Fault::*, StoreFault as S};
        const ALL: &[Fault] = &[
            Broker(B::Kill),
            Broker(B::Leave),
            Broker(B::Pause),
            Client(C::Kill),
            Client(C::Pause),
            Client(C::Cut),
            Client(C::PauseOnTheMove),
            Client(C::Stall),
            Client(C::Partition),
            Client(C::Misroute),
            Store(S::StallView),
            Store(S::StallWrites),
            Store(S::StallProofs),
            Store(S::CutOff),
            Store(S::Outage),
            Store(S::LoseView),
            Store(S::GiveUp),
            Store(S::Overflow),
            Store(S::Hide),
        ];
        match scenario {
            Scenario::BrokerLoss => &[Broker(B::Kill), Broker(B::Leave), Broker(B::Pause), ToleratedOutage],
            Scenario::HostLoss => &[KillHosts],
            Scenario::Embedded => &ALL[..ALL.partition_point(|fault| !matches!(fault, Store(_)))],
            Scenario::Storm | Scenario::Incidents => ALL,
            Scenario::Forgetful => &[
                Forget(Forgetting::BehindACutOffBroker),
                Forget(Forgetting::ClientsRemember),
                Forget(Forgetting::BrokersRemember),
                Forget(Forgetting::OnlyTheClockRemembers),
            ],
        }
    }
}

impl World<'_> {
    pub fn inject_fault(&mut self, fault: Fault) {
        let length = match self.dice.one_in(2) {
            true => self.dice.span(MILLI, LEASE),
            false => self.dice.between(LEASE / 2, STORE_SESSION + TICK),
        };
        let until = self.now + length;
        // Leaders have the most to lose.
        let group = self.dice.below(self.plan.groups.len());
        let leader = self.leaders(group).next().map(|(leader, _)| leader);
        let leader = leader.filter(|_| !self.dice.one_in(3));
        let clients = (0..self.clients.len()).filter(|&client| self.clients[client].is_alive);
        let Some(client) = leader.or_else(|| self.dice.any(clients)) else { return };
        let serving = self.clients[client].stream.map(|stream| self.streams[stream].broker);
        let broker = serving.filter(|_| self.dice.one_in(2)).unwrap_or_else(|| self.dice.pick(&self.addresses));
        self.trace(format_args!("  {fault:?} until {until}, with client {client} and broker {broker}"));
        match fault {
            Fault::Client(fault) => self.harm_client(fault, client, until),
            Fault::Forget(how) => self.forget(how, broker),
            Fault::ToleratedOutage | Fault::KillHosts if self.now < self.all_brokers_back_at => return,
            Fault::ToleratedOutage => self.tolerated_outage(),
            Fault::KillHosts => self.kill_hosts(broker),
            _ if !self.awake_brokers().contains(&broker) => return,
            Fault::Broker(fault) => self.harm_broker(fault, broker, until),
            Fault::Store(fault) => self.harm_store(fault, broker, group, until),
        }
        self.count("faults");
    }

    fn harm_client(&mut self, fault: ClientFault, client: usize, mut until: Nanos) {
        match (fault, self.clients[client].stream) {
            (ClientFault::Kill, _) => {
                until = self.now;
                self.kill_client(client);
                self.start_client();
            }
            (ClientFault::Pause, _) => self.client_event(client, ClientEvent::Pause { until }),
            (ClientFault::PauseOnTheMove, Some(stream)) => {
                self.close_down(stream);
                let at = self.now + self.dice.span(MILLI, 100 * MILLI);
                self.agenda.add(at, Event::Client(client, ClientEvent::Pause { until }));
            }
            (ClientFault::Cut, Some(stream)) => {
                until = self.now;
                if !self.dice.one_in(3) {
                    self.close_up(stream);
                }
                if !self.dice.one_in(3) {
                    self.close_down(stream);
                }
            }
            (ClientFault::Stall, Some(stream)) => {
                let (is_up, stream) = (self.dice.one_in(2), &mut self.streams[stream]);
                let held = if is_up { &mut stream.up_held_until } else { &mut stream.down_held_until };
                *held = self.dice.pick(&[until, until, NEVER]).max(*held);
            }
            (ClientFault::Partition, stream) => {
                let spared = self.dice.below(2 * self.plan.brokers);
                for (address, held) in self.clients[client].cut_off_until.iter_mut().enumerate() {
                    *held = if address == spared { *held } else { until.max(*held) };
                }
                if let Some(stream) = stream.map(|stream| &mut self.streams[stream]) {
                    stream.up_held_until = until.max(stream.up_held_until);
                }
            }
            // Only a list makes a client hear every address out. With one name it cannot know those it has never reached.
            (ClientFault::Misroute, _) if self.clients[client].reach != Reach::List => return,
            (ClientFault::Misroute, stream) => {
                let spared = self.dice.below(2 * self.plan.brokers);
                for (address, held) in self.clients[client].misrouted_until.iter_mut().enumerate() {
                    *held = if address == spared { *held } else { until.max(*held) };
                }
                stream.into_iter().for_each(|stream| self.close_down(stream));
                // To come back from another cluster, it must hear from all its own brokers.
                until += HEALING;
            }
            (_, None) => return,
        }
        // G5: a client holds nobody up for longer than a lease after it was last heard.
        self.excuse(Scope::Client(client), until + LEASE);
    }

    fn harm_broker(&mut self, fault: BrokerFault, broker: usize, mut until: Nanos) {
        if self.brokers[broker].is_leaving {
            return;
        }
        let is_lone_loss = self.plan.scenario == Scenario::BrokerLoss;
        if is_lone_loss && self.now < self.all_brokers_back_at {
            return;
        }
        let restart = Event::Start(self.brokers[broker].address);
        match fault {
            BrokerFault::Pause => self.brokers[broker].paused_until = until,
            BrokerFault::Kill => {
                let life = self.dice.pick(&[Life::Exited, Life::Exited, Life::Vanished]);
                self.stop_broker(broker, life);
                self.agenda.add(until, restart);
            }
            BrokerFault::Leave => {
                let exit = self.now + self.dice.span(MILLI, LEASE / 10);
                until = until.max(exit);
                self.brokers[broker].is_leaving = true;
                self.input(broker, Input::Leave);
                self.settle(broker);
                self.agenda.add(exit, Event::Broker(broker, BrokerEvent::Exit));
                self.agenda.add(until, restart);
            }
        }
        self.all_brokers_back_at = until + TICK + PROMPT;
        self.excuse(if is_lone_loss { Scope::OneBroker } else { Scope::All }, until + HEALING);
    }

    fn tolerated_outage(&mut self) {
        // A slower heartbeat than the real one is older when the outage begins.
        let slowness = nanos(self.plan.horizons.period).saturating_sub(200 * MILLI);
        let until = self.now + self.plan.outage - slowness;
        for &broker in &self.addresses {
            let link = &mut self.brokers[broker].link;
            (link.view_stalls_until, link.writes_stall_until) = (until, until);
        }
        self.count("outages tolerated");
        self.all_brokers_back_at = until + TICK + PROMPT;
        self.excuse(Scope::OneBroker, until + PROMPT);
    }

    fn kill_hosts(&mut self, first: usize) {
        let others: Vec<_> = self.addresses.iter().copied().filter(|&broker| broker != first).collect();
        let spared = self.dice.pick(&others);
        let victims: Vec<_> = self.addresses.clone().into_iter().filter(|&broker| broker != spared).collect();
        // G5. The checker adds `PROMPT` for the handover.
        let healed_at = self.now + LEASE.max(self.plan.outage) + 2500 * MILLI - PROMPT;
        for broker in victims {
            for client in self.awake_clients() {
                if self.clients[client].stream.is_some_and(|stream| self.streams[stream].broker == broker) {
                    self.kill_client(client);
                    self.start_client();
                }
            }
            // A new client spends 2 s on each address that stays silent, which would hide how long the queue was held up.
            self.stop_broker(broker, Life::Exited);
            let restart = self.now + self.dice.span(MILLI, 2 * LEASE);
            self.agenda.add(restart, Event::Start(self.brokers[broker].address));
            self.all_brokers_back_at = self.all_brokers_back_at.max(restart.max(healed_at) + TICK + PROMPT);
        }
        self.healed_at = self.healed_at.max(self.all_brokers_back_at);
        self.excuse(Scope::All, healed_at);
    }

    fn harm_store(&mut self, fault: StoreFault, broker: usize, group: usize, until: Nanos) {
        use StoreFault::*;
        for &victim in self.addresses.iter().filter(|&&victim| victim == broker || fault == Outage) {
            let link = &mut self.brokers[victim].link;
            let stalls = [
                (StallView, &mut link.view_stalls_until),
                (StallWrites, &mut link.writes_stall_until),
                (StallProofs, &mut link.proofs_stall_until),
            ];
            for (_, stall) in stalls.into_iter().filter(|(part, _)| [*part, CutOff, Outage].contains(&fault)) {
                *stall = until.max(*stall);
            }
        }
        match fault {
            LoseView => self.lose_view(broker, until),
            // A leader comes over just when the proof has stopped covering a lease.
            StallProofs if until > self.proved_until(broker) => {
                let at = (self.proved_until(broker) + self.dice.between(0, LEASE / 4)).saturating_sub(LEASE);
                self.agenda.add(at.max(self.now), Event::Fault(Fault::Client(ClientFault::PauseOnTheMove)));
            }
            GiveUp => self.give_up_sessions(broker),
            Hide => return self.hide(group, until),
            Overflow => return self.age_counter(group),
            _ => {}
        }
        self.settle(broker);
        self.excuse(Scope::All, until + HEALING);
    }
}
