use tenure_core::{
    api::{Answer, Command, Input, Join, Notice, Part, Query, Reason, Standing, TermChange},
    entries::{Collection, Names},
    limits,
    names::{Host, Membership, Node},
    store::{Event, Path, Shelf, Step},
};

use crate::{script::*, stage::*};

const NOTHING_KEPT: &str = "Drained { kept: [] }";

fn drain(host: &str) -> Query {
    Query::Drain { host: Host::new(host).unwrap(), timeout: LEASE / 2 }
}

fn undrain(host: &str) -> Query {
    Query::Undrain(Host::new(host).unwrap())
}

/// Two brokers, and a drained host `a` that has no candidates yet.
fn a_is_drained() -> Stage {
    let mut stage = Stage::new(2);
    stage.ask(1, drain("a"));
    assert_eq!(stage.answers(), NOTHING_KEPT);
    stage
}

#[test]
fn g9_a_drain_waits_for_the_leader_and_passes_over_the_hosts_other_processes() {
    let mut stage = Stage::new(2);
    let [first, second, other] = [(0, "a:1"), (1, "A:2"), (0, "ab:1")].map(|(on, id)| stage.join(on, candidate(id)));
    stage.ask(1, drain("a"));
    stage.wait(2 * GRACE);
    assert_eq!([stage.heard(first), stage.answers()], ["elected 1, stop drained", ""]);
    stage.leave(first);
    assert_eq!([stage.heard(second), stage.heard(other)], ["waiting", "waiting, elected 3"]);
    assert_eq!(stage.answers(), NOTHING_KEPT);
    let ended = TermChange::Ended(Reason::Drained);
    assert!(stage.notices.iter().any(|notice| matches!(notice, Notice::Term(term) if term.change == ended)));
    stage.wait(LEASE);
    stage.assert_empty();
}

#[test]
fn a_drained_host_keeps_what_nobody_can_take_until_somebody_can() {
    let mut stage = Stage::new(2);
    let (leader, _sibling) = (stage.join(0, candidate("a:1")), stage.join(1, candidate("a:2")));
    stage.ask(1, drain("a"));
    stage.wait(GRACE);
    assert_eq!([stage.heard(leader), stage.answers()], ["elected 1", r#"Drained { kept: ["g"] }"#]);
    stage.join(1, candidate("b"));
    assert_eq!(stage.heard(leader), "stop drained");
}

#[test]
fn an_undrain_ends_no_term_although_the_leaders_note_goes_last() {
    let mut stage = a_is_drained();
    let (leader, _sibling) = (stage.join(0, candidate("a:1")), stage.join(1, candidate("a:2")));
    stage.wait(GRACE);
    stage.brokers[0].holds_writes = true;
    stage.ask(1, undrain("a"));
    stage.wait(GRACE);
    assert_eq!(stage.heard(leader), "elected 1");
}

#[test]
fn g5_a_drained_host_leads_a_group_that_would_be_vacant() {
    let mut stage = a_is_drained();
    let a = stage.join(0, candidate("a"));
    assert_eq!(stage.heard(a), "elected 1");
}

#[test]
fn a_new_process_on_a_drained_host_preempts_only_after_the_undrain() {
    let mut stage = a_is_drained();
    let b = stage.join(0, candidate("b"));
    stage.join(1, Join { priority: 9, preempt: true, ..candidate("a:7") });
    assert_eq!(stage.heard(b), "elected 1");
    stage.ask(0, undrain("a"));
    assert_eq!([stage.heard(b), stage.answers()], ["stop preempted", "Undrained { was_drained: true }"]);
    stage.ask(1, undrain("a"));
    stage.ask(1, Query::Drains);
    assert_eq!(stage.answers(), "Undrained { was_drained: false }, Drains([])");
}

#[test]
fn a_head_whose_broker_knows_of_the_drain_is_not_granted_before_its_note_is_written() {
    let mut stage = Stage::new(2);
    let [b, a, c] = [(0, "b"), (1, "a"), (0, "c")].map(|(on, id)| stage.join(on, candidate(id)));
    stage.brokers[1].holds_view = true;
    stage.ask(0, drain("a"));
    stage.leave(b);
    stage.release(1);
    assert_eq!([stage.heard(a), stage.heard(c)], ["waiting", "waiting, elected 3"]);
}

#[test]
fn g6_a_drained_candidacy_stays_so_on_its_next_broker() {
    let mut stage = a_is_drained();
    let [b, a, c] = ["b", "a", "c"].map(|id| stage.join(0, candidate(id)));
    stage.input(0, Input::Disconnected(a.session));
    let a = stage.resume(1, 2, "a", Standing::Waiting);
    stage.ask(0, Query::Leader(group("g")));
    let Some(Notice::Answer(_, Ok(Answer::Queue(queue)))) = stage.notices.pop() else { panic!("no answer came") };
    let shown: Vec<_> = queue.iter().map(|it| (&*it.id, it.drained)).collect();
    assert_eq!(shown, [("b", false), ("c", false), ("a", true)]);
    stage.leave(b);
    assert_eq!([stage.heard(a), stage.heard(c)], ["waiting", "waiting, elected 3"]);
}

#[test]
fn a_transfer_to_a_drained_host_is_refused() {
    let mut stage = a_is_drained();
    let [b, _] = ["b", "a"].map(|id| stage.join(0, candidate(id)));
    stage.ask(1, transfer("a"));
    assert_eq!([stage.heard(b), stage.answers()], ["elected 1", "FailedPrecondition"]);
}

#[test]
fn a_drain_stays_after_its_timeout_and_ends_with_an_undrain() {
    let (mut stage, _, _) = a_leads_and_b_waits_on(1);
    stage.ask(1, drain("a"));
    stage.wait(LEASE / 2);
    stage.ask(0, Query::Drains);
    assert_eq!(stage.answers(), r#"DeadlineExceeded, Drains(["a"])"#);
    stage.ask(1, drain("a"));
    stage.ask(0, undrain("a"));
    assert_eq!(stage.answers(), "Undrained { was_drained: true }, Aborted");
}

#[test]
fn a_curator_leader_on_a_drained_host_is_listed_and_not_waited_for() {
    let mut stage = Stage::new(1);
    let path = Shelf::Queue.of(&group("/shared/g")).child("_c_1-latch-");
    stage.commit(vec![Step::Append { path, data: "a".into(), token_offset: 0 }]);
    stage.join(0, candidate_in("/shared/g", "b"));
    stage.ask(0, drain("a"));
    assert_eq!(stage.answers(), r#"Drained { kept: ["/shared/g"] }"#);
}

#[test]
fn a_drain_stops_waiting_for_a_shard_when_the_last_other_member_leaves() {
    let mut stage = Stage::new(3);
    let member = |id| Join { part: Part::Member(Membership { count: 1, slots: false }), ..candidate_in("set", id) };
    let a = stage.join(0, member("a"));
    let answer = Join { part: Part::Answer { member: 1 }, ..candidate_in("set/0", "a") };
    stage.send(a, Command::Join { number: 2, join: Ok(answer), standing: None });
    // `b` never takes up an offer, so nothing changes in the shard's own queue.
    let b = stage.join(1, member("b"));
    stage.ask(2, drain("a"));
    stage.wait(GRACE);
    assert_eq!(stage.answers(), "");
    stage.leave(b);
    stage.wait(GRACE);
    assert_eq!(stage.answers(), r#"Drained { kept: ["set/0"] }"#);
}

#[test]
fn g8_the_list_of_drained_hosts_is_bounded() {
    let mut stage = Stage::new(1);
    let hosts = (0..limits::DRAINED_HOSTS).map(|index| format!("h{index}")).collect();
    stage.report(0, Event::Names(Names::All(Collection::Drains, hosts)));
    stage.ask(0, drain("a"));
    stage.ask(0, drain("h7"));
    assert_eq!(stage.answers(), format!("ResourceExhausted, {NOTHING_KEPT}"));
}

#[test]
fn g5_a_drained_waiter_stays_out_of_line_until_nobody_else_can_lead() {
    let mut stage = a_is_drained();
    let [b, a, c] = [(0, "b"), (1, "a"), (0, "c")].map(|(on, id)| stage.join(on, candidate(id)));
    stage.leave(b);
    assert_eq!(stage.heard(c), "waiting, elected 3");
    let is_parked = |path: &Path| Node::parse_own(&path.name).is_some_and(|node| node.is_parked());
    assert_eq!(stage.nodes().iter().map(is_parked).collect::<Vec<_>>(), [false, true]);
    stage.leave(c);
    assert!(stage.heard(a).starts_with("waiting, elected"));
}
