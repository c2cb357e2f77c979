use std::time::Duration;

use tenure_core::{api::Input, store::Event};

use crate::{script::*, stage::*};

#[test]
fn g1_a_closed_stream_keeps_its_place_until_the_promise_has_run_out() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    stage.input(0, Input::Disconnected(a.session));
    stage.wait(LEASE - MOMENT);
    stage.renew(b);
    assert_eq!(stage.heard(b), "renewed 5s");
    stage.wait(MOMENT);
    assert_eq!(stage.heard(b), "elected 2");
}

#[test]
fn g3_a_client_that_stops_renewing_is_told_why_it_lost() {
    let (mut stage, a, _) = a_leads_and_b_waits_on(1);
    stage.wait(LEASE);
    assert_eq!(stage.heard(a), "lost expired, closed Aborted");
    stage.assert_empty();
}

#[test]
fn g5_the_death_of_a_tied_process_needs_neither_its_lease_nor_the_store() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(0);
    stage.brokers[0].holds_writes = true;
    stage.input(0, Input::ProcessExited(a.session));
    assert_eq!(stage.heard(b), "elected 2");
}

#[test]
fn g1_no_promise_goes_beyond_the_proof() {
    let (mut stage, a, _) = a_leads_and_b_waits_on(1);
    stage.report(0, Event::Proof(Duration::from_secs(4)));
    stage.renew(a);
    assert_eq!(stage.heard(a), "renewed 4s");

    let newcomer = stage.open(0, 1);
    assert_eq!(stage.heard(newcomer), "closed Unavailable");

    // Silence sends the client to look for a better broker, and leaves it this stream in case there is none.
    stage.wait(Duration::from_secs(1));
    stage.renew(a);
    assert_eq!(stage.heard(a), "");
    stage.report(0, Event::Proof(Duration::from_secs(9)));
    assert_eq!(stage.heard(a), "renewed 5s");
}

#[test]
fn g1_the_proof_of_a_new_store_session_does_not_renew_the_nodes_of_the_old() {
    let (mut stage, a, _) = a_leads_and_b_waits_on(1);
    stage.report(0, Event::Lost);
    stage.report(0, Event::Proof(LEASE * 3));
    stage.renew(a);
    assert_eq!(stage.heard(a), "closed Unavailable");
    assert_eq!(stage.queue(), "a b");
}

#[test]
fn g6_a_broker_that_leaves_sends_clients_away_and_frees_nothing() {
    let (mut stage, a, b) = a_leads_and_b_waits_on(1);
    stage.input(0, Input::Leave);
    assert_eq!([stage.heard(a), stage.heard(b), stage.queue()], ["closed Unavailable", "", "a b"]);
}
