//! The life of each seat and of its candidacies.

use std::{fmt, mem};

use rand::Rng;

use super::{Key, Mode, Notice, Output, Session};
use crate::{
    Candidate, Error, Reason,
    candidate::check_value,
    clock::Time,
    proto::{self, Standing, event::Kind},
};

#[derive(Debug)]
pub(super) struct Seat {
    candidate: Candidate,
    mode: Mode,
    phase: Phase,
    dismissed: bool,
    /// How many of the session's candidacies are this seat's, ended ones included.
    candidacies: u32,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Unsent,
    Waiting {
        number: u64,
        told: bool,
    },
    Leading {
        number: u64,
        token: u64,
        stop: Option<Reason>,
    },
    /// The broker has ended a held term, but the work may still be running: `leave` waits for the release.
    Deposed {
        number: u64,
        attempt: u32,
    },
    Over,
}

pub(super) struct Candidacy {
    key: Key,
    secret: [u8; 16],
}

impl fmt::Debug for Candidacy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Candidacy").field("key", &self.key).finish_non_exhaustive()
    }
}

impl Seat {
    pub fn token(&self) -> Option<u64> {
        match self.phase {
            Phase::Leading { token, .. } => Some(token),
            _ => None,
        }
    }

    fn live_candidacy(&self) -> Option<u64> {
        match self.phase {
            Phase::Waiting { number, .. } | Phase::Leading { number, .. } => Some(number),
            _ => None,
        }
    }

    fn is_held(&self) -> bool {
        self.mode == Mode::Term && matches!(self.phase, Phase::Leading { .. } | Phase::Deposed { .. })
    }
}

impl Session {
    /// Takes a seat, which joins its group as soon as the session holds a lease.
    pub fn enter(&mut self, candidate: Candidate, mode: Mode) -> Key {
        self.last_key += 1;
        let key = Key(self.last_key);
        let refusal = self.ending.clone().or_else(|| candidate.check_sizes().err());
        self.outbox.join(key, candidate.is_roster());
        let seat = Seat { candidate, mode, phase: Phase::Unsent, dismissed: false, candidacies: 0 };
        self.seats.insert(key, Box::new(seat));
        if refusal.is_some() {
            self.end(key, Reason::Refused, refusal);
        }
        key
    }

    pub fn publish(&mut self, key: Key, value: String) -> Result<(), Error> {
        check_value(&value)?;
        let seat = self.seats.get_mut(&key).filter(|seat| !seat.dismissed || seat.is_held()).ok_or(Error::Closed)?;
        seat.candidate.value = value.into();
        if let Some(number) = seat.live_candidacy() {
            self.outbox.publish(number);
        }
        Ok(())
    }

    /// Gives the seat up, unless it holds a term: that is only signalled to stop.
    pub fn resign(&mut self, now: Time, key: Key) {
        self.check_deadline(now);
        self.ask_to_stop(key, Reason::Resigned, Some(Error::Closed));
    }

    /// Gives the seat up at once. The user's work has stopped.
    pub fn release(&mut self, now: Time, key: Key) {
        self.check_deadline(now);
        self.end(key, Reason::Resigned, Some(Error::Closed));
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.seats.keys().copied().collect()
    }

    pub(super) fn expire_seats(&mut self) {
        for key in self.keys() {
            self.end(key, Reason::Expired, None);
        }
    }

    pub(super) fn drop_seats(&mut self, cause: &Error) {
        self.candidacies.clear();
        for key in self.keys() {
            self.seat(key).candidacies = 0;
            self.end(key, Reason::Resigned, Some(cause.clone()));
        }
    }

    pub(super) fn begin_candidacy(&mut self, key: Key) -> proto::Join {
        self.last_candidacy += 1;
        let number = self.last_candidacy;
        self.candidacies.insert(number, Candidacy { key, secret: self.rng.random() });
        let seat = self.seat(key);
        seat.phase = Phase::Waiting { number, told: false };
        seat.candidacies += 1;
        self.join(number)
    }

    pub(super) fn join(&self, number: u64) -> proto::Join {
        let Candidacy { key, secret } = &self.candidacies[&number];
        let candidate = &self.seats[key].candidate;
        proto::Join {
            candidacy: number,
            group: candidate.group.to_string(),
            id: candidate.id.as_deref().unwrap_or(&self.config.id).to_owned(),
            secret: secret.to_vec(),
            priority: candidate.priority,
            preempt: candidate.preempt,
            value: candidate.value.to_string(),
            spread: candidate.spread.as_deref().cloned(),
        }
    }

    pub(super) fn resume(&self, number: u64) -> proto::Resume {
        let standing = match self.seats[&self.candidacies[&number].key].phase {
            Phase::Waiting { number: live, .. } if live == number => Standing::Waiting,
            Phase::Leading { number: live, .. } if live == number => Standing::Leading,
            _ => Standing::Ended,
        };
        proto::Resume { join: Some(self.join(number)), standing: standing.into() }
    }

    pub(super) fn apply_event(&mut self, event: proto::Event) {
        let number = event.candidacy;
        let (Some(&Candidacy { key, .. }), Some(kind)) = (self.candidacies.get(&number), event.kind) else { return };
        let is_live = self.seat(key).live_candidacy() == Some(number);
        match (kind, self.seat(key).phase) {
            (Kind::Lost(lost), _) => {
                self.candidacies.remove(&number);
                self.seat(key).candidacies -= 1;
                if is_live { self.apply_loss(key, number, lost) } else { self.remove_if_over(key) }
            }
            _ if !is_live => {}
            (Kind::Waiting(_), Phase::Waiting { told: false, .. }) => {
                self.seat(key).phase = Phase::Waiting { number, told: true };
                self.notify(key, Notice::Waiting);
            }
            (Kind::Elected(proto::Elected { token }), Phase::Waiting { .. }) => {
                self.seat(key).phase = Phase::Leading { number, token, stop: None };
                self.notify(key, Notice::Elected { token });
                if self.within_margin {
                    self.signal_stop(key, Reason::Expired);
                }
            }
            (Kind::Stop(stop), _) => {
                let dismissal = self.dismissal(key, proto::Lost { reason: stop.reason, ..Default::default() });
                self.ask_to_stop(key, stop.reason(), dismissal);
            }
            (Kind::Waiting(_) | Kind::Elected(_), _) => {}
        }
    }

    /// Fires the stop signal, if the seat holds a term and it has not fired yet.
    pub(super) fn signal_stop(&mut self, key: Key, reason: Reason) {
        if let Seat { mode: Mode::Term, phase: Phase::Leading { stop: stop @ None, .. }, .. } = self.seat(key) {
            *stop = Some(reason);
            self.notify(key, Notice::Stop { reason });
        }
    }

    fn apply_loss(&mut self, key: Key, number: u64, lost: proto::Lost) {
        let reason = lost.reason();
        let dismissal = self.dismissal(key, lost);
        if self.seat(key).is_held() {
            self.end_term(key, reason);
            self.outbox.cancel_publish(number);
            self.seat(key).phase = Phase::Deposed { number, attempt: self.attempt };
            self.dismiss(key, dismissal);
        } else {
            self.end(key, reason, dismissal);
        }
    }

    /// The error after which the seat must not join again, if this loss is of that kind.
    fn dismissal(&self, key: Key, lost: proto::Lost) -> Option<Error> {
        let group = || self.seats[&key].candidate.group.to_string();
        match lost.reason() {
            Reason::Evicted => Some(Error::Evicted { group: group() }),
            Reason::Refused => Some(Error::Refused { group: group(), code: lost.code.into(), message: lost.message }),
            _ => None,
        }
    }

    fn ask_to_stop(&mut self, key: Key, reason: Reason, dismissal: Option<Error>) {
        if self.seats.get(&key).is_some_and(|seat| seat.is_held()) {
            self.signal_stop(key, reason);
            self.dismiss(key, dismissal);
        } else {
            self.end(key, reason, dismissal);
        }
    }

    /// Ends the seat's present candidacy, and queues another unless the seat is dismissed.
    fn end(&mut self, key: Key, reason: Reason, dismissal: Option<Error>) {
        let Some(seat) = self.seats.get(&key) else { return };
        let roster = seat.candidate.is_roster();
        let dismissal = dismissal.or(seat.is_held().then_some(Error::Closed));
        self.end_term(key, reason);
        match mem::replace(&mut self.seat(key).phase, Phase::Over) {
            Phase::Unsent => self.outbox.cancel_join(key, roster),
            Phase::Waiting { number, .. } | Phase::Leading { number, .. } => self.outbox.leave(number, roster),
            Phase::Deposed { number, attempt } if attempt == self.attempt => self.outbox.leave(number, roster),
            Phase::Deposed { .. } | Phase::Over => {}
        }
        self.dismiss(key, dismissal);
        if self.seat(key).dismissed {
            self.remove_if_over(key);
        } else {
            self.seat(key).phase = Phase::Unsent;
            self.outbox.join(key, roster);
        }
    }

    fn end_term(&mut self, key: Key, reason: Reason) {
        if let Phase::Leading { token, stop, .. } = self.seat(key).phase {
            self.notify(key, Notice::Lost { token, reason: stop.unwrap_or(reason) });
        }
    }

    fn dismiss(&mut self, key: Key, cause: Option<Error>) {
        if let Some(cause) = cause
            && !mem::replace(&mut self.seat(key).dismissed, true)
        {
            self.notify(key, Notice::Dismissed(cause));
        }
    }

    fn remove_if_over(&mut self, key: Key) {
        if let Seat { phase: Phase::Over, candidacies: 0, .. } = self.seat(key) {
            self.seats.remove(&key);
            self.notify(key, Notice::Gone);
        }
    }

    fn seat(&mut self, key: Key) -> &mut Seat {
        self.seats.get_mut(&key).expect("a seat outlives its candidacies and its place in the outbox")
    }

    fn notify(&mut self, key: Key, notice: Notice) {
        self.outputs.push_back(Output::Notice(key, notice));
    }
}
