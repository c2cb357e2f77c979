use std::fmt;

use super::{Handle, VERSION};
use crate::api::Reason;

/// What an operator wants of a candidacy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ask {
    /// The candidacy should lead next. Its broker deletes the request note once it leads.
    Lead(Urgency),
    /// The candidacy should stop leading. A transfer asks this when the successor is foreign, and so has no handle to
    /// name.
    Yield(Urgency),
    Evict,
    /// The handle is that of a set's member. It should stand for this shard, and then lead next. Its broker deletes the
    /// request note once it leads.
    Stand(Summons),
}

/// Why a member is to take a shard over. An eviction sorts first, so it overrides a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Summons {
    Eviction,
    Transfer(Urgency),
}

/// How long a transfer waits for the leader. A forced one sorts first, so it overrides the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// The transfer waits for the stop grace at most.
    Forced,
    /// The transfer waits for as long as the leader's work goes on.
    Patient,
}

const ASKS: [(Ask, &str); 8] = [
    (Ask::Lead(Urgency::Patient), "lead"),
    (Ask::Lead(Urgency::Forced), "force-lead"),
    (Ask::Yield(Urgency::Patient), "yield"),
    (Ask::Yield(Urgency::Forced), "force-yield"),
    (Ask::Evict, "evict"),
    (Ask::Stand(Summons::Transfer(Urgency::Patient)), "stand"),
    (Ask::Stand(Summons::Transfer(Urgency::Forced)), "force-stand"),
    (Ask::Stand(Summons::Eviction), "replace"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub ask: Ask,
    pub handle: Handle,
    /// Keeps two equal requests apart.
    pub nonce: u64,
}

/// What the store holds about a candidacy besides its node. Notes are kept outside the queue, because Curator would
/// take any child of the queue for a participant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    Request(Request),
    /// A candidacy's own note, written by the stream with this attempt.
    Own {
        handle: Handle,
        attempt: u32,
        topic: Topic,
    },
}

/// What a candidacy's own note says. A note is never changed, but replaced by one with a new name, since the mirror
/// sees only names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The note's data is this version of the published value.
    Value(u32),
    /// The candidacy's host is drained, so it leads only if nobody else can.
    Drained,
    /// The leader has been asked to stop, and is being waited for.
    Stopping(Reason),
}

impl Topic {
    pub const FIRST: Self = Self::Value(0);
    pub const LAST: Self = Self::Stopping(Reason::Refused);
}

impl Note {
    pub fn parse(name: &str) -> Option<Self> {
        let own = |handle: &str, attempt: &str, topic| {
            Some(Self::Own { handle: handle.parse().ok()?, attempt: attempt.parse().ok()?, topic })
        };
        let note = match name.split('.').collect::<Vec<_>>()[..] {
            [VERSION, "drained", handle, attempt] => own(handle, attempt, Topic::Drained)?,
            [VERSION, ask, handle, nonce] => {
                let (ask, _) = ASKS.into_iter().find(|(_, word)| *word == ask)?;
                Self::Request(Request { ask, handle: handle.parse().ok()?, nonce: nonce.parse().ok()? })
            }
            [VERSION, "value", handle, attempt, version] => own(handle, attempt, Topic::Value(version.parse().ok()?))?,
            [VERSION, "stopping", handle, attempt, reason] => {
                own(handle, attempt, Topic::Stopping(Reason::ALL.into_iter().find(|known| known.name() == reason)?))?
            }
            _ => return None,
        };
        (note.to_string() == name).then_some(note)
    }

    pub fn topic(self) -> Option<Topic> {
        match self {
            Self::Own { topic, .. } => Some(topic),
            Self::Request(_) => None,
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(Request { ask, handle, nonce }) => {
                let (_, word) = ASKS.iter().find(|(known, _)| known == ask).ok_or(fmt::Error)?;
                write!(f, "{VERSION}.{word}.{handle}.{nonce}")
            }
            Self::Own { handle, attempt, topic: Topic::Value(version) } => {
                write!(f, "{VERSION}.value.{handle}.{attempt}.{version}")
            }
            Self::Own { handle, attempt, topic: Topic::Drained } => write!(f, "{VERSION}.drained.{handle}.{attempt}"),
            Self::Own { handle, attempt, topic: Topic::Stopping(reason) } => {
                write!(f, "{VERSION}.stopping.{handle}.{attempt}.{}", reason.name())
            }
        }
    }
}
