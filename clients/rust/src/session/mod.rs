//! The client's side of the `Session` rules, without I/O, so that a simulation can drive it. Not a stable API.
//!
//! After each input, take every [`Session::poll_output`] in order, send what [`Session::poll_request`] gives whenever
//! the newest stream can carry it, and call [`Session::handle_timeout`] at [`Session::poll_timeout`]. Equal inputs and
//! seeds give equal outputs. Rule numbers are those of the contract.

mod link;
mod requests;
mod seats;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rand::rngs::StdRng;

use self::{
    link::Link,
    requests::Outbox,
    seats::{Candidacy, Seat},
};
use crate::{Error, Reason, backoff::Rotation, clock::Time, proto};

#[derive(Clone, Debug)]
pub struct Config {
    /// The brokers' addresses: at least one. They serve only to name a broker in an error.
    pub brokers: Vec<String>,
    pub id: String,
    pub lease: Duration,
    pub stop_margin: Duration,
}

/// Names a seat: the user's wish to lead a group, which a series of candidacies serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Gives a term up as soon as it is asked to, and joins again after each.
    Latch,
    /// Joins until it has had one term, and holds that until [`Session::release`].
    Term,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Open a stream on a new connection to the broker with this index.
    Connect {
        attempt: u32,
        broker: usize,
    },
    /// Drop that stream, if it has not ended by itself.
    Abandon {
        attempt: u32,
        cause: Error,
    },
    /// The deadline moved, or passed.
    Deadline(Option<Time>),
    Notice(Key, Notice),
    /// The session is over: with [`Error::Closed`] if all went well. Nothing follows.
    Finished(Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Waiting,
    Elected {
        token: u64,
    },
    /// The stop signal of a held term, at most once.
    Stop {
        reason: Reason,
    },
    Lost {
        token: u64,
        reason: Reason,
    },
    /// The seat will not join again: with [`Error::Closed`] if nothing went wrong.
    Dismissed(Error),
    /// No broker holds a place for the seat, as far as the session will ever know. The key's last notice.
    Gone,
}

#[derive(Debug)]
pub struct Session {
    config: Config,
    rng: StdRng,
    outputs: VecDeque<Output>,

    /// `None` before the first lease, and from the moment that one is seen to have run out.
    deadline: Option<Time>,
    within_margin: bool,
    has_had_lease: bool,
    cluster_id: Option<String>,

    link: Link,
    rotation: Rotation,
    attempt: u32,
    outbox: Outbox,

    seats: BTreeMap<Key, Box<Seat>>,
    /// Those that have been sent and not been answered with `lost`, by number.
    candidacies: BTreeMap<u64, Candidacy>,
    last_key: u64,
    last_candidacy: u64,

    /// Why no new seats are taken.
    ending: Option<Error>,
    /// When a closed session stops waiting for the broker to confirm.
    give_up_at: Option<Time>,
}

impl Session {
    /// Seats may be entered at once, but nothing connects before [`Session::start`].
    pub fn new(config: Config, rng: StdRng) -> Self {
        Self {
            rotation: Rotation::new(config.brokers.len()),
            config,
            rng,
            outputs: VecDeque::new(),
            deadline: None,
            within_margin: false,
            has_had_lease: false,
            cluster_id: None,
            link: Link::Unstarted,
            attempt: 0,
            outbox: Outbox::default(),
            seats: BTreeMap::new(),
            candidacies: BTreeMap::new(),
            last_key: 0,
            last_candidacy: 0,
            ending: None,
            give_up_at: None,
        }
    }

    /// Without a cluster id, the session keeps to that of the first broker that accepts it.
    pub fn start(&mut self, now: Time, cluster_id: Option<String>) {
        if matches!(self.link, Link::Unstarted) {
            self.cluster_id = cluster_id;
            self.connect(now);
        }
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    /// The seat's token, if it leads at `now` (rule 4).
    pub fn token(&self, now: Time, key: Key) -> Option<u64> {
        self.seats.get(&key)?.token().filter(|_| self.deadline.is_some_and(|deadline| now < deadline))
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        let output = self.outputs.pop_front();
        if output.is_none() {
            self.outputs.shrink_to(8);
        }
        output
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let margin = self.margin_at().filter(|_| !self.within_margin);
        [self.deadline, margin, self.link_timeout(), self.give_up_at].into_iter().flatten().min()
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.check_deadline(now);
        self.check_link(now);
        if self.give_up_at.is_some_and(|at| at <= now) {
            self.finish(Error::Closed);
        }
    }

    pub fn handle_response(&mut self, now: Time, attempt: u32, response: proto::SessionResponse) {
        self.check_deadline(now);
        if !self.is_current(attempt) {
            return;
        }
        if let Some(Err(mismatch)) = response.opened.map(|opened| self.check_cluster(opened.cluster_id)) {
            return self.handle_end(now, attempt, mismatch);
        }
        for event in response.events {
            self.apply_event(event);
        }
        self.heard(now, response.renewed.map(|renewed| renewed.stamp));
        if let Some(renewed) = response.renewed {
            self.apply_renewal(now, renewed);
        }
        self.check_margin(now);
        self.finish_if_confirmed();
    }

    /// Ends all candidacies as if the deadline had passed, for when someone else has seen it pass.
    pub fn expire(&mut self) {
        if self.deadline.take().is_some() {
            self.within_margin = false;
            self.outputs.push_back(Output::Deadline(None));
            self.expire_seats();
        }
    }

    /// Resigns every seat and takes no more. Held terms are only signalled.
    pub fn resign_all(&mut self, now: Time) {
        self.ending.get_or_insert(Error::Closed);
        for key in self.keys() {
            self.resign(now, key);
        }
    }

    /// Releases every seat, and finishes when the broker has confirmed that, or after one lease.
    pub fn close(&mut self, now: Time) {
        if matches!(self.link, Link::Finished) || self.give_up_at.is_some() {
            return;
        }
        self.ending.get_or_insert(Error::Closed);
        for key in self.keys() {
            self.release(now, key);
        }
        self.give_up_at = Some(now + self.config.lease);
        self.finish_if_confirmed();
    }

    /// Ends the session at once, without a word to the broker.
    pub fn finish(&mut self, cause: Error) {
        match std::mem::replace(&mut self.link, Link::Finished) {
            Link::Finished => return,
            Link::Open(_) => self.outputs.push_back(Output::Abandon { attempt: self.attempt, cause: Error::Closed }),
            Link::Unstarted | Link::Pausing { .. } => {}
        }
        self.drop_seats(&cause);
        self.expire();
        self.outbox = Outbox::default();
        self.give_up_at = None;
        self.ending = Some(cause.clone());
        self.outputs.push_back(Output::Finished(cause));
    }

    fn finish_if_confirmed(&mut self) {
        if self.give_up_at.is_some() && self.candidacies.is_empty() && !self.has_undelivered_entries() {
            self.finish(Error::Closed);
        }
    }

    fn check_cluster(&mut self, found: String) -> Result<(), Error> {
        let expected = self.cluster_id.get_or_insert_with(|| found.clone()).clone();
        if found == expected {
            return Ok(());
        }
        Err(Error::ClusterMismatch {
            address: self.address().to_owned(),
            found,
            witness: "this client".into(),
            expected,
        })
    }

    /// Rule 5. Every input starts here, so that nothing late revives a candidacy.
    fn check_deadline(&mut self, now: Time) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.expire();
        }
        self.check_margin(now);
    }

    fn margin_at(&self) -> Option<Time> {
        self.deadline.map(|deadline| deadline.saturating_sub(self.config.stop_margin))
    }

    fn check_margin(&mut self, now: Time) {
        let was_within = self.within_margin;
        self.within_margin = self.margin_at().is_some_and(|at| at <= now);
        if self.within_margin && !was_within {
            for key in self.keys() {
                self.signal_stop(key, Reason::Expired);
            }
        }
    }

    /// Rule 3. A stamp from the future or a promise beyond the lease is not believed.
    fn apply_renewal(&mut self, now: Time, renewed: proto::Renewed) {
        let sent = Time::from_nanos(renewed.stamp);
        let valid_for = renewed.valid_for.and_then(|valid_for| Duration::try_from(valid_for).ok()).unwrap_or_default();
        let deadline = sent + valid_for.min(self.config.lease) * 99 / 100;
        if sent <= now && now < deadline && self.deadline < Some(deadline) {
            self.deadline = Some(deadline);
            self.has_had_lease = true;
            self.rotation.succeeded();
            self.outputs.push_back(Output::Deadline(self.deadline));
        }
    }
}
