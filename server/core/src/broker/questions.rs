//! What the code around the core may ask of it.

use std::time::Duration;

use super::{Broker, Identity, Stats};
use crate::{Invariant, Refusal, Time, entries::Collection, mirror::waiting_for_store};

impl Broker {
    /// The cluster's identity, unless the caller has `pinned` another cluster id.
    pub fn identity(&self, pinned: Option<&str>) -> Result<Identity, Refusal> {
        let (cluster, max_lease) =
            self.continuity.cluster().zip(self.leases.max_lease()).ok_or_else(waiting_for_store)?;
        match pinned.filter(|pinned| *pinned != cluster.id) {
            Some(pinned) => Err(Refusal::other_cluster(&cluster.id, pinned)),
            None => Ok(Identity { cluster_id: cluster.id.clone(), max_lease }),
        }
    }

    /// Whether a session with the default lease would be accepted.
    pub fn readiness(&self) -> Result<(), Refusal> {
        self.can_promise(self.leases.default_lease())
    }

    /// Fails if this broker is leaving or cannot see its store, so that observers should try another broker.
    pub fn sight(&self) -> Result<(), Refusal> {
        if self.leases.is_leaving() { Err(Refusal::shutting_down()) } else { self.mirror.require_live() }
    }

    pub(super) fn can_promise(&self, lease: Duration) -> Result<(), Refusal> {
        let now = self.effects.now();
        self.leases.can_promise(
            lease,
            self.mirror.require_live().and_then(|()| self.continuity.check_serving(now)),
            now,
        )
    }

    /// The shortest lease among the sessions that have candidacies.
    pub fn shortest_lease(&self) -> Option<Duration> {
        self.leases.shortest_lease()
    }

    /// Whether any stream is still open.
    pub fn has_clients(&self) -> bool {
        self.leases.has_clients()
    }

    pub fn stats(&self) -> Stats {
        let proof = self.leases.proof();
        Stats {
            sessions: self.leases.len(),
            candidacies: self.candidacies.len(),
            groups: self.mirror.len(),
            checkpoints: self.mirror.entries(Collection::Checkpoints).len(),
            leaderless_groups: self.history.leaderless_groups(self.effects.now()),
            stopping_leaders: self.candidacies.stopping_leaders(),
            lease_expiries: self.candidacies.lease_expiries(),
            writes_in_flight: self.candidacies.writes_in_flight() + self.queries.writes_in_flight(),
            history: self.history.stats(),
            requests: self.history.open_questions() + self.checkpoints.open_calls() + self.queries.len(),
            proof_margin: (proof != Time::MAX).then(|| proof.saturating_sub(self.effects.now())),
        }
    }

    /// Checks every part's bookkeeping. It reads all state, so it is for tests.
    pub fn check_invariants(&self) -> Invariant {
        self.mirror.check()?;
        self.continuity.check()?;
        self.leases.check()?;
        self.candidacies.check(&self.mirror, &self.leases)?;
        self.sets.check(&self.candidacies)?;
        self.checkpoints.check(&self.mirror)?;
        self.history.check(&self.mirror)?;
        self.queries.check(&self.mirror)
    }
}
