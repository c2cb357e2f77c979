//! What a broker tells its operators: logs and metrics.

mod metrics;

use std::{sync::Mutex, time::Duration};

use tenure_core::{
    Refusal, Time,
    api::{TermChange, TermRecord},
    history::{Ending, Report},
};
use tracing::{info, warn};

pub use self::metrics::{Metrics, StoreTimer};
use crate::clock;

/// A trouble that repeats is logged at most once in this time.
const LOG_PAUSE: Duration = Duration::from_secs(10);

/// When a repeating trouble may be logged again.
#[derive(Default)]
struct Throttle(Mutex<Time>);

impl Throttle {
    fn allows(&self) -> bool {
        let (now, mut next) = (clock::now(), self.0.lock().expect("nothing panics under this lock"));
        let is_due = *next <= now;
        if is_due {
            *next = now + LOG_PAUSE;
        }
        is_due
    }
}

pub struct Telemetry {
    /// Which kind of store the broker uses.
    pub store: &'static str,
    pub metrics: Metrics,
    refusals: Throttle,
    drops: Throttle,
    failures: Throttle,
}

impl Telemetry {
    pub fn new(store: &'static str) -> Self {
        let (refusals, drops, failures) = Default::default();
        Self { store, metrics: Metrics::new(), refusals, drops, failures }
    }

    pub fn record(&self, record: TermRecord) {
        log(&record);
        self.metrics.count(record.change);
    }

    pub fn record_refusal(&self, refusal: &Refusal) {
        self.metrics.count_refusal();
        if self.refusals.allows() {
            warn!(cause = refusal.message, "refusing candidates for now");
        }
    }

    pub fn report(&self, report: Report) {
        match report {
            Report::Lost { group, id, token } => {
                self.metrics.count_lost_term();
                warn!(group = group.as_str(), id = &*id, token, reason = Ending::BrokerLost.name(), "lost");
            }
            Report::Succeeded { group, id, token, predecessor, ending, gap } => {
                let (group, id, predecessor, gap_ms) = (group.as_str(), &*id, &*predecessor, gap.as_millis() as u64);
                info!(
                    group,
                    id,
                    token,
                    predecessor,
                    reason = ending.name(),
                    gap_ms,
                    "succeeded another broker's leader"
                );
            }
            Report::Leaderless { group, cause } => {
                warn!(group = group.as_str(), cause = cause.name(), "a group is left without a leader");
            }
            Report::Dropped if self.drops.allows() => warn!("dropping history, since too much waits to be written"),
            Report::Failed(cause) if self.failures.allows() => warn!(cause, "cannot keep history"),
            Report::Dropped | Report::Failed(_) => {}
        }
    }
}

pub fn log_readiness(readiness: &Result<(), Refusal>) {
    match readiness {
        Ok(()) => info!("serving"),
        Err(refusal) => warn!(cause = refusal.message, "not serving"),
    }
}

/// Users' text goes in as `str` fields, which both formats quote and escape.
fn log(TermRecord { group, id, token, change, follows_another, .. }: &TermRecord) {
    let (group, id) = (group.as_str(), id.as_str());
    match change {
        TermChange::Elected { handover } => {
            let unexplained = if *follows_another { "handover" } else { "vacant" };
            info!(group, id, token, reason = handover.map_or(unexplained, |(reason, _)| reason.name()), "elected");
        }
        TermChange::Ended(reason) => info!(group, id, token, reason = reason.name(), "lost"),
        TermChange::Stopping(reason) => info!(group, id, token, reason = reason.name(), "asked to stop"),
        TermChange::Adopted => info!(group, id, token, "adopted a leader"),
        TermChange::Moved => info!(group, id, token, "a leader moved to a newer stream"),
    }
}
