//! The servers' tick, on which the proof depends, and the timeouts that go with it.

use std::time::Duration;

use anyhow::ensure;
use tenure_core::{limits, owner::Horizons};

use super::config::Config;

/// ZooKeeper's usual `tickTime`. Only `--zookeeper-tick` makes the broker count on a shorter one.
pub const USUAL_TICK: Duration = Duration::from_secs(2);
const USUAL_SESSION: Duration = Duration::from_secs(15);
/// The longest lease without `--zookeeper-session`. It needs about the longest session that default servers grant.
const LONGEST_LEASE: Duration = Duration::from_secs(30);
const LEAST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// At least the servers' `tickTime`.
    pub tick: Duration,
    /// The longest session timeout that the servers are known to grant.
    pub longest: Duration,
    outage: Duration,
    /// The timeout of all sessions, if the operator has chosen one.
    chosen: Option<Duration>,
}

impl Timing {
    /// The timing before any server has been asked.
    pub fn assumed(config: &Config) -> Self {
        Self::measured(config, config.tick.unwrap_or(USUAL_TICK), Duration::MAX)
    }

    pub fn measured(config: &Config, tick: Duration, longest: Duration) -> Self {
        Self { tick, longest, outage: config.tolerated_outage(), chosen: config.session }
    }

    pub fn horizons(self) -> Horizons {
        Horizons::for_outage(self.outage)
    }

    /// The timeout to ask for, unless a session is for nodes with a longer horizon than the base.
    pub fn session(self) -> Duration {
        self.session_for(self.horizons().base)
    }

    /// The timeout to ask for, so that the proof reaches as far as this horizon. It is no longer than that needs,
    /// because a Curator candidate waits for the session when no broker is left to clear its nodes.
    pub fn session_for(self, horizon: Duration) -> Duration {
        // Both are the inverse of `max_lease`.
        let growth = self.tick.saturating_sub(USUAL_TICK).as_secs_f64() * 2.0 * 15.0 / 14.0;
        let needed = Duration::from_secs_f64(((horizon + self.tick * 3) * 15 / 14).as_secs_f64().ceil());
        self.chosen.unwrap_or(needed.max(USUAL_SESSION + Duration::from_secs_f64(growth.ceil())))
    }

    /// How long a server may be silent. It is left early enough for the heartbeats and the proof to go on from another.
    pub fn patience(self) -> Duration {
        (self.outage * 3 / 5).max(LEAST_PATIENCE).min(self.session() / 5)
    }

    /// A proof is up to two ticks and a few round trips old when the next one comes.
    pub fn max_lease(self, granted: Duration) -> anyhow::Result<Duration> {
        let lease = (granted - granted / 15).saturating_sub(self.tick * 2);
        ensure!(
            lease >= limits::LEAST_LEASE,
            "a ZooKeeper session of {granted:?} covers no lease with a tick of {:?}: raise --zookeeper-session and the \
             servers' maxSessionTimeout, or set --zookeeper-tick to their tickTime",
            self.tick
        );
        Ok(lease)
    }
}

/// The session timeouts that a broker counts on, once a server has answered its request for [`Timing::session`].
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub timing: Timing,
    granted: Duration,
}

impl Timeouts {
    pub fn new(mut timing: Timing, granted: Duration) -> Self {
        if granted < timing.session() {
            timing.longest = granted;
        }
        Self { timing, granted }
    }

    /// The least that each session for nodes with this horizon must be granted.
    pub fn of(self, horizon: Duration) -> Duration {
        if horizon <= self.timing.horizons().base {
            return self.granted;
        }
        self.timing.session_for(horizon).min(self.timing.longest).max(self.granted)
    }

    pub fn max_lease(self) -> anyhow::Result<Duration> {
        match self.timing.chosen {
            Some(_) => self.timing.max_lease(self.granted),
            None => Ok(self.timing.max_lease(self.of(self.timing.horizons().of(LONGEST_LEASE)))?.min(LONGEST_LEASE)),
        }
    }

    /// How long the promises of a broker with these settings can run once it is cut off. A released broker sends no
    /// heartbeats, so only its session bounds them.
    pub fn longest_promise(self) -> Duration {
        let horizon = self.timing.horizons().of(self.max_lease().unwrap_or_default());
        horizon.min(self.of(horizon)).max(self.granted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn timeouts(tick: u32, longest: u32, outage: u32, chosen: Option<u32>) -> Timeouts {
        let chosen = chosen.map(|seconds| SECOND * seconds);
        let timing = Timing { tick: SECOND * tick, longest: SECOND * longest, outage: SECOND * outage, chosen };
        Timeouts::new(timing, timing.session().min(timing.longest))
    }

    #[test]
    fn default_servers_allow_long_leases_and_keep_a_short_session_for_the_others() {
        let usual = timeouts(2, 40, 5, None);
        assert_eq!(usual.max_lease().unwrap(), SECOND * 30);
        assert_eq!(usual.of(usual.timing.horizons().of(limits::DEFAULT_LEASE)), SECOND * 15);
        assert_eq!(timeouts(2, 15, 5, None).max_lease().unwrap(), SECOND * 10);
        assert_eq!(timeouts(2, 40, 5, Some(15)).max_lease().unwrap(), SECOND * 10);
    }

    /// G1: `Op::Prepare` promises 104% of the lease before the session exists.
    #[test]
    fn each_accepted_lease_fits_its_session_and_the_wait_after_a_restore() {
        for (tick, longest) in [(2, 40), (2, 20), (2, 8), (6, 120), (1, 600)] {
            for (outage, chosen) in [(0, None), (5, None), (25, None), (60, None), (5, Some(15)), (50, Some(60))] {
                let timeouts = timeouts(tick, longest, outage, chosen);
                let most = timeouts.max_lease().unwrap();
                for lease in (1..=100).map(|percent| most * percent / 100) {
                    let horizon = timeouts.timing.horizons().of(lease);
                    let life = super::super::proof::certain_life(timeouts.of(horizon));
                    assert!(lease * 26 / 25 + SECOND * tick * 2 <= life, "{tick} {longest} {outage} {lease:?}");
                    assert!(horizon.min(life) <= timeouts.longest_promise());
                }
            }
        }
    }
}
