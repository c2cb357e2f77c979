//! Logs who asks for a transfer or an eviction, and what comes of it. Users' text is quoted and escaped.

use tenure_core::{
    Refusal,
    api::{Answer, Query},
    checkpoints::CheckpointQuery,
};
use tracing::{info, warn};

use crate::{access::Caller, quota::Address};

pub struct Audit {
    action: &'static str,
    group: String,
    candidate: Option<String>,
    caller: Caller,
    from: Address,
}

impl Audit {
    /// Logs the request if it is a transfer or an eviction. That is done at once, because the request may take effect
    /// even if this broker dies before the outcome.
    pub fn begin(query: &Query, caller: &Caller, from: Address) -> Option<Self> {
        let (action, group, candidate) = match query {
            Query::Transfer { group, to, force: true, .. } => ("forced transfer", group.to_string(), to.clone()),
            Query::Transfer { group, to, .. } => ("transfer", group.to_string(), to.clone()),
            Query::Evict { group, candidate, .. } => ("eviction", group.to_string(), Some(candidate.clone())),
            Query::Checkpoint(CheckpointQuery::Delete(group)) => ("checkpoint deletion", group.to_string(), None),
            _ => return None,
        };
        info!(caller = caller.name(), %from, group, candidate, "{action} requested");
        Some(Self { action, group, candidate, caller: caller.clone(), from })
    }

    pub fn end(self, outcome: Result<&Answer, &Refusal>) {
        let Self { action, group, candidate, caller, from } = self;
        let caller = caller.name();
        match outcome {
            Ok(Answer::Transferred(Some(leader))) => {
                info!(caller, %from, group, candidate, leader = leader.id, "{action} done");
            }
            Ok(_) => info!(caller, %from, group, candidate, "{action} done"),
            Err(Refusal { code, message, .. }) => {
                warn!(caller, %from, group, candidate, ?code, cause = message, "{action} failed");
            }
        }
    }
}
