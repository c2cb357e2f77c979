//! What this broker has seen in ZooKeeper, by which it knows a store that was wiped, restored or replaced.
//!
//! A restored store keeps its cluster id and its sessions, and a restored ensemble goes on with higher transaction
//! numbers than before. So the broker looks for the traces of single writes. A write stamps its node with its number,
//! and whatever removes that node stamps the parent with a higher one.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Mutex, MutexGuard},
};

use anyhow::bail;
use futures::future::{join3, try_join_all};
use zookeeper_client::{Client, Error};

use super::{
    deadline::in_time,
    layout::{Layout, Record, lineage},
    proof,
};

/// New writes to a restored store can cover the place of a lost one, but hardly the places of this many.
const CHANGES_KEPT: usize = 32;

#[derive(Default)]
pub struct History(Mutex<Memory>);

#[derive(Clone, Default)]
struct Memory {
    record: Option<Record>,
    /// The latest changes by any broker. Servers before 3.9 do not give their numbers.
    changes: VecDeque<(String, i64)>,
    /// The last stamp on each owner's own node, and on the broker's pulse. Nobody else writes there, so its loss shows
    /// for as long as the node exists.
    stamps: HashMap<String, i64>,
}

impl History {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().expect("nothing panics under this lock")
    }

    /// Fails if the record cannot have come of the last one. The next connection then finds the gap.
    pub fn advance_record(&self, record: &Record) -> anyhow::Result<()> {
        let known = &mut self.memory().record;
        if let Some(gap) = known.as_ref().and_then(|known| gap_between(known, record)) {
            bail!(gap);
        }
        *known = Some(record.clone());
        Ok(())
    }

    pub fn note_change(&self, path: String, zxid: i64) {
        let changes = &mut self.memory().changes;
        changes.truncate(CHANGES_KEPT - 1);
        changes.push_front((path, zxid));
    }

    pub fn note_stamp(&self, node: &str, zxid: i64) {
        self.memory().stamps.insert(node.into(), zxid);
    }

    /// Forgets the stamps of all other owners, once they have been given up.
    pub fn keep_only_stamp(&self, node: &str) {
        self.memory().stamps.retain(|other, _| other == node);
    }

    pub fn is_empty(&self) -> bool {
        self.memory().record.is_none()
    }

    pub fn clear(&self) {
        *self.memory() = Memory::default();
    }

    /// Says what the client's server lacks, if it is not the store that this broker has seen.
    pub async fn find_gap(&self, client: &Client, layout: &Layout) -> anyhow::Result<Option<String>> {
        // What is noted after the server has caught up may not have reached it yet.
        let Memory { record, changes, stamps } = self.memory().clone();
        let (path, writes) = (layout.record(), Vec::from_iter(changes.into_iter().chain(stamps)));
        let Some(known) = record else { return Ok(proof::catch_up(client, &path).await.map(|()| None)?) };
        let compare = async {
            // The server takes these in order. They go out together, because the heartbeats wait for this check.
            let (caught_up, reply, traces) = join3(
                proof::catch_up(client, &path),
                async { client.get_data(&path).await },
                try_join_all(writes.iter().map(|(path, zxid)| has_trace(client, path, *zxid))),
            )
            .await;
            caught_up?;
            let found = match reply {
                Err(Error::NoNode) => return Ok(Some(format!("{path} is missing"))),
                reply => layout.parse_record(reply)?,
            };
            if let Some(gap) = gap_between(&known, &found) {
                return Ok(Some(gap));
            }
            let lost = writes.iter().zip(traces?).find(|(_, has_trace)| !has_trace);
            Ok(lost.map(|((path, zxid), _)| format!("transaction {zxid:#x}, which changed {path}, is missing")))
        };
        in_time(client, "the check of its data", compare).await
    }
}

/// Says why `found` cannot be `known` or have come of it, if so.
fn gap_between(known: &Record, found: &Record) -> Option<String> {
    let (old, new) = (known.cluster.cluster(), found.cluster.cluster());
    if old.id != new.id {
        return Some(format!("the cluster id is {}, and was {}", new.id, old.id));
    }
    let has_gone_back = found.zxid < known.zxid
        || found.version < known.version
        || new.token_offset < old.token_offset
        || (new.wait.began, new.wait.length.is_zero()) < (old.wait.began, old.wait.length.is_zero());
    has_gone_back.then(|| "the cluster's record has gone back".into())
}

async fn has_trace(client: &Client, path: &str, zxid: i64) -> Result<bool, Error> {
    for place in lineage(path) {
        match client.check_stat(place).await {
            Ok(Some(stat)) => return Ok(zxid <= if place == path { stat.mzxid } else { stat.pzxid }),
            Ok(None) => {}
            // A changed ACL is no sign of a loss.
            Err(Error::NoAuth) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}
