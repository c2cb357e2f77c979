//! One line of a history.

use serde::Deserialize;

/// An instant on the history's one clock, or a length of time.
pub type Nanos = u64;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Record {
    pub at: Nanos,
    pub who: Option<String>,
    pub group: Option<String>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Start {
        prompt: Nanos,
        stale: Option<Nanos>,
    },
    Join {
        #[serde(default)]
        priority: i32,
        #[serde(default)]
        selector: bool,
        #[serde(default)]
        spread: bool,
        #[serde(default)]
        single: bool,
        #[serde(default)]
        margin: Nanos,
    },
    Waiting,
    Bids,
    Elected {
        token: u64,
    },
    Acts {
        token: u64,
    },
    Works {
        token: u64,
    },
    Lost {
        token: u64,
        reason: String,
    },
    Saved {
        token: u64,
        sequence: u64,
        since: Nanos,
    },
    Restored {
        token: u64,
        /// The token and the sequence number of the save that it found.
        found: Option<(u64, u64)>,
        since: Nanos,
    },
    Forgot,
    Left,
    Observe,
    Observed {
        state: State,
        #[serde(default)]
        token: u64,
    },
    Exit,
    Fault {
        until: Nanos,
        kind: Option<FaultKind>,
    },
    End {
        leftovers: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Led,
    Vacant,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultKind {
    /// A broker is lost, and its clients can reach another.
    Broker,
    /// The process is frozen.
    Pause,
}
