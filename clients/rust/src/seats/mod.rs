//! The life of each seat, without I/O. A *seat* is the user's wish to lead a group, and a series of candidacies serves it.
//!
//! Invariant: `leave` is sent for a term only when no work holds it and a latch's stop margin is over, or when the
//! deadline has passed (rules 10 and 11, G9).

mod sets;
mod stream;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::Duration,
};

use self::sets::{Offer, Place};
use crate::{
    Error, Reason,
    clock::Time,
    proto::{self},
};

/// How often lasting refusals are logged.
const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// Names a seat.
pub type Key = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The seat says "no" as soon as it must stop, leaves the queue a stop margin later, and then joins again.
    Latch,
    /// The seat joins until it has had one term. That term begins with one hold, for the code that asked for it.
    #[default]
    Term,
}

/// Each term brings `Elected`, `Stop` and `Lost`, once each and in that order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Waiting,
    /// This member of a spread set stands for a shard with the new seat `key`, whose mode is [`Mode::Term`].
    Offered {
        key: Key,
        shard: u32,
    },
    /// The term that the next notice announces is that of this slot.
    Slot(u32),
    Elected {
        token: u64,
    },
    /// The work must stop. A latch says "no" from now on, and tells its listeners that it has lost.
    Stop {
        token: u64,
        reason: Reason,
    },
    /// The term is no longer valid.
    Lost,
    /// Log this: a group refuses the client for now.
    Warn(Error),
    /// The seat will not join again: with [`Error::Closed`] if nothing went wrong.
    Dismissed(Error),
    /// The broker has confirmed that the seat has no place left, or the session has stopped waiting for that. This is
    /// the seat's last notice.
    Gone,
}

pub enum Entry {
    Join(proto::Join),
    Publish(proto::Publish),
}

#[derive(Debug, Default)]
struct Seat {
    /// The fields of the seat's joins, apart from the number and the secret.
    join: proto::Join,
    mode: Mode,
    phase: Phase,
    is_dismissed: bool,
    /// Whether the seat is in [`Seats::queue`], because it has a join or a value to send.
    is_queued: bool,
    /// How many of the session's candidacies are this seat's, ended ones included.
    candidacies: u32,
    /// The seat's latest temporary refusal, and when it may join again. This is cleared once the seat has a place.
    deferral: Option<Box<(Error, Time)>>,
    /// A member's candidacy on its set's roster. Its `phase` is that of its candidacy for a slot, if it has one.
    place: Option<Place>,
    /// The offer that the seat's next join answers.
    offer: Option<Offer>,
    /// The seat of the member to which this seat's shard was offered.
    member: Option<Key>,
    has_failed: bool,
}

#[derive(Debug, Default)]
enum Phase {
    #[default]
    Out,
    Waiting {
        number: u64,
        is_told: bool,
    },
    Leading(Term),
}

#[derive(Debug)]
struct Term {
    number: u64,
    token: u64,
    /// How many pieces of work hold it.
    holds: u32,
    /// Set once the term's work has been told to stop. The first time is the end of the stop margin, and the second is
    /// the end of the wait for loss listeners.
    stop: Option<(Time, Time)>,
    /// The broker has ended the term, although its work may still be running.
    is_lost: bool,
}

impl Seat {
    /// The number of its candidacy, unless that has ended.
    fn live_number(&self) -> Option<u64> {
        match self.phase {
            Phase::Waiting { number, .. } | Phase::Leading(Term { number, is_lost: false, .. }) => Some(number),
            _ => None,
        }
    }

    /// Whether it has a join to send. A member that has its place joins only when it is offered a slot.
    fn wants_to_join(&self) -> bool {
        matches!(self.phase, Phase::Out) && !self.is_dismissed && (self.place.is_none() || self.offer.is_some())
    }
}

#[derive(Debug, Default)]
pub struct Seats {
    pub notices: VecDeque<(Key, Notice)>,
    stop_margin: Duration,
    /// Each candidacy's secret is these bytes together with the candidacy's number.
    salt: Salt,
    seats: BTreeMap<Key, Box<Seat>>,
    /// The candidacies that have been sent and not been answered with `lost`, by number.
    candidacies: BTreeMap<u64, Key>,
    /// The offers that some of those candidacies answer, by the candidacy's number.
    offers: BTreeMap<u64, Offer>,
    /// The seats of each member's shards: first the member's key, then the shard's.
    shards: BTreeSet<(Key, Key)>,
    resumes: VecDeque<u64>,
    leaves: VecDeque<u64>,
    queue: VecDeque<Key>,
    wake_ups: BTreeSet<(Time, Key)>,
    /// How many holds all terms have together.
    holds: u32,
    last_key: Key,
    last_number: u64,
    quiet_until: Time,
}

/// Random bytes, which are never shown.
#[derive(Clone, Copy, Default)]
pub struct Salt(pub [u8; 16]);

impl std::fmt::Debug for Salt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(hidden)")
    }
}

/// Questions.
impl Seats {
    pub fn new(stop_margin: Duration, salt: Salt) -> Self {
        Self { stop_margin, salt, ..Self::default() }
    }

    /// The seat's token and mode, if it leads. A latch that has been told to stop does not. The caller must still check
    /// the deadline.
    pub fn token(&self, key: Key) -> Option<(u64, Mode)> {
        let Seat { phase: Phase::Leading(term), mode, .. } = &**self.seats.get(&key)? else { return None };
        (!term.is_lost && (*mode == Mode::Term || term.stop.is_none())).then_some((term.token, *mode))
    }

    pub fn has_term(&self) -> bool {
        self.seats.values().any(|seat| matches!(seat.phase, Phase::Leading(_)))
    }

    pub fn has_work(&self) -> bool {
        self.holds > 0
    }

    pub fn has_candidacies(&self) -> bool {
        !self.candidacies.is_empty()
    }

    pub fn has_leaves(&self) -> bool {
        !self.leaves.is_empty()
    }

    pub fn has_entries(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Why a seat is refused for now, if one is.
    pub fn refusal(&self) -> Option<&Error> {
        self.seats.values().filter(|seat| !seat.is_dismissed).find_map(|seat| Some(&seat.deferral.as_ref()?.0))
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.wake_ups.first().map(|(at, _)| *at)
    }
}

/// What the user asks for. A key that is gone is ignored.
impl Seats {
    /// Takes a seat, which is dismissed at once if there is a `refusal`.
    pub fn enter(&mut self, now: Time, join: proto::Join, mode: Mode, refusal: Option<Error>) -> Key {
        self.last_key += 1;
        let key = self.last_key;
        self.seats.insert(key, Box::new(Seat { join, mode, ..Seat::default() }));
        refusal.into_iter().for_each(|cause| self.dismiss(key, cause));
        self.advance(now, key);
        key
    }

    /// Returns whether the seat can still use the value.
    pub fn publish(&mut self, key: Key, value: String) -> bool {
        let is_open = |seat: &&mut Box<Seat>| !seat.is_dismissed || matches!(seat.phase, Phase::Leading(_));
        let Some(seat) = self.seats.get_mut(&key).filter(is_open) else { return false };
        seat.join.value = value;
        if seat.live_number().is_some() {
            self.enqueue(key);
        }
        true
    }

    /// Gives the seat up. Only work that holds the term is waited for: by resigning, the user says that all other work
    /// has stopped.
    pub fn resign(&mut self, now: Time, key: Key) {
        if !self.seats.contains_key(&key) {
            return;
        }
        self.stop(now, key, Reason::Resigned, Duration::ZERO);
        self.dismiss(key, Error::Closed);
        match &mut self.seat(key).phase {
            Phase::Leading(term) => term.stop = Some((now, now)),
            Phase::Out | Phase::Waiting { .. } => self.leave(key),
        }
        self.advance(now, key);
    }

    /// Adds a hold to the seat's term, which it must have.
    pub fn hold(&mut self, key: Key) {
        if let Phase::Leading(term) = &mut self.seat(key).phase {
            term.holds += 1;
            self.holds += 1;
        }
    }

    /// One piece of work that held the term with this token has returned. For [`Mode::Term`], this also gives the seat
    /// up.
    pub fn release(&mut self, now: Time, key: Key, token: u64) {
        let Some(term) = self.term(key, token).filter(|term| term.holds > 0) else { return };
        term.holds -= 1;
        self.holds -= 1;
        if self.seat(key).mode == Mode::Term { self.resign(now, key) } else { self.advance(now, key) }
    }

    pub fn restart_margin(&mut self, now: Time, key: Key, token: u64) {
        let (ends, is_latch) = (now + self.stop_margin, self.seats.get(&key).is_some_and(|it| it.mode == Mode::Latch));
        if let Some(Term { stop: Some((margin_ends, _)), .. }) = self.term(key, token).filter(|_| is_latch) {
            *margin_ends = ends;
            self.wake_ups.insert((ends, key));
        }
    }

    /// A latch's listeners have dealt with the loss of the term that had this token.
    pub fn listeners_returned(&mut self, now: Time, key: Key, token: u64) {
        if let Some(Term { stop: Some((_, listeners_until)), .. }) = self.term(key, token) {
            *listeners_until = now;
            self.advance(now, key);
        }
    }
}

/// Changes to all seats at once.
impl Seats {
    pub fn resign_all(&mut self, now: Time) {
        self.keys().into_iter().for_each(|key| self.resign(now, key));
    }

    /// The stop margin before the deadline has begun.
    pub fn stop_all(&mut self, now: Time) {
        self.keys().into_iter().for_each(|key| self.stop(now, key, Reason::Expired, Duration::ZERO));
    }

    /// The deadline has passed, which ends every candidacy whatever its work does (rule 5).
    pub fn expire_all(&mut self, now: Time) {
        for key in self.keys() {
            self.stop(now, key, Reason::Expired, Duration::ZERO);
            self.leave(key);
            self.advance(now, key);
        }
    }

    /// Forgets every seat, without a word to the broker.
    pub fn drop_all(&mut self, now: Time, cause: &Error) {
        self.candidacies.clear();
        self.offers.clear();
        self.shards.clear();
        for key in self.keys() {
            self.seat(key).candidacies = 0;
            self.stop(now, key, Reason::Expired, Duration::ZERO);
            self.dismiss(key, cause.clone());
            self.leave(key);
            self.advance(now, key);
        }
        self.wake_ups.clear();
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some(&(_, key)) = self.wake_ups.first().filter(|(at, _)| *at <= now) {
            self.wake_ups.pop_first();
            self.advance(now, key);
        }
    }
}

impl Seats {
    /// Takes the seat's next step: it leaves if its work has stopped, and then joins again or is forgotten.
    fn advance(&mut self, now: Time, key: Key) {
        let Some(seat) = self.seats.get(&key) else { return };
        let must_leave = match seat.phase {
            Phase::Leading(Term { holds, stop, .. }) => {
                holds == 0 && stop.is_some_and(|(margin, listeners)| margin.max(listeners) <= now)
            }
            Phase::Out | Phase::Waiting { .. } => seat.is_dismissed,
        };
        if must_leave {
            self.leave(key);
            self.resign_shards(now, key);
        }
        let seat = self.seat(key);
        if seat.wants_to_join() {
            self.enqueue(key);
        } else if let Seat { phase: Phase::Out, is_dismissed: true, candidacies: 0, member, .. } = *seat {
            self.seats.remove(&key);
            member.into_iter().for_each(|member| _ = self.shards.remove(&(member, key)));
            self.notices.push_back((key, Notice::Gone));
        }
    }

    /// Tells the seat's work to stop, if it leads and has not been told.
    fn stop(&mut self, now: Time, key: Key, reason: Reason, grace: Duration) {
        let waits = (now + self.stop_margin, now + grace);
        let Seat { phase: Phase::Leading(term @ Term { stop: None, .. }), mode, .. } = self.seat(key) else { return };
        let (token, is_latch) = (term.token, *mode == Mode::Latch);
        term.stop = Some(if is_latch { waits } else { (now, now) });
        if is_latch {
            self.wake_ups.extend([(waits.0, key), (waits.0.max(waits.1), key)]);
        }
        self.notices.push_back((key, Notice::Stop { token, reason }));
        // A slot's holder has had its turn. If it stayed on the roster, it would be offered the next slot too.
        self.leave_roster(key);
    }

    /// Gives the seat's places up now. A term must have been told to stop.
    fn leave(&mut self, key: Key) {
        self.leave_roster(key);
        self.leave_group(key);
    }

    fn leave_group(&mut self, key: Key) {
        match mem::replace(&mut self.seat(key).phase, Phase::Out) {
            Phase::Out => {}
            Phase::Waiting { number, .. } => self.leaves.push_back(number),
            Phase::Leading(term) => {
                self.leaves.push_back(term.number);
                self.holds -= term.holds;
                self.notices.extend((!term.is_lost).then_some((key, Notice::Lost)));
                if self.seat(key).mode == Mode::Term {
                    self.dismiss(key, Error::Closed);
                }
            }
        }
        // An offer is good for one candidacy.
        if self.seat(key).member.is_some() {
            self.dismiss(key, Error::Closed);
        }
    }

    fn defer(&mut self, now: Time, key: Key, refusal: Error, until: Time) {
        if self.quiet_until <= now {
            self.quiet_until = now + WARNING_PERIOD;
            self.notices.push_back((key, Notice::Warn(refusal.clone())));
        }
        self.seat(key).deferral = Some(Box::new((refusal, until)));
        self.wake_ups.insert((until, key));
    }

    fn dismiss_if_evicted(&mut self, key: Key, reason: Reason) {
        if reason == Reason::Evicted {
            let group = self.seat(key).join.group.clone();
            self.dismiss(key, Error::Evicted { group });
        }
    }

    fn dismiss(&mut self, key: Key, cause: Error) {
        if !mem::replace(&mut self.seat(key).is_dismissed, true) {
            self.notices.push_back((key, Notice::Dismissed(cause)));
        }
    }

    fn enqueue(&mut self, key: Key) {
        if !mem::replace(&mut self.seat(key).is_queued, true) {
            self.queue.push_back(key);
        }
    }

    fn join(&self, key: Key, number: u64) -> proto::Join {
        let secret = [&self.salt.0[..], &number.to_be_bytes()].concat();
        let join = proto::Join { candidacy: number, secret, ..self.seats[&key].join.clone() };
        match self.offers.get(&number) {
            Some(offer) => offer.answer(join),
            None => join,
        }
    }

    fn term(&mut self, key: Key, token: u64) -> Option<&mut Term> {
        let Phase::Leading(term) = &mut self.seats.get_mut(&key)?.phase else { return None };
        Some(term).filter(|term| term.token == token)
    }

    fn keys(&self) -> Vec<Key> {
        self.seats.keys().copied().collect()
    }

    fn seat(&mut self, key: Key) -> &mut Seat {
        self.seats.get_mut(&key).expect("a seat outlives its candidacies")
    }
}
