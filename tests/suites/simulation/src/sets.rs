//! The members of a set, and what must be true of its shards or slots.
//!
//! A member's seat belongs to the roster. Each shard that it is offered gets a seat of its own. A seat that wants a slot
//! belongs to that slot's group for as long as it leads.

use tenure_checker::Event as Record;
use tenure_client::session::{Key, Mode};

use crate::{
    agenda::SECOND,
    plan::{Kind, LEASE},
    seats::{Seat, Wish},
    world::{Scope, World},
};

impl World<'_> {
    /// Whether the group is the set's roster, or one of its shards or slots.
    pub fn is_in_set(&self, group: usize) -> bool {
        matches!(self.plan.groups[group].kind, Kind::Shard | Kind::Roster)
    }

    pub fn roster(&self) -> usize {
        self.plan.groups.len() - 1
    }

    fn shard_group(&self, shard: u32) -> usize {
        self.roster() - (self.plan.shards - shard) as usize
    }

    /// The wish of a new member, whose count may differ from the others'.
    pub fn member_wish(&mut self, value: String) -> Wish {
        let count = if self.plan.counts_differ {
            self.dice.between(1, self.plan.shards.into()) as u32
        } else {
            self.plan.shards
        };
        let mode = if self.plan.has_slots && self.dice.one_in(2) { Mode::Latch } else { Mode::Term };
        Wish { group: self.roster(), mode, priority: 0, preempt: false, value, count }
    }

    /// Tells the checker that a member has begun or ceased to want each shard below its count, or any one slot.
    pub fn record_membership(&mut self, client: usize, count: u32, event: &Record) {
        let event = if self.plan.has_slots { &Record::Bids } else { event };
        for shard in 0..count {
            self.record(Some(client), Some(self.shard_group(shard)), event.clone());
        }
    }

    pub fn take_offer(&mut self, client: usize, member: usize, key: Key, shard: u32) {
        let wish = self.clients[client].seats[member].wish.clone();
        self.check_count(client, wish.count, shard);
        let wish = Wish { group: self.shard_group(shard), mode: Mode::Term, count: 0, ..wish };
        self.clients[client].seats.push(Seat::new(wish, key, false));
    }

    pub fn take_slot(&mut self, client: usize, seat: usize, slot: u32) {
        self.count("slots taken");
        self.check_count(client, self.clients[client].seats[seat].wish.count, slot);
        self.clients[client].seats[seat].wish.group = self.shard_group(slot);
        self.record_join(client, &self.clients[client].seats[seat].wish.clone());
    }

    /// The slot bound follows from this and G1: no more members lead than the highest count has groups.
    fn check_count(&mut self, client: usize, count: u32, shard: u32) {
        if shard >= count {
            self.fail(format_args!("BeyondCount: c{client} gave the count {count}, and got number {shard}"));
        }
    }

    /// Now and then a shard's task fails, which keeps the shard from its member for a while.
    pub fn maybe_fail(&mut self, client: usize, key: Key, group: usize) {
        if self.plan.groups[group].kind == Kind::Shard && !self.plan.has_slots && self.dice.one_in(3) {
            self.count("tasks failed");
            self.with_session(client, |session, now| session.fail(now, key));
            self.excuse(Scope::Group(group), self.now + LEASE + 3 * SECOND);
        }
    }

    /// Each member's client and seat.
    pub fn members(&self) -> impl Iterator<Item = (usize, &Seat)> {
        let seats =
            self.clients.iter().enumerate().flat_map(|(index, it)| it.seats.iter().map(move |seat| (index, seat)));
        seats.filter(|(_, seat)| seat.wish.count > 0)
    }

    /// Who leads each shard or slot, with which token.
    fn holders(&self) -> Vec<Option<(usize, u64)>> {
        let holder =
            |shard| self.leaders(self.shard_group(shard)).find_map(|(client, seat)| Some((client, seat.term?.0)));
        (0..self.plan.shards).map(holder).collect()
    }

    /// Once all has healed, nothing that a member could take is vacant or on a drained host, the shares are even, and no
    /// term ends any more.
    pub fn audit_set(&mut self) -> Result<(), String> {
        if self.members().next().is_none() {
            return Ok(());
        }
        let holders = self.holders();
        let share = |member| holders.iter().flatten().filter(|(holder, _)| *holder == member).count();
        for (shard, holder) in (0..).zip(&holders) {
            let can_take = |(client, seat): &(usize, &Seat)| {
                let is_better = holder.is_none_or(|(holder, _)| self.is_drained(holder) && !self.is_drained(*client));
                is_better && shard < seat.wish.count && !(self.plan.has_slots && share(*client) > 0)
            };
            if let Some((idle, _)) = self.members().find(can_take) {
                return Err(format!(
                    "ShardNeglected: c{idle} could take number {shard}, and the holders are {holders:?}"
                ));
            }
        }
        let shares: Vec<_> =
            self.members().filter(|it| !self.is_drained(it.0)).map(|(it, seat)| (share(it), seat.wish.count)).collect();
        let is_uneven = shares.iter().any(|(most, count)| shares.iter().any(|it| it.1 >= *count && *most > it.0 + 1));
        if is_uneven && !self.has_pinned_shard() {
            return Err(format!("SharesUneven: the shares and counts have settled at {shares:?}"));
        }
        self.run_until(self.now + LEASE)?;
        match self.holders() {
            later if later == holders => Ok(()),
            later => Err(format!("SetUnsettled: left alone, the holders went from {holders:?} to {later:?}")),
        }
    }

    fn has_pinned_shard(&self) -> bool {
        (0..self.plan.shards).any(|shard| self.is_pinned(self.shard_group(shard)))
    }
}
