use std::fmt;

use super::{Handle, VERSION};

/// What an operator wants of a candidacy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ask {
    /// Lead next. Its broker deletes the request when it does.
    Lead,
    /// Stop leading, for a successor that has no handle.
    Yield,
    Evict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    pub ask: Ask,
    pub handle: Handle,
    /// Keeps two equal requests apart.
    pub nonce: u64,
}

/// A node about a candidacy that lies outside the queue, where Curator would take it for a participant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    Request(Request),
    /// Its data is the published value. A new value gets a new name, so a note never changes.
    Value {
        handle: Handle,
        attempt: u32,
        version: u32,
    },
}

impl Note {
    pub fn parse(name: &str) -> Option<Self> {
        let request = |ask, handle: &str, nonce: &str| {
            Some(Self::Request(Request { ask, handle: handle.parse().ok()?, nonce: nonce.parse().ok()? }))
        };
        let note = match name.split('.').collect::<Vec<_>>()[..] {
            [VERSION, "lead", handle, nonce] => request(Ask::Lead, handle, nonce)?,
            [VERSION, "yield", handle, nonce] => request(Ask::Yield, handle, nonce)?,
            [VERSION, "evict", handle, nonce] => request(Ask::Evict, handle, nonce)?,
            [VERSION, "value", handle, attempt, version] => Self::Value {
                handle: handle.parse().ok()?,
                attempt: attempt.parse().ok()?,
                version: version.parse().ok()?,
            },
            _ => return None,
        };
        (note.to_string() == name).then_some(note)
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(Request { ask, handle, nonce }) => {
                let ask = match ask {
                    Ask::Lead => "lead",
                    Ask::Yield => "yield",
                    Ask::Evict => "evict",
                };
                write!(f, "{VERSION}.{ask}.{handle}.{nonce}")
            }
            Self::Value { handle, attempt, version } => write!(f, "{VERSION}.value.{handle}.{attempt}.{version}"),
        }
    }
}
