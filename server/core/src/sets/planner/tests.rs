use super::*;

const USUAL: Leeway = Leeway { may_balance: true, may_share: false, may_be_resizing: true };

/// Members, which have names, and who leads each shard.
#[derive(Clone, Default)]
struct Fleet {
    members: Vec<(u32, Player)>,
    leaders: Vec<Option<u32>>,
    /// How often a shard has gone from one member to another.
    moves: usize,
}

impl Fleet {
    fn of(members: u32, count: u32) -> Self {
        let mut fleet = Self::default();
        (0..members).for_each(|name| fleet.join(name, count));
        Self { moves: 0, ..fleet }
    }

    fn plan(&self, leeway: Leeway) -> Vec<(u32, usize)> {
        let players: Vec<_> = self.members.iter().map(|(_, player)| *player).collect();
        let lot = |shard: u32| {
            let leader = self.leaders.get(shard as usize).copied().flatten();
            self.members.iter().position(|(name, _)| Some(*name) == leader).map_or(Lot::Free, Lot::Held)
        };
        let lots: Vec<_> = (0..players.iter().map(|player| player.count).max().unwrap_or(0)).map(lot).collect();
        let Plan { fills, reliefs, .. } = plan(&players, &lots, leeway);
        [fills, reliefs].concat()
    }

    fn make(&mut self, (shard, taker): (u32, usize)) {
        let (name, player) = self.members[taker];
        assert!(shard < player.count, "a member takes only shards below its count");
        self.leaders.resize(self.leaders.len().max(shard as usize + 1), None);
        self.moves += usize::from(self.leaders[shard as usize].replace(name).is_some());
    }

    fn settle(&mut self, leeway: Leeway) {
        for _ in 0..10 {
            self.plan(leeway).into_iter().for_each(|it| self.make(it));
        }
        assert_eq!(self.plan(leeway), []);
    }

    fn add(&mut self, name: u32, count: u32) {
        self.members.push((name, Player { count, ..Player::default() }));
    }

    fn join(&mut self, name: u32, count: u32) {
        self.add(name, count);
        self.settle(USUAL);
    }

    fn leave(&mut self, name: u32) {
        self.members.retain(|(other, _)| *other != name);
        self.settle(USUAL);
    }

    fn shares(&self) -> Vec<usize> {
        let share = |name| self.leaders.iter().filter(|leader| **leader == Some(name)).count();
        self.members.iter().map(|(name, _)| share(*name)).collect()
    }

    fn is_even(&self) -> bool {
        let shares = self.shares();
        shares.iter().all(|most| shares.iter().all(|least| *most <= least + 1))
    }
}

#[test]
fn a_join_and_a_leave_move_the_fewest_shards_possible() {
    for (members, count) in (1..12).flat_map(|members| [1, 5, 12, 64].map(|count| (members, count))) {
        let mut fleet = Fleet::of(members, count);
        fleet.join(100, count);
        assert_eq!((fleet.moves as u32, fleet.is_even()), (count / (members + 1), true));
        for (index, share) in fleet.shares().into_iter().enumerate() {
            let mut fleet = Fleet { moves: 0, ..fleet.clone() };
            fleet.leave(fleet.members[index].0);
            assert_eq!((fleet.moves, fleet.is_even()), (share, true));
        }
    }
}

#[test]
fn a_plan_that_is_partly_carried_out_leaves_the_rest_of_itself() {
    let (mut grown, mut shrunk) = (Fleet::of(7, 100), Fleet::of(9, 100));
    (100..104).for_each(|name| grown.add(name, 100));
    shrunk.members.drain(2..5);
    for mut fleet in [grown, shrunk] {
        let mut rest = fleet.plan(USUAL);
        assert!(rest.len() > 30);
        while !rest.is_empty() {
            fleet.make(rest.remove(7919 % rest.len()));
            assert_eq!(fleet.plan(USUAL), rest);
        }
    }
}

#[test]
fn a_rolling_resize_takes_at_most_a_quarter_more_moves_than_the_same_deploy_without_it() {
    let deploy = |members, (old, new), starts_first: bool, is_reversed| {
        let mut fleet = Fleet::of(members, old);
        for step in 0..members {
            let leaver = if is_reversed { members - 1 - step } else { step };
            for starts in [starts_first, !starts_first] {
                if starts { fleet.join(100 + step, new) } else { fleet.leave(leaver) }
            }
        }
        assert!(fleet.is_even());
        fleet.moves
    };
    for (members, (old, new)) in (2..=16).flat_map(|members| [(members, (64, 96)), (members, (96, 64))]) {
        for (starts_first, is_reversed) in [(false, false), (false, true), (true, false), (true, true)] {
            let [with, without] = [new, old].map(|new| deploy(members, (old, new), starts_first, is_reversed));
            assert!(with * 4 <= without * 5, "{members} members, {old} to {new}: {with} against {without}");
        }
    }
}

#[test]
fn members_whose_counts_differ_settle_and_are_even_in_the_end() {
    let cases = [([6, 6, 12], [3, 3, 6]), ([12, 6, 6], [6, 3, 3]), ([64, 96, 96], [32, 32, 32])];
    for (counts, shares) in cases {
        let mut fleet = Fleet::default();
        (0..).zip(counts).for_each(|(name, count)| fleet.join(name, count));
        fleet.settle(Leeway { may_be_resizing: false, ..USUAL });
        assert_eq!(fleet.shares(), shares);
    }
}

#[test]
fn a_drained_member_keeps_only_what_nobody_else_can_take() {
    let mut fleet = Fleet::default();
    (0..).zip([8, 6, 6]).for_each(|(name, count)| fleet.join(name, count));
    fleet.members[0].1.is_drained = true;
    fleet.settle(USUAL);
    assert_eq!(fleet.shares(), [2, 3, 3]);
}

#[test]
fn an_odd_shard_goes_to_the_member_that_leads_least_elsewhere() {
    let mut fleet = Fleet::of(3, 1);
    (fleet.members[0].1.elsewhere, fleet.members[1].1.elsewhere) = ((2, 2), (1, 1));
    assert_eq!(fleet.plan(USUAL), []);
    assert_eq!(fleet.plan(Leeway { may_share: true, ..USUAL }), [(0, 2)]);
}

#[test]
fn waiters_take_vacant_slots_in_order_and_only_below_their_counts() {
    assert_eq!(serve([(0, 5), (1, 2), (2, 5), (3, 5)].into_iter(), [1, 3].into_iter()), [(1, 0), (3, 2)]);
}
