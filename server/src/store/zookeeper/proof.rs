//! Proves until when a ZooKeeper session cannot expire.
//!
//! A reply proves nothing: a follower answers pings and reads by itself, even when it is cut off, and tells the
//! ensemble's leader of its sessions' activity only every half tick. So a probe goes through the quorum, and counts
//! only a tick later, when two more on the same connection have shown that the leader has had that report.

use std::{convert::Infallible, time::Duration};

use anyhow::ensure;
use futures::FutureExt;
use tenure_core::{Time, limits};
use zookeeper_client::{Client, Error};

use crate::clock;

/// The time that a session is certain to have left after the ensemble has heard from it, on this broker's clock.
pub fn certain_life(session: Duration) -> Duration {
    session - session / 50
}

/// A proof is up to two ticks and a few round trips old when the next one comes.
pub fn max_lease(session: Duration, tick: Duration) -> anyhow::Result<Duration> {
    let lease = (session - session / 15).saturating_sub(tick * 2);
    ensure!(
        lease >= limits::LEAST_LEASE,
        "a ZooKeeper session of {session:?} covers no lease with a tick of {tick:?}: raise --zookeeper-session and the \
         servers' maxSessionTimeout, or set --zookeeper-tick to their tickTime"
    );
    Ok(lease)
}

/// Passes through the quorum, and succeeds only for a live session. The request is sent at once.
pub fn probe<'a>(client: &'a Client, path: &str) -> impl Future<Output = Result<(), Error>> + Send + use<'a> {
    let mut multi = client.new_multi_writer();
    let reply = multi.add_check_version(path, -1).map(|()| multi.commit());
    in_time(client, async move { Ok(reply?.await.map(drop)?) })
}

/// The client library notices only a silent connection. Pings and events can go on while a request is never answered.
pub async fn in_time<T, E: From<Error>>(client: &Client, reply: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::time::timeout(client.session_timeout(), reply).await.unwrap_or_else(|_| Err(Error::Timeout.into()))
}

/// Reports ever later times before which the session cannot expire, until a probe fails or the connection changes.
pub async fn run(client: &Client, node: &str, tick: Duration, report: impl Fn(Time)) -> Result<Infallible, Error> {
    let mut connection = client.state_watcher();
    let mut previous_probe = None;
    loop {
        probe(client, node).await?;
        let sent = clock::now();
        probe(client, node).await?;
        if connection.changed().now_or_never().is_some() {
            return Err(Error::ConnectionLoss);
        }
        if let Some(previous) = previous_probe.replace(sent) {
            report(previous + certain_life(client.session_timeout()));
        }
        if tokio::time::timeout(tick, connection.changed()).await.is_ok() {
            return Err(Error::ConnectionLoss);
        }
    }
}
