//! One set that has members on this broker: when it is planned, and which of a plan's moves are offered here.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use super::{
    Context,
    board::Board,
    homes::Homes,
    offers::{Offer, Offers, PATIENCE},
    planner::{self, Leeway, Lot, Player},
    roster::Member,
};
use crate::{
    Time,
    candidacies::Phase,
    effects::{Key, Timer},
    election::{Decision, Decisions, Scene},
    names::{GroupName, Handle, Intent, MemberId, Stake},
};

/// Members whose counts differ are taken for a resize until the roster has been unchanged for this long.
const LONGEST_RESIZE_STEP: Duration = Duration::from_secs(300);
/// The pause between two plans, for each shard and member. It keeps planning to a small part of the broker's time.
const PAUSE_PER_ENTRY: Duration = Duration::from_nanos(400);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// How many offers one member may have open. This bounds what waits to be sent to it.
const MOST_OPEN: usize = 1000;
/// A set in which more shards than this, and most of all, are vacant is taken to be starting up.
const MASS_VACANCY: usize = 100;
/// How many offers to relieve another member a broker has open in one set. A shard is unowned from its leader's stop until
/// the store has deleted that leader's node, so those deletes must not queue behind hundreds of others.
const WAVE: usize = 32;
/// An offer that is older than this holds up no others.
const WAVE_PATIENCE: Duration = Duration::from_millis(100);

pub struct Set {
    name: GroupName,
    /// This broker's candidacies on the roster, and how many shards each has asked for.
    pub locals: BTreeMap<Key, (Handle, u32)>,
    pub board: Board,
    pub offers: Offers,
    may_plan_at: Time,
    /// When the set's timer fires.
    wake_at: Option<Time>,
}

/// What one plan leads to.
#[derive(Default)]
struct Round {
    decisions: Decisions,
    /// When the set must be planned again, even if nothing changes.
    next: Option<Time>,
}

impl Round {
    fn wake_at(&mut self, at: Time, now: Time) {
        if now < at && self.next.is_none_or(|next| at < next) {
            self.next = Some(at);
        }
    }
}

impl Set {
    pub fn new(name: GroupName, board: Board) -> Self {
        let (locals, offers, may_plan_at, wake_at) = Default::default();
        Self { name, locals, board, offers, may_plan_at, wake_at }
    }

    pub fn name(&self) -> &GroupName {
        &self.name
    }

    /// Whether the set may be planned now. Otherwise it is reviewed when it may.
    pub fn takes_turn(&mut self, cx: &mut Context) -> bool {
        let may_plan = self.may_plan_at <= cx.effects.now();
        if !may_plan {
            self.wake(Some(self.may_plan_at), cx);
        }
        may_plan
    }

    pub fn wake(&mut self, at: Option<Time>, cx: &mut Context) {
        if let Some(old) = std::mem::replace(&mut self.wake_at, at) {
            cx.effects.cancel_timer(old, Timer::Review(self.name.clone()));
        }
        at.into_iter().for_each(|at| cx.effects.set_timer(at, Timer::Review(self.name.clone())));
    }

    /// Plans the set, and makes the offers that fall to this broker's members. The board must be up to date.
    pub fn plan(&mut self, homes: &mut Homes, may_share: bool, cx: &mut Context) -> Decisions {
        let (now, mut round) = (cx.effects.now(), Round::default());
        let is_void = |offer: &Offer| offer.at + PATIENCE <= now || !self.locals.contains_key(&offer.to);
        self.offers.close_if(|_, offer| offer.answer.is_none() && is_void(offer));
        self.obey_summons(&mut round, cx);
        let size = if self.board.roster.has_slots() {
            self.plan_slots(&mut round, cx);
            self.board.taken.len() as u32
        } else {
            self.plan_shards(homes, may_share, &mut round, cx);
            self.board.roster.count()
        };
        let pause = PAUSE_PER_ENTRY * (size + self.board.roster.members.len() as u32);
        self.may_plan_at = if pause < SHORTEST_PAUSE { now } else { now + pause };
        self.offers.next_expiry().into_iter().for_each(|at| round.wake_at(at, now));
        self.wake(round.next, cx);
        round.decisions
    }

    /// How many shards each member has, or is about to get.
    pub fn loads(&self) -> Vec<u32> {
        let mut loads = vec![0; self.board.roster.members.len()];
        if !self.board.roster.has_slots() {
            for lot in self.board.lots(&self.offers) {
                if let Lot::Held(owner) | Lot::Fixed(owner) = lot {
                    loads[owner] += 1;
                }
            }
        }
        loads
    }

    fn obey_summons(&mut self, round: &mut Round, cx: &mut Context) {
        for (shard, member) in self.board.summons.clone() {
            let is_offered =
                |offer: &Offer| offer.stake.member == member && matches!(offer.stake.intent, Intent::Pinned { .. });
            let Some(taker) = self.board.roster.index_of(member) else { continue };
            if !self.offers.get(shard).is_some_and(is_offered) {
                let owner = self.board.taken.get(&shard).and_then(|taken| self.board.owner(taken.destination?));
                let lender = self.board.roster.members[owner.unwrap_or(taker)].id();
                self.offer(shard, taker, Intent::Pinned { lender }, round, cx);
            }
        }
    }

    fn plan_shards(&mut self, homes: &mut Homes, may_share: bool, round: &mut Round, cx: &mut Context) {
        let (now, Board { roster, calm_at, roster_changed_at, .. }) = (cx.effects.now(), &self.board);
        homes.forget(&self.name);
        let are_all_drained = roster.members.iter().all(|member| member.is_drained);
        let player = |member: &Member| Player {
            count: member.membership.count,
            is_drained: member.is_drained && !are_all_drained,
            elsewhere: homes.load(member.home),
        };
        let players: Vec<_> = roster.members.iter().map(player).collect();
        let resized_at = *roster_changed_at + LONGEST_RESIZE_STEP;
        let leeway = Leeway { may_balance: *calm_at <= now, may_share, may_be_resizing: now < resized_at };
        round.wake_at(*calm_at, now);
        if players.iter().any(|player| player.count != players[0].count) {
            round.wake_at(resized_at, now);
        }
        let plan = planner::plan(&players, &self.board.lots(&self.offers), leeway);
        homes.count(&self.name, roster, &plan.loads);
        // The first members of a fleet that is starting would take shards only to give them up again at once.
        let is_starting = self.board.is_growing && plan.fills.len() > MASS_VACANCY.max(roster.count() as usize / 2);
        if is_starting && !leeway.may_balance {
            return;
        }
        for (shard, mut taker) in plan.fills {
            if !self.board.taken.contains_key(&shard) {
                let (stand_in, next_turn) = self.board.vacancies.stand_in(&players, shard, taker, now);
                // The stand-in's broker may have seen the vacancy at another time, and so think it the planned taker's turn.
                taker = stand_in.filter(|&it| self.local(it, cx.scene).is_some()).unwrap_or(taker);
                round.wake_at(next_turn, now);
            }
            if self.offers.open_to(self.board.roster.members[taker].id()) < MOST_OPEN {
                self.offer(shard, taker, Intent::Fill, round, cx);
            }
        }
        let is_fresh = |offer: &&Offer| offer.stake.intent == Intent::Relieve && now < offer.at + WAVE_PATIENCE;
        let under_way = self.offers.all().map(|(_, offer)| offer).filter(is_fresh).count();
        let full = round.decisions.len() + WAVE.saturating_sub(under_way);
        for (shard, taker) in plan.reliefs {
            if round.decisions.len() == full {
                return round.wake_at(now + WAVE_PATIENCE, now);
            }
            if self.offers.open_to(self.board.roster.members[taker].id()) < MOST_OPEN {
                self.offer(shard, taker, Intent::Relieve, round, cx);
            }
        }
    }

    fn plan_slots(&mut self, round: &mut Round, cx: &mut Context) {
        let Board { roster, taken, summons, calm_at, .. } = &self.board;
        let holders = taken.values().flat_map(|it| [it.holder, it.destination.map(|stake| stake.member)]);
        let mut busy: HashSet<MemberId> = holders.flatten().collect();
        self.offers.close_if(|_, offer| offer.answer.is_none() && busy.contains(&offer.stake.member));
        busy.extend(self.offers.all().map(|(_, offer)| offer.stake.member).chain(summons.values().copied()));

        let waiters = |is_drained| {
            let all = roster.members.iter().enumerate();
            all.filter(move |(_, member)| member.is_drained == is_drained)
                .map(|(index, member)| (index, member.id(), member.membership.count))
        };
        let in_turn = waiters(false).chain(waiters(true)).filter(|(_, id, _)| !busy.contains(id));
        let is_open = |slot: &u32| self.offers.get(*slot).is_none() && !summons.contains_key(slot);
        let vacant = (0..roster.count()).filter(|slot| !taken.contains_key(slot)).filter(is_open);
        let fills = planner::serve(in_turn.map(|(index, _, count)| (index, count)), vacant);
        busy.extend(fills.iter().map(|(_, taker)| roster.members[*taker].id()));

        let drained = taken.iter().filter(|(_, it)| it.is_drained && it.destination.is_some());
        let mut drained = drained.map(|(slot, _)| *slot).filter(is_open).peekable();
        if drained.peek().is_some() {
            round.wake_at(*calm_at, cx.effects.now());
        }
        // Until the roster is calm, a waiter on the same host may not have been marked as drained yet.
        let still_waiting = waiters(false).filter(|(_, id, _)| !busy.contains(id) && *calm_at <= cx.effects.now());
        let reliefs = planner::serve(still_waiting.map(|(index, _, count)| (index, count)), drained);

        let is_untold =
            |key: &Key| cx.scene.candidacies.get(*key).is_some_and(|it| it.phase() == Phase::Waiting { told: false });
        let unserved =
            self.locals.iter().filter(|(key, (handle, _))| !busy.contains(&(*handle).into()) && is_untold(key));
        round.decisions.extend(unserved.map(|(key, _)| Decision::TellWaiting(*key)));
        fills.into_iter().for_each(|(slot, taker)| self.offer(slot, taker, Intent::Fill, round, cx));
        reliefs.into_iter().for_each(|(slot, taker)| self.offer(slot, taker, Intent::Relieve, round, cx));
    }

    /// The member's candidacy on the roster, if that is on this broker.
    fn local(&self, member: usize, scene: Scene) -> Option<(Key, Phase)> {
        let roster = scene.line(&self.name);
        let (key, candidacy) =
            roster.local(roster.group.queue().latest_of(self.board.roster.members[member].handle)?)?;
        Some((key, candidacy.phase()))
    }

    /// Offers the shard to the member, if that is on this broker and can take an offer now.
    fn offer(&mut self, shard: u32, taker: usize, intent: Intent, round: &mut Round, cx: &mut Context) {
        let (member, now) = (self.board.roster.members[taker], cx.effects.now());
        let Some((to, phase)) = self.local(taker, cx.scene) else { return };
        let is_heard = cx.leases.get(to.session).is_some_and(|session| session.is_listening());
        let can_take = matches!(phase, Phase::Waiting { .. }) && shard < member.membership.count;
        if !is_heard || !can_take {
            return;
        }
        let stake = Stake { member: member.id(), intent };
        let paused_until = self.offers.paused_until(stake, shard);
        if now < paused_until {
            return round.wake_at(paused_until, now);
        }
        let holder = self.board.taken.get(&shard).and_then(|taken| taken.holder);
        self.offers.make(shard, Offer { to, stake, holder, at: now, answer: None });
        round.decisions.push(Decision::Offer(to, shard));
    }
}
