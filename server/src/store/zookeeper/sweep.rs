//! Finds and deletes the nodes of fenced sessions.
//!
//! ZooKeeper lists a session's nodes only to that session, so a sweep reads the `ephemeralOwner` of every node. One pass
//! finds them all: a fenced session makes no node, and a node never changes its name or its owner.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, MutexGuard},
};

use futures::{StreamExt, TryStreamExt, stream};
use tenure_core::{
    names::GroupName,
    store::{Dir, Shelf},
};
use zookeeper_client::{Client, Error, MultiWriteError};

use super::{deadline::in_time, layout::Layout, registry::visible, results::children};

/// With the longest names and values, a request and its reply stay far below the server's 1 MiB.
const PATHS_PER_REQUEST: usize = 250;
/// ZooKeeper works in order, so this bounds how long a heartbeat or an election waits behind a sweep.
const MOST_IN_FLIGHT: usize = 4;

#[derive(Default)]
pub struct Tally {
    /// How many nodes each session has lost.
    pub deleted: HashMap<i64, usize>,
    /// The sessions with a node that ZooKeeper refuses to delete.
    pub refused: HashSet<i64>,
    /// The groups of those nodes. Their notes stay too.
    spared: HashSet<GroupName>,
}

pub struct Sweep<'a> {
    client: &'a Client,
    layout: &'a Layout,
    sessions: &'a HashSet<i64>,
    tally: Mutex<Tally>,
}

struct Node<'d> {
    group: &'d GroupName,
    path: String,
    session: i64,
}

impl<'a> Sweep<'a> {
    pub async fn run(client: &'a Client, layout: &'a Layout, sessions: &'a HashSet<i64>) -> Result<Tally, Error> {
        let sweep = Self { client, layout, sessions, tally: Mutex::default() };
        // A shared group that holds one of Tenure's nodes also has a note.
        let (own, noted) = tokio::try_join!(sweep.groups(Shelf::Queue), sweep.groups(Shelf::Notes))?;
        let queues = own.iter().filter(|group| !group.is_shared()).chain(noted.iter().filter(|it| it.is_shared()));
        sweep.clear_all(queues.map(|group| Shelf::Queue.of(group)).collect()).await?;
        // The notes go last, since they are how brokers know of a node in a shared group.
        let spared = std::mem::take(&mut sweep.tally().spared);
        let notes = noted.iter().filter(|group| !spared.contains(*group));
        sweep.clear_all(notes.map(|group| Shelf::Notes.of(group)).collect()).await?;
        Ok(std::mem::take(&mut sweep.tally()))
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("nothing panics under this lock")
    }

    async fn groups(&self, shelf: Shelf) -> Result<Vec<GroupName>, Error> {
        let segments = in_time(self.client, "a listing", self.client.list_children(&self.layout.shelf(shelf))).await?;
        Ok(segments.iter().filter_map(|segment| GroupName::from_escaped(segment)).collect())
    }

    async fn clear_all(&self, dirs: Vec<Dir>) -> Result<(), Error> {
        let chunks: Vec<_> = dirs.chunks(PATHS_PER_REQUEST).map(|dirs| self.clear(dirs)).collect();
        stream::iter(chunks).buffer_unordered(MOST_IN_FLIGHT).try_collect().await
    }

    async fn clear(&self, dirs: &[Dir]) -> Result<(), Error> {
        let mut multi = self.client.new_multi_reader();
        // The library refuses some paths. No broker can have made a node there.
        let mut listed: Vec<_> = dirs.iter().map(|dir| (&dir.group, self.layout.dir(dir))).collect();
        listed.retain(|(_, path)| multi.add_get_children(path).is_ok());
        let mut unread = Vec::new();
        for ((group, dir), result) in listed.into_iter().zip(in_time(self.client, "a listing", multi.commit()).await?) {
            let names = match children(result) {
                Err(Error::NoAuth) => continue,
                names => names?,
            };
            unread.extend(names.iter().map(|name| (group, format!("{dir}/{name}"))));
        }
        let mut doomed = Vec::new();
        while !unread.is_empty() {
            doomed.extend(self.fenced_among(unread.split_off(unread.len().saturating_sub(PATHS_PER_REQUEST))).await?);
            while doomed.len() >= PATHS_PER_REQUEST || (unread.is_empty() && !doomed.is_empty()) {
                self.delete(doomed.split_off(doomed.len().saturating_sub(PATHS_PER_REQUEST))).await?;
            }
        }
        Ok(())
    }

    async fn fenced_among<'d>(&self, mut paths: Vec<(&'d GroupName, String)>) -> Result<Vec<Node<'d>>, Error> {
        let mut multi = self.client.new_multi_reader();
        paths.retain(|(_, path)| multi.add_get_data(path).is_ok());
        let mut nodes = Vec::new();
        for ((group, path), result) in paths.into_iter().zip(in_time(self.client, "a read", multi.commit()).await?) {
            let session = visible(result)?.map(|(_, stat)| stat.ephemeral_owner);
            nodes.extend(session.filter(|it| self.sessions.contains(it)).map(|session| Node { group, path, session }));
        }
        Ok(nodes)
    }

    /// Clients move their nodes to other brokers meanwhile. So what is left of a failed multi goes out in halves.
    async fn delete(&self, nodes: Vec<Node<'_>>) -> Result<(), Error> {
        let mut batches = vec![nodes];
        while let Some(mut nodes) = batches.pop() {
            let mut multi = self.client.new_multi_writer();
            nodes.iter().try_for_each(|node| multi.add_delete(&node.path, None))?;
            match in_time(self.client, "a write", multi.commit()).await {
                Ok(_) => {
                    let deleted = &mut self.tally().deleted;
                    nodes.iter().for_each(|node| *deleted.entry(node.session).or_default() += 1);
                    continue;
                }
                Err(MultiWriteError::OperationFailed { index, source: Error::NoNode }) if index < nodes.len() => {
                    nodes.swap_remove(index);
                }
                Err(MultiWriteError::OperationFailed { index, source: Error::NoAuth }) if index < nodes.len() => {
                    // The right to delete is granted for a whole directory.
                    let (group, mut tally) = (nodes[index].group, self.tally());
                    tally.refused.extend(nodes.extract_if(.., |node| node.group == group).map(|node| node.session));
                    tally.spared.insert(group.clone());
                }
                Err(error) => return Err(error.into()),
            }
            let mut left = self.fenced_among(nodes.into_iter().map(|node| (node.group, node.path)).collect()).await?;
            let half = left.split_off(left.len() / 2);
            batches.extend([left, half].into_iter().filter(|batch| !batch.is_empty()));
        }
        Ok(())
    }
}
