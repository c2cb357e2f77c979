//! Who makes a request, and the one way in which its query reaches the engine.

use std::{pin::pin, sync::Arc, time::Duration};

use tenure_client::proto;
use tenure_core::{
    Refusal,
    api::{Answer, Query},
};
use tonic::{Request, Status};

use super::audit::Audit;
use crate::{
    access::Caller,
    engine::{Engine, Subscription},
    quota::Peer,
};

/// A transfer or an eviction begins with a lookup, and after this long is only waiting.
const STEERING_LOOKUP: Duration = Duration::from_millis(250);

type Outcome = Result<(Answer, Option<Subscription>), Refusal>;

/// The guard puts this among the extensions of each request whose caller it has identified.
#[derive(Clone)]
pub struct Call {
    pub caller: Caller,
    pub peer: Arc<Peer>,
    /// The cluster that the client insists on.
    pub cluster_id: Option<String>,
}

impl Call {
    pub fn new(caller: Caller, peer: Arc<Peer>, headers: &axum::http::HeaderMap) -> Self {
        let pinned = headers.get(proto::CLUSTER_ID_HEADER);
        Self { caller, peer, cluster_id: pinned.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned()) }
    }

    pub(super) fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the caller has not been identified"))
    }

    /// Answers the query as far as the caller's rights go.
    pub async fn ask(&self, engine: &Engine, query: Query) -> Outcome {
        let audit = Audit::begin(&query, &self.caller, self.peer.address());
        let query = match self.caller.authorize(query) {
            Ok(query) => query,
            Err(refusal) => return audited(audit, Err(refusal)),
        };
        if matches!(query, Query::Observe(_) | Query::CheckToken(..)) {
            return engine.ask(query, self.cluster_id.clone()).await;
        }
        // The others copy a whole queue or page. They run on if the client goes, as the engine's work on them does.
        let room = self.peer.room_for_lookup().await;
        let (engine, cluster_id) = (engine.clone(), self.cluster_id.clone());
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
}

fn audited(audit: Option<Audit>, outcome: Outcome) -> Outcome {
    if let Some(audit) = audit {
        audit.end(outcome.as_ref().map(|(answer, _)| answer));
    }
    outcome
}
