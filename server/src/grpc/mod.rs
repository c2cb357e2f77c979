//! The `Leadership` service. Handlers only translate.

mod ask;
mod audit;
mod checkpoints;
mod history;
mod observe;
mod process;
mod session;

use futures::stream::BoxStream;
use tenure_contract::proto::{self, leadership_server::Leadership};
use tenure_core::api::Answer;
use tonic::{Request, Response, Status, Streaming};

pub use self::ask::ask;
use crate::{
    access::Call,
    engine::Engine,
    quota::meter,
    wire::{self, IntoQuery},
};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub engine: Engine,
}

fn mismatch() -> Status {
    Status::internal("the answer does not fit the request")
}

impl Service {
    async fn ask(&self, request: Request<impl IntoQuery>) -> Result<Answer, Status> {
        let call = Call::of(&request)?;
        let query = request.into_inner().into_query().map_err(wire::status)?;
        ask(&call, &self.engine, query).await.map_err(wire::status)
    }
}

#[tonic::async_trait]
impl Leadership for Service {
    type SessionStream = BoxStream<'static, Result<proto::SessionResponse, Status>>;
    type ObserveStream = BoxStream<'static, Result<proto::ObserveResponse, Status>>;
    type WatchStream = BoxStream<'static, Result<proto::WatchResponse, Status>>;

    async fn session(&self, request: Request<Streaming<proto::SessionRequest>>) -> Reply<Self::SessionStream> {
        let call = Call::of(&request)?;
        Ok(Response::new(Box::pin(session::serve(self.engine.clone(), call, request.into_inner()))))
    }

    async fn observe(&self, request: Request<proto::ObserveRequest>) -> Reply<Self::ObserveStream> {
        let changes = observe::observe(&self.engine, Call::of(&request)?, request.into_inner()).await;
        Ok(Response::new(Box::pin(changes.map_err(wire::status)?)))
    }

    async fn watch(&self, request: Request<Streaming<proto::WatchRequest>>) -> Reply<Self::WatchStream> {
        let changes = observe::watch(self.engine.clone(), Call::of(&request)?, request.into_inner()).await;
        Ok(Response::new(Box::pin(changes.map_err(wire::status)?)))
    }

    async fn get_leader(&self, request: Request<proto::GetLeaderRequest>) -> Reply<proto::GetLeaderResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::Queue(queue) = self.ask(request).await? else { return Err(mismatch()) };
        let queue: Vec<_> = queue.into_iter().map(wire::participant).collect();
        // A first participant of Tenure's without a token is parked, and has yet to come back into line.
        let leader = queue.first().filter(|first| first.foreign || first.token != 0).cloned();
        meter::answer(proto::GetLeaderResponse { leader, queue }, &peer)
    }

    async fn list_groups(&self, request: Request<proto::ListGroupsRequest>) -> Reply<proto::ListGroupsResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::Page { groups, continues_after } = self.ask(request).await? else { return Err(mismatch()) };
        let page = proto::ListGroupsResponse {
            groups: groups.into_iter().map(wire::group).collect(),
            next_page_token: continues_after.map(|name| name.to_string()).unwrap_or_default(),
        };
        meter::answer(page, &peer)
    }

    async fn check_token(&self, request: Request<proto::CheckTokenRequest>) -> Reply<proto::CheckTokenResponse> {
        let Answer::TokenIsCurrent(current) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::CheckTokenResponse { current }))
    }

    async fn transfer(&self, request: Request<proto::TransferRequest>) -> Reply<proto::TransferResponse> {
        let Answer::Transferred(leader) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::TransferResponse { leader: leader.map(wire::participant) }))
    }

    async fn evict(&self, request: Request<proto::EvictRequest>) -> Reply<proto::EvictResponse> {
        self.ask(request).await.map(|_| Response::new(proto::EvictResponse {}))
    }

    async fn save_checkpoint(
        &self,
        request: Request<proto::SaveCheckpointRequest>,
    ) -> Reply<proto::SaveCheckpointResponse> {
        self.save(request).await
    }

    async fn get_checkpoint(
        &self,
        request: Request<proto::GetCheckpointRequest>,
    ) -> Reply<proto::GetCheckpointResponse> {
        self.checkpoint(request).await
    }

    async fn list_checkpoints(
        &self,
        request: Request<proto::ListCheckpointsRequest>,
    ) -> Reply<proto::ListCheckpointsResponse> {
        self.checkpoints(request).await
    }

    async fn delete_checkpoint(
        &self,
        request: Request<proto::DeleteCheckpointRequest>,
    ) -> Reply<proto::DeleteCheckpointResponse> {
        self.delete(request).await
    }

    async fn drain(&self, request: Request<proto::DrainRequest>) -> Reply<proto::DrainResponse> {
        let Answer::Drained { kept } = self.ask(request).await? else { return Err(mismatch()) };
        let kept_groups = kept.iter().take(tenure_core::limits::LARGEST_PAGE).map(ToString::to_string).collect();
        Ok(Response::new(proto::DrainResponse { kept: kept.len().try_into().unwrap_or(u32::MAX), kept_groups }))
    }

    async fn undrain(&self, request: Request<proto::UndrainRequest>) -> Reply<proto::UndrainResponse> {
        let Answer::Undrained { was_drained } = self.ask(request).await? else { return Err(mismatch()) };
        Ok(Response::new(proto::UndrainResponse { was_drained }))
    }

    async fn list_drains(&self, request: Request<proto::ListDrainsRequest>) -> Reply<proto::ListDrainsResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::Drains(hosts) = self.ask(request).await? else { return Err(mismatch()) };
        meter::answer(proto::ListDrainsResponse { hosts }, &peer)
    }

    async fn get_history(&self, request: Request<proto::GetHistoryRequest>) -> Reply<proto::GetHistoryResponse> {
        self.terms(request).await
    }

    async fn list_history(&self, request: Request<proto::ListHistoryRequest>) -> Reply<proto::ListHistoryResponse> {
        self.records(request).await
    }

    async fn delete_history(
        &self,
        request: Request<proto::DeleteHistoryRequest>,
    ) -> Reply<proto::DeleteHistoryResponse> {
        Ok(Response::new(proto::DeleteHistoryResponse { groups: self.edit_history(request).await? }))
    }

    async fn list_leaderless(
        &self,
        request: Request<proto::ListLeaderlessRequest>,
    ) -> Reply<proto::ListLeaderlessResponse> {
        self.leaderless(request).await
    }

    async fn dismiss_leaderless(
        &self,
        request: Request<proto::DismissLeaderlessRequest>,
    ) -> Reply<proto::DismissLeaderlessResponse> {
        Ok(Response::new(proto::DismissLeaderlessResponse { groups: self.edit_history(request).await? }))
    }

    async fn get_cluster(&self, request: Request<proto::GetClusterRequest>) -> Reply<proto::GetClusterResponse> {
        let pinned = Call::of(&request)?.cluster_id;
        let store = self.engine.inspect(move |broker| broker.identity(pinned.as_deref())).await;
        let store = store.flatten().map_err(wire::status)?;
        let max_lease = wire::proto_duration(store.max_lease);
        Ok(Response::new(proto::GetClusterResponse { cluster_id: store.cluster_id, max_lease }))
    }
}
