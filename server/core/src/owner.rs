//! The part of the store boundary through which brokers replace each other's leaders.
//!
//! On a store that several brokers share, each node belongs to an *owner*: one broker, from one
//! [`Event::Registered`] until the next [`Lost`](crate::store::Event::Lost). The store keeps a record of each owner,
//! and promises this:
//!
//! - Each operation is answered once, however long the store is away, unless `Lost` comes first. Operations that arrive
//!   between `Lost` and the next `Registered` are dropped. They do not depend on the view.
//! - A heartbeat gives its record a new *stamp*. A heartbeat that is sent after another has been answered has the higher
//!   stamp, whichever brokers send the two. An answered heartbeat is as durable as a node.
//! - Once an owner is *fenced*, none of its heartbeats succeeds and none of its writes makes a node. Its broker gets
//!   `Lost`.
//! - Each node has the horizon of the write that made it.

use std::time::Duration;

use crate::Time;

/// A random number, so that no name is used twice.
pub type OwnerName = u64;
pub type Stamp = u64;

/// The store outage that ends no term on the default lease, unless the operator chooses another.
pub const DEFAULT_OUTAGE: Duration = Duration::from_secs(5);
const SECOND: Duration = Duration::from_secs(1);

/// How long after its owner's last heartbeat a node may be deleted by another broker. No promise goes beyond that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Horizons {
    /// The horizon of all leases that fit into it. No node has a shorter one.
    pub base: Duration,
    /// The least by which the base horizon exceeds a lease that it serves.
    slack: Duration,
    /// The time between two heartbeats.
    pub period: Duration,
}

impl Horizons {
    pub fn for_outage(outage: Duration) -> Self {
        // Besides the outage, the horizon must hold a stop margin, one heartbeat and a reconnection.
        let room = (outage * 3 / 2).min(SECOND + outage / 5).min(2 * SECOND);
        let base = Duration::from_millis((outage + room).max(SECOND * 3 / 5).as_millis() as u64);
        Self { base, slack: (base / 2).min(SECOND), period: (base / 8).min(SECOND / 5) }
    }

    /// The horizon for the nodes of a session with this lease. Longer ones are whole seconds, because a store may need
    /// a connection for each.
    pub fn of(self, lease: Duration) -> Duration {
        if lease + self.slack <= self.base {
            return self.base;
        }
        Duration::from_secs(lease.as_nanos().div_ceil(SECOND.as_nanos()) as u64) + SECOND
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub name: OwnerName,
    /// The owner's base horizon.
    pub horizon: Duration,
    /// The stamp of its registration, which is ordered like that of a heartbeat.
    pub registered: Stamp,
    /// The stamp of its last heartbeat, or of its registration. A fence does not change it.
    pub stamp: Stamp,
    pub is_fenced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A heartbeat, with the time at which it is sent.
    Beat(Time),
    /// Reads the other owners' records in the order of the *ring*: by name, beginning after this broker's own and
    /// wrapping around. Unless `all` are wanted, it reads only the first.
    Read { all: bool },
    /// Announces writes with this horizon, which is above the base. From now on, their nodes cannot expire for 104% of
    /// any lease that has this horizon. [`Event::Proof`] follows.
    Prepare(Duration),
    /// Fences the owner if its record still has this stamp, or finds it fenced with that stamp. It then deletes the
    /// owner's nodes whose horizon is `up_to` at most, and at last the record, once no node is left.
    Clear { name: OwnerName, stamp: Stamp, up_to: Duration },
}

/// What has come of [`Op::Clear`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// The record is gone.
    Done,
    /// The owner is fenced, and this is the shortest horizon that its remaining nodes may have.
    Until(Duration),
    /// The record has another stamp, or the store has refused.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// This broker has a new record. This event comes just before each `Ready`. A store that only one broker uses never
    /// sends it, and is sent none of the operations here.
    Registered(Horizons),
    /// The answer repeats the heartbeat's time. One that was sent just before `Lost` was read may be answered after
    /// `Registered`, and must not pass for a later one.
    Beaten {
        sent: Time,
        stamp: Stamp,
    },
    Read(Vec<Record>),
    /// No node with this horizon, which is above the base, can expire by itself before this time.
    Proof {
        horizon: Duration,
        until: Time,
    },
    Cleared(OwnerName, Clearance),
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits;

    /// G5
    #[test]
    fn a_horizon_holds_its_lease_and_ends_soon_after_it() {
        for outage in [0, 100, 250, 1000, 2000, 5000, 29_000].map(Duration::from_millis) {
            let horizons = Horizons::for_outage(outage);
            for lease in (limits::LEAST_LEASE.as_millis() as u64..=30_000).step_by(50).map(Duration::from_millis) {
                let horizon = horizons.of(lease);
                assert!(horizon >= (lease + 4 * horizons.period).max(horizons.base), "{outage:?} {lease:?}");
                assert!(horizon <= lease.max(outage) + 2 * SECOND, "{outage:?} {lease:?}");
            }
        }
    }
}
