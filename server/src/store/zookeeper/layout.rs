//! Where things are in ZooKeeper. `docs/zookeeper.md` shows the tree.

use anyhow::Context;
use tenure_core::{
    limits,
    names::GroupName,
    store::{Dir, Path, Shelf},
};
use zookeeper_client::{Client, CreateMode, Error, SessionId, Stat};

use super::config::{Config, Ensemble};
use crate::store::cluster::{self, Stored};

pub const SHELVES: [Shelf; 2] = [Shelf::Queue, Shelf::Notes];

/// The cluster's record, with its node's version and the transaction that wrote it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    pub cluster: Stored,
    pub version: i32,
    pub zxid: i64,
}

impl Record {
    pub fn new(cluster: Stored, stat: &Stat) -> Self {
        Self { cluster, version: stat.version, zxid: stat.mzxid }
    }
}

/// A path and then its ancestors, up to `/`.
pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices('/').map(|(end, _)| &path[..end.max(1)]))
}

/// The record is there and this broker cannot use it.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the ZooKeeper node {0}")]
pub struct Unusable(String);

pub struct Layout {
    chroot: String,
    pub root: String,
}

fn shelf_name(shelf: Shelf) -> &'static str {
    match shelf {
        Shelf::Queue => "groups",
        Shelf::Notes => "notes",
    }
}

impl Layout {
    pub fn new(ensemble: &Ensemble) -> Self {
        Self { chroot: ensemble.chroot.clone(), root: format!("{}/tenure", ensemble.chroot) }
    }

    pub fn record(&self) -> String {
        format!("{}/cluster", self.root)
    }

    pub fn sessions(&self) -> String {
        format!("{}/sessions", self.root)
    }

    /// The brokers' records. They lie outside the root, since brokers watch all that is under it.
    pub fn brokers(&self) -> String {
        format!("{}-brokers", self.root)
    }

    /// Where the records are if an ACL forbids the usual place.
    pub fn brokers_under_root(&self) -> String {
        format!("{}/brokers", self.root)
    }

    /// An owner's own node, which its probes check.
    pub fn session(&self, id: SessionId) -> String {
        format!("{}/{id}", self.sessions())
    }

    pub fn shelf(&self, shelf: Shelf) -> String {
        format!("{}/{}", self.root, shelf_name(shelf))
    }

    pub fn dir(&self, dir: &Dir) -> String {
        if dir.is_shared() {
            format!("{}{}", self.chroot, dir.group)
        } else {
            format!("{}/{}/{}", self.root, shelf_name(dir.shelf), dir.group.escaped())
        }
    }

    pub fn path(&self, path: &Path) -> String {
        self.dir(&path.dir) + "/" + &path.name
    }

    /// The length of [`Self::path`], which is cheaper to tell than the path is to build.
    pub fn path_len(&self, path: &Path) -> usize {
        let Dir { group, shelf } = &path.dir;
        let dir = match path.dir.is_shared() {
            true => self.chroot.len() + group.as_str().len(),
            false => self.root.len() + 1 + shelf_name(*shelf).len() + 1 + group.escaped().len(),
        };
        let len = dir + 1 + path.name.len();
        debug_assert_eq!(len, self.path(path).len());
        len
    }

    pub fn parse_dir(shelf: Shelf, segment: &str) -> Option<Dir> {
        Some(Dir { group: GroupName::from_escaped(segment)?, shelf }).filter(|dir| !dir.is_shared())
    }

    /// Splits a path under the root into its directory and, unless it is that directory, its name.
    pub fn parse<'a>(&self, path: &'a str) -> Option<(Dir, Option<&'a str>)> {
        let mut segments = path.strip_prefix(&self.root)?.strip_prefix('/')?.split('/');
        let shelf = segments.next()?;
        let dir = Self::parse_dir(SHELVES.into_iter().find(|known| shelf_name(*known) == shelf)?, segments.next()?)?;
        let name = segments.next();
        segments.next().is_none().then_some((dir, name))
    }

    /// Reads the cluster's record, and first creates the whole layout if it is missing.
    pub async fn prepare(&self, client: &Client, config: &Config) -> anyhow::Result<Record> {
        let persistent = config.creation(CreateMode::Persistent, false);
        if !self.chroot.is_empty() && client.check_stat(&self.chroot).await?.is_none() {
            let created = client.mkdir(&self.chroot, &config.creation(CreateMode::Persistent, true)).await;
            created.with_context(|| format!("cannot create the chroot {}", self.chroot))?;
        }
        let dirs = [self.root.clone(), self.sessions()].into_iter().chain(SHELVES.map(|shelf| self.shelf(shelf)));
        let record = (self.record(), serde_json::to_vec(&Stored::new(limits::DEFAULT_LEASE))?);
        for (path, data) in dirs.map(|dir| (dir, Vec::new())).chain([record]) {
            // Creating what exists would need a right on the parent that a broker may lack.
            if client.check_stat(&path).await.with_context(|| format!("cannot read {path}"))?.is_none() {
                match client.create(&path, &data, &persistent).await {
                    Ok(_) | Err(Error::NodeExists) => {}
                    Err(error) => return Err(error).context(format!("cannot create {path}")),
                }
            }
        }
        self.parse_record(client.get_data(&self.record()).await)
    }

    pub fn parse_record(&self, reply: Result<(Vec<u8>, Stat), Error>) -> anyhow::Result<Record> {
        let (data, stat) = reply.with_context(|| format!("cannot read {}", self.record()))?;
        Ok(Record::new(cluster::parse(&data).context(Unusable(self.record()))?, &stat))
    }
}
