//! What the store lets this broker promise.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    Time,
    effects::Effects,
    owner::{self, Horizons},
    store::Op,
};

/// It starts anew whenever the store gives up this broker's nodes.
#[derive(Default)]
pub struct Backing {
    /// The longest lease that the store can back, once it takes writes.
    pub max_lease: Option<Duration>,
    /// No node with the base horizon can expire by itself before this time.
    pub proof: Time,
    /// It is `None` on a store that no other broker can clear.
    owner: Option<Owner>,
}

struct Owner {
    horizons: Horizons,
    /// When the last heartbeat that succeeded was sent.
    beaten_at: Option<Time>,
    /// The same as [`Backing::proof`], for each longer horizon that is in use.
    proofs: BTreeMap<Duration, Time>,
}

impl Backing {
    pub fn register(&mut self, horizons: Horizons) {
        self.owner = Some(Owner { horizons, beaten_at: None, proofs: BTreeMap::new() });
    }

    /// Whether clients can move to other brokers of this store.
    pub fn is_shared(&self) -> bool {
        self.owner.is_some()
    }

    pub fn take_beat(&mut self, sent: Time) {
        self.owner.iter_mut().for_each(|owner| owner.beaten_at = Some(sent));
    }

    pub fn take_longer_proof(&mut self, horizon: Duration, until: Time) {
        self.owner.iter_mut().for_each(|owner| _ = owner.proofs.insert(horizon, until));
    }

    /// Readies the store for the nodes of a session with this lease. Returns the horizon for their writes.
    pub fn prepare(&mut self, lease: Duration, effects: &mut Effects) -> Option<Duration> {
        let owner = self.owner.as_mut()?;
        let horizon = Some(owner.horizons.of(lease)).filter(|horizon| *horizon != owner.horizons.base)?;
        owner.proofs.entry(horizon).or_insert_with(|| {
            effects.submit(Op::Owner(owner::Op::Prepare(horizon)));
            effects.now() + lease * 26 / 25
        });
        Some(horizon)
    }

    /// The time until which the nodes of a session with this lease are certain to stay.
    pub fn proved_until(&self, lease: Duration) -> Time {
        let Some(Owner { horizons, beaten_at, proofs }) = &self.owner else { return self.proof };
        let horizon = horizons.of(lease);
        // A horizon that is not in use has no nodes that could expire.
        let unexpired = if horizon == horizons.base { self.proof } else { *proofs.get(&horizon).unwrap_or(&Time::MAX) };
        unexpired.min(beaten_at.map_or(Time::ZERO, |sent| sent + horizon))
    }
}
