//! The calls about history.

use tenure_contract::proto;
use tenure_core::{api::Answer, history::Finding};
use tonic::{Request, Status};

use super::{Reply, Service, mismatch};
use crate::{
    access::Call,
    quota::meter,
    wire::{IntoQuery, history},
};

impl Service {
    pub(super) async fn terms(&self, request: Request<proto::GetHistoryRequest>) -> Reply<proto::GetHistoryResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::History(Finding::Terms(chronicle)) = self.ask(request).await? else { return Err(mismatch()) };
        meter::answer(history::chronicle(chronicle), &peer)
    }

    pub(super) async fn records(
        &self,
        request: Request<proto::ListHistoryRequest>,
    ) -> Reply<proto::ListHistoryResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::History(Finding::Records { records, next_page }) = self.ask(request).await? else {
            return Err(mismatch());
        };
        meter::answer(history::records(records, next_page), &peer)
    }

    pub(super) async fn leaderless(
        &self,
        request: Request<proto::ListLeaderlessRequest>,
    ) -> Reply<proto::ListLeaderlessResponse> {
        let peer = Call::of(&request)?.peer;
        let Answer::History(Finding::Leaderless { groups, has_more }) = self.ask(request).await? else {
            return Err(mismatch());
        };
        meter::answer(history::leaderless(groups, has_more), &peer)
    }

    /// Returns how many groups' records were changed.
    pub(super) async fn edit_history(&self, request: Request<impl IntoQuery>) -> Result<u32, Status> {
        let Answer::History(Finding::Edited(groups)) = self.ask(request).await? else { return Err(mismatch()) };
        Ok(groups.try_into().unwrap_or(u32::MAX))
    }
}
