use tenure_core::{
    api::{Answer, Command, Input, Join, Notice, Query, Standing},
    names::{Node, Sequence},
    store::{Shelf, Step},
};

use crate::{script::*, stage::*};

/// `w0` leads, and the others wait on the two brokers in turn.
fn line_up(priorities: impl IntoIterator<Item = i32>) -> (Stage, Vec<Stream>) {
    let mut stage = Stage::new(2);
    let join = |(index, priority)| stage.join(index % 2, Join { priority, ..candidate(&format!("w{index}")) });
    let streams: Vec<_> = priorities.into_iter().enumerate().map(join).collect();
    stage.notices.clear();
    (stage, streams)
}

/// `w0` leads, `w1` to `w10` are parked, and `w11` is next.
fn ten_parked() -> (Stage, Vec<Stream>) {
    let (stage, streams) = line_up([0; 11].into_iter().chain([1]));
    assert_eq!(in_line(&stage), 2);
    (stage, streams)
}

fn in_line(stage: &Stage) -> usize {
    stage.nodes().iter().filter(|path| !Node::parse_own(&path.name).unwrap().is_parked()).count()
}

#[track_caller]
fn token(stage: &mut Stage, stream: Stream) -> u64 {
    stage.heard(stream).strip_prefix("elected ").expect("it is elected").parse().unwrap()
}

#[test]
fn g4_a_handover_with_priorities_costs_a_few_writes_and_keeps_the_order() {
    let priorities: Vec<i32> = (0..150).map(|index| index * 37 % 11).collect();
    let (mut stage, streams) = line_up(priorities.clone());
    let mut due: Vec<usize> = (1..streams.len()).collect();
    due.sort_by_key(|index| -priorities[*index]);
    let (before, mut leader, mut last_token) = (stage.tree.zxid(), streams[0], 0);
    for index in due {
        stage.leave(std::mem::replace(&mut leader, streams[index]));
        let token = token(&mut stage, leader);
        assert!(token > std::mem::replace(&mut last_token, token));
    }
    stage.leave(leader);
    // Each candidacy parks, comes back and leaves.
    assert!(stage.tree.zxid() - before <= 3 * streams.len() as u64);
    stage.assert_empty();
}

#[test]
fn a_short_queue_never_parks() {
    let (mut stage, streams) = line_up([0; 8].into_iter().chain([1]));
    stage.leave(streams[0]);
    token(&mut stage, streams[8]);
    assert_eq!(in_line(&stage), 8);
}

#[test]
fn a_shared_queue_never_parks() {
    let mut stage = Stage::new(1);
    let streams: Vec<_> = (0..12).map(|index| stage.join(0, candidate_in("/shared/g", &format!("w{index}")))).collect();
    stage.brokers[0].holds_writes = true;
    stage.ask(0, Query::Transfer { group: group("/shared/g"), to: Some("w11".into()), force: false, timeout: LEASE });
    let request = stage.brokers[0].writes.pop_front().unwrap();
    stage.perform(0, request);
    stage.settle();
    stage.leave(streams[0]);
    assert!(stage.brokers[0].writes.len() > 10 && !stage.brokers[0].writes.iter().any(|write| write.is_parking()));
}

#[test]
fn a_transfer_to_the_last_in_line_clears_the_way_with_writes_that_batch() {
    let (mut stage, streams) = line_up([0; 40]);
    stage.brokers[1].holds_writes = true;
    stage.ask(0, transfer("w39"));
    let writes = &stage.brokers[1].writes;
    assert_eq!(writes.len(), 19);
    assert!(writes.iter().all(|write| !write.is_urgent()));
    assert!(!writes.iter().flat_map(|write| &write.steps).any(|step| matches!(step, Step::Append { .. })));
    stage.release(1);
    stage.leave(streams[0]);
    assert_eq!([stage.heard(streams[39]), stage.answers()], ["elected 40", "transferred to w39"]);
    stage.leave(streams[39]);
    token(&mut stage, streams[1]);
}

#[test]
fn a_transfer_and_an_eviction_reach_a_parked_waiter() {
    let (mut stage, streams) = ten_parked();
    stage.ask(0, evict("w5"));
    assert_eq!(stage.heard(streams[5]), "lost evicted");
    stage.leave(streams[5]);
    stage.ask(0, transfer("w7"));
    stage.leave(streams[0]);
    token(&mut stage, streams[7]);
    assert_eq!(stage.answers(), "Evicted, transferred to w7");
}

#[test]
fn g6_a_parked_waiter_keeps_its_rank_through_an_adoption() {
    let (mut stage, streams) = ten_parked();
    stage.input(1, Input::Disconnected(streams[1].session));
    stage.brokers[0].holds_writes = true;
    let resumed = stage.resume(0, 2, "w1", Standing::Waiting);
    assert!(stage.brokers[0].writes[0].is_urgent());
    stage.release(0);
    assert_eq!((stage.heard(resumed), in_line(&stage)), ("waiting".into(), 2));
    stage.leave(streams[0]);
    stage.leave(streams[11]);
    token(&mut stage, resumed);
}

#[test]
fn g8_a_lost_reply_to_parking_or_to_coming_back_leaves_one_node() {
    let (mut stage, streams) = line_up([0; 11]);
    stage.brokers[1].loses_reply = true;
    let high = stage.join(0, Join { priority: 1, ..candidate("high") });
    assert_eq!((stage.nodes().len(), in_line(&stage)), (12, 2));
    stage.brokers[1].loses_reply = true;
    stage.leave(streams[0]);
    stage.leave(high);
    token(&mut stage, streams[1]);
    assert_eq!(stage.nodes().len(), 10);
}

#[test]
fn g4_nobody_passes_a_parked_waiter_that_is_slow_to_come_back() {
    let (mut stage, streams) = ten_parked();
    stage.leave(streams[11]);
    stage.brokers[0].holds_writes = true;
    stage.leave(streams[1]);
    stage.leave(streams[0]);
    let leave = stage.brokers[0].writes.pop_back().unwrap();
    stage.perform(0, leave);
    let newcomer = stage.join(1, candidate("new"));
    assert_eq!((stage.heard(newcomer), in_line(&stage)), ("waiting".into(), 0));

    stage.ask(1, Query::Leader(group("g")));
    let Some(Notice::Answer(_, Ok(Answer::Queue(queue)))) = stage.notices.pop() else { panic!("no answer came") };
    assert_eq!((queue.len(), &*queue[0].id, queue[0].token), (10, "w2", 0));
    stage.release(0);
    token(&mut stage, streams[2]);
}

#[test]
fn g2_a_parked_waiter_that_comes_back_to_an_overflowed_counter_never_leads() {
    let (mut stage, streams) = ten_parked();
    stage.tree.skip_to(&Shelf::Queue.of(&group("g")), Sequence(i32::MAX.cast_unsigned()));
    stage.leave(streams[0]);
    token(&mut stage, streams[11]);
    for stream in &streams[1..=10] {
        assert_eq!(stage.heard(*stream), "lost removed");
        stage.send(*stream, Command::Leave { number: 1 });
    }
    stage.leave(streams[11]);
    stage.assert_empty();
}
