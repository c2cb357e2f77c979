//! Judges a recorded history against the guarantees G1 to G10. The README describes the records and the verdicts.

mod checkpoints;
mod faults;
mod history;
mod liveness;
mod order;
mod record;
mod safety;

pub use history::History;
pub use record::{Event, FaultKind, Nanos, Record, State};

/// A broken guarantee, with the evidence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("G1 TwoLeaders: {0}")]
    TwoLeaders(String),
    #[error("G2 TokenDidNotRise: {0}")]
    TokenDidNotRise(String),
    #[error("G3 ToldOutOfOrder: {0}")]
    ToldOutOfOrder(String),
    #[error("G4 Overtaken: {0}")]
    Overtaken(String),
    #[error("G5 Stalled: {0}")]
    Stalled(String),
    #[error("G6 TermDisturbed: {0}")]
    TermDisturbed(String),
    #[error("G7 ObserverMisled: {0}")]
    ObserverMisled(String),
    #[error("G8 LeftBehind: {0}")]
    LeftBehind(String),
    #[error("G9 WorkCutShort: {0}")]
    WorkCutShort(String),
    #[error("G10 SaveMissed: {0}")]
    SaveMissed(String),
}

/// Why a history does not pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Broken(#[from] Violation),
    #[error("cannot judge the history: {0}")]
    Unjudgeable(String),
}

/// How much a passing history showed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Summary {
    pub records: usize,
    pub groups: usize,
    pub terms: usize,
    pub faults: usize,
}

/// Checks every guarantee, the gravest first.
pub fn judge(mut history: History) -> Result<Summary, Error> {
    let run = history.close()?;
    let groups = || history.groups.values();
    groups().try_for_each(safety::one_leader)?;
    groups().try_for_each(safety::rising_tokens)?;
    groups().try_for_each(safety::time_to_stop)?;
    groups().try_for_each(|group| checkpoints::fenced(group, &history.losses))?;
    groups().try_for_each(order::told_in_order)?;
    for group in groups() {
        let faults = history.faults.touching(group);
        order::fair_queue(group, &faults, &run)?;
        liveness::progress(group, &faults, &run)?;
        liveness::disposable_brokers(group, &faults, &run)?;
        liveness::fresh_observers(group, &faults, &run)?;
    }
    safety::nothing_left(&run)?;
    let terms = groups().map(|group| group.terms.len()).sum();
    Ok(Summary { records: history.records, groups: history.groups.len(), terms, faults: history.faults.count() })
}
