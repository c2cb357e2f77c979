//! The calls for checkpoints.

use tenure_contract::proto;
use tenure_core::{api::Answer, checkpoints::CheckpointAnswer};
use tonic::{Request, Response};

use super::{Reply, Service, mismatch};
use crate::{access::Call, quota::meter, wire};

impl Service {
    pub(super) async fn save(
        &self,
        request: Request<proto::SaveCheckpointRequest>,
    ) -> Reply<proto::SaveCheckpointResponse> {
        self.ask(request).await.map(|_| Response::new(proto::SaveCheckpointResponse {}))
    }

    pub(super) async fn checkpoint(
        &self,
        request: Request<proto::GetCheckpointRequest>,
    ) -> Reply<proto::GetCheckpointResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::Checkpoint(CheckpointAnswer::Found(found)) = self.ask(request).await? else {
            return Err(mismatch());
        };
        meter::answer(proto::GetCheckpointResponse { checkpoint: found.map(wire::checkpoint) }, &peer)
    }

    pub(super) async fn checkpoints(
        &self,
        request: Request<proto::ListCheckpointsRequest>,
    ) -> Reply<proto::ListCheckpointsResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::Checkpoint(CheckpointAnswer::Page { checkpoints, continues_after }) = self.ask(request).await?
        else {
            return Err(mismatch());
        };
        let page = proto::ListCheckpointsResponse {
            checkpoints: checkpoints.into_iter().map(wire::checkpoint).collect(),
            next_page_token: continues_after.map(|name| name.to_string()).unwrap_or_default(),
        };
        meter::answer(page, &peer)
    }

    pub(super) async fn delete(
        &self,
        request: Request<proto::DeleteCheckpointRequest>,
    ) -> Reply<proto::DeleteCheckpointResponse> {
        let Answer::Checkpoint(CheckpointAnswer::Deleted { existed }) = self.ask(request).await? else {
            return Err(mismatch());
        };
        Ok(Response::new(proto::DeleteCheckpointResponse { existed }))
    }
}
