//! Logs who asks for a transfer, an eviction or a drain, and what comes of it. Users' text is quoted and escaped.

use tenure_core::{
    Refusal,
    api::{Answer, Query},
    checkpoints::CheckpointQuery,
    history::{Action, Edit, Question, Target},
};
use tracing::{info, warn};

use crate::{access::Caller, quota::Address};

pub struct Audit {
    action: &'static str,
    group: Option<String>,
    candidate: Option<String>,
    host: Option<String>,
    caller: Caller,
    from: Address,
}

impl Audit {
    /// Logs the request if it changes who may lead. That is done at once, because the request may take effect
    /// even if this broker dies before the outcome.
    pub fn begin(query: &Query, caller: &Caller, from: Address) -> Option<Self> {
        let (action, group, candidate) = match query {
            Query::Drain { .. } => ("drain", None, None),
            Query::Undrain(_) => ("undrain", None, None),
            Query::Transfer { group, to, force: true, .. } => ("forced transfer", Some(group.to_string()), to.clone()),
            Query::Transfer { group, to, .. } => ("transfer", Some(group.to_string()), to.clone()),
            Query::Evict { group, candidate, .. } => ("eviction", Some(group.to_string()), Some(candidate.clone())),
            Query::Checkpoint(CheckpointQuery::Delete(group)) => ("checkpoint deletion", Some(group.to_string()), None),
            Query::History(Question::Edit(Edit { target, action })) => {
                let action = if *action == Action::Delete { "deletion of history" } else { "dismissal of an alarm" };
                (
                    action,
                    Some(format!("{}{}", target.text(), if matches!(target, Target::Prefix(_)) { "*" } else { "" })),
                    None,
                )
            }
            _ => return None,
        };
        let host =
            if let Query::Drain { host, .. } | Query::Undrain(host) = query { Some(host.to_string()) } else { None };
        info!(caller = caller.name(), %from, group, candidate, host, "{action} requested");
        Some(Self { action, group, candidate, host, caller: caller.clone(), from })
    }

    pub fn end(self, outcome: Result<&Answer, &Refusal>) {
        let Self { action, group, candidate, host, caller, from } = self;
        let caller = caller.name();
        match outcome {
            Ok(Answer::Transferred(Some(leader))) => {
                info!(caller, %from, group, candidate, leader = leader.id, "{action} done");
            }
            Ok(Answer::Drained { kept }) => info!(caller, %from, host, still_led = kept.len(), "{action} done"),
            Ok(_) => info!(caller, %from, group, candidate, host, "{action} done"),
            Err(Refusal { code, message, .. }) => {
                warn!(caller, %from, group, candidate, host, ?code, cause = message, "{action} failed");
            }
        }
    }
}
