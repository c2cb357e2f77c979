use tenure_core::api::Join;

use crate::{script::*, stage::*};

#[test]
fn g4_a_free_lead_goes_to_the_highest_priority_and_the_rest_keep_their_order() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    let c = stage.join(0, candidate("c"));
    let high = stage.join(1, Join { priority: 1, ..candidate("high") });
    assert_eq!(stage.heard(a), "");
    stage.leave(a);
    assert_eq!(stage.heard(high), "elected 4");
    stage.leave(high);
    assert_eq!([stage.heard(b), stage.heard(c)], ["elected 6", "waiting"]);
}

#[test]
fn g1_a_preempting_candidate_starts_only_when_the_leader_has_stopped() {
    let mut stage = Stage::new(2);
    let a = stage.join(0, candidate("a"));
    let high = stage.join(1, Join { priority: 1, preempt: true, ..candidate("high") });
    assert_eq!([stage.heard(a), stage.heard(high)], ["elected 1, stop preempted", ""]);
    stage.leave(a);
    assert_eq!([stage.heard(a), stage.heard(high)], ["lost preempted", "elected 2"]);
}

#[test]
fn g8_a_transfer_passes_over_other_waiters_and_leaves_no_request() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    let c = stage.join(0, candidate("c"));
    stage.ask(1, transfer("c"));
    assert_eq!([stage.heard(a), stage.answers()], ["stop transferred", ""]);
    stage.leave(a);
    assert_eq!([stage.heard(b), stage.heard(c), stage.answers()], ["", "waiting, elected 3", "transferred to c"]);
    stage.wait(LEASE);
    stage.assert_empty();
}

#[test]
fn g1_a_leader_that_ignores_a_stop_keeps_its_node_for_the_promise_of_its_dismissal() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    stage.ask(1, evict("a"));
    stage.wait(GRACE);
    assert_eq!(stage.heard(a), "stop evicted, lost evicted");
    // Later renewals serve its other groups, and do not keep this node.
    stage.wait(LEASE - GRACE - MOMENT);
    stage.renew(a);
    stage.renew(b);
    assert_eq!(stage.heard(b), "renewed 5s");
    stage.wait(MOMENT);
    assert_eq!(stage.heard(b), "elected 2");
}

#[test]
fn g8_a_request_that_reaches_the_store_after_its_timeout_is_still_withdrawn() {
    let (mut stage, _, _) = a_leads_and_b_waits_on(0);
    stage.brokers[1].holds_writes = true;
    stage.ask(1, evict("b"));
    let slow = stage.brokers[1].writes.pop_front().unwrap();
    stage.release(1);
    stage.wait(LEASE);
    assert_eq!(stage.answers(), "DeadlineExceeded");
    stage.perform(1, slow);
    stage.wait(LEASE);
    stage.assert_empty();
}

#[test]
fn g8_a_request_that_is_written_again_during_its_withdrawal_is_withdrawn_again() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    stage.ask(1, transfer("b"));
    stage.brokers[1].holds_writes = true;
    stage.leave(a);
    stage.leave(b);
    // The note goes before the successor's node does, so the transfer writes it again.
    let withdrawal = stage.brokers[1].writes.pop_front().unwrap();
    stage.perform(1, withdrawal);
    stage.settle();
    // The sync that shows the first note to be gone is answered only after the transfer has been given up.
    stage.brokers[1].holds_view = true;
    stage.wait(GRACE);
    stage.brokers[1].holds_writes = false;
    stage.wait(LEASE);
    assert_eq!(stage.answers(), "DeadlineExceeded");
    stage.release(1);
    stage.wait(LEASE);
    stage.assert_empty();
}
