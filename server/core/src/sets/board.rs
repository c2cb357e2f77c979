//! What the mirror shows of one set, kept up to date shard by shard, so that a plan reads no queue.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use super::{
    offers::Offers,
    planner::Lot,
    roster::{self, Roster},
    succession,
    vacancies::Vacancies,
};
use crate::{
    Time,
    candidacies::Phase,
    effects::Effects,
    election::{Line, Scene},
    names::{Ask, GroupName, Intent, MemberId, Stake},
};

/// Shards move between members once the roster has been quiet for this long, so that members which join together cause
/// one rebalance.
const QUIET: Duration = Duration::from_millis(50);
/// A roster that keeps changing puts a rebalance off for no longer than this.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// A shard that has candidates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Taken {
    /// The member whose node is the head.
    pub holder: Option<MemberId>,
    /// The stake of its heir, or else of its head. There is none if that is a plain candidate.
    pub destination: Option<Stake>,
    /// Whether the host of that heir or head is drained.
    pub is_drained: bool,
}

#[derive(Default)]
pub struct Board {
    pub roster: Roster,
    pub taken: BTreeMap<u32, Taken>,
    /// The shards for which an operator has named a member that does not stand there yet.
    pub summons: BTreeMap<u32, MemberId>,
    pub vacancies: Vacancies,
    pub roster_changed_at: Time,
    /// Whether that change added members.
    pub is_growing: bool,
    /// From when shards may move between members.
    pub calm_at: Time,
    restless_since: Time,
    /// The shards that have waiters. Who is their heir depends on the roster.
    contested: BTreeMap<u32, GroupName>,
    touched: BTreeSet<(u32, GroupName)>,
    is_roster_touched: bool,
}

impl Board {
    pub fn new(scene: Scene, set: &GroupName) -> Self {
        Self { touched: roster::shards(scene, set).into_iter().collect(), is_roster_touched: true, ..Self::default() }
    }

    pub fn touch_roster(&mut self) {
        self.is_roster_touched = true;
    }

    pub fn touch_shard(&mut self, shard: u32, group: &GroupName) {
        self.touched.insert((shard, group.clone()));
    }

    /// Reads what has been touched, and closes the offers that this settles. Returns whether anything has changed.
    pub fn update(&mut self, scene: Scene, set: &GroupName, offers: &mut Offers, effects: &mut Effects) -> bool {
        let mut has_changed = mem::take(&mut self.is_roster_touched) && self.update_roster(scene.line(set), effects);
        if has_changed {
            offers.forget_pauses_unless(|member| self.roster.index_of(member).is_some());
        }
        for (shard, group) in mem::take(&mut self.touched) {
            if self.update_shard(shard, scene.line(&group), scene.line(set)) {
                has_changed = true;
                offers.forget_rebuffs(shard);
            }
            self.review_offer(shard, scene, offers, effects.now());
        }
        has_changed
    }

    fn update_roster(&mut self, line: Line, effects: &mut Effects) -> bool {
        let (old, now) = (mem::replace(&mut self.roster, Roster::read(line)), effects.now());
        if old.members == self.roster.members {
            return false;
        }
        self.is_growing = self.roster.members.len() > old.members.len();
        if self.calm_at <= now {
            self.restless_since = now;
        }
        (self.roster_changed_at, self.calm_at) = (now, (now + QUIET).min(self.restless_since + LONGEST_DELAY));
        for (shard, group) in &self.contested {
            self.touched.insert((*shard, group.clone()));
            effects.touch(group);
        }
        self.vacancies.forget_from(self.roster.count());
        true
    }

    fn update_shard(&mut self, shard: u32, line: Line, roster: Line) -> bool {
        let summoned = line.group.requests().find(|request| matches!(request.ask, Ask::Stand(_)));
        let summoned =
            summoned.filter(|request| line.summoned(*request).is_none()).map(|request| request.handle.into());
        put(&mut self.summons, shard, summoned);
        put(&mut self.contested, shard, line.by_rank().nth(1).map(|_| line.name.clone()));
        let taken = line.head().map(|head| {
            let next = succession::heir(line, roster).unwrap_or(head);
            let holder = head.stake().map(|stake| stake.member);
            Taken { holder, destination: next.stake(), is_drained: line.group.is_drained(next) }
        });
        if taken.is_some() {
            self.vacancies.end(shard);
        }
        put(&mut self.taken, shard, taken) != taken
    }

    /// Closes the shard's offer if its node has arrived or never will, or if another member has taken the shard.
    fn review_offer(&self, shard: u32, scene: Scene, offers: &mut Offers, now: Time) {
        let Some(&offer) = offers.get(shard) else { return };
        let is_pinned = matches!(offer.stake.intent, Intent::Pinned { .. });
        let is_overtaken = match self.taken.get(&shard) {
            _ if is_pinned => !self.summons.contains_key(&shard),
            Some(taken) => taken.holder.is_none() || taken.holder != offer.holder,
            None => false,
        };
        match offer.answer.map(|key| scene.candidacies.get(key).map(|candidacy| candidacy.phase())) {
            None | Some(Some(Phase::Joining)) if !is_overtaken => return,
            Some(None | Some(Phase::Dismissed { .. })) if !is_overtaken => {
                offers.note_rebuff(offer.stake.member, shard, now);
            }
            _ => {}
        }
        offers.close(shard);
    }

    /// The member that a stake's shard counts for, if its candidate is still a member.
    pub fn owner(&self, Stake { member, intent }: Stake) -> Option<usize> {
        let holder = self.roster.index_of(member)?;
        let Intent::Pinned { lender } = intent else { return Some(holder) };
        Some(self.roster.index_of(lender).filter(|_| !self.roster.members[holder].is_drained).unwrap_or(holder))
    }

    /// Whose each shard is, once the open offers have been taken.
    pub fn lots(&self, offers: &Offers) -> Vec<Lot> {
        let mut lots = vec![Lot::Free; self.roster.count() as usize];
        for (shard, Taken { destination, .. }) in self.taken.range(..self.roster.count()) {
            lots[*shard as usize] = destination.map_or(Lot::Barred, |stake| match (self.owner(stake), stake.intent) {
                (None, _) => Lot::Free,
                (Some(owner), Intent::Pinned { .. }) if !self.is_drained(stake.member) => Lot::Fixed(owner),
                (Some(owner), _) => Lot::Held(owner),
            });
        }
        for (shard, offer) in offers.all() {
            if let Some((lot, owner)) = lots.get_mut(shard as usize).zip(self.owner(offer.stake)) {
                *lot = Lot::Fixed(owner);
            }
        }
        lots
    }

    fn is_drained(&self, member: MemberId) -> bool {
        self.roster.index_of(member).is_some_and(|index| self.roster.members[index].is_drained)
    }
}

/// Sets or removes the shard's entry, and returns the old one.
fn put<T>(map: &mut BTreeMap<u32, T>, shard: u32, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.insert(shard, value),
        None => map.remove(&shard),
    }
}
