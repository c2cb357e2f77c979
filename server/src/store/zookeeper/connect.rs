//! Opening ZooKeeper sessions.

use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    str::FromStr,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::{bail, ensure};
use futures::FutureExt;
use tenure_core::names::check_path;
use tokio_util::task::AbortOnDropHandle;
use zookeeper_client::{Client, Connector, CreateMode, CreateOptions, Error, SessionInfo};

use super::{Credentials, explain};

const DEFAULT_PORT: u16 = 2181;

/// A connect string: `HOST[:PORT][,…][/CHROOT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    servers: String,
    /// Empty, or a path. Tenure prefixes it itself, so that it can create it too.
    pub(super) chroot: String,
}

impl FromStr for Ensemble {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        ensure!(!text.contains("://"), "write HOST:PORT[,HOST:PORT…][/CHROOT], without a scheme");
        let text = text.trim();
        let (servers, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        let chroot = chroot.strip_suffix('/').unwrap_or(chroot);
        if !chroot.is_empty() {
            check_path(chroot)?;
            ensure!(!chroot.contains(','), "the chroot goes once, after the last server");
        }
        let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty()).map(server);
        let servers = servers.collect::<anyhow::Result<Vec<_>>>()?.join(",");
        ensure!(!servers.is_empty(), "it names no server");
        Ok(Self { servers, chroot: chroot.into() })
    }
}

fn server(text: &str) -> anyhow::Result<String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(DEFAULT_PORT)),
    };
    let is_host =
        !host.is_empty() && !host.contains(char::is_whitespace) && (host.starts_with('[') || !host.contains(':'));
    match port {
        Some(port @ 1..) if is_host => Ok(format!("{host}:{port}")),
        _ => bail!("{text:?} is not HOST:PORT"),
    }
}

impl fmt::Display for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.servers, self.chroot)
    }
}

#[derive(Clone)]
pub struct Config {
    pub ensemble: Ensemble,
    /// The session timeout to ask for.
    pub session: Duration,
    /// At least the servers' `tickTime`.
    pub tick: Duration,
    pub credentials: Credentials,
}

/// One connection of a session. Dropping it leaves the session open: closing that would free latches that leases
/// still cover.
pub(super) struct Connection {
    pub client: Client,
    _task: Option<AbortOnDropHandle<()>>,
}

/// Keeps hold of the library's background task. Left alone, that task reconnects with pauses that double without
/// bound, which would turn a short outage into a lost term.
#[derive(Default)]
struct TaskKeeper(Mutex<Option<AbortOnDropHandle<()>>>);

impl TaskKeeper {
    fn slot(&self) -> MutexGuard<'_, Option<AbortOnDropHandle<()>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl spawns::Spawn for TaskKeeper {
    fn spawn(&self, task: spawns::Task) {
        *self.slot() = Some(AbortOnDropHandle::new(tokio::spawn(Box::into_pin(task.future))));
    }
}

impl Config {
    /// Starts a session, or continues one. Tries each server once.
    pub(super) async fn connect(&self, session: Option<SessionInfo>) -> Result<Connection, Error> {
        let is_new = session.is_none();
        // A silent server is left early enough for the proof to go on from another.
        let connector =
            Client::connector().with_session_timeout(self.session).with_connection_timeout(self.session / 5);
        let connector =
            session.into_iter().fold(connector.with_detached().with_fail_eagerly(), Connector::with_session);
        let (connector, servers) = (self.credentials.present(connector)?, &self.ensemble.servers);
        let connecting = if self.credentials.uses_tls() {
            connector.secure_connect(servers).left_future()
        } else {
            connector.connect(servers).right_future()
        };
        let (keeper, mut connecting) = (TaskKeeper::default(), pin!(connecting));
        let client = poll_fn(|context| {
            let _scope = spawns::enter(&keeper);
            connecting.as_mut().poll(context)
        });
        let client = match client.await {
            Err(Error::NoHosts) if is_new => {
                let first = servers.split(',').next().unwrap_or(servers);
                return Err(self.credentials.tls_fault(first).await.unwrap_or(Error::NoHosts));
            }
            client => client?,
        };
        Ok(Connection { client, _task: keeper.slot().take() })
    }

    /// How to create a node, under Tenure's own root or in a `shared` group.
    pub(super) fn creation(&self, mode: CreateMode, shared: bool) -> CreateOptions<'_> {
        mode.with_acls(self.credentials.acls(mode, shared))
    }
}

/// A pause between attempts that keeps many brokers from arriving together.
pub(super) async fn pause() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(50..250))).await;
}

/// Logs what the broker waits for: at once when the cause is new, and otherwise now and then.
#[derive(Default)]
pub(super) struct Complaints {
    /// Causes may alternate: a refusal often looks like a lost connection.
    recent: Vec<(String, tokio::time::Instant)>,
}

impl Complaints {
    pub fn add(&mut self, ensemble: &Ensemble, error: &anyhow::Error) {
        let cause = explain(error);
        self.recent.retain(|(_, at)| at.elapsed() < Duration::from_secs(30));
        if self.recent.iter().all(|(recent, _)| *recent != cause) {
            tracing::warn!(cause, "waiting for ZooKeeper at {ensemble}");
            self.recent.push((cause, tokio::time::Instant::now()));
        }
    }
}
