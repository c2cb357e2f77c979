//! The boundary between the election logic and a store.
//!
//! A store keeps ephemeral nodes in directories, and promises this:
//!
//! - Every write is answered once. Writes that are under way together may commit in any order.
//! - While the view is live, each change is reported, in the order of commit. A shared queue is reported only while
//!   it is followed, and may lag behind the rest. It comes as a whole listing, and then as further listings or as single
//!   changes that follow on without a gap. Whatever may begin or end a clash of styles or an overflow comes in a listing.
//! - Syncs, reads and amendments are answered unless the view is lost first. No answer shows an older state than was
//!   reported.
//! - The cluster's record is reported before each [`Event::ViewLive`], and then after each change.
//! - A store that has lost committed writes says so in that first report. It also reports [`Event::Lost`], and gives
//!   no further proof for the nodes of before.
//!
//! It also keeps durable [entries](crate::entries).

use std::time::Duration;

use crate::{
    Time,
    cluster::{Amendment, Cluster, WallTime},
    entries,
    names::{GroupName, Node, Sequence},
    owner,
};

/// Pairs an operation with its answer.
pub type OpId = u64;

/// Which of a group's two directories is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shelf {
    Queue,
    Notes,
}

/// A directory. No step creates or deletes one: the store keeps it for as long as it has children.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dir {
    pub group: GroupName,
    pub shelf: Shelf,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub dir: Dir,
    pub name: String,
}

impl Shelf {
    pub fn of(self, group: &GroupName) -> Dir {
        Dir { group: group.clone(), shelf: self }
    }
}

impl Dir {
    pub fn child(self, name: impl Into<String>) -> Path {
        Path { dir: self, name: name.into() }
    }

    pub fn is_shared(&self) -> bool {
        self.shelf == Shelf::Queue && self.group.is_shared()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Create {
        path: Path,
        data: String,
    },
    /// Creates a node whose name is `path.name` plus the directory's next sequence number. Its `czxid` is above that
    /// of every node with a lower number. It fails unless `token_offset` is the store's present one.
    Append {
        path: Path,
        data: String,
        token_offset: u64,
    },
    Delete(Path),
    /// Restarts the sequence numbers of an empty directory.
    Reset(Dir),
}

/// Steps that happen together or not at all, with at most one [`Step::Append`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub id: OpId,
    pub steps: Vec<Step>,
    /// The [horizon](crate::owner) of the nodes that it makes, if that is above the base.
    pub horizon: Option<Duration>,
    /// Whether the candidacy's client is known to have stopped for good, so that its nodes could do no harm if they came
    /// back. A store may report their deletion before that is on disk. It still answers the write only afterwards.
    pub has_stopped: bool,
}

impl Write {
    /// A write whose nodes have the base horizon.
    pub fn new(id: OpId, steps: Vec<Step>) -> Self {
        Self { id, steps, horizon: None, has_stopped: false }
    }

    /// Whether the write is an adoption. Those are urgent, since the client's deadline is not extended until they are
    /// done.
    pub fn is_urgent(&self) -> bool {
        let is_node = |step: &Step| matches!(step, Step::Create { path, .. } if path.dir.shelf == Shelf::Queue);
        self.steps.iter().any(is_node) && !self.is_parking()
    }

    /// Whether the write parks a waiter. Like an adoption, that replaces one node with another.
    pub fn is_parking(&self) -> bool {
        let is_parked = |path: &Path| Node::parse_own(&path.name).is_some_and(|node| node.is_parked());
        matches!(&self.steps[..], [Step::Create { path, .. }, Step::Delete(old)] if is_parked(path) && !is_parked(old))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Write(Write),
    /// Answered after all changes committed before it have been reported, also those of each `shared` queue.
    /// Without `quorum`, a store that has just lost its majority may answer from an older state.
    Sync {
        id: OpId,
        quorum: bool,
        shared: Vec<GroupName>,
    },
    Read {
        id: OpId,
        paths: Vec<Path>,
    },
    Entries {
        id: OpId,
        request: entries::Request,
    },
    Follow(GroupName),
    Unfollow(GroupName),
    /// Applies [`Cluster::amended`] to the present record, atomically. Its `position` is a transaction number that the
    /// store has just read. The new record is reported before [`Event::Amended`].
    Amend(Amendment),
    /// Asks the store to record that, after a restart, it must wait out a promise of this length. [`Event::Covered`]
    /// answers it.
    Cover(Duration),
    Owner(owner::Op),
}

/// The node that a [`Step::Append`] made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub sequence: Sequence,
    /// The number of the transaction that made the node. Older ZooKeeper servers do not report it.
    pub czxid: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done(Option<Appended>),
    /// The write failed, or its reply was lost. It cannot take effect after this answer, unless [`Event::Lost`] came
    /// first.
    Unsure,
    /// The store forbids it.
    Denied(String),
    /// The store has no room for it.
    Full(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Found {
        data: String,
        czxid: u64,
    },
    Gone,
    /// An ACL forbids reading it.
    Hidden,
}

/// The cluster's record, as the store has just read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub cluster: Cluster,
    /// This broker's wall clock at that moment.
    pub at: WallTime,
    /// Set if the store lacks writes that this broker has seen, because it was wiped, restored or replaced. It is the
    /// longest time for which a broker that is cut off from the store could go on making promises.
    pub forgotten: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The store takes writes, and while it is healthy its proofs cover leases up to this length. This event comes
    /// before any proof.
    Ready {
        max_lease: Duration,
    },
    Record(Sighting),
    /// Answers the [`Op::Amend`] that had this `tokens_above`. The error is for people.
    Amended(u64, Result<(), String>),
    /// Answers [`Op::Cover`] of this length. The error is for people.
    Covered(Duration, Result<(), String>),
    /// No node that was created with the base horizon since the last `Lost` can expire by itself before this time.
    Proof(Time),
    Owner(owner::Event),
    /// The store has given up all of this broker's nodes, which will be cleared or expire. A new `Ready` follows.
    Lost,
    /// Changes may be missed from now on. A listing of each directory follows, and then `ViewLive`.
    ViewLost,
    /// All that was committed before the view was rebuilt has been reported.
    ViewLive,
    Listing {
        dir: Dir,
        names: Vec<String>,
    },
    /// An ACL hides this shared queue. This event comes in place of its listing.
    Unreadable(GroupName),
    Created(Path),
    Deleted(Path),
    Names(entries::Names),
    Entries {
        id: OpId,
        outcome: entries::Outcome,
    },
    Written {
        id: OpId,
        outcome: Outcome,
    },
    Synced {
        id: OpId,
    },
    Read {
        id: OpId,
        readings: Vec<Reading>,
    },
}
