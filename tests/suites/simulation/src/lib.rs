//! Runs the real broker core and the real client session under faults, on a virtual clock. A seed decides everything.

mod agenda;
mod audit;
mod brokers;
mod checkpoints;
mod clients;
mod dice;
mod drains;
mod faults;
mod history;
mod network;
mod observers;
mod plan;
mod seats;
mod sets;
mod store;
pub mod transcripts;
mod work;
mod workload;
mod world;

// The broker's own source, compiled here so that it is optimised with the simulation and without the whole server.
#[path = "../../../../server/src/wire/mod.rs"]
pub mod wire;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// How often each kind of thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// Runs one seed, and says what went wrong. With a `trace`, it writes down each step.
pub fn run(seed: u64, tally: &mut Tally, trace: Option<&mut String>) -> Result<(), String> {
    catch_unwind(AssertUnwindSafe(|| world::World::new(seed, tally, trace).run())).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panic: {}", text.unwrap_or_default()))
    })
}
