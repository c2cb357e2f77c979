//! Client processes: the real session, in a shell that does what the Rust client's engine does.

use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng};
use tenure_checker as checker;
use tenure_client::{
    Error,
    proto::SessionResponse,
    session::{Config, Key, Output, Session},
};

use crate::{
    agenda::{Alarm, Clock, Nanos},
    brokers::BrokerEvent,
    plan::LEASE,
    seats::Seat,
    world::{Event, World},
};

#[derive(Debug)]
pub enum ClientEvent {
    Wake,
    Response {
        attempt: u32,
        response: SessionResponse,
    },
    Ended {
        attempt: u32,
    },
    /// The work of a held term has stopped.
    Release(Key),
    Pause {
        until: Nanos,
    },
    Close,
}

pub struct Client {
    pub name: String,
    pub session: Session,
    pub clock: Clock,
    pub is_alive: bool,
    pub is_closing: bool,
    pub paused_until: Nanos,
    /// For each address, until when new streams to it are held up.
    pub cut_off_until: Vec<Nanos>,
    pub stream: Option<usize>,
    pub seats: Vec<Seat>,
    /// The latest deadline, in true time.
    pub deadline: Nanos,
    /// The address that it tries first.
    home: usize,
    /// Its home is on its machine, and watches its process.
    is_tied: bool,
    alarm: Alarm,
}

impl Client {
    /// What the client would answer to "do I lead?", paused or not.
    pub fn token(&self, now: Nanos, seat: &Seat) -> Option<u64> {
        self.session.token(self.clock.read(now), seat.key).filter(|_| self.is_alive)
    }
}

impl World<'_> {
    pub fn start_client(&mut self) {
        let (client, name) = (self.clients.len(), format!("c{}", self.clients.len()));
        let lease = Duration::from_nanos(self.dice.pick(&[LEASE * 4 / 5, LEASE, LEASE]));
        let brokers = vec![String::new(); self.plan.brokers];
        let config = Config { brokers, id: name.clone(), lease, stop_margin: lease / self.dice.pick(&[5, 1000]) };
        self.clients.push(Client {
            name,
            session: Session::new(config, StdRng::seed_from_u64(self.dice.between(0, u64::MAX))),
            clock: self.dice.clock(),
            is_alive: true,
            is_closing: false,
            paused_until: 0,
            cut_off_until: vec![0; self.plan.brokers],
            stream: None,
            seats: Vec::new(),
            deadline: 0,
            home: self.dice.below(self.plan.brokers),
            is_tied: self.dice.one_in(2),
            alarm: Alarm::default(),
        });
        self.with_session(client, |session, now| session.start(now, None));
        for group in 0..self.plan.groups.len() {
            if !self.dice.one_in(4) {
                self.join(client, group);
            }
        }
    }

    pub fn kill_client(&mut self, client: usize) {
        (0..self.clients[client].seats.len()).for_each(|seat| self.end_term(client, seat));
        self.record(Some(client), None, checker::Event::Exit);
        let dead = &mut self.clients[client];
        dead.is_alive = false;
        dead.seats.clear();
        if let Some(stream) = dead.stream.take() {
            self.close_up(stream);
        }
        for stream in 0..self.streams.len() {
            if self.streams[stream].client == client && self.is_tied(stream) {
                self.send(Event::Broker(self.streams[stream].broker, BrokerEvent::ProcessExited { stream }));
            }
        }
    }

    pub fn is_tied(&self, stream: usize) -> bool {
        let (client, broker) = (&self.clients[self.streams[stream].client], &self.brokers[self.streams[stream].broker]);
        client.is_tied && client.home == broker.address
    }

    pub fn client_event(&mut self, client: usize, event: ClientEvent) {
        if !self.clients[client].is_alive {
            return;
        }
        match event {
            ClientEvent::Wake => self.with_session(client, Session::handle_timeout),
            ClientEvent::Response { attempt, response } => {
                self.with_session(client, |session, now| session.handle_response(now, attempt, response));
            }
            ClientEvent::Ended { attempt } => {
                let cause = Error::Unreachable { address: String::new(), cause: String::new() };
                self.with_session(client, |session, now| session.handle_end(now, attempt, cause));
            }
            ClientEvent::Release(key) => self.release(client, key),
            ClientEvent::Pause { until } => {
                self.clients[client].paused_until = until.max(self.clients[client].paused_until)
            }
            ClientEvent::Close => {
                self.clients[client].is_closing = true;
                self.clients[client].seats.iter_mut().for_each(|seat| seat.is_wanted = false);
                self.with_session(client, Session::close);
            }
        }
    }

    /// Gives the session an input, and carries out all that follows.
    pub fn with_session(&mut self, client: usize, input: impl FnOnce(&mut Session, Duration)) {
        let now = self.clients[client].clock.read(self.now);
        input(&mut self.clients[client].session, now);
        loop {
            let Client { session, stream, .. } = &mut self.clients[client];
            if let Some(output) = session.poll_output() {
                self.carry_out(client, output);
            } else if let Some(stream) = stream.filter(|_| session.has_request()) {
                if let Some(request) = session.poll_request(now, self.streams[stream].attempt) {
                    request.join.iter().for_each(|join| self.record_candidacy(client, join));
                    self.send_up(stream, BrokerEvent::Request { stream, request });
                }
            } else {
                break;
            }
        }
        let Client { session, clock, alarm, .. } = &mut self.clients[client];
        if let Some(at) = session.poll_timeout().map(|timeout| clock.when(timeout).max(self.now))
            && alarm.set(self.now, at)
        {
            self.agenda.add(at, Event::Client(client, ClientEvent::Wake));
        }
    }

    fn carry_out(&mut self, client: usize, output: Output) {
        self.trace(format_args!("  client {client} does {output:?}"));
        match output {
            Output::Connect { attempt, broker } => {
                let address = (self.clients[client].home + broker) % self.plan.brokers;
                self.clients[client].stream = Some(self.open_stream(client, attempt, address));
            }
            Output::Abandon { .. } => {
                let stream = self.clients[client].stream.take().expect("a stream is open");
                self.close_up(stream);
            }
            Output::Deadline(Some(deadline)) => {
                self.check_no_revival(client);
                self.clients[client].deadline = self.clients[client].clock.when(deadline);
            }
            Output::Deadline(None) => self.count("deadlines passed"),
            Output::Notice(key, notice) => self.take_notice(client, key, notice),
            Output::Finished(Error::Closed) => self.kill_client(client),
            Output::Finished(cause) => self.fail(format_args!("c{client} failed: {cause}")),
        }
    }

    /// The clients whose application can do something now.
    pub fn awake_clients(&self) -> Vec<usize> {
        let is_awake = |client: &Client| client.is_alive && client.paused_until <= self.now;
        (0..self.clients.len()).filter(|&client| is_awake(&self.clients[client])).collect()
    }
}
