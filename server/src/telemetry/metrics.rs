//! Prometheus metrics. No label holds users' text, so the number of series is fixed.

use std::collections::HashMap;

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tenure_core::{
    Stats, Time,
    api::{Reason, TermChange},
    store::{Event, Op, OpId},
};

use crate::clock;

type Label = [(&'static str, &'static str); 1];
type Histograms = Family<Label, Histogram>;

pub struct Metrics {
    terms_begun: Counter,
    terms_adopted: Counter,
    terms_lost: Counter,
    refusals: Counter,
    terms_ended: Family<Label, Counter>,
    handovers: Histograms,
    store_latency: Histograms,
}

fn by_reason(reason: Reason) -> Label {
    [("reason", reason.name())]
}

impl Metrics {
    pub(super) fn new() -> Self {
        // From 100 µs to 26 s.
        let histograms = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 10)));
        let (terms_ended, handovers) = (Family::default(), histograms());
        // A series that appears with its first event would hide that event from `increase()`.
        for reason in Reason::ALL {
            drop(terms_ended.get_or_create(&by_reason(reason)));
            drop(handovers.get_or_create(&by_reason(reason)));
        }
        Self {
            terms_begun: Counter::default(),
            terms_adopted: Counter::default(),
            terms_lost: Counter::default(),
            refusals: Counter::default(),
            terms_ended,
            handovers,
            store_latency: histograms(),
        }
    }

    pub(super) fn count(&self, change: TermChange) {
        match change {
            TermChange::Elected { handover } => {
                self.terms_begun.inc();
                if let Some((reason, took)) = handover {
                    self.handovers.get_or_create(&by_reason(reason)).observe(took.as_secs_f64());
                }
            }
            TermChange::Adopted => _ = self.terms_adopted.inc(),
            TermChange::Ended(reason) => _ = self.terms_ended.get_or_create(&by_reason(reason)).inc(),
            TermChange::Moved | TermChange::Stopping(_) => {}
        }
    }

    pub(super) fn count_lost_term(&self) {
        self.terms_lost.inc();
    }

    pub(super) fn count_refusal(&self) {
        self.refusals.inc();
    }

    /// The OpenMetrics text.
    pub fn encode(&self, stats: Stats, is_serving: bool) -> String {
        let mut registry = Registry::with_prefix("tenure");
        let mut gauge = |name, help, value: f64| registry.register(name, help, ConstGauge::new(value));
        gauge("serving", "Whether new sessions are accepted", is_serving.into());
        gauge("sessions", "Sessions, also those whose stream has ended within their lease", stats.sessions as f64);
        gauge("candidacies", "Candidacies on this broker", stats.candidacies as f64);
        gauge("checkpoints", "Checkpoints in the store", stats.checkpoints as f64);
        gauge("groups", "Groups that this broker mirrors", stats.groups as f64);
        gauge(
            "leaderless_groups",
            "Groups whose last leader failed and that have no candidate, or whose head is here and does not lead",
            stats.leaderless_groups as f64,
        );
        gauge("stopping_leaders", "Leaders here that are asked to stop and waited for", stats.stopping_leaders as f64);
        gauge("store_writes_in_flight", "Writes that the store has yet to answer", stats.writes_in_flight as f64);
        gauge("history_unwritten", "Terms whose changes have yet to reach the store", stats.history.unwritten as f64);
        gauge("history_failing", "Whether the store refuses history", stats.history.is_failing.into());
        if let Some(margin) = stats.proof_margin {
            gauge("safe_until_margin_seconds", "How far ahead leases can be promised", margin.as_secs_f64());
        }
        registry.register(
            "lease_expiries",
            "Sessions that lost their candidacies to the lease",
            ConstCounter::new(stats.lease_expiries),
        );
        registry.register(
            "history_dropped",
            "Changes of terms that history lacks",
            ConstCounter::new(stats.history.dropped),
        );
        registry.register(
            "terms_lost_with_broker",
            "Other brokers' terms that this broker has ended",
            self.terms_lost.clone(),
        );
        registry.register("temporary_refusals", "Joins refused for load or the store's state", self.refusals.clone());
        registry.register("terms_begun", "Elections on this broker", self.terms_begun.clone());
        registry.register("terms_adopted", "Terms that came from an earlier stream", self.terms_adopted.clone());
        registry.register("terms_ended", "Terms that ended on this broker", self.terms_ended.clone());
        registry.register(
            "handover_seconds",
            "From a term's end, or the request to stop, to the next grant on this broker",
            self.handovers.clone(),
        );
        registry.register(
            "store_latency_seconds",
            "From handing an operation to the store to its answer",
            self.store_latency.clone(),
        );
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a string grows");
        page
    }
}

/// Times the store's syncs and reads, and the first write of each batch.
pub struct StoreTimer {
    latency: Histograms,
    started: HashMap<OpId, (&'static str, Time)>,
}

impl StoreTimer {
    pub fn new(metrics: &Metrics) -> Self {
        Self { latency: metrics.store_latency.clone(), started: HashMap::new() }
    }

    pub fn start(&mut self, ops: &[Op]) {
        let write = ops.iter().find_map(|op| if let Op::Write(write) = op { Some((write.id, "write")) } else { None });
        let lookups = ops.iter().filter_map(|op| match op {
            Op::Sync { id, .. } => Some((*id, "sync")),
            Op::Read { id, .. } => Some((*id, "read")),
            _ => None,
        });
        self.started.extend(write.into_iter().chain(lookups).map(|(id, kind)| (id, (kind, clock::now()))));
    }

    pub fn stop(&mut self, events: &[Event]) {
        for event in events {
            match event {
                Event::Written { id, .. } | Event::Synced { id } | Event::Read { id, .. } => {
                    if let Some((kind, since)) = self.started.remove(id) {
                        self.latency
                            .get_or_create(&[("operation", kind)])
                            .observe((clock::now() - since).as_secs_f64());
                    }
                }
                // The lookups of a lost view are never answered.
                Event::ViewLive => self.started.retain(|_, (kind, _)| *kind == "write"),
                _ => {}
            }
        }
    }
}
