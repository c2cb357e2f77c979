//! The seats of a set's members, which join its roster and then stand for what the broker offers (rules 12 to 14).
//!
//! A member of a spread set gets a new seat for each offer. A member that wants a slot stands for it with its own seat.

use std::time::Duration;

use tonic::Code;

use super::{Key, Notice, Phase, Seat, Seats};
use crate::{
    Error, Reason,
    clock::Time,
    proto::{self, event::Kind},
};

/// How long a member stays out after a broker that knows no sets has elected it on the roster.
const OLD_BROKER_PAUSE: Duration = Duration::from_secs(5);

/// A member's candidacy on the roster.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub number: u64,
    pub is_told: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    /// The number of the candidacy on the roster that got the offer.
    pub member: u64,
    pub shard: u32,
}

impl Offer {
    /// Turns a member's join into the join for this shard or slot. A shard's seat has the shard's name already.
    pub fn answer(self, join: proto::Join) -> proto::Join {
        let group = if join.membership.is_some() { format!("{}/{}", join.group, self.shard) } else { join.group };
        proto::Join { group, membership: None, member: self.member, ..join }
    }
}

impl Seat {
    pub(super) fn is_placed_by(&self, number: u64) -> bool {
        self.place.is_some_and(|place| place.number == number)
    }

    pub(super) fn wants_slot(&self) -> bool {
        self.join.membership.is_some_and(|membership| membership.slots)
    }
}

impl Seats {
    /// Has a shard's `leave` say that its task has failed. Call this before the term is released.
    pub fn fail(&mut self, key: Key) {
        if let Some(seat) = self.seats.get_mut(&key).filter(|seat| seat.member.is_some()) {
            seat.has_failed = true;
        }
    }

    /// Applies an event, other than `lost`, of the seat's candidacy on the roster.
    pub(super) fn apply_to_place(&mut self, now: Time, key: Key, number: u64, kind: &Kind) {
        let seat = self.seat(key);
        match *kind {
            _ if matches!(seat.phase, Phase::Leading(_)) => {}
            Kind::Waiting(_) if seat.place.is_some_and(|place| !place.is_told) => {
                (seat.place, seat.deferral) = (Some(Place { number, is_told: true }), None);
                self.notices.push_back((key, Notice::Waiting));
            }
            Kind::Offer(proto::Offer { shard }) => {
                seat.deferral = None;
                self.take_offer(now, key, Offer { member: number, shard });
            }
            Kind::Elected(_) => {
                let (group, message) = (seat.join.group.clone(), "this broker is too old for sets and slots".into());
                let refusal = Error::Refused { group, code: Code::FailedPrecondition, message };
                self.defer(now, key, refusal, now + OLD_BROKER_PAUSE);
                self.leave(key);
            }
            Kind::Waiting(_) | Kind::Stop(_) | Kind::Lost(_) => {}
        }
    }

    fn take_offer(&mut self, now: Time, member: Key, offer: Offer) {
        if self.seat(member).wants_slot() {
            self.leave_group(member);
            self.seat(member).offer = Some(offer);
            return self.advance(now, member);
        }
        self.last_key += 1;
        let (key, join) = (self.last_key, offer.answer(self.seat(member).join.clone()));
        self.seats.insert(key, Box::new(Seat { join, offer: Some(offer), member: Some(member), ..Seat::default() }));
        self.shards.insert((member, key));
        self.notices.push_back((member, Notice::Offered { key, shard: offer.shard }));
        self.advance(now, key);
    }

    /// The member is off the roster. Its terms go on, unless it may not join again.
    pub(super) fn lose_place(&mut self, now: Time, key: Key, lost: &proto::Lost) {
        self.leave_roster(key);
        if lost.reason() == Reason::Evicted {
            self.stop(now, key, Reason::Evicted, Duration::ZERO);
        }
        self.apply_reason(now, key, lost);
    }

    pub(super) fn leave_roster(&mut self, key: Key) {
        let seat = self.seat(key);
        seat.offer = None;
        let place = seat.place.take();
        self.leaves.extend(place.map(|place| place.number));
    }

    /// Gives up the seats of a member's shards. The member must have left, or it would be offered them again.
    pub(super) fn resign_shards(&mut self, now: Time, member: Key) {
        while let Some(&(_, key)) = self.shards.range((member, 0)..=(member, Key::MAX)).next() {
            self.shards.remove(&(member, key));
            self.resign(now, key);
        }
    }
}
