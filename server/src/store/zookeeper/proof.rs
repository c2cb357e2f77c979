//! Proves until when a ZooKeeper session cannot expire.
//!
//! A reply proves nothing: a follower answers pings and reads by itself, even when it is cut off, and tells the
//! ensemble's leader of its sessions' activity only every half tick. So a probe goes through the quorum, and counts
//! only a tick later, when two more on the same connection have shown that the leader has had that report. Half a
//! tick would do for a follower; an observer behind `observerMasterPort` needs two such hops.

use std::{convert::Infallible, time::Duration};

use futures::FutureExt;
use tenure_core::Time;
use zookeeper_client::{Client, Error, MultiWriteError};

use super::deadline::{broken, in_time};
use crate::clock;

/// The time that a session is certain to have left after the ensemble has heard from it, on this broker's clock.
pub fn certain_life(session: Duration) -> Duration {
    session - session / 50
}

/// Passes through the quorum, and succeeds only for a live session. The request is sent at once.
pub fn probe<'a>(client: &'a Client, path: &str) -> impl Future<Output = Result<(), Error>> + Send + use<'a> {
    in_time(client, "a probe", send_probe(client, path))
}

/// A probe for a caller that sets the deadline itself.
pub fn send_probe<'a>(client: &'a Client, path: &str) -> impl Future<Output = Result<(), Error>> + Send + use<'a> {
    let mut multi = client.new_multi_writer();
    let reply = multi.add_check_version(path, -1).map(|()| multi.commit());
    async move { Ok(reply?.await.map(drop)?) }
}

/// Brings the client's server up to date, whether or not `path` exists. A `sync` would not do: a leader of the ensemble
/// answers it by itself, also when the others have replaced it.
pub async fn catch_up(client: &Client, path: &str) -> Result<(), Error> {
    let mut multi = client.new_multi_writer();
    multi.add_check_version(path, -1)?;
    let reply = multi.commit().map(|reply| match reply {
        // A multi that fails is a transaction too.
        Ok(_) | Err(MultiWriteError::OperationFailed { source: Error::NoNode | Error::NoAuth, .. }) => Ok(()),
        Err(error) => Err(error.into()),
    });
    in_time(client, "a probe", reply).await
}

/// Reports ever later times at which the ensemble has heard from the session, until a probe fails or the connection
/// changes.
pub async fn run(client: &Client, node: &str, tick: Duration, report: impl Fn(Time)) -> Result<Infallible, Error> {
    let mut previous_probe = None;
    loop {
        probe(client, node).await?;
        let sent = clock::now();
        probe(client, node).await?;
        if let Some(error) = broken(client).now_or_never() {
            return Err(error);
        }
        if let Some(previous) = previous_probe.replace(sent) {
            report(previous);
        }
        if let Ok(error) = tokio::time::timeout(tick, broken(client)).await {
            return Err(error);
        }
    }
}
