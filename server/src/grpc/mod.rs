//! The `Leadership` service. Handlers only translate.

mod process;
mod session;

use std::time::Duration;

use futures::stream::BoxStream;
use tenure_client::proto::{self, leadership_server::Leadership};
use tenure_core::api::Answer;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    engine::{Engine, Subscription},
    wire::{self, IntoQuery},
};

/// How often observers hear the present state again, so that they can tell silence from a dead link.
const HEARTBEAT: Duration = Duration::from_secs(2);

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub engine: Engine,
}

fn pinned_cluster<T>(request: &Request<T>) -> Option<String> {
    let header = request.metadata().get(proto::CLUSTER_ID_HEADER)?;
    Some(String::from_utf8_lossy(header.as_bytes()).into_owned())
}

fn mismatch() -> Status {
    Status::internal("the answer does not fit the request")
}

impl Service {
    async fn ask(&self, request: Request<impl IntoQuery>) -> Result<(Answer, Option<Subscription>), Status> {
        let cluster_id = pinned_cluster(&request);
        let query = request.into_inner().into_query().map_err(wire::status)?;
        self.engine.ask(query, cluster_id).await.map_err(wire::status)
    }
}

#[tonic::async_trait]
impl Leadership for Service {
    type SessionStream = BoxStream<'static, Result<proto::SessionResponse, Status>>;
    type ObserveStream = BoxStream<'static, Result<proto::ObserveResponse, Status>>;

    async fn session(&self, request: Request<Streaming<proto::SessionRequest>>) -> Reply<Self::SessionStream> {
        Ok(Response::new(Box::pin(session::serve(self.engine.clone(), request))))
    }

    async fn observe(&self, request: Request<proto::ObserveRequest>) -> Reply<Self::ObserveStream> {
        let (Answer::Observing(_, mut view), Some(mut changes)) = self.ask(request).await? else {
            return Err(mismatch());
        };
        Ok(Response::new(Box::pin(async_stream::try_stream! {
            loop {
                yield wire::observe_response(view.clone());
                if let Ok(changed) = tokio::time::timeout(HEARTBEAT, changes.next()).await {
                    view = changed.map_err(wire::status)?;
                }
            }
        })))
    }

    async fn get_leader(&self, request: Request<proto::GetLeaderRequest>) -> Reply<proto::GetLeaderResponse> {
        let (Answer::Queue(queue), _) = self.ask(request).await? else { return Err(mismatch()) };
        let queue: Vec<_> = queue.into_iter().map(wire::participant).collect();
        Ok(Response::new(proto::GetLeaderResponse { leader: queue.first().cloned(), queue }))
    }

    async fn list_groups(&self, request: Request<proto::ListGroupsRequest>) -> Reply<proto::ListGroupsResponse> {
        let (Answer::Page { groups, continues_after }, _) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::ListGroupsResponse {
            groups: groups.into_iter().map(wire::group).collect(),
            next_page_token: continues_after.map(|name| name.to_string()).unwrap_or_default(),
        }))
    }

    async fn check_token(&self, request: Request<proto::CheckTokenRequest>) -> Reply<proto::CheckTokenResponse> {
        let (Answer::TokenIsCurrent(current), _) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::CheckTokenResponse { current }))
    }

    async fn transfer(&self, request: Request<proto::TransferRequest>) -> Reply<proto::TransferResponse> {
        let (Answer::Transferred(leader), _) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::TransferResponse { leader: leader.map(wire::participant) }))
    }

    async fn evict(&self, request: Request<proto::EvictRequest>) -> Reply<proto::EvictResponse> {
        self.ask(request).await.map(|_| Response::new(proto::EvictResponse {}))
    }

    async fn get_cluster(&self, request: Request<proto::GetClusterRequest>) -> Reply<proto::GetClusterResponse> {
        let pinned = pinned_cluster(&request);
        let store = self.engine.inspect(move |broker| broker.identity(pinned.as_deref()).cloned()).await;
        let store = store.flatten().map_err(wire::status)?;
        let max_lease = wire::proto_duration(store.max_lease);
        Ok(Response::new(proto::GetClusterResponse { cluster_id: store.cluster_id, max_lease }))
    }
}
