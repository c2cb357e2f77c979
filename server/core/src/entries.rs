//! The durable part of the boundary between the election logic and a store.
//!
//! An *entry* is a small named text that outlives candidacies and brokers. A store promises this:
//!
//! - A request is answered once, unless the view is lost first. A commit that was not answered may still take effect at
//!   any later time, if its conditions hold then. Requests that are under way together may take effect in any order.
//! - A commit is on disk before it is answered with [`Outcome::Done`], and before any read shows it.
//! - A commit that names a node takes effect before that node's deletion, or never.
//! - A read or a listing shows all that took effect before the last change that the view had reported when it was
//!   submitted, and all of this broker's commits that had been answered by then. With `quorum`, it shows all that took
//!   effect before it was submitted.
//! - The view reports the names in a [mirrored](Collection::is_mirrored) collection as it reports nodes: in the order
//!   of commit, ahead of any answer that reflects them, and whole before it goes live. It does not report new data.

use std::borrow::Cow;

use crate::{
    names::{escape, unescape},
    store::{OpId, Path},
};

pub const NAME_BYTES: usize = 400;
/// The most that the names and data of one commit may add up to. A larger one would hold up elections.
pub const COMMIT_BYTES: usize = 128 * 1024;
pub const CHANGES_PER_COMMIT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Collection {
    Checkpoints,
    Drains,
    History,
}

impl Collection {
    pub const ALL: [Self; 3] = [Self::Checkpoints, Self::Drains, Self::History];

    /// What stores call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Checkpoints => "checkpoints",
            Self::Drains => "drains",
            Self::History => "history",
        }
    }

    /// Whether every broker holds its names.
    pub fn is_mirrored(self) -> bool {
        self != Self::History
    }

    pub fn mirrored() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|collection| collection.is_mirrored())
    }

    pub fn key(self, name: impl Into<String>) -> Key {
        Key { collection: self, name: name.into() }
    }
}

/// Names an entry. The name is any text of 1 to [`NAME_BYTES`] bytes without control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub collection: Collection,
    pub name: String,
}

impl Key {
    /// The name as one ZooKeeper path segment.
    pub fn escaped(&self) -> Cow<'_, str> {
        escape(&self.name)
    }

    pub fn from_escaped(collection: Collection, segment: &str) -> Option<Self> {
        Some(collection.key(unescape(segment)?))
    }
}

/// Changes with each write to an entry. An entry that is deleted and made again may repeat its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub data: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Needs the entry to be at the version that it `replaces`, or to be absent if that is `None`.
    Put { key: Key, data: String, replaces: Option<Version> },
    /// Needs the entry to exist, and to be at the `version` if one is given.
    Delete { key: Key, version: Option<Version> },
}

impl Change {
    pub fn key(&self) -> &Key {
        match self {
            Self::Put { key, .. } | Self::Delete { key, .. } => key,
        }
    }

    /// What the view reports when the change takes effect.
    pub fn names(&self) -> Option<Names> {
        match self {
            _ if !self.key().collection.is_mirrored() => None,
            Self::Put { key, replaces, .. } => replaces.is_none().then(|| Names::Created(key.clone())),
            Self::Delete { key, .. } => Some(Names::Deleted(key.clone())),
        }
    }

    /// Whether the change's condition holds for an entry that is at the `present` version, or absent.
    pub fn fits(&self, present: Option<Version>) -> bool {
        match self {
            Self::Put { replaces, .. } => *replaces == present,
            Self::Delete { version, .. } => present.is_some() && version.is_none_or(|it| Some(it) == present),
        }
    }
}

/// Changes that happen together or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// A node that must exist.
    pub node: Option<Path>,
    /// At least one change, and at most one for each key.
    pub changes: Vec<Change>,
}

impl Commit {
    pub fn bytes(&self) -> usize {
        let data = |change: &Change| if let Change::Put { data, .. } = change { data.len() } else { 0 };
        self.changes.iter().map(|change| change.key().name.len() + data(change)).sum()
    }

    /// Every store denies a commit that fails this check.
    pub fn check_size(&self) -> Result<(), String> {
        let fits = self.bytes() <= COMMIT_BYTES
            && (1..=CHANGES_PER_COMMIT).contains(&self.changes.len())
            && self.changes.iter().all(|change| (1..=NAME_BYTES).contains(&change.key().name.len()));
        if fits { Ok(()) } else { Err("the write is empty or too large for the store".into()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Commit(Commit),
    /// Each entry is read whole, but the keys need not be read at one instant.
    Read {
        keys: Vec<Key>,
        quorum: bool,
    },
    /// Lists the names that start with `prefix`. On ZooKeeper that costs as much as listing the whole collection.
    List {
        collection: Collection,
        prefix: String,
        quorum: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The commit has taken effect. These are the new versions of its puts, in order.
    Done(Vec<Version>),
    /// The commit's node does not exist, so nothing has changed.
    NodeGone,
    /// An entry is not as the commit needs it to be, so nothing has changed.
    Conflict,
    /// The entries that were asked for, in order.
    Read(Vec<Option<Entry>>),
    /// The names that were asked for, sorted.
    Listed(Vec<String>),
    /// The store forbids the request, so nothing has changed. The text is for people.
    Denied(String),
    /// The store has failed, perhaps for lack of room. A commit may have taken effect. The text is for people.
    Failed(String),
}

/// What the view reports of a mirrored collection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Names {
    /// All its names, while the view is being built.
    All(Collection, Vec<String>),
    Created(Key),
    Deleted(Key),
}

impl Request {
    /// The operation that sends this request.
    pub fn op(self, id: OpId) -> crate::store::Op {
        crate::store::Op::Entries { id, request: self }
    }
}
