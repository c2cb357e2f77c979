//! A client that will not wait takes `waiting` for "another leads".

use std::time::Duration;

use tenure_core::api::Join;

use crate::{script::*, stage::*};

#[test]
fn the_waiter_for_which_a_head_steps_aside_is_not_told_to_wait() {
    let mut stage = Stage::new(2);
    stage.brokers[0].holds_view = true;
    let (a, b) = (stage.join(0, candidate("a")), stage.join(1, Join { priority: 1, ..candidate("b") }));
    assert_eq!(stage.heard(b), "");
    stage.release(0);
    assert_eq!([stage.heard(a), stage.heard(b)], ["waiting", "elected 2"]);
}

#[test]
fn a_waiter_that_outranks_a_new_leader_on_another_broker_is_told_to_wait_a_little_later() {
    let mut stage = Stage::new(2);
    let (a, b) = (stage.join(0, candidate("a")), stage.join(1, Join { priority: 1, ..candidate("b") }));
    stage.wait(Duration::from_millis(500));
    assert_eq!([stage.heard(a), stage.heard(b)], ["elected 1", "waiting"]);
}
