//! The recent runs of `tenure run --once`, as the group's checkpoint holds them.
//!
//! After a heading, each line has a run's key, its exit status, the time at which it ended and its id, with tabs between
//! them. The latest run is last.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

/// With the two limits below, this many runs always fit a checkpoint.
const RUNS_KEPT: usize = 32;
/// A longer key is kept as its hash.
const KEY_BYTES: usize = 48;
/// A longer id is cut short.
const ID_BYTES: usize = 60;
const HEADING: &str = "tenure run --once 1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub status: u8,
    pub ended: SystemTime,
    pub id: String,
}

#[derive(Debug, Default)]
pub struct Ledger(Vec<(String, Run)>);

impl Ledger {
    /// Returns `None` for a checkpoint of any other use.
    pub fn parse(checkpoint: &str) -> Option<Self> {
        let mut lines = checkpoint.split('\n');
        lines.next().filter(|heading| *heading == HEADING)?;
        let run = |line: &str| {
            let [key, status, ended, id] = Vec::from_iter(line.split('\t')).try_into().ok()?;
            let ended = UNIX_EPOCH.checked_add(Duration::from_secs(ended.parse().ok()?))?;
            Some((key.to_owned(), Run { status: status.parse().ok()?, ended, id: id.into() }))
        };
        lines.map(run).collect::<Option<_>>().map(Self)
    }

    pub fn find(&self, key: &str) -> Option<&Run> {
        let key = short_key(key);
        self.0.iter().find(|(known, _)| *known == key).map(|(_, run)| run)
    }

    pub fn add(&mut self, key: &str, mut run: Run) {
        let key = short_key(key);
        while run.id.len() > ID_BYTES {
            run.id.pop();
        }
        self.0.retain(|(known, _)| *known != key);
        self.0.push((key, run));
        self.0.drain(..self.0.len().saturating_sub(RUNS_KEPT));
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HEADING)?;
        self.0.iter().try_for_each(|(key, Run { status, ended, id })| {
            write!(f, "\n{key}\t{status}\t{}\t{id}", ended.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
        })
    }
}

fn short_key(key: &str) -> String {
    if key.len() <= KEY_BYTES { key.into() } else { hex::encode(&Sha256::digest(key)[..KEY_BYTES / 2]) }
}

/// Checks the value of `--once`. An empty key mostly comes of an unset variable, and would make all runs one.
pub fn key(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("the key is empty"),
        _ if text.contains(char::is_control) => Err("the key has a control character"),
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_runs_fit_a_checkpoint_at_their_largest() {
        let key = |index: usize| format!("{index:0>255}");
        let run = Run { status: 255, ended: UNIX_EPOCH + Duration::from_secs(9_999_999_999), id: "é".repeat(127) };
        let mut ledger = Ledger::default();
        (0..=RUNS_KEPT).for_each(|index| ledger.add(&key(index), run.clone()));
        let text = ledger.to_string();
        assert!(text.len() <= tenure_core::limits::CHECKPOINT_BYTES);
        let ledger = Ledger::parse(&text).unwrap();
        assert_eq!(ledger.find(&key(0)), None);
        assert!((1..=RUNS_KEPT).all(|index| ledger.find(&key(index)).is_some_and(|it| it.ended == run.ended)));
    }

    #[test]
    fn other_values_are_not_taken_for_a_ledger() {
        for value in ["", "1200", "tenure run --once 2", "tenure run --once 1\nkey"] {
            assert!(Ledger::parse(value).is_none(), "{value:?}");
        }
    }
}
