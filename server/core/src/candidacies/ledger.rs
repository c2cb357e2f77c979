//! What is kept about all candidacies together: who has stopped, what they wait for, and what has changed.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::adoptions::Adoptions;
use crate::{
    Time,
    api::Reason,
    effects::Key,
    mirror::Queue,
    names::{GroupName, Handle, Node},
    store::{OpId, Path},
    syncs::Syncs,
};

#[derive(Default)]
pub(super) struct Ledger {
    pub stop_grace: Duration,
    /// The handles whose clients are known to have stopped. Each has a count, since several streams may have brought
    /// the same handle.
    pub stopped: HashMap<Handle, u32>,
    pub stopping_leaders: usize,
    /// For each group, why and when its term on this broker ended or was asked to stop. This times the handover, and is
    /// dropped when the successor is known.
    pub vacated: HashMap<GroupName, (Reason, Time)>,
    /// The candidacies whose node has been confirmed since the last election.
    pub placed: Vec<Key>,
    /// The waiters that are about to be elected, and so are not told `waiting` for now.
    pub prospects: HashMap<GroupName, Key>,
    pub writes: BTreeMap<OpId, Key>,
    pub waits: Waits,
    pub adoptions: Adoptions,
}

/// The store's answers that candidacies are waiting for. None of them comes once the view is lost, so all are dropped
/// when it is back.
#[derive(Default)]
pub(super) struct Waits {
    pub syncs: Syncs<Key>,
    pub unsent_reads: Vec<(Key, Path)>,
    pub reads: BTreeMap<OpId, Vec<Key>>,
    pub offset: Vec<Key>,
}

impl Ledger {
    pub fn has_stopped(&self, node: &Node) -> bool {
        node.handle().is_some_and(|handle| self.stopped.contains_key(&handle))
    }

    pub fn head<'a>(&self, queue: &'a Queue) -> Option<&'a Node> {
        queue.in_line().find(|node| !self.has_stopped(node))
    }
}
