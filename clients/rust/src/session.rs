//! The client's side of the `Session` rules, without I/O. It keeps the deadline, and coordinates the link, the outbox
//! and the seats. Rule numbers are those of the contract. This is not a stable API.
//!
//! After each input, carry out the orders and the notices, and look at the deadline, the cluster id and the outcome.
//! Send what [`Session::poll_request`] gives on the current stream, and call [`Session::handle_timeout`] at
//! [`Session::poll_timeout`]. Equal inputs give equal outputs, so every language's client replays this one's transcripts.

use std::time::Duration;

use tonic::Code;

use crate::{
    Error,
    clock::Time,
    link::Link,
    outbox::{Limits, Outbox, Wishes, duration},
    proto::{self, SessionRequest, event::Kind},
    seats::Seats,
};
pub use crate::{
    link::{Address, Order},
    seats::{Key, Mode, Notice, Salt},
};

/// How long a broker may stay silent, at least, while no candidacy is at stake.
const IDLE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Config {
    /// How many entries the list of brokers has.
    pub entries: usize,
    /// The cluster id, if the user has pinned it.
    pub cluster_id: Option<String>,
    pub id: String,
    pub lease: Duration,
    pub stop_margin: Duration,
    pub salt: Salt,
}

#[derive(Debug)]
enum Stage {
    Open,
    /// The session takes no new seats. Once all work has stopped, it waits until this time for the broker to confirm
    /// the leaves.
    Closing(Option<Time>),
    /// With [`Error::Closed`] if all went well.
    Finished(Error),
}

#[derive(Debug)]
pub struct Session {
    config: Config,
    stage: Stage,
    link: Link,
    outbox: Outbox,
    seats: Seats,
    limits: Limits,
    /// `None` before the first lease, and from the moment that a lease is seen to have run out.
    deadline: Option<Time>,
    within_margin: bool,
    has_had_lease: bool,
    has_had_seat: bool,
    cluster_id: Option<String>,
    highest_token: u64,
}

/// Questions and outputs.
impl Session {
    pub fn new(config: Config) -> Self {
        Self {
            stage: Stage::Open,
            link: Link::new(config.entries, config.id.clone(), config.salt.0[0]),
            outbox: Outbox::default(),
            seats: Seats::new(config.stop_margin, config.salt),
            limits: Limits::least(config.lease / 5),
            deadline: None,
            within_margin: false,
            has_had_lease: false,
            has_had_seat: false,
            cluster_id: config.cluster_id.clone(),
            highest_token: 0,
            config,
        }
    }

    pub fn poll_order(&mut self) -> Option<Order> {
        self.link.orders.pop_front()
    }

    pub fn poll_notice(&mut self) -> Option<(Key, Notice)> {
        let notice = self.seats.notices.pop_front();
        if notice.is_none() {
            self.seats.notices.shrink_to(8);
        }
        notice
    }

    /// The seat's token, if it leads at `now` (rules 4 and 11).
    pub fn token(&self, now: Time, key: Key) -> Option<u64> {
        let (token, mode) = self.seats.token(key)?;
        (now < if mode == Mode::Latch { self.margin_at()? } else { self.deadline? }).then_some(token)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// The cluster that each call must insist on.
    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    /// Why the session is over, if it is: [`Error::Closed`] if all went well.
    pub fn outcome(&self) -> Option<&Error> {
        if let Stage::Finished(cause) = &self.stage { Some(cause) } else { None }
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn seats(&self) -> &Seats {
        &self.seats
    }

    /// The first request of a new stream.
    pub fn open(&self, now: Time, attempt: u32) -> SessionRequest {
        let deadline = self.deadline.filter(|deadline| now < *deadline && self.seats.has_term());
        let open = proto::Open {
            lease: self.config.lease.try_into().ok(),
            attempt,
            process: None,
            highest_token: self.highest_token,
            time_left: deadline.and_then(|deadline| (deadline - now).try_into().ok()),
        };
        SessionRequest { open: Some(open), ..SessionRequest::default() }
    }

    /// Whether [`Session::poll_request`] may have something.
    pub fn has_request(&self) -> bool {
        self.is_talking() && self.outbox.has_request(&self.seats, &self.limits, self.wishes())
    }

    /// The next request for the current stream. From now on it counts as sent.
    pub fn poll_request(&mut self, now: Time) -> Option<SessionRequest> {
        self.check_deadline(now);
        let wishes = self.is_talking().then(|| self.wishes())?;
        Some(self.outbox.poll_request(now, &mut self.seats, &self.limits, wishes))
            .filter(|it| *it != SessionRequest::default())
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let margin = self.margin_at().filter(|_| !self.within_margin);
        let stream =
            if self.is_talking() { self.outbox.poll_timeout(self.patience()) } else { self.link.poll_timeout() };
        let give_up_at = if let Stage::Closing(at) = self.stage { at } else { None };
        [self.deadline, margin, self.seats.poll_timeout(), stream, give_up_at].into_iter().flatten().min()
    }
}

/// What the user asks for.
impl Session {
    /// Looks for a broker, as soon as there are addresses.
    pub fn start(&mut self, now: Time) {
        if self.outcome().is_none() && self.link.current().is_none() {
            self.link.search(now);
        }
    }

    /// Takes a seat, which joins its group as soon as the session holds a lease.
    pub fn enter(&mut self, now: Time, join: proto::Join, mode: Mode) -> Key {
        self.input(now, |session| {
            let refusal = match &session.stage {
                Stage::Open => session.check_sizes(&join).err(),
                Stage::Closing(_) => Some(Error::Closed),
                Stage::Finished(cause) => Some(cause.clone()),
            };
            // A handover is fastest between two clients of one broker, so the first group chooses the address, and
            // rivals choose alike.
            if refusal.is_none() && !std::mem::replace(&mut session.has_had_seat, true) {
                session.link.prefer(now, &join.group);
                session.start(now);
            }
            session.seats.enter(now, join, mode, refusal)
        })
    }

    pub fn publish(&mut self, now: Time, key: Key, value: String) -> Result<(), Error> {
        self.input(now, |session| {
            Error::check_size("value", &value, session.limits.value_bytes)?;
            if session.seats.publish(key, value) { Ok(()) } else { Err(Error::Closed) }
        })
    }

    /// Gives the seat up. If work holds its term, that work is told to stop, and the term lasts until it has.
    pub fn resign(&mut self, now: Time, key: Key) {
        self.input(now, |session| session.seats.resign(now, key));
    }

    /// Holds a latch's term for one piece of work, until [`Session::release`]. Returns its token, if the latch leads.
    pub fn hold(&mut self, now: Time, key: Key) -> Option<u64> {
        self.input(now, |session| session.token(now, key).inspect(|_| session.seats.hold(key)))
    }

    /// Says that a piece of work which held this term has returned.
    pub fn release(&mut self, now: Time, key: Key, token: u64) {
        self.input(now, |session| session.seats.release(now, key, token));
    }

    /// Says that a shard's task has failed, so that the broker pauses before it offers that shard again.
    pub fn fail(&mut self, key: Key) {
        self.seats.fail(key);
    }

    pub fn listeners_returned(&mut self, now: Time, key: Key, token: u64) {
        self.input(now, |session| session.seats.listeners_returned(now, key, token));
    }

    /// Resigns every seat and takes no more. The session finishes when all work has stopped and the broker has confirmed
    /// that, or one lease after the work has stopped.
    pub fn close(&mut self, now: Time) {
        self.input(now, |session| {
            if matches!(session.stage, Stage::Open) {
                session.stage = Stage::Closing(None);
                session.seats.resign_all(now);
            }
        });
    }

    /// Ends the session at once, without a word to the broker.
    pub fn finish(&mut self, now: Time, cause: Error) {
        if self.outcome().is_none() {
            self.link.stop();
            self.seats.drop_all(now, &cause);
            (self.deadline, self.stage) = (None, Stage::Finished(cause));
        }
    }

    /// Ends all candidacies as if the deadline had passed, for when another thread has seen it pass.
    pub fn expire(&mut self, now: Time) {
        if self.deadline.take().is_some() {
            self.seats.expire_all(now);
        }
    }

    /// Tells all work to stop as if the stop margin had begun, for when another thread has seen it begin.
    pub fn stop_all(&mut self, now: Time) {
        self.seats.stop_all(now);
    }

    /// Counts a stopping latch's margin from now, for when other threads may have been told "yes" until now.
    pub fn restart_margin(&mut self, now: Time, key: Key, token: u64) {
        self.seats.restart_margin(now, key, token);
    }
}

/// What the network and the clock bring.
impl Session {
    pub fn set_addresses(&mut self, addresses: Vec<Address>) {
        self.link.set_addresses(addresses);
    }

    /// Takes the first id that a broker gives, unless the client has one.
    pub fn learn_cluster(&mut self, id: &str) {
        self.cluster_id.get_or_insert_with(|| id.to_owned());
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.input(now, |session| {
            session.seats.handle_timeout(now);
            if session.is_talking() && session.outbox.handle_timeout(now, session.patience()) {
                session.link.doubt(now);
            }
            session.link.handle_timeout(now, session.hurry());
        });
    }

    pub fn handle_response(&mut self, now: Time, attempt: u32, response: proto::SessionResponse) {
        self.input(now, |session| session.apply(now, attempt, response));
    }

    /// The stream ended, or could not be opened.
    pub fn handle_end(&mut self, now: Time, attempt: u32, cause: Error) {
        self.input(now, |session| {
            if session.link.ended(now, attempt, cause, session.hurry()) {
                session.check_refusals(now);
            }
        });
    }

    /// Takes how an address has answered a lookup or an observer, which may show that the store has been replaced.
    pub fn note_answer(&mut self, now: Time, address: &Address, error: Option<&Error>) {
        self.input(now, |session| {
            // Only an unavailable broker or another cluster says something of the address. Any other error concerns
            // just that call.
            session
                .link
                .note(address, error.filter(|it| it.other_cluster().is_some() || it.code() == Code::Unavailable));
            session.check_refusals(now);
        });
    }
}

impl Session {
    /// Each input first looks at the deadline, so that nothing late revives a candidacy (rule 5).
    fn input<T>(&mut self, now: Time, act: impl FnOnce(&mut Self) -> T) -> T {
        self.check_deadline(now);
        let result = act(self);
        if let Stage::Closing(give_up_at) = &mut self.stage
            && !self.seats.has_work()
        {
            // A `leave` after `lost` gets no answer of its own, so only a later renewal shows that it has arrived.
            let has_undelivered =
                self.link.current().is_some() && (self.seats.has_leaves() || self.outbox.in_flight() > 0);
            if *give_up_at.get_or_insert(now + self.config.lease) <= now
                || !(self.seats.has_candidacies() || has_undelivered)
            {
                self.finish(now, Error::Closed);
            }
        }
        result
    }

    fn apply(&mut self, now: Time, attempt: u32, response: proto::SessionResponse) {
        let Some(address) = self.link.address_of(attempt).cloned() else { return };
        if let Some(opened) = response.opened {
            self.learn_cluster(&opened.cluster_id);
            if let Some(expected) = self.cluster_id.clone().filter(|expected| *expected != opened.cluster_id) {
                return self.handle_end(now, attempt, Error::mismatch(&address.text, opened.cluster_id, expected));
            }
            self.limits = opened.limits.map_or(self.limits, Limits::told);
        }
        if self.link.heard(attempt) {
            self.outbox = Outbox::default();
            self.seats.restart();
        }
        for event in response.events {
            if let Some(Kind::Elected(elected)) = &event.kind {
                self.highest_token = self.highest_token.max(elected.token);
            }
            self.seats.apply(now, event, self.within_margin);
        }
        self.outbox.heard(now, response.renewed.map(|renewed| renewed.stamp));
        if let Some(renewed) = response.renewed {
            self.apply_renewal(now, renewed);
        }
    }

    /// Extends the deadline (rule 3). A stamp from the future is ignored, and a `valid_for` beyond the lease counts as
    /// the lease.
    fn apply_renewal(&mut self, now: Time, renewed: proto::Renewed) {
        let sent = Time::from_nanos(renewed.stamp);
        let deadline = sent + duration(renewed.valid_for).min(self.config.lease) * 99 / 100;
        if sent <= now && now < deadline && self.deadline < Some(deadline) {
            (self.deadline, self.has_had_lease) = (Some(deadline), true);
            self.link.succeeded();
            self.check_deadline(now);
        }
    }

    fn check_deadline(&mut self, now: Time) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.expire(now);
        }
        let was_within = self.within_margin;
        self.within_margin = self.margin_at().is_some_and(|at| at <= now);
        if self.within_margin && !was_within {
            self.stop_all(now);
        }
    }

    /// Follows a replaced store, or fails the client, but only when all brokers refuse it and no deadline is running.
    /// One stray broker of another cluster must not draw the client away, and neither may a store that has never heard
    /// of terms that the client still holds.
    fn check_refusals(&mut self, now: Time) {
        let refusals = self.link.refusals();
        let Some(first) = refusals.first().filter(|_| self.deadline.is_none()).map(|first| (*first).clone()) else {
            return;
        };
        let (is_pinned, found) = (self.config.cluster_id.is_some(), first.other_cluster());
        let all_agree = refusals.iter().all(|refusal| refusal.other_cluster() == found);
        match found.filter(|_| all_agree) {
            Some(replacement) if !is_pinned => {
                self.cluster_id = Some(replacement.to_owned());
                self.link.forget_refusals();
            }
            Some(_) => self.finish(now, first),
            None if !self.has_had_lease && (is_pinned || all_agree) => self.finish(now, first),
            None => {}
        }
    }

    /// Only sizes are checked here, since an oversized message would end the whole stream. The broker checks the rest,
    /// and refuses just that join.
    fn check_sizes(&self, join: &proto::Join) -> Result<(), Error> {
        let Limits { name_bytes, value_bytes, .. } = self.limits;
        Error::check_size("group name", &join.group, name_bytes)
            .and_then(|()| Error::check_size("id", &join.id, name_bytes))
            .and_then(|()| Error::check_size("value", &join.value, value_bytes))
            .map_err(|error| Error::Refused {
                group: join.group.chars().take(name_bytes).collect(),
                code: Code::InvalidArgument,
                message: error.to_string(),
            })
    }

    /// Whether requests may be sent. None is sent during a search, since the stream may be about to be abandoned.
    fn is_talking(&self) -> bool {
        self.link.current().is_some() && !self.link.is_searching()
    }

    fn wishes(&self) -> Wishes {
        Wishes { has_deadline: self.deadline.is_some(), wants_receipt: matches!(self.stage, Stage::Closing(Some(_))) }
    }

    fn margin_at(&self) -> Option<Time> {
        self.deadline.map(|deadline| deadline.saturating_sub(self.config.stop_margin))
    }

    fn hurry(&self) -> Option<Duration> {
        (self.deadline.is_some() && self.seats.has_candidacies()).then_some(self.limits.patience)
    }

    fn patience(&self) -> Duration {
        self.hurry().unwrap_or(self.limits.patience.max(IDLE_PATIENCE))
    }
}
