//! A broker that is about to stop, and the brokers that take its clients.

use std::time::Duration;

use tenure_core::{
    api::{Command, Input, Open, Standing},
    owner::{self, Horizons, Record},
    store::Event,
};

use crate::{script::*, stage::*};

/// Sends a join, or a resume, for each of the groups `NAME0`, `NAME1` and so on, and decides only after the last.
fn send_many(stage: &mut Stage, stream: Stream, name: &str, count: u64, standing: Option<Standing>) {
    for number in 0..count {
        let join = Ok(candidate_in(&format!("{name}{number}"), name));
        let input = Input::Command(stream.session, Command::Join { number, join, standing });
        stage.brokers[stream.broker].core.handle(stage.now, input);
    }
    stage.settle();
}

#[test]
fn g6_a_lease_is_extended_before_the_waiters_are_adopted() {
    let (mut stage, _, _) = a_leads_and_b_waits_on(0);
    stage.brokers[1].holds_writes = true;
    let b = stage.resume(1, 2, "b", Standing::Waiting);
    stage.renew(b);
    assert_eq!(stage.heard(b), "renewed 5s");
    stage.release(1);
    assert_eq!([stage.heard(b), stage.queue()], ["waiting", "a b"]);
}

#[test]
fn g6_a_client_that_connects_again_and_again_adds_no_copies() {
    let mut stage = Stage::new(1);
    stage.brokers[0].holds_view = true;
    let count = 100;
    for attempt in 1..=10 {
        let stream = Stream { broker: 0, session: stage.next_id() };
        let open = Open { attempt, ..Default::default() };
        stage.brokers[0].core.handle(stage.now, Input::Open(stream.session, open));
        for number in 0..count {
            let (join, standing) = (Ok(candidate_in(&format!("g{number}"), "a")), Some(Standing::Leading));
            stage.brokers[0]
                .core
                .handle(stage.now, Input::Command(stream.session, Command::Join { number, join, standing }));
        }
    }
    assert_eq!(stage.brokers[0].core.stats().candidacies, count as usize);
}

#[test]
fn g6_a_full_broker_sends_the_next_client_away_only_when_the_last_has_been_adopted() {
    // With this lease, 500 candidacies may be on their way.
    let (lease, each) = (Duration::from_millis(250), 300);
    let mut stage = Stage::with_room(2, 1000);
    let horizons = Horizons::for_outage(LEASE);
    let peer = Record { name: 1, horizon: horizons.base, registered: 1, stamp: 1, is_fenced: false };
    let beaten = owner::Event::Beaten { sent: stage.now, stamp: 2 };
    for event in [owner::Event::Registered(horizons), beaten, owner::Event::Read(vec![peer])] {
        stage.report(0, Event::Owner(event));
    }
    let [a, b] = ["a", "b"].map(|name| {
        let stream = stage.open_with(0, Open { lease: Some(lease), ..Default::default() });
        send_many(&mut stage, stream, name, each, None);
        stage.heard(stream);
        stream
    });
    stage.input(0, Input::Leave);
    stage.renew(a);
    stage.renew(b);
    assert_eq!([stage.heard(a), stage.heard(b)], ["renewed 250ms, closed Unavailable", "renewed 250ms"]);

    let moved = stage.open(1, 1);
    send_many(&mut stage, moved, "a", each, Some(Standing::Leading));
    assert_eq!(stage.heard(b), "closed Unavailable");
}
