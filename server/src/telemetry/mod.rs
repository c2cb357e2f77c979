//! What a broker tells its operators: logs, metrics and the timeline of terms.

mod metrics;
mod timeline;

use tenure_core::api::{TermChange, TermRecord};
use tracing::info;

pub use self::{
    metrics::{Metrics, StoreTimer},
    timeline::{Term, Timeline},
};

pub struct Telemetry {
    /// Which kind of store the broker uses.
    pub store: &'static str,
    pub metrics: Metrics,
    pub timeline: Timeline,
}

impl Telemetry {
    pub fn new(store: &'static str) -> Self {
        Self { store, metrics: Metrics::new(), timeline: Timeline::default() }
    }

    pub fn record(&self, record: TermRecord) {
        log(&record);
        self.metrics.count(record.change);
        self.timeline.add(record);
    }
}

/// Users' text goes in as `str` fields, which both formats quote and escape.
fn log(TermRecord { group, id, token, change }: &TermRecord) {
    let (group, id) = (group.as_str(), id.as_str());
    match change {
        TermChange::Elected { handover } => {
            info!(group, id, token, reason = handover.map_or("vacant", |(reason, _)| reason.name()), "elected");
        }
        TermChange::Ended(reason) => info!(group, id, token, reason = reason.name(), "lost"),
        TermChange::Adopted => info!(group, id, token, "adopted a leader"),
        TermChange::Moved => info!(group, id, token, "a leader moved to a newer stream"),
    }
}
