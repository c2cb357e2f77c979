//! The offers that this broker has made in one set, until their nodes are in the mirror, and the pauses between them.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use crate::{
    Time,
    effects::Key,
    limits,
    names::{Intent, MemberId, Stake},
};

/// An offer that has not been answered for this long is made again, perhaps to another member.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// The longest pause before a member takes a shard from a working leader again, after it has failed with that shard.
const LONGEST_RELIEF_PAUSE: Duration = Duration::from_secs(300);
/// A failure that comes this long after the end of the last pause is the first of a new series.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// The member's candidacy on the roster.
    pub to: Key,
    pub stake: Stake,
    /// Whose node headed the shard's queue when the offer was made.
    pub holder: Option<MemberId>,
    pub at: Time,
    /// The candidacy that answers the offer, once it has joined.
    pub answer: Option<Key>,
}

#[derive(Default)]
pub struct Offers {
    open: BTreeMap<u32, Offer>,
    per_member: HashMap<MemberId, usize>,
    /// The members whose task for a shard has failed.
    failures: Pauses,
    /// The members whose answer to an offer was turned down. That says nothing about a shard whose queue has changed since.
    rebuffs: Pauses,
}

/// For a shard and a member, the time of the last setback and the pause that this has earned the member.
#[derive(Default)]
struct Pauses(BTreeMap<u32, BTreeMap<MemberId, (Time, Duration)>>);

impl Pauses {
    fn lengthen(&mut self, member: MemberId, shard: u32, now: Time) {
        let pauses = self.0.entry(shard).or_default();
        let last = pauses.get(&member).filter(|(at, pause)| now < *at + *pause + FAILURE_MEMORY);
        let pause = last.map_or(*limits::RETRY_AFTER.start(), |(_, pause)| LONGEST_RELIEF_PAUSE.min(*pause * 2));
        pauses.insert(member, (now, pause));
    }

    fn end(&self, member: MemberId, shard: u32, longest: Duration) -> Time {
        let last = self.0.get(&shard).and_then(|pauses| pauses.get(&member));
        last.map_or(Time::ZERO, |(at, pause)| *at + longest.min(*pause))
    }

    fn keep(&mut self, is_member: impl Fn(MemberId) -> bool) {
        self.0.retain(|_, pauses| {
            pauses.retain(|member, _| is_member(*member));
            !pauses.is_empty()
        });
    }
}

impl Offers {
    pub fn get(&self, shard: u32) -> Option<&Offer> {
        self.open.get(&shard)
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Offer)> {
        self.open.iter().map(|(shard, offer)| (*shard, offer))
    }

    pub fn open_to(&self, member: MemberId) -> usize {
        self.per_member.get(&member).copied().unwrap_or(0)
    }

    pub fn make(&mut self, shard: u32, offer: Offer) {
        self.close(shard);
        *self.per_member.entry(offer.stake.member).or_default() += 1;
        self.open.insert(shard, offer);
    }

    /// Takes a join as the answer to the shard's offer, if that was made to this member and is unanswered.
    pub fn answer(&mut self, shard: u32, member: Key, answer: Key) -> Option<Stake> {
        let offer = self.open.get_mut(&shard).filter(|offer| offer.to == member && offer.answer.is_none())?;
        offer.answer = Some(answer);
        Some(offer.stake)
    }

    pub fn close(&mut self, shard: u32) {
        let Some(to) = self.open.remove(&shard).map(|offer| offer.stake.member) else { return };
        if self.per_member.get(&to) == Some(&1) {
            self.per_member.remove(&to);
        } else {
            self.per_member.entry(to).and_modify(|open| *open -= 1);
        }
    }

    pub fn close_if(&mut self, is_over: impl Fn(u32, &Offer) -> bool) {
        let over: Vec<_> = self.all().filter(|(shard, offer)| is_over(*shard, offer)).map(|it| it.0).collect();
        over.into_iter().for_each(|shard| self.close(shard));
    }

    /// When the first unanswered offer runs out.
    pub fn next_expiry(&self) -> Option<Time> {
        self.open.values().filter(|offer| offer.answer.is_none()).map(|offer| offer.at + PATIENCE).min()
    }

    /// The member's task for the shard has failed.
    pub fn note_failure(&mut self, member: MemberId, shard: u32, now: Time) {
        self.failures.lengthen(member, shard, now);
    }

    /// The member's join was refused, or it has lost the race for the shard.
    pub fn note_rebuff(&mut self, member: MemberId, shard: u32, now: Time) {
        self.rebuffs.lengthen(member, shard, now);
    }

    /// The shard has another leader or heir than before, or none.
    pub fn forget_rebuffs(&mut self, shard: u32) {
        self.rebuffs.0.remove(&shard);
    }

    /// The time from which the shard may be offered to this member again.
    pub fn paused_until(&self, Stake { member, intent }: Stake, shard: u32) -> Time {
        let longest = if intent == Intent::Relieve { LONGEST_RELIEF_PAUSE } else { *limits::RETRY_AFTER.end() };
        self.failures.end(member, shard, longest).max(self.rebuffs.end(member, shard, longest))
    }

    pub fn forget_pauses_unless(&mut self, is_member: impl Fn(MemberId) -> bool) {
        self.failures.keep(&is_member);
        self.rebuffs.keep(is_member);
    }
}
