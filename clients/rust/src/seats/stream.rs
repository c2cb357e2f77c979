//! What the seats send on the stream, and what its events do to them.

use std::time::Duration;

use super::sets::Place;
use super::{Entry, Key, Mode, Notice, Phase, Seats, Term};
use crate::{
    Error, Reason,
    clock::Time,
    outbox::duration,
    proto::{self, Standing, event::Kind},
};

impl Seats {
    /// Begins a new stream, on which every candidacy must be resumed. Unsent leaves are dropped, since a resume with
    /// the standing `Ended` says the same.
    pub fn restart(&mut self) {
        self.resumes = self.candidacies.keys().copied().collect();
        self.leaves.clear();
    }

    pub fn next_resume(&mut self) -> Option<proto::Resume> {
        let (number, key) =
            std::iter::from_fn(|| self.resumes.pop_front()).find_map(|it| Some((it, *self.candidacies.get(&it)?)))?;
        let seat = self.seat(key);
        let standing = match seat.phase {
            _ if seat.is_placed_by(number) => Standing::Waiting,
            _ if seat.live_number() != Some(number) => Standing::Ended,
            Phase::Leading(_) => Standing::Leading,
            _ => Standing::Waiting,
        };
        Some(proto::Resume { join: Some(self.join(key, number)), standing: standing.into() })
    }

    pub fn next_leave(&mut self) -> Option<proto::Leave> {
        let candidacy = self.leaves.pop_front()?;
        let failed = self.candidacies.get(&candidacy).is_some_and(|key| self.seats[key].has_failed);
        Some(proto::Leave { candidacy, failed })
    }

    pub fn next_entry(&mut self, now: Time) -> Option<Entry> {
        loop {
            let key = self.queue.pop_front()?;
            let Some(seat) = self.seats.get_mut(&key) else { continue };
            seat.is_queued = false;
            if let Some(candidacy) = seat.live_number() {
                return Some(Entry::Publish(proto::Publish { candidacy, value: seat.join.value.clone() }));
            }
            if seat.wants_to_join() && seat.deferral.as_ref().is_none_or(|it| it.1 <= now) {
                self.last_number += 1;
                let (number, offer) = (self.last_number, seat.offer.take());
                if offer.is_none() && seat.join.membership.is_some() {
                    seat.place = Some(Place { number, is_told: false });
                } else {
                    seat.phase = Phase::Waiting { number, is_told: offer.is_some() };
                }
                seat.candidacies += 1;
                self.candidacies.insert(number, key);
                self.offers.extend(offer.map(|offer| (number, offer)));
                return Some(Entry::Join(self.join(key, number)));
            }
        }
    }

    /// Applies an event. A term that is granted `within_margin` is told to stop at once.
    pub fn apply(&mut self, now: Time, event: proto::Event, within_margin: bool) {
        let number = event.candidacy;
        let (Some(&key), Some(kind)) = (self.candidacies.get(&number), event.kind) else { return };
        let seat = self.seat(key);
        let (is_live, is_place) = (seat.live_number() == Some(number), seat.is_placed_by(number));
        match (kind, &seat.phase) {
            (Kind::Lost(lost), _) => {
                seat.candidacies -= 1;
                let member = seat.member;
                self.candidacies.remove(&number);
                self.offers.remove(&number);
                if is_live {
                    self.apply_loss(now, key, &lost);
                } else if is_place {
                    self.lose_place(now, key, &lost);
                }
                self.advance(now, key);
                member.into_iter().for_each(|member| self.advance(now, member));
            }
            (kind, _) if is_place => self.apply_to_place(now, key, number, &kind),
            _ if !is_live => {}
            (Kind::Waiting(_), Phase::Waiting { is_told: false, .. }) => {
                (seat.phase, seat.deferral) = (Phase::Waiting { number, is_told: true }, None);
                self.notices.push_back((key, Notice::Waiting));
            }
            (Kind::Elected(proto::Elected { token }), Phase::Waiting { .. }) => {
                let holds = u32::from(seat.mode == Mode::Term);
                (seat.phase, seat.deferral) =
                    (Phase::Leading(Term { number, token, holds, stop: None, is_lost: false }), None);
                let has_slot = seat.wants_slot();
                self.holds += holds;
                self.notices.extend(has_slot.then(|| (key, Notice::Slot(self.offers[&number].shard))));
                self.notices.push_back((key, Notice::Elected { token }));
                if within_margin {
                    self.stop(now, key, Reason::Expired, Duration::ZERO);
                }
            }
            (Kind::Stop(stop), Phase::Leading(_)) => {
                self.stop(now, key, stop.reason(), duration(stop.grace));
                self.dismiss_if_evicted(key, stop.reason());
            }
            (Kind::Waiting(_) | Kind::Elected(_) | Kind::Stop(_) | Kind::Offer(_), _) => {}
        }
    }

    pub(super) fn apply_loss(&mut self, now: Time, key: Key, lost: &proto::Lost) {
        self.stop(now, key, lost.reason(), Duration::ZERO);
        self.apply_reason(now, key, lost);
        if let Phase::Leading(term) = &mut self.seat(key).phase {
            term.is_lost = true;
            self.notices.push_back((key, Notice::Lost));
        } else {
            self.leave_group(key);
        }
    }

    /// Keeps the seat out after an eviction or a refusal. A shard's final refusal ends its member too.
    pub(super) fn apply_reason(&mut self, now: Time, key: Key, lost: &proto::Lost) {
        self.dismiss_if_evicted(key, lost.reason());
        if lost.reason() != Reason::Refused {
            return;
        }
        let (group, member) = (self.seat(key).join.group.clone(), self.seat(key).member);
        let refusal = Error::Refused { group, code: lost.code.into(), message: lost.message.clone() };
        if lost.retry_after.is_some() {
            return self.defer(now, key, refusal, now + duration(lost.retry_after));
        }
        self.dismiss(key, refusal.clone());
        if let Some(member) = member.filter(|member| self.seats.contains_key(member)) {
            self.dismiss(member, refusal);
        }
    }
}
