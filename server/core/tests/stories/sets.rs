//! Sets and slots, with members that answer each offer and stop when they are asked to.

use std::{collections::BTreeMap, mem, time::Duration};

use tenure_core::{
    api::{Command, Interest, Join, News, Notice, Part, Query, Reply},
    names::{Handle, Host, Membership},
    store::Event,
};

use crate::{
    script::{candidate_in, group},
    stage::{LEASE, Stage, Stream},
};

const STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Prompt,
    /// It answers offers, and never stops.
    Stubborn,
    /// It renews, and does nothing else.
    Deaf,
    /// Each of its terms fails at once.
    Failing,
}

struct Member {
    id: String,
    set: String,
    stream: Stream,
    manner: Manner,
    /// The shard of each of its candidacies, and whether that leads. The candidacy on the roster has the number 1.
    shards: BTreeMap<u64, (u32, bool)>,
    is_waiting: bool,
}

struct Fleet {
    stage: Stage,
    members: Vec<Member>,
    /// How many terms have begun.
    terms: usize,
}

impl Fleet {
    fn new(brokers: usize) -> Self {
        Self { stage: Stage::new(brokers), members: Vec::new(), terms: 0 }
    }

    /// Members with the ids `a`, `b` and so on, on the brokers in turn, once they have settled.
    fn of(members: u8, count: u32, slots: bool) -> Self {
        let mut fleet = Self::new(3);
        (0..members).for_each(|index| fleet.enrol("set", char::from(b'a' + index), count, slots));
        fleet.run(LEASE / 5);
        Self { terms: 0, ..fleet }
    }

    fn enrol(&mut self, set: &str, id: impl ToString, count: u32, slots: bool) {
        let id = id.to_string();
        let stream = self.stage.open(id.bytes().map(usize::from).sum::<usize>() % self.stage.brokers.len(), 1);
        let join = Join { part: Part::Member(Membership { count, slots }), ..candidate_in(set, &id) };
        self.stage.send(stream, Command::Join { number: 1, join: Ok(join), standing: None });
        let (set, shards) = (set.into(), BTreeMap::new());
        self.members.push(Member { id, set, stream, manner: Manner::Prompt, shards, is_waiting: false });
    }

    fn quit(&mut self, index: usize) {
        let Member { stream, shards, .. } = self.members.remove(index);
        [1].into_iter().chain(shards.into_keys()).for_each(|number| self.stage.send(stream, Command::Leave { number }));
    }

    fn run(&mut self, length: Duration) {
        for _ in 0..length.div_duration_f64(STEP) as usize {
            while let Some(at) = self.stage.notices.iter().position(|notice| matches!(notice, Notice::Session(..))) {
                if let Notice::Session(session, Reply::News { number, news }) = self.stage.notices.remove(at)
                    && let Some(index) = self.members.iter().position(|member| member.stream.session == session)
                {
                    self.react(index, number, news);
                }
            }
            self.stage.wait(STEP);
            if self.stage.now.subsec_millis() < 10 {
                self.members.iter().for_each(|member| self.stage.renew(member.stream));
            }
        }
    }

    fn react(&mut self, index: usize, number: u64, news: News) {
        let (member, stage) = (&mut self.members[index], &mut self.stage);
        match (news, member.manner) {
            (News::Waiting, _) => member.is_waiting |= number == 1,
            (_, Manner::Deaf) | (News::Stop { .. }, Manner::Stubborn) => {}
            (News::Offer { shard }, _) => {
                let (number, join) = (stage.next_id(), candidate_in(&format!("{}/{shard}", member.set), &member.id));
                let handle = Handle::new(&join.group, &number.to_be_bytes());
                member.shards.insert(number, (shard, false));
                let join = Ok(Join { handle, part: Part::Answer { member: 1 }, ..join });
                stage.send(member.stream, Command::Join { number, join, standing: None });
            }
            (News::Elected { .. }, Manner::Failing) => {
                self.terms += 1;
                member.shards.remove(&number);
                stage.send(member.stream, Command::Fail { number });
                stage.send(member.stream, Command::Leave { number });
            }
            (News::Elected { .. }, _) => {
                self.terms += 1;
                member.shards.get_mut(&number).expect("a roster's head is never granted").1 = true;
            }
            _ => {
                member.shards.remove(&number);
                stage.send(member.stream, Command::Leave { number });
            }
        }
    }

    /// What each member leads.
    fn leads(&self) -> Vec<Vec<u32>> {
        let sorted = |member: &Member| {
            let mut shards: Vec<_> = member.shards.values().filter(|it| it.1).map(|it| it.0).collect();
            shards.sort();
            shards
        };
        self.members.iter().map(sorted).collect()
    }

    fn shares(&self) -> Vec<usize> {
        self.leads().iter().map(Vec::len).collect()
    }

    fn leader_of(&self, shard: u32) -> &str {
        &self.members[self.leads().iter().position(|shards| shards.contains(&shard)).expect("it is led")].id
    }

    fn nodes(&self) -> usize {
        let size = |dir| if let Event::Listing { names, .. } = self.stage.tree.listing(dir) { names.len() } else { 0 };
        self.stage.tree.dirs().map(size).sum()
    }

    /// Lets the fleet settle, and gives the number of terms that have begun since the last call.
    fn moves(&mut self) -> usize {
        self.run(LEASE / 5);
        mem::take(&mut self.terms)
    }
}

#[test]
fn g8_a_set_on_three_brokers_moves_the_fewest_shards_and_has_one_node_for_each() {
    let mut fleet = Fleet::of(4, 60, false);
    assert_eq!((fleet.shares(), fleet.nodes()), (vec![15; 4], 64));
    ['e', 'f'].into_iter().for_each(|id| fleet.enrol("set", id, 60, false));
    assert_eq!((fleet.moves(), fleet.shares()), (20, vec![10; 6]));
    fleet.quit(1);
    assert_eq!((fleet.moves(), fleet.shares(), fleet.nodes()), (10, vec![12; 5], 65));
    (0..5).for_each(|_| fleet.quit(0));
    fleet.run(LEASE / 5);
    fleet.stage.assert_empty();
}

#[test]
fn a_fleet_that_starts_together_moves_no_shard() {
    let mut fleet = Fleet::new(3);
    for id in 'a'..='f' {
        fleet.enrol("set", id, 120, false);
        fleet.run(STEP);
    }
    assert_eq!((fleet.moves(), fleet.shares()), (120, vec![20; 6]));
}

#[test]
fn g7_observers_see_a_shard_go_from_one_owner_to_the_next() {
    let mut fleet = Fleet::of(1, 2, false);
    fleet.stage.subscribe(0, Interest::Group(group("set/0")));
    fleet.enrol("set", 'b', 2, false);
    fleet.moves();
    fleet.quit(1);
    fleet.moves();
    assert_eq!(fleet.stage.answers(), "led by a, led by b, led by a");
    fleet.quit(0);
    fleet.moves();
    assert_eq!(fleet.stage.answers(), "Vacant");
}

#[test]
fn g9_a_leader_is_asked_to_stop_only_when_its_heir_is_in_the_queue() {
    let mut fleet = Fleet::of(1, 4, false);
    fleet.enrol("set", 'b', 4, false);
    fleet.members[1].manner = Manner::Deaf;
    assert_eq!((fleet.moves(), fleet.shares()), (0, vec![4, 0]));
    fleet.members[1].manner = Manner::Prompt;
    fleet.run(LEASE);
    assert_eq!(fleet.shares(), [2, 2]);
}

#[test]
fn a_later_plan_redirects_shards_whose_leader_is_slow_to_stop() {
    let mut fleet = Fleet::of(1, 6, false);
    fleet.members[0].manner = Manner::Stubborn;
    for id in ['b', 'c'] {
        fleet.enrol("set", id, 6, false);
        assert_eq!(fleet.moves(), 0);
    }
    assert_eq!(fleet.members.iter().map(|member| member.shards.len()).collect::<Vec<_>>(), [6, 2, 2]);
}

#[test]
fn g5_a_shard_that_its_taker_leaves_vacant_goes_to_another() {
    for manner in [Manner::Deaf, Manner::Failing] {
        let mut fleet = Fleet::of(3, 3, false);
        let leaver = fleet.leads().iter().position(|shards| *shards == [0]).unwrap();
        fleet.quit(leaver);
        fleet.members[0].manner = manner;
        fleet.run(LEASE * 2);
        assert_eq!(fleet.leader_of(0), fleet.members[1].id);
        assert!(fleet.terms < 12, "the pause after a failure doubles, yet {} terms began", fleet.terms);
    }
}

#[test]
fn g5_a_vacant_shard_is_still_offered_to_its_taker_while_a_member_on_another_broker_has_its_turn() {
    let mut fleet = Fleet::of(3, 3, false);
    let leaver = fleet.leads().iter().position(|shards| *shards == [0]).unwrap();
    let other_broker = fleet.members[if leaver == 2 { 1 } else { 2 }].stream.broker;
    fleet.stage.brokers[other_broker].holds_view = true;
    fleet.quit(leaver);
    fleet.members[0].manner = Manner::Deaf;
    // It lets two offers run out, and the third falls into the other member's turn.
    fleet.run(Duration::from_secs(5));
    fleet.members[0].manner = Manner::Prompt;
    fleet.run(Duration::from_secs(2));
    assert_eq!(fleet.leader_of(0), fleet.members[0].id);
}

#[test]
fn three_members_share_six_sets_of_one_shard() {
    let mut fleet = Fleet::new(3);
    for id in ['a', 'b', 'c'] {
        (0..6).for_each(|set| fleet.enrol(&format!("set{set}"), id, 1, false));
    }
    fleet.moves();
    let shares: Vec<usize> = fleet.shares().chunks(6).map(|sets| sets.iter().sum()).collect();
    assert_eq!((shares, fleet.moves()), (vec![2, 2, 2], 0));
}

#[test]
fn a_transfer_or_an_eviction_moves_one_shard_and_no_rebalance_undoes_it() {
    let mut fleet = Fleet::of(3, 9, false);
    let (shard, timeout) = (fleet.leads()[0][0], LEASE / 2);
    let name = group(&format!("set/{shard}"));
    fleet.stage.ask(2, Query::Transfer { group: name.clone(), to: Some("c".into()), force: false, timeout });
    assert_eq!((fleet.moves(), fleet.shares()), (1, vec![2, 3, 4]));
    assert_eq!(fleet.stage.answers(), "transferred to c");
    fleet.stage.ask(0, Query::Evict { group: name, candidate: "c".into(), timeout });
    assert_eq!((fleet.moves(), fleet.leader_of(shard)), (1, "a"));
    assert_eq!(fleet.stage.answers(), "Evicted");

    let shard = fleet.leads()[1][0];
    fleet.stage.ask(1, Query::Evict { group: group(&format!("set/{shard}")), candidate: "b".into(), timeout });
    assert_eq!((fleet.moves(), fleet.leader_of(shard)), (1, "a"));
    fleet.enrol("set", 'd', 9, false);
    assert_eq!((fleet.moves(), fleet.leader_of(shard)), (2, "a"));
    fleet.stage.ask(0, Query::Transfer { group: group("set"), to: None, force: false, timeout });
    assert_eq!(fleet.stage.answers(), "Evicted, FailedPrecondition");
}

#[test]
fn g4_slots_are_served_in_order_and_a_slow_holder_blocks_only_its_own() {
    let mut fleet = Fleet::of(5, 2, true);
    assert_eq!(fleet.leads(), [vec![0], vec![1], vec![], vec![], vec![]]);
    assert_eq!(fleet.members.iter().map(|it| it.is_waiting).collect::<Vec<_>>(), [false, false, true, true, true]);
    // `a` leaves the roster, as a holder does when it begins to stop, and keeps its slot.
    fleet.stage.send(fleet.members[0].stream, Command::Leave { number: 1 });
    for next in ["c", "d", "e"] {
        fleet.quit(1);
        assert_eq!((fleet.moves(), fleet.leader_of(0), fleet.leader_of(1)), (1, "a", next));
    }
}

#[test]
fn a_join_that_answers_no_offer_is_turned_down() {
    let mut fleet = Fleet::of(1, 1, true);
    let (stream, join) = (fleet.members[0].stream, candidate_in("set/1", "a"));
    let join = Ok(Join { part: Part::Answer { member: 1 }, ..join });
    fleet.stage.send(stream, Command::Join { number: 99, join, standing: None });
    assert_eq!(fleet.stage.heard(stream).rsplit(", ").next(), Some("lost rebalanced"));
    fleet.enrol("set", 'b', 1, false);
    assert_eq!(fleet.stage.heard(fleet.members[1].stream), "refused for now FailedPrecondition");
}

#[test]
fn g5_a_member_that_kept_losing_the_race_for_a_shard_takes_it_as_soon_as_it_is_vacant() {
    let mut fleet = Fleet::of(1, 2, false);
    // `a` leaves the roster and is slow to stop, so both shards wait for `b`, which came first.
    fleet.members[0].manner = Manner::Stubborn;
    fleet.stage.send(fleet.members[0].stream, Command::Leave { number: 1 });
    for id in ['b', 'c'] {
        fleet.enrol("set", id, 2, false);
        fleet.run(Duration::from_secs(7));
    }
    fleet.quit(1);
    fleet.quit(0);
    fleet.run(LEASE / 5);
    assert_eq!(fleet.leads(), [[0, 1]]);
}

#[test]
fn a_set_cannot_be_a_shard_of_another() {
    for [first, second] in [["set", "set/1"], ["set/1", "set"]] {
        let mut fleet = Fleet::new(2);
        fleet.enrol(first, 'a', 2, false);
        fleet.moves();
        fleet.enrol(second, 'b', 2, false);
        assert_eq!(fleet.stage.heard(fleet.members[1].stream), "refused for now FailedPrecondition");
    }
}

#[test]
fn a_transfer_to_a_member_on_a_roster_is_refused_and_stops_nobody() {
    let mut fleet = Fleet::new(2);
    let plain = fleet.stage.join(0, candidate_in("set", "plain"));
    fleet.enrol("set", 'a', 2, false);
    fleet.stage.ask(0, Query::Transfer { group: group("set"), to: Some("a".into()), force: false, timeout: LEASE });
    assert_eq!([fleet.stage.answers(), fleet.stage.heard(plain)], ["FailedPrecondition", "elected 1"]);
}

#[test]
fn the_shards_of_an_evicted_member_are_asked_to_stop_as_evicted() {
    let mut fleet = Fleet::of(1, 2, false);
    fleet.stage.ask(0, Query::Evict { group: group("set"), candidate: "a".into(), timeout: LEASE });
    assert!(fleet.stage.heard(fleet.members[0].stream).ends_with("stop evicted, stop evicted, lost evicted"));
}

#[test]
fn a_drain_waits_for_the_shards_that_a_member_with_a_similar_id_can_take() {
    let mut fleet = Fleet::new(2);
    ["fd00::1:10", "fd00::2:11"].into_iter().for_each(|id| fleet.enrol("set", id, 4, false));
    fleet.moves();
    fleet.members[0].manner = Manner::Stubborn;
    fleet.stage.ask(0, Query::Drain { host: Host::new("fd00::1").unwrap(), timeout: LEASE / 2 });
    fleet.run(LEASE);
    assert_eq!(fleet.stage.answers(), "DeadlineExceeded");
}

#[test]
fn a_set_whose_last_member_dies_before_it_takes_a_vacant_shard_is_an_alarm() {
    for (slots, is_dead) in [(false, true), (true, true), (false, false), (true, false)] {
        let mut fleet = Fleet { stage: Stage::with(2, 10_000, Some(1000 * LEASE)), ..Fleet::new(0) };
        for id in ['a', 'b'] {
            fleet.enrol("set", id, 1, slots);
            fleet.run(LEASE);
        }
        fleet.quit(0);
        if is_dead {
            fleet.members.clear();
        } else {
            fleet.run(LEASE);
            fleet.quit(0);
        }
        fleet.run(2 * LEASE);
        let alarms = fleet.stage.brokers.iter().map(|broker| broker.core.stats().leaderless_groups);
        assert_eq!(alarms.collect::<Vec<_>>(), [usize::from(is_dead); 2]);
    }
}
