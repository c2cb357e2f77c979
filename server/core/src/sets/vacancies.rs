//! For how long a set's shards have been vacant, and who is offered those that their planned taker has not taken.

use std::collections::BTreeMap;

use super::{offers::PATIENCE, planner::Player};
use crate::Time;

/// While more shards than this are vacant and their number falls, the fleet is busy, and no member is passed over.
const BACKLOG: usize = 100;

#[derive(Default)]
pub struct Vacancies {
    /// Since when each shard has been vacant although a member could take it.
    since: BTreeMap<u32, Time>,
    /// Whether a vacancy has ended since the last plan.
    has_shrunk: bool,
    busy_at: Time,
}

impl Vacancies {
    pub fn end(&mut self, shard: u32) {
        self.has_shrunk |= self.since.remove(&shard).is_some();
    }

    /// Forgets the shards that no member stands for.
    pub fn forget_from(&mut self, count: u32) {
        self.since.split_off(&count);
    }

    /// Which other member has its turn at a vacant shard, and when that changes. The `planned` taker may be frozen, failing
    /// or on a dead broker, so after [`PATIENCE`] it takes turns with the others.
    pub fn stand_in(&mut self, players: &[Player], shard: u32, planned: usize, now: Time) -> (Option<usize>, Time) {
        if std::mem::take(&mut self.has_shrunk) && self.since.len() > BACKLOG {
            self.busy_at = now;
        }
        let since = self.busy_at.max(*self.since.entry(shard).or_insert(now));
        let turn = (now - since).div_duration_f64(PATIENCE) as u32;
        let taker = if turn.is_multiple_of(2) { None } else { runner_up(players, shard, planned, turn / 2) };
        (taker, since + PATIENCE * (turn + 1))
    }
}

/// Each shard and each round starts the search at another member, so that no one member gets them all.
fn runner_up(players: &[Player], shard: u32, planned: usize, round: u32) -> Option<usize> {
    let others = (0..players.len()).map(|step| ((shard + round) as usize + step) % players.len());
    let mut able = others.filter(|&index| index != planned && shard < players[index].count);
    able.clone().find(|&index| !players[index].is_drained).or_else(|| able.next())
}
