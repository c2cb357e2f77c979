//! Sets and slots: which of this broker's members stand for which shards.
//!
//! A member has one place on its set's roster. Every broker with a member in the set derives the same plan from the
//! mirror, and offers its own members the shards that they should take. A member answers with an ordinary join.
//!
//! Invariant: nothing here grants. A shard is an ordinary group, so brokers that disagree cause only extra queueing.

mod board;
mod homes;
mod offers;
mod planner;
mod roster;
mod set;
mod succession;
mod vacancies;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    ops::Bound,
    time::Duration,
};

use self::{board::Board, homes::Homes, roster::Roster, set::Set};
pub use self::{
    roster::{Census, Member, has_taker, is_roster, set_of},
    succession::{follow_evictions, review},
};
use crate::{
    Code, Invariant, Time,
    api::{Join, News, Part, Reason, SessionId},
    candidacies::Candidacies,
    effects::{Effects, Key, Timer},
    election::{Decisions, Scene},
    leases::Leases,
    limits,
    names::{GroupName, Home, Membership, Role},
    require,
};

/// How long after a change the odd shards of all sets are shared out again. Each broker adds up to as much again, so
/// that brokers do not act in lockstep.
const SHARING_DELAY: Duration = Duration::from_millis(200);

/// The parts that a set uses.
pub struct Context<'a> {
    pub scene: Scene<'a>,
    pub leases: &'a Leases,
    pub effects: &'a mut Effects,
}

pub struct Sets {
    /// The sets that have members on this broker.
    local: BTreeMap<GroupName, Set>,
    /// Those of them that must be planned again.
    touched: BTreeSet<GroupName>,
    /// All sets, on any broker.
    known: BTreeSet<GroupName>,
    /// The sets whose loads in `homes` may be outdated.
    uncounted: BTreeSet<GroupName>,
    homes: Homes,
    share_at: Option<Time>,
    sharing_delay: Duration,
    /// How many shards each session's members have asked for together.
    asked: HashMap<SessionId, u32>,
}

impl Sets {
    /// `nonce` differs between brokers.
    pub fn new(nonce: u64) -> Self {
        let (local, touched, known, uncounted, homes, share_at, asked) = Default::default();
        let sharing_delay = SHARING_DELAY + SHARING_DELAY * (nonce % 97) as u32 / 97;
        Self { local, touched, known, uncounted, homes, share_at, sharing_delay, asked }
    }

    /// Gives a join its role, or else the news with which it is turned down. A resume keeps the role of its node.
    pub fn admit(&mut self, key: Key, join: &Join, is_resume: bool, cx: &mut Context) -> Result<Role, News> {
        match join.part {
            Part::Plain => Ok(Role::Plain),
            Part::Member(membership) => {
                if !is_resume {
                    self.check_member(key, &join.group, membership, cx.scene)?;
                }
                self.add_member(key, join, membership, cx);
                Ok(Role::Member(membership, Home::of(&join.id)))
            }
            Part::Answer { .. } if is_resume => Ok(Role::Plain),
            Part::Answer { member } => {
                let answer = |(set, shard)| {
                    self.local.get_mut::<str>(set)?.offers.answer(shard, Key { number: member, ..key }, key)
                };
                let stake = join.group.as_shard().and_then(answer).ok_or(News::Lost(Reason::Rebalanced))?;
                // If the join is refused after all, nothing else would have the offer reviewed.
                cx.effects.touch(&join.group);
                Ok(Role::Shard(stake))
            }
        }
    }

    fn check_member(&self, key: Key, set: &GroupName, wanted: Membership, scene: Scene) -> Result<(), News> {
        let roster = scene.line(set);
        let senior = roster.by_rank().find_map(|node| Member::of(roster, node));
        if senior.is_some_and(|senior| senior.membership.slots != wanted.slots) {
            let (has, lacks) = if wanted.slots { ("shards", "slots") } else { ("slots", "shards") };
            let message =
                format!("the members of {set:?} use it for {has}, so it cannot have {lacks} until they have left");
            return Err(News::RefusedForNow(Code::FailedPrecondition.because(message)));
        }
        if let Some((outer, inner)) = self.clash(set, wanted.count, scene) {
            let message = format!("{inner:?} cannot be a set while it is one of the groups of the set {outer:?}");
            return Err(News::RefusedForNow(Code::FailedPrecondition.because(message)));
        }
        if self.asked.get(&key.session).unwrap_or(&0) + shards_of(wanted) > limits::SHARDS_PER_SESSION {
            let message = format!("a session's sets may have {} shards together", limits::SHARDS_PER_SESSION);
            return Err(News::RefusedForNow(Code::ResourceExhausted.because(message)));
        }
        Ok(())
    }

    /// The two sets of which one would have the other's roster for a shard. Nobody could lead that shard.
    fn clash(&self, set: &GroupName, count: u32, scene: Scene) -> Option<(GroupName, GroupName)> {
        let outer = set_of(scene, set).filter(|(outer, shard)| *shard < Roster::read(scene.line(outer)).count());
        let prefix = format!("{set}/");
        let later = self.known.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        let is_shard = |name: &&GroupName| name.as_shard().is_some_and(|it| it.0 == set.as_str() && it.1 < count);
        let inner = later.take_while(|name| name.as_str().starts_with(&prefix)).find(is_shard);
        outer.map(|(outer, _)| (outer, set.clone())).or_else(|| Some((set.clone(), inner?.clone())))
    }

    fn add_member(&mut self, key: Key, join: &Join, membership: Membership, cx: &mut Context) {
        let name = &join.group;
        let set = self.local.entry(name.clone()).or_insert_with(|| Set::new(name.clone(), Board::new(cx.scene, name)));
        let replaced = set.locals.insert(key, (join.handle, shards_of(membership))).map_or(0, |(_, shards)| shards);
        let asked = self.asked.entry(key.session).or_default();
        *asked = asked.saturating_add(shards_of(membership)).saturating_sub(replaced);
        cx.effects.touch(name);
    }

    /// The work of this candidacy has failed, so its shard is not offered to the same member for a while.
    pub fn note_failure(&mut self, key: Key, cx: &mut Context) {
        let Some(entry) = cx.scene.candidacies.get(key).map(|candidacy| candidacy.entry()) else { return };
        let stake = cx.scene.mirror.group(&entry.group).queue().latest_of(entry.handle).and_then(|node| node.stake());
        if let Some(((set, shard), stake)) = entry.group.as_shard().zip(stake)
            && let Some(set) = self.local.get_mut(set)
        {
            set.offers.note_failure(stake.member, shard, cx.effects.now());
        }
    }

    /// The group has changed, or its timer has fired.
    pub fn touch(&mut self, group: &GroupName, cx: &mut Context) {
        if let Some(set) = self.local.get_mut(group) {
            set.board.touch_roster();
            self.touched.insert(group.clone());
            self.drop_former_members(group, cx);
        }
        if is_roster(cx.scene.mirror.group(group)) {
            self.known.insert(group.clone());
            self.note_remote_change(group, cx.effects);
        } else if self.known.remove(group) {
            self.homes.forget(group);
            self.uncounted.remove(group);
            self.share_soon(cx.effects);
        }
        let Some((set, shard)) = group.as_shard() else { return };
        if let Some(local) = self.local.get_mut(set) {
            local.board.touch_shard(shard, group);
            self.touched.insert(local.name().clone());
        } else if let Some(set) = self.known.get(set).cloned() {
            self.note_remote_change(&set, cx.effects);
        }
    }

    fn drop_former_members(&mut self, name: &GroupName, cx: &mut Context) {
        let Some(set) = self.local.get_mut(name) else { return };
        set.locals.retain(|key, (handle, shards)| {
            let candidacy = cx.scene.candidacies.get(*key);
            let is_member = candidacy.is_some_and(|it| it.entry().handle == *handle && !it.phase().is_over());
            if !is_member && let Some(asked) = self.asked.remove(&key.session).filter(|asked| *asked > *shards) {
                self.asked.insert(key.session, asked - *shards);
            }
            is_member
        });
        if set.locals.is_empty() {
            set.wake(None, cx);
            self.local.remove(name);
            self.touched.remove(name);
            self.homes.forget(name);
        }
    }

    fn note_remote_change(&mut self, set: &GroupName, effects: &mut Effects) {
        if !self.local.contains_key(set) {
            self.uncounted.insert(set.clone());
            self.share_soon(effects);
        }
    }

    fn share_soon(&mut self, effects: &mut Effects) {
        if self.share_at.is_none() && !self.local.is_empty() && self.known.len() > 1 {
            let at = *self.share_at.insert(effects.now() + self.sharing_delay);
            effects.set_timer(at, Timer::Sharing);
        }
    }

    /// Plans the sets that have been touched, and now and then all together. The mirror must be live.
    pub fn plan(&mut self, cx: &mut Context) -> Vec<(GroupName, Decisions)> {
        let is_sharing = self.share_at.take_if(|at| *at <= cx.effects.now()).is_some();
        let mut names = mem::take(&mut self.touched);
        if is_sharing {
            names.extend(self.local.keys().cloned());
        }
        let mut has_changed = false;
        names.retain(|name| {
            let Some(set) = self.local.get_mut(name) else { return false };
            let takes_turn = is_sharing || set.takes_turn(cx);
            has_changed |= takes_turn && set.board.update(cx.scene, name, &mut set.offers, cx.effects);
            takes_turn
        });
        if has_changed {
            self.share_soon(cx.effects);
        }
        if is_sharing {
            self.recount(cx.scene);
        }
        // Each plan counts on the moves of those before it, or all sets would turn to the same idle member.
        let plan = |name: GroupName| {
            let decisions = self.local.get_mut(&name)?.plan(&mut self.homes, is_sharing, cx);
            Some((name, decisions))
        };
        names.into_iter().filter_map(plan).collect()
    }

    /// Replaces the loads that earlier plans have counted on with the real ones.
    fn recount(&mut self, scene: Scene) {
        for name in mem::take(&mut self.uncounted) {
            let census = Census::take(scene, &name);
            self.homes.count(&name, &census.roster, &census.shares);
        }
        self.local.iter().for_each(|(name, set)| self.homes.count(name, &set.board.roster, &set.loads()));
    }

    pub fn check(&self, candidacies: &Candidacies) -> Invariant {
        let mut members = self.local.values().flat_map(|set| set.locals.keys());
        require(members.all(|key| candidacies.get(*key).is_some()), "a set is planned only for this broker's members")?;
        require(!self.local.is_empty() || self.asked.is_empty(), "a session's shards are forgotten with its members")?;
        let has_sets = !self.known.is_empty() || !self.local.is_empty();
        require(has_sets || (self.homes.is_empty() && self.uncounted.is_empty()), "a set's loads are forgotten with it")
    }
}

/// How many shards a member makes its broker plan. Vacant slots cost nothing.
fn shards_of(membership: Membership) -> u32 {
    if membership.slots { 0 } else { membership.count }
}
