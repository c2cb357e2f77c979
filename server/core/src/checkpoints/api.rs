//! What callers ask about checkpoints, and what they are told.

use crate::{cluster::WallTime, names::GroupName};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointQuery {
    Save(Save),
    /// With a token, it is the read of that term's leader.
    Get(GroupName, Option<u64>),
    /// The page of those that follow `after`, and whose groups start with one of the `prefixes`.
    List {
        prefixes: Vec<String>,
        after: String,
    },
    Delete(GroupName),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Save {
    pub checkpoint: Checkpoint,
    /// Orders the saves of one term. A save with zero has no place in that order, and is always written.
    pub sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub group: GroupName,
    pub value: String,
    /// The term that saved it.
    pub token: u64,
    pub saved_at: WallTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointAnswer {
    Saved,
    Found(Option<Checkpoint>),
    Page { checkpoints: Vec<Checkpoint>, continues_after: Option<GroupName> },
    Deleted { existed: bool },
}

impl CheckpointQuery {
    /// The group and token of the term that the caller speaks for, if it does.
    pub fn term(&self) -> Option<(&GroupName, u64)> {
        match self {
            Self::Save(Save { checkpoint, .. }) => Some((&checkpoint.group, checkpoint.token)),
            Self::Get(group, token) => Some((group, (*token)?)),
            Self::List { .. } | Self::Delete(_) => None,
        }
    }
}
