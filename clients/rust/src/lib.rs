//! Leader election with leases and fencing tokens, through a Tenure broker.
//!
//! ```no_run
//! # async fn example() -> tenure_client::Result<()> {
//! let client = tenure_client::Client::builder().build()?;
//! let term = client.lead("billing").await?;
//! println!("leading with token {}", term.token());
//! term.stopped().await;
//! term.release().await;
//! # Ok(()) }
//! ```
//!
//! A [`Term`] is held until you release it. A [`Latch`] stays in its group and answers "do I lead?". A [`Selector`]
//! runs a task in each term, and a [`Spread`] does so for a fair share of many groups.
//!
//! The async methods need a Tokio runtime. Leases are renewed on a thread of this crate's own, which all clients of a
//! process share, so blocking that runtime costs no term.

#![warn(missing_docs)]

// These parts decide, and do no I/O.
#[allow(missing_docs)]
mod link;
mod outbox;
#[allow(missing_docs)]
mod seats;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod session;
#[cfg(test)]
mod stories;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod watch;

// These parts talk to the brokers.
mod brokers;
mod channel;
mod connection;
mod lookups;

// These parts are the API.
mod candidate;
mod checkpoint;
mod client;
mod error;
mod event;
mod latch;
mod observer;
mod options;
mod patience;
mod selector;
mod spread;
mod term;

pub use candidate::Candidate;
pub use channel::{Channel, Stub};
pub use client::Client;
pub use error::{Error, Result};
pub use event::{Event, Events};
pub use latch::Latch;
pub use observer::{Observation, Observer, Overview};
pub use options::Builder;
pub use proto::{Checkpoint, Group, Participant, Reason};
pub use selector::{Repeat, Selector};
pub use spread::Spread;
pub use tenure_contract::{clock, proto};
pub use term::{Candidacy, Term};
pub use tonic::Code;
