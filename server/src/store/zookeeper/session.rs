//! One owner session: how it begins, and how it is carried from one connection to the next.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow, bail};
use futures::future::join;
use tenure_core::Time;
use tokio::time::Instant;
use zookeeper_client::{Client, Error, SessionInfo};

use super::{
    connect::{self, Complaints, Connection, check_same_session},
    context::Context,
    deadline::{broken, in_time},
    proof,
    registry::Registration,
    visibility,
};
use crate::clock;

/// A server that closes this many new connections in a row, while it keeps the reader's, has no room for another.
const REFUSALS_WHEN_CROWDED: u32 = 3;

pub struct Owner {
    pub connection: Connection,
    /// Its own node, which its probes check.
    pub node: String,
    /// The session did not exist before this time.
    pub began: Time,
}

/// A server grants less than promises may already count on.
#[derive(Debug, thiserror::Error)]
#[error("a server grants sessions of only {granted:?}, and this broker counts on {needed:?}")]
pub struct TooShort {
    pub granted: Duration,
    needed: Duration,
}

/// Fails unless the client's server holds all that this broker has seen. No owner writes or proves before that.
async fn check_store(context: &Context, client: &Client) -> anyhow::Result<()> {
    let Some(gap) = context.history.find_gap(client, &context.layout).await? else { return Ok(()) };
    context.doubts.notify_waiters();
    bail!("a server is not the store that this broker knows: {gap}")
}

impl Owner {
    /// Opens the first owner, and makes the broker's record. It keeps trying until it has a session that covers a lease.
    pub async fn open_first(context: &Context) -> (Self, Registration) {
        let (mut complaints, mut refusals) = (Complaints::default(), 0);
        loop {
            let attempt = async {
                let (timing, connected) = (context.timing(), Self::connect(context, context.timing().session()).await);
                refusals = if connected.is_err() { refusals + 1 } else { 0 };
                let owner = connected?;
                let client = &owner.connection.client;
                timing.max_lease(client.session_timeout())?;
                let registration = owner.enter(context, Registration::create(context, client)).await?;
                anyhow::Ok((owner, registration))
            };
            match attempt.await {
                Ok(opened) => return opened,
                Err(error) => complaints.add(&context.config.ensemble, &error),
            }
            if refusals >= REFUSALS_WHEN_CROWDED {
                refusals = 0;
                context.crowding.notify_waiters();
            }
            connect::pause().await;
        }
    }

    /// Tries once to open a further owner for nodes with this horizon. A session that begins later and has at least the
    /// `needed` timeout outlasts every promise made so far.
    pub async fn open_another(
        context: &Context,
        registration: &Registration,
        horizon: Duration,
        needed: Duration,
    ) -> anyhow::Result<Self> {
        let owner = Self::connect(context, context.timing().session_for(horizon).max(needed)).await?;
        let client = &owner.connection.client;
        let granted = client.session_timeout();
        anyhow::ensure!(granted >= needed, TooShort { granted, needed });
        owner.enter(context, async { Ok(registration.enrol(context, client, horizon).await?) }).await?;
        Ok(owner)
    }

    async fn connect(context: &Context, timeout: Duration) -> anyhow::Result<Self> {
        let began = clock::now();
        let connection = context.connect_to_member(timeout, None).await;
        let connection =
            connection.context("cannot open a session for nodes (if the server is up, raise its maxClientCnxns)")?;
        Ok(Self { node: context.layout.session(connection.client.session_id()), connection, began })
    }

    /// Makes the session's own node, and then enrols the session in the broker's record.
    async fn enter<T>(&self, context: &Context, enrol: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let (Context { config, layout, history, .. }, client) = (context, &self.connection.client);
        check_store(context, client).await?;
        let zxid = in_time(client, "a write", visibility::register(client, layout, config, &self.node)).await?;
        let enrolled = in_time(client, "a write", enrol).await;
        match enrolled {
            Ok(_) => history.note_stamp(&self.node, zxid),
            Err(_) => in_time(client, "a write", client.delete(&self.node, None)).await?,
        }
        enrolled
    }

    /// Goes on over a connection on which a probe has committed. After that, no request of an earlier one can: the same
    /// server takes them in order, and the ensemble refuses those from a server that the session has left.
    pub async fn reconnect(
        self,
        context: &Arc<Context>,
        registration: &Registration,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let Self { connection, node, began } = self;
        let (session, lost_at) = (connection.client.session().clone(), Instant::now());
        drop(connection);
        loop {
            match resume(context, registration, &session, &node, timeout).await {
                Ok(verdict) => return Ok(Self { connection: verdict?, node, began }),
                Err(error) if error.downcast_ref() == Some(&Error::SessionExpired) || lost_at.elapsed() > timeout => {
                    return Err(error);
                }
                Err(_) if lost_at.elapsed() < context.timing().horizons().base => connect::short_pause().await,
                Err(_) => connect::pause().await,
            }
        }
    }
}

/// The outer error is worth another attempt, and the inner one ends the session.
async fn resume(
    context: &Arc<Context>,
    registration: &Registration,
    session: &SessionInfo,
    node: &str,
    timeout: Duration,
) -> anyhow::Result<anyhow::Result<Connection>> {
    // The loss of another owner cancels this future, but a handshake that has begun may already have shortened the session.
    let handshake = tokio::spawn(continue_session(context.clone(), session.clone(), timeout));
    let connection = match handshake.await?? {
        Ok(connection) => connection,
        Err(cause) => return Ok(Err(cause)),
    };
    let client = &connection.client;
    // A probe changes nothing, so it need not wait for the check.
    let probes = join(proof::probe(client, &registration.pulse), proof::probe(client, node));
    check_store(context, client).await?;
    match probes.await {
        (Err(error), _) if registration.take_error(&error) => return Ok(Err(registration.ended().await)),
        (_, Err(Error::NoNode)) => return Ok(Err(anyhow!("its node {node} is gone"))),
        (pulse, own) => pulse.and(own)?,
    }
    Ok(Ok(connection))
}

/// Connects the session again, and keeps it alive if it comes back shorter. The errors are those of [`resume`].
async fn continue_session(
    context: Arc<Context>,
    session: SessionInfo,
    timeout: Duration,
) -> anyhow::Result<anyhow::Result<Connection>> {
    let connection = context.connect_to_member(timeout, Some(&session)).await?;
    let client = &connection.client;
    if let Err(cause) = check_same_session(client, &session) {
        return Ok(Err(cause));
    }
    // The servers' limits may have been lowered, and with them the time that promises can count on.
    if client.session_timeout() < timeout {
        context.note_longest_session(client.session_timeout());
        tokio::spawn(keep_alive(context, connection, timeout));
        return Ok(Err(anyhow!("a server has shortened its timeout")));
    }
    Ok(Ok(connection))
}

/// Keeps a session that has been given up from expiring while promises may still run.
async fn keep_alive(context: Arc<Context>, mut connection: Connection, promised: Duration) {
    let session = connection.client.session().clone();
    let stay_connected = async {
        loop {
            broken(&connection.client).await;
            match context.connect_to_member(promised, Some(&session)).await {
                Ok(next) => connection = next,
                Err(Error::SessionExpired) => return,
                Err(_) => connect::pause().await,
            }
        }
    };
    tokio::time::timeout(promised, stay_connected).await.ok();
}
