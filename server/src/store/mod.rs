//! The stores. `tenure_core::store` says what each of them promises.

mod cluster;
pub mod embedded;
pub mod options;
pub mod postgres;
pub mod zookeeper;

use tenure_core::store::{Event, Op};
use tokio::sync::mpsc;

pub use self::cluster::LONGEST_WAIT_MS;

/// How each store's error says that it has not been made. The remedy depends on the command.
pub const NO_STORE: &str = "there is no store";

/// A store's events, in batches. An error is a fault that waiting cannot cure.
pub type Events = mpsc::UnboundedReceiver<anyhow::Result<Vec<Event>>>;

pub trait Store: Send {
    /// Starts the operations. It does not wait for them.
    fn submit(&mut self, ops: Vec<Op>) -> anyhow::Result<()>;

    /// Called before a clean exit, with whether any candidacy may still be under a promise.
    fn close(&mut self, has_promises: bool) -> anyhow::Result<()>;
}

#[derive(Clone)]
struct Reporter(mpsc::UnboundedSender<anyhow::Result<Vec<Event>>>);

impl Reporter {
    fn new() -> (Self, Events) {
        let (sender, events) = mpsc::unbounded_channel();
        (Self(sender), events)
    }

    /// Nobody listens once the broker is stopping, and nobody needs to.
    fn report(&self, events: Vec<Event>) {
        if !events.is_empty() {
            drop(self.0.send(Ok(events)));
        }
    }

    fn fail(&self, error: anyhow::Error) {
        drop(self.0.send(Err(error)));
    }
}
