//! One `Session` stream.

use std::time::Duration;

use futures::{Stream, future::Either};
use tenure_client::proto::{SessionRequest, SessionResponse};
use tenure_core::limits;
use tonic::{Request, Status, Streaming, transport::server::UdsConnectInfo};

use super::{pinned_cluster, process};
use crate::{
    engine::{Engine, Opening},
    wire,
};

/// Long enough for a person to type one into grpcurl.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The stream is polled only while the client takes responses, and only then are its requests read. So a client that
/// stops reading holds a few replies for each candidacy, and then loses its lease.
pub fn serve(
    engine: Engine,
    request: Request<Streaming<SessionRequest>>,
) -> impl Stream<Item = Result<SessionResponse, Status>> {
    let cluster_id = pinned_cluster(&request);
    let peer_pid = request.extensions().get::<UdsConnectInfo>().and_then(|socket| socket.peer_cred?.pid());
    let mut requests = request.into_inner();
    async_stream::try_stream! {
        let first = tokio::time::timeout(FIRST_MESSAGE_TIMEOUT, requests.message()).await;
        let first = first.map_err(|_| Status::deadline_exceeded("the stream's first message did not come within a minute"))?;
        let Some(mut first) = first? else { return };
        let open = first.open.take().unwrap_or_default();
        let lease = wire::lease(&open).map_err(wire::status)?;
        let exit = open.process.zip(peer_pid).and_then(|(claimed, peer_pid)| process::exit_of(&claimed, peer_pid));
        let (link, mut replies) = engine.open(Opening { cluster_id, lease, attempt: open.attempt, exit });
        link.send(wire::commands(first), link.credit().await);

        let (mut batch, mut is_reading) = (Vec::new(), true);
        loop {
            let next_request = async {
                let credit = link.credit().await;
                (requests.message().await, credit)
            };
            let step = tokio::select! {
                biased;
                count = replies.recv_many(&mut batch, limits::ENTRIES_PER_MESSAGE) => Either::Left(count),
                request = next_request, if is_reading => Either::Right(request),
            };
            match step {
                Either::Left(0) => Err(Status::unavailable("this broker is shutting down"))?,
                Either::Left(_) => {
                    let (response, end) = wire::session_response(std::mem::take(&mut batch));
                    if let Some(response) = response {
                        yield response;
                    }
                    if let Some(status) = end {
                        break status.map_err(wire::status)?;
                    }
                }
                Either::Right((request, credit)) => match request? {
                    Some(request) => link.send(wire::commands(request), credit),
                    None => {
                        is_reading = false;
                        link.half_close();
                    }
                },
            }
        }
    }
}
