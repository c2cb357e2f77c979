//! Opening ZooKeeper sessions.

use std::{
    collections::HashSet,
    future::{pending, poll_fn},
    net::SocketAddr,
    pin::pin,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::ensure;
use tokio_util::task::AbortOnDropHandle;
use zookeeper_client::{Client, Connector, Error, SessionInfo};

use super::{
    config::{Config, Ensemble},
    credentials::{described, explain},
    directory::Server,
    tunnel::Tunnel,
};

const QUICK_HANDSHAKE: Duration = Duration::from_secs(3);

/// One connection of a session. Dropping it leaves the session open: closing that would free latches that leases
/// still cover.
pub(super) struct Connection {
    pub client: Client,
    _task: AbortOnDropHandle<()>,
    _tunnel: Option<Tunnel>,
}

/// Takes hold of the library's background task. Left alone, that task reconnects by itself: to a server that nobody has
/// checked, and with pauses that double without bound, which would turn a short outage into a lost term.
#[derive(Default)]
struct TaskKeeper(Mutex<Option<spawns::Task>>);

impl TaskKeeper {
    fn slot(&self) -> MutexGuard<'_, Option<spawns::Task>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    /// Runs the task until its connection ends.
    fn run(&self, client: &Client, server: Server) -> AbortOnDropHandle<()> {
        let mut task = Box::into_pin(self.slot().take().expect("the library starts a task for each client").future);
        let mut state = client.state_watcher();
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                biased;
                // The task is kept, because the library does not expect requests to outlive it.
                _ = state.changed() => {
                    server.note_failure();
                    pending().await
                }
                () = &mut task => {}
            }
        }))
    }
}

impl spawns::Spawn for TaskKeeper {
    fn spawn(&self, task: spawns::Task) {
        *self.slot() = Some(task);
    }
}

/// The library takes a new session for the one that it asked to continue.
pub(super) fn check_same_session(client: &Client, session: &SessionInfo) -> anyhow::Result<()> {
    ensure!(
        client.session_id() == session.id(),
        "the server answers with a new session when asked to restore one, as ClickHouse Keeper does; use Apache ZooKeeper 3.6 or later"
    );
    Ok(())
}

/// Connects, and remembers which servers have been slow to answer.
///
/// A server that is starting can accept a connection and never answer it, and leases run meanwhile. So a handshake gets
/// little time, however long the session is. The next one gets the full time, in case the server is merely slow.
#[derive(Default)]
pub(super) struct Dialer {
    slow: Mutex<HashSet<SocketAddr>>,
}

impl Dialer {
    fn slow(&self) -> MutexGuard<'_, HashSet<SocketAddr>> {
        self.slow.lock().expect("nothing panics under this lock")
    }

    pub async fn connect(
        &self,
        config: &Config,
        server: &Server,
        timeout: Duration,
        patience: Duration,
        session: Option<SessionInfo>,
    ) -> Result<Connection, Error> {
        let dialing = config.dial(server, timeout, patience, session);
        if self.slow().remove(&server.address) {
            return dialing.await;
        }
        tokio::time::timeout(QUICK_HANDSHAKE, dialing).await.unwrap_or_else(|_| {
            self.slow().insert(server.address);
            server.note_failure();
            Err(Error::NoHosts)
        })
    }
}

impl Config {
    /// Starts a session or continues one, with a `timeout` to ask for, and the `patience` to have with a silent server.
    pub(super) async fn dial(
        &self,
        server: &Server,
        timeout: Duration,
        patience: Duration,
        session: Option<SessionInfo>,
    ) -> Result<Connection, Error> {
        self.try_dial(server, timeout, patience, session).await.inspect_err(|_| server.note_failure())
    }

    async fn try_dial(
        &self,
        server: &Server,
        timeout: Duration,
        patience: Duration,
        session: Option<SessionInfo>,
    ) -> Result<Connection, Error> {
        let no_tls = |fault: anyhow::Error| described(fault.context(format!("no TLS connection with {server}")));
        let tunnel = match self.credentials.tls() {
            Some(files) => {
                let opened = tokio::time::timeout(patience, Tunnel::open(files, server, timeout)).await;
                Some(opened.unwrap_or(Ok(None)).map_err(no_tls)?.ok_or(Error::NoHosts)?)
            }
            None => None,
        };
        let (address, timeout) = tunnel.as_ref().map_or((server.address, timeout), |it| (it.entrance, it.ticket));
        let connector = Client::connector().with_session_timeout(timeout).with_connection_timeout(patience);
        let connector =
            session.into_iter().fold(connector.with_detached().with_fail_eagerly(), Connector::with_session);
        let (connector, address) = (self.credentials.present(connector)?, address.to_string());
        let (keeper, mut connecting) = (TaskKeeper::default(), pin!(connector.connect(&address)));
        let client = poll_fn(|context| {
            let _scope = spawns::enter(&keeper);
            connecting.as_mut().poll(context)
        });
        // The library bounds each silence, but not a handshake that goes on and on.
        match (tokio::time::timeout(patience * 5, client).await.unwrap_or(Err(Error::Timeout)), tunnel) {
            (Ok(client), tunnel) => {
                Ok(Connection { _task: keeper.run(&client, server.clone()), client, _tunnel: tunnel })
            }
            (Err(Error::NoHosts), Some(tunnel)) => Err(tunnel.fault().await.map_or(Error::NoHosts, no_tls)),
            (Err(error), _) => Err(error),
        }
    }
}

/// A pause between attempts that keeps many brokers from arriving together.
pub(super) async fn pause() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(50..250))).await;
}

/// The same while terms are at stake.
pub(super) async fn short_pause() {
    tokio::time::sleep(Duration::from_millis(rand::random_range(20..80))).await;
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
