//! The one way in which a caller's query reaches the engine.

use std::{pin::pin, time::Duration};

use tenure_core::{
    Refusal,
    api::{Answer, Query},
    checkpoints::CheckpointQuery,
};

use super::audit::Audit;
use crate::{access::Call, engine::Engine};

/// How long a transfer or an eviction counts against its address's lookups. It begins with a lookup, and after this
/// time it is only waiting.
const STEERING_LOOKUP: Duration = Duration::from_millis(250);

/// Answers the query as far as the caller's rights go.
pub async fn ask(call: &Call, engine: &Engine, query: Query) -> Result<Answer, Refusal> {
    let audit = Audit::begin(&query, &call.caller, call.peer.address());
    let query = match call.caller.authorize(query) {
        Ok(query) => query,
        Err(refusal) => return audited(audit, Err(refusal)),
    };
    if matches!(query, Query::CheckToken(..) | Query::Checkpoint(CheckpointQuery::Save(_) | CheckpointQuery::Get(..))) {
        return engine.ask(query, call.cluster_id.clone()).await;
    }
    // The other queries copy a whole queue or page, so each needs room among its address's lookups. A task keeps that
    // room even if the client goes, since the engine goes on with the query.
    let room = call.peer.room_for_lookup().await;
    let (engine, cluster_id) = (engine.clone(), call.cluster_id.clone());
    let task = tokio::spawn(async move {
        let mut asking = pin!(engine.ask(query, cluster_id));
        if audit.is_none() {
            return (asking.await, Some(room));
        }
        let early = tokio::time::timeout(STEERING_LOOKUP, &mut asking).await;
        drop(room);
        (audited(audit, if let Ok(outcome) = early { outcome } else { asking.await }), None)
    });
    task.await.expect("asking does not panic").0
}

fn audited(audit: Option<Audit>, outcome: Result<Answer, Refusal>) -> Result<Answer, Refusal> {
    if let Some(audit) = audit {
        audit.end(outcome.as_ref());
    }
    outcome
}
