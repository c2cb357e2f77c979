//! One `Session` stream.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, Stream, TryStreamExt, future::Either};
use tenure_client::proto::{SessionRequest, SessionResponse};
use tenure_core::{Refusal, api::Command, limits};
use tonic::{Status, Streaming};

use super::{Call, process};
use crate::{
    engine::{Engine, Opening},
    quota::Unread,
    wire,
};

/// Long enough for a person to type one into grpcurl.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The stream is polled only while the client takes responses, and only then are its requests read. So a client that
/// stops reading holds a few replies for each candidacy, and then loses its lease.
pub fn serve(
    engine: Engine,
    call: Call,
    mut requests: Streaming<SessionRequest>,
) -> impl Stream<Item = Result<SessionResponse, Status>> {
    async_stream::try_stream! {
        let first = tokio::time::timeout(FIRST_MESSAGE_TIMEOUT, requests.message()).await;
        let first = first.map_err(|_| Status::deadline_exceeded("the stream's first message did not come within a minute"))?;
        let Some(mut first) = first? else { return };
        let open = first.open.take().unwrap_or_default();
        let lease = wire::lease(&open).map_err(wire::status)?;
        let exit = open.process.and_then(|claimed| process::tie(&claimed, &call.peer));
        let (cluster_id, unread) = (call.cluster_id.clone(), Unread::new(&call.peer));
        let opening = Opening { cluster_id, lease, attempt: open.attempt, exit, unread: unread.clone() };
        let (link, mut replies) = engine.open(opening);
        link.send(commands(&call, first), &call.peer).await;

        let mut forwarded = pin!(requests.and_then(|request| link.send(commands(&call, request), &call.peer).map(Ok)));
        let (mut batch, mut is_reading) = (Vec::new(), true);
        loop {
            let step = tokio::select! {
                biased;
                count = replies.recv_many(&mut batch, limits::ENTRIES_PER_MESSAGE) => Either::Left(count),
                sent = forwarded.try_next(), if is_reading => Either::Right(sent),
            };
            match step {
                Either::Left(0) => Err(Status::unavailable("this broker is shutting down"))?,
                Either::Left(_) => {
                    unread.remove(&batch);
                    let (response, end) = wire::session_response(std::mem::take(&mut batch));
                    if let Some(response) = response {
                        yield response;
                    }
                    if let Some(status) = end {
                        break status.map_err(wire::status)?;
                    }
                }
                Either::Right(sent) => {
                    is_reading = sent?.is_some();
                    if !is_reading {
                        link.half_close();
                    }
                }
            }
        }
    }
}

/// A join that the caller may not make fails alone.
fn commands(call: &Call, request: SessionRequest) -> Result<Vec<Command>, Refusal> {
    let mut commands = wire::commands(request)?;
    for command in &mut commands {
        if let Command::Join { join, .. } = command
            && let Ok(Err(refusal)) = join.as_ref().map(|join| call.caller.check_join(join))
        {
            *join = Err(refusal);
        }
    }
    Ok(commands)
}
