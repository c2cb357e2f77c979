//! Logs each change of leader. Users' text is quoted and escaped.

use tenure_core::api::{TermChange, TermRecord};
use tracing::info;

pub fn record(TermRecord { group, id, token, change }: &TermRecord) {
    let (group, id) = (group.as_str(), id.as_str());
    match change {
        TermChange::Elected { handover } => {
            info!(group, id, token, reason = handover.map_or("vacant", |(reason, _)| reason.name()), "elected");
        }
        TermChange::Ended(reason) => info!(group, id, token, reason = reason.name(), "lost"),
        TermChange::Adopted => info!(group, id, token, "adopted a leader"),
        TermChange::Moved => info!(group, id, token, "a leader moved to a newer stream"),
    }
}
