//! Finds the primary among the servers of the URL.

use std::{future::poll_fn, task::Poll, time::Duration};

use anyhow::{Context, anyhow, ensure};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, select_all},
    stream::FuturesUnordered,
};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::warn;

use super::{
    config::Config,
    connection::{Connection, Unfit, explain, is_lasting},
    tls::Mode,
    url::Server,
};

/// The time for TCP, TLS and the login together.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(10);
/// The pause after a refusal, while the server's return can still save terms.
const SHORT_PAUSE: Duration = Duration::from_millis(100);
const LONG_PAUSE: Duration = Duration::from_millis(500);
/// An attempt that has taken this long may have lost a packet, so another starts beside it.
const OVERLAP_AFTER: Duration = Duration::from_millis(300);
const MOST_ATTEMPTS: usize = 4;
const COMPLAINT_PERIOD: Duration = Duration::from_secs(10);

/// Logs a fault that repeats only now and then.
#[derive(Default)]
pub struct Complaints(Option<Instant>);

impl Complaints {
    pub fn make(&mut self, what: &str, error: &anyhow::Error) {
        if self.0.is_none_or(|last| last.elapsed() >= COMPLAINT_PERIOD) {
            self.0 = Some(Instant::now());
            warn!(cause = explain(error), "{what}");
        }
    }
}

async fn attempt(config: &Config, server: &Server, patience: Duration) -> anyhow::Result<Connection> {
    let opened = timeout(LONGEST_ATTEMPT, Connection::open(config, server, patience)).await;
    opened.unwrap_or_else(|_| Err(anyhow!("it does not answer"))).with_context(|| server.to_string())
}

/// Tries each server once, and checks that Tenure can work with the primary. Of several errors, it returns a lasting
/// one.
pub async fn first_contact(config: &Config) -> anyhow::Result<Connection> {
    let servers = config.url.servers.iter();
    let mut attempts: FuturesUnordered<_> = servers.map(|server| attempt(config, server, config.patience())).collect();
    let mut errors = Vec::new();
    while let Some(outcome) = attempts.next().await {
        match outcome {
            Ok(connection) => return examine(config, connection).await,
            Err(error) => errors.push(error),
        }
    }
    let all = anyhow!(Vec::from_iter(errors.iter().map(explain)).join("; "));
    Err(errors.into_iter().find(is_lasting).unwrap_or(all))
}

async fn examine(config: &Config, mut connection: Connection) -> anyhow::Result<Connection> {
    // A pooler in transaction mode drops notifications without any error. The sender must be another connection, since
    // a transaction's own notifications do come back.
    let channel = format!("tenure_probe_{:x}", rand::random::<u64>());
    connection.run(&format!("LISTEN {channel}")).await?;
    attempt(config, &connection.server, config.patience()).await?.run(&format!("NOTIFY {channel}")).await?;
    let [fsync] = connection.script("SHOW fsync").await?;
    let heard = timeout(config.patience(), connection.notifications.recv()).await;
    connection.run(&format!("UNLISTEN {channel}")).await?;
    let remedy = "it does not pass on notifications, so it is probably a pooler in transaction mode. Connect to \
                  PostgreSQL directly, or through a pool with pool_mode=session; a broker needs two connections";
    ensure!(heard.is_ok(), Unfit(remedy.into()));
    if fsync == "off" {
        warn!("PostgreSQL runs with fsync=off, so a crash of its host can make two leaders");
    }
    if !connection.server.is_local() && config.url.tls.mode_for(&connection.server) < Mode::VerifyCa {
        warn!("the URL's sslmode leaves PostgreSQL's certificate unchecked; verify-full would check it");
    }
    // PostgreSQL leaves such a schema out of the search path without an error, so it would pass for a missing one.
    let schema = &config.schema;
    let usage =
        format!("SELECT bool_and(has_schema_privilege(oid, 'USAGE')) FROM pg_namespace WHERE nspname = '{schema}'");
    let [may_use] = connection.script(&usage).await?;
    let remedy = "connect as the schema's owner, or name another schema with --postgres-schema";
    ensure!(may_use != "f", Unfit(format!("the role lacks the right USAGE on the schema {schema}; {remedy}")));
    connection.configure(config).await?;
    Ok(connection)
}

/// Tries all servers until one of them is the primary.
pub async fn reconnect(config: &Config, patience: Duration) -> Connection {
    let servers = (0..).zip(&config.url.servers);
    select_all(servers.map(|(index, server)| persist(config, server, patience, SHORT_PAUSE / 2 * index).boxed()))
        .await
        .0
}

async fn persist(config: &Config, server: &Server, patience: Duration, delay: Duration) -> Connection {
    sleep(delay).await;
    let (began, mut complaints) = (Instant::now(), Complaints::default());
    let (mut attempts, mut next_start) = (Vec::<BoxFuture<anyhow::Result<Connection>>>::new(), began);
    loop {
        let is_urgent = began.elapsed() < config.horizons.base;
        let ended = poll_fn(|cx| {
            let mut polls = attempts.iter_mut().map(|attempt| attempt.poll_unpin(cx)).enumerate();
            let ended =
                polls.find_map(|(index, poll)| if let Poll::Ready(it) = poll { Some((index, it)) } else { None });
            ended.map_or(Poll::Pending, Poll::Ready)
        });
        tokio::select! {
            (index, outcome) = ended => match outcome {
                Ok(connection) => return connection,
                Err(error) => {
                    drop(attempts.remove(index));
                    complaints.make("cannot connect to PostgreSQL", &error);
                    next_start = Instant::now() + if is_urgent { SHORT_PAUSE } else { LONG_PAUSE };
                }
            },
            () = sleep_until(next_start) => {
                // The oldest attempt is kept, so that a server that is merely slow is reached in the end.
                if attempts.len() == MOST_ATTEMPTS {
                    drop(attempts.remove(1));
                }
                attempts.push(Box::pin(async {
                    let connection = attempt(config, server, patience).await?;
                    connection.configure(config).await?;
                    Ok(connection)
                }));
                next_start = Instant::now() + if is_urgent { OVERLAP_AFTER } else { 2 * LONG_PAUSE };
            }
        }
    }
}
