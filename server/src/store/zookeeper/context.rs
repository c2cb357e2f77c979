//! The state that the reader and the owners share.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tenure_core::{Time, store::Dir};
use tokio::sync::{Notify, Semaphore, watch};
use zookeeper_client::{Error, SessionInfo};

use super::{
    backlog::WRITES_PER_ROUND,
    config::Config,
    connect::{Connection, Dialer},
    directory::{Directory, Server, in_order_of_trial},
    history::History,
    layout::{Layout, Record},
    scouts::{Scouts, Trials},
    timing::Timing,
};
use crate::store::Reporter;

/// What the reader and the owners have in common.
pub struct Context {
    pub config: Config,
    pub directory: Directory,
    pub layout: Layout,
    pub reporter: Reporter,
    /// The cluster's record, as the reader last saw it. There are owners only while it is set.
    pub record: watch::Sender<Option<Record>>,
    /// When the reader sent its last probe that came back. A lease is not renewed for more than a session timeout past
    /// this time, so that a leader whose node is deleted unseen does not lead for long.
    pub probed_at: watch::Sender<Option<Time>>,
    pub known_dirs: KnownDirs,
    pub room_for_writes: Semaphore,
    pub history: History,
    pub members: Members,
    dialer: Dialer,
    pub scouts: Scouts,
    pub timing: watch::Sender<Timing>,
    /// Held from before the first owner opens until the loss of all has been reported.
    pub owning: tokio::sync::Mutex<()>,
    /// An owner has met a server that lacks data. Only the reader decides what that means.
    pub doubts: Notify,
    /// The first owner gets no connection.
    pub crowding: Notify,
}

impl Context {
    pub fn new(config: Config, timing: Timing, reporter: Reporter) -> Self {
        Self {
            directory: Directory::new(&config.ensemble),
            layout: Layout::new(&config.ensemble),
            config,
            reporter,
            record: watch::Sender::new(None),
            probed_at: watch::Sender::new(None),
            known_dirs: KnownDirs::default(),
            room_for_writes: Semaphore::new(WRITES_PER_ROUND),
            history: History::default(),
            members: Members::default(),
            dialer: Dialer::default(),
            scouts: Scouts::default(),
            timing: watch::Sender::new(timing),
            owning: tokio::sync::Mutex::default(),
            doubts: Notify::new(),
            crowding: Notify::new(),
        }
    }

    pub fn timing(&self) -> Timing {
        *self.timing.borrow()
    }

    /// Takes note that a server grants no longer session than this.
    pub fn note_longest_session(&self, longest: Duration) {
        self.timing.send_modify(|timing| timing.longest = timing.longest.min(longest));
    }

    /// Starts a session on this server, or continues one, and asks for this `timeout`.
    pub async fn connect(
        &self,
        server: &Server,
        timeout: Duration,
        session: Option<SessionInfo>,
    ) -> Result<Connection, Error> {
        self.dialer.connect(&self.config, server, timeout, self.timing().patience(), session).await
    }

    /// Does the same on any of the members. It tries them all before it fails.
    pub async fn connect_to_member(
        &self,
        timeout: Duration,
        session: Option<&SessionInfo>,
    ) -> Result<Connection, Error> {
        self.directory.refresh();
        let (mut trials, mut fault) = (Trials::new(self, self.members_to_try()), Error::NoHosts);
        while let Some((_, outcome)) = trials.next(timeout, session).await {
            match outcome {
                Err(Error::NoHosts) => {}
                Err(error) if error != Error::SessionExpired => fault = error,
                outcome => return outcome,
            }
        }
        Err(fault)
    }

    pub fn members_to_try(&self) -> Vec<Server> {
        self.members.to_try(&self.directory.servers())
    }

    /// Gives up the owners. When this returns, they have reported their last proof, and their loss.
    pub async fn dismiss_owners(&self) {
        self.record.send_replace(None);
        drop(self.owning.lock().await);
    }
}

/// The directories that are believed to exist. A mistake costs only a retry, so hashes will do.
#[derive(Default)]
pub struct KnownDirs {
    hasher: RandomState,
    hashes: Mutex<HashSet<u64>>,
}

impl KnownDirs {
    fn hashes(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.hashes.lock().expect("nothing panics under this lock")
    }

    /// Returns whether the directory was unknown.
    pub fn insert(&self, dir: &Dir) -> bool {
        self.hashes().insert(self.hasher.hash_one(dir))
    }

    pub fn clear(&self) {
        self.hashes().clear();
    }

    pub fn remove(&self, dir: &Dir) {
        self.hashes().remove(&self.hasher.hash_one(dir));
    }
}

/// The servers that are known to hold the store. Owners use no others.
#[derive(Default)]
pub struct Members(Mutex<Vec<Server>>);

impl Members {
    fn list(&self) -> MutexGuard<'_, Vec<Server>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn replace(&self, servers: impl IntoIterator<Item = Server>) {
        *self.list() = servers.into_iter().collect();
    }

    pub fn contains(&self, server: &Server) -> bool {
        self.list().contains(server)
    }

    /// Whether the server is a member, or a member's name has moved to it.
    pub fn has_held_store(&self, server: &Server, listed: &[Server]) -> bool {
        self.list().iter().any(|member| member == server || is_succeeded(member, server, listed))
    }

    pub fn insert(&self, server: &Server, listed: &[Server]) {
        let mut members = self.list();
        members.retain(|member| member != server && !is_succeeded(member, server, listed));
        members.push(server.clone());
    }

    pub fn remove(&self, server: &Server) {
        self.list().retain(|member| member != server);
    }

    /// An address that has left its name may be another's by now, so it is only a last resort.
    fn to_try(&self, listed: &[Server]) -> Vec<Server> {
        let (current, former): (Vec<_>, _) = self.list().iter().cloned().partition(|member| listed.contains(member));
        in_order_of_trial(if current.is_empty() { former } else { current })
    }
}

fn is_succeeded(member: &Server, by: &Server, listed: &[Server]) -> bool {
    member.shares_entry(by) && !listed.contains(member)
}
