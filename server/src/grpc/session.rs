//! One `Session` stream.

use std::{pin::pin, time::Duration};

use futures::{FutureExt, Stream, TryStreamExt, future::Either};
use tenure_contract::proto::{SessionRequest, SessionResponse};
use tenure_core::{
    Refusal,
    api::{Command, Testimony},
    limits,
};
use tonic::{Status, Streaming};

use super::process;
use crate::{
    access::Call,
    engine::{Engine, Opening, reply_size},
    quota::Unread,
    wire,
};

/// This is long enough for a person to type a message into grpcurl.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// Serves one stream. Its requests are read only while the client takes responses. A client that stops reading
/// therefore makes the broker keep only a few replies for each candidacy, and then loses its lease.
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
        let tie = open.process.as_ref().map(|claimed| process::tie(claimed, &call.peer)).transpose();
        let (exit, tie_warning) = tie.map_or_else(|warning| (None, warning), |exit| (exit, String::new()));
        let mut open = wire::open(&open, call.cluster_id.clone()).map_err(wire::status)?;
        // A reported token can raise everyone's tokens, so only a caller that may campaign is believed.
        if !call.caller.may_campaign() {
            open.testimony = Testimony::default();
        }
        let unread = Unread::new(&call.peer);
        let opening = Opening { open, exit, unread: unread.clone() };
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
                Either::Left(0) => Err(wire::status(Refusal::shutting_down()))?,
                Either::Left(_) => {
                    unread.remove(batch.iter().map(reply_size).sum());
                    let (response, end) = wire::session_response(std::mem::take(&mut batch));
                    if let Some(mut response) = response {
                        if let Some(opened) = &mut response.opened {
                            opened.tie_warning.clone_from(&tie_warning);
                        }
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

/// The request's commands. A join that the caller has no right to is refused by itself, and the stream goes on.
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
