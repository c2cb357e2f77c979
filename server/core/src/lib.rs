//! Tenure's election logic, without I/O.
//!
//! Requests, store events and the time go into a [`Broker`]; store operations and notices come out. That type only
//! routes them between the parts below. Each part owns its state, and uses only parts that are listed before it:
//!
//! | Part | Owns |
//! |---|---|
//! | `effects`, `syncs` | what the parts want done: store operations, notices and timers |
//! | `mirror` | the copy of the store's nodes, and whether that copy is current |
//! | `continuity` | the cluster's record, and the wait after a store has lost data |
//! | `fencing` | this broker's heartbeats, and the clearing of dead brokers' nodes |
//! | `leases` | sessions, the promises made to them, and the proof that backs those |
//! | `placement` | the nodes of one candidacy, and the next write that they need |
//! | `candidacies` | this broker's candidacies, and what their clients are told |
//! | `election` | who is granted, who steps aside and who is asked to stop |
//! | `sets` | which members of a set stand for which shards or slots |
//! | `queries` | lookups, transfers, evictions and observers |
//! | `history` | the record of past terms, and which groups are left without a leader |
//! | `checkpoints` | the saves and reads of checkpoints |
//!
//! `docs/architecture.md` has the glossary.

pub mod api;
mod broker;
mod candidacies;
pub mod checkpoints;
pub mod cluster;
mod continuity;
mod effects;
mod election;
pub mod entries;
mod fencing;
pub mod history;
mod leases;
pub mod limits;
mod mirror;
pub mod names;
pub mod owner;
mod placement;
mod queries;
mod refusal;
mod sets;
pub mod store;
mod syncs;
pub mod tree;

pub use broker::{Broker, Identity, Settings, Stats};
pub use refusal::{Code, Refusal};

/// A reading of a monotonic clock that counts suspend, as the time since its arbitrary origin.
pub type Time = std::time::Duration;

/// The outcome of checking a part's invariant. The error says what is broken.
pub type Invariant = Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Invariant {
    if holds { Ok(()) } else { Err(rule) }
}
