//! Who makes a request.

use std::sync::Arc;

use axum::http::HeaderMap;
use tenure_contract::proto;
use tonic::{Request, Status};

use super::{Access, Caller, Denial, Visitor};
use crate::quota::Peer;

/// The guard puts this among the extensions of each request whose caller it has identified.
#[derive(Clone)]
pub struct Call {
    pub caller: Caller,
    pub peer: Arc<Peer>,
    /// The cluster that the client insists on.
    pub cluster_id: Option<String>,
    /// It changes when a reload may have changed the caller's rights.
    pub access: Access,
}

impl Call {
    pub(super) fn new(visitor: &Visitor, peer: Arc<Peer>, headers: &HeaderMap) -> Result<Self, Denial> {
        let pinned = headers.get(proto::CLUSTER_ID_HEADER);
        let cluster_id = pinned.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
        let mut access = visitor.access.clone();
        access.mark_unchanged();
        Ok(Self { caller: visitor.identify(headers)?, peer, cluster_id, access })
    }

    /// Whether a bearer token means anything here. It does only under a policy.
    pub fn takes_tokens(&self) -> bool {
        self.access.borrow().policy.is_some()
    }

    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Status::internal("the caller has not been identified"))
    }
}
