//! Works out who should take which shard. It is a pure function, so all brokers with the same mirror get the same plan.
//!
//! Invariant: when some moves of a plan have been made, the next plan consists of the others. Each broker can therefore
//! make the moves of its own members, at its own pace. That is why the planner first decides how many shards each member
//! gives and takes, and only then pairs them in a fixed order.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, VecDeque},
};

/// A set with no more shards than this is balanced fully even during a resize, since that takes few moves.
const SMALL_SET: u32 = 16;

/// A member, which the planner names by its index. The most senior is first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Player {
    pub count: u32,
    pub is_drained: bool,
    /// How many shards of other sets its host leads, and how many its id does.
    pub elsewhere: (u32, u32),
}

/// Whose a shard is, or is about to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lot {
    Free,
    Held(usize),
    /// The shard counts as this member's, and cannot be moved.
    Fixed(usize),
    /// A candidate that is no member leads it.
    Barred,
}

/// Which moves from one member to another a plan may have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leeway {
    pub may_balance: bool,
    /// Whether an odd shard may move to a member that leads less in other sets.
    pub may_share: bool,
    /// Whether members whose counts differ are taken for a resize that is under way.
    pub may_be_resizing: bool,
}

/// Each move is a shard, and the member that takes it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The shards that are free, or that a drained member holds.
    pub fills: Vec<(u32, usize)>,
    pub reliefs: Vec<(u32, usize)>,
    /// How many shards each member has afterwards.
    pub loads: Vec<u32>,
}

/// `lots` has an entry for each shard below the highest count.
pub fn plan(players: &[Player], lots: &[Lot], leeway: Leeway) -> Plan {
    let reach = players.iter().filter(|player| !player.is_drained).map(|player| player.count).max().unwrap_or(0);
    let (mut loads, mut held) = (vec![0; players.len()], vec![VecDeque::new(); players.len()]);
    let mut free = Vec::new();
    for (shard, lot) in (0..).zip(lots) {
        match *lot {
            Lot::Free => free.push(shard),
            Lot::Held(holder) if players[holder].is_drained && shard < reach && leeway.may_balance => free.push(shard),
            Lot::Held(holder) => {
                loads[holder] += 1;
                held[holder].push_back(shard);
            }
            Lot::Fixed(holder) => loads[holder] += 1,
            Lot::Barred => {}
        }
    }
    let takers = fill(players, &free, &mut loads);
    let fills = pair(players, free, takers);
    let (released, takers) =
        if leeway.may_balance { balance(players, held, &mut loads, leeway) } else { Default::default() };
    let mut reliefs = pair(players, released, takers);
    reliefs.retain(|&(shard, taker)| lots[shard as usize] != Lot::Held(taker));
    Plan { fills, reliefs, loads }
}

/// Finds a taker for each free shard. The highest go first, since the fewest members can take them.
fn fill(players: &[Player], free: &[u32], loads: &mut [u32]) -> Vec<usize> {
    let mut outside: Vec<_> = if free.is_empty() { Vec::new() } else { (0..players.len()).collect() };
    outside.sort_by_key(|&index| players[index].count);
    let need = |index: usize, load| Reverse((players[index].is_drained, load, players[index].elsewhere, index));
    let mut eligible = BinaryHeap::new();
    let take = |&shard: &u32| {
        while let Some(index) = outside.pop_if(|index| players[*index].count > shard) {
            eligible.push(need(index, loads[index]));
        }
        let Reverse((.., taker)) = eligible.pop()?;
        loads[taker] += 1;
        eligible.push(need(taker, loads[taker]));
        Some(taker)
    };
    free.iter().rev().filter_map(take).collect()
}

/// Moves shards from the member with the most to the member with the fewest, for as long as that evens the loads out.
/// A giver releases its lowest shards, which the most members can take. Returns the released shards and their takers.
fn balance(
    players: &[Player],
    mut held: Vec<VecDeque<u32>>,
    loads: &mut [u32],
    leeway: Leeway,
) -> (Vec<u32>, Vec<usize>) {
    let key = |index: usize, load: u32| (load, players[index].elsewhere, index);
    let undrained = (0..players.len()).filter(|&index| !players[index].is_drained);
    let mut takers: BTreeSet<_> = undrained.map(|index| key(index, loads[index])).collect();
    let mut givers: BTreeSet<_> = takers.iter().copied().filter(|(.., index)| !held[*index].is_empty()).collect();
    let is_resizing = leeway.may_be_resizing && players.iter().any(|player| player.count > SMALL_SET);
    let (mut released, mut taken, mut hopeless_count) = (Vec::new(), Vec::new(), 0);
    while let Some((load, elsewhere, taker)) = takers.pop_first() {
        let count = players[taker].count;
        if count <= hopeless_count || (is_resizing && load >= ration(players, count)) {
            continue;
        }
        let has_more = |&&(more, its_elsewhere, _): &&(u32, _, usize)| {
            more > load + 1 || (leeway.may_share && more == load + 1 && its_elsewhere > elsewhere)
        };
        let fits = |(.., giver): &&(u32, _, usize)| held[*giver].front().is_some_and(|shard| *shard < count);
        let Some(&(more, _, giver)) = givers.iter().rev().take_while(has_more).find(fits) else {
            // The takers that follow have no fewer shards, so those with no higher count would find no giver either.
            hopeless_count = count;
            continue;
        };
        released.extend(held[giver].pop_front());
        taken.push(taker);
        for (index, was, now) in [(giver, more, more - 1), (taker, load, load + 1)] {
            loads[index] = now;
            if takers.remove(&key(index, was)) || index == taker {
                takers.insert(key(index, now));
            }
            if givers.remove(&key(index, was)) && !held[index].is_empty() {
                givers.insert(key(index, now));
            }
        }
    }
    (released, taken)
}

/// Up to how many shards a member with this count takes from others during a resize.
///
/// In a rolling deploy the most senior member has the old count. The members with the new count get the shards of each
/// old member that leaves. If they had taken their full share before, those shards would have to move a second time.
fn ration(players: &[Player], count: u32) -> u32 {
    match count.cmp(&players[0].count) {
        std::cmp::Ordering::Greater => 1,
        std::cmp::Ordering::Less => (count * 3 / 4).div_ceil(players.len() as u32),
        std::cmp::Ordering::Equal => u32::MAX,
    }
}

/// Gives the highest shards to the takers with the highest counts. The lowest shard is first in the result.
fn pair(players: &[Player], mut shards: Vec<u32>, mut takers: Vec<usize>) -> Vec<(u32, usize)> {
    shards.sort_unstable();
    takers.sort_unstable_by_key(|&index| (players[index].count, index));
    shards.into_iter().zip(takers).collect()
}

/// Serves the `waiters` in order: each takes the lowest of the `slots` that is left, if that is below its count.
pub fn serve(waiters: impl Iterator<Item = (usize, u32)>, slots: impl Iterator<Item = u32>) -> Vec<(u32, usize)> {
    let mut slots = slots.peekable();
    waiters.filter_map(|(waiter, count)| Some((slots.next_if(|slot| *slot < count)?, waiter))).collect()
}
