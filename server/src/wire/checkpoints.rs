//! The messages of checkpoints.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tenure_contract::proto;
use tenure_core::{
    Code, Refusal,
    api::Query,
    checkpoints::{Checkpoint, CheckpointQuery, Save},
    limits,
    names::{GroupName, check_label, check_size},
};

use super::IntoQuery;

impl IntoQuery for proto::SaveCheckpointRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        let Self { group, token, value, sequence } = self;
        let group = GroupName::new(&group)?;
        check_size("checkpoint", &value, limits::CHECKPOINT_BYTES)?;
        if token == 0 {
            return Err(Code::InvalidArgument.because("a save needs the token of its term"));
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let checkpoint = Checkpoint { group, value, token, saved_at: now.as_micros().try_into().unwrap_or_default() };
        Ok(Query::Checkpoint(CheckpointQuery::Save(Save { checkpoint, sequence })))
    }
}

impl IntoQuery for proto::GetCheckpointRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        let token = Some(self.token).filter(|token| *token != 0);
        Ok(Query::Checkpoint(CheckpointQuery::Get(GroupName::new(&self.group)?, token)))
    }
}

impl IntoQuery for proto::ListCheckpointsRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        let Self { prefix, page_token } = self;
        check_label("prefix", &prefix, limits::GROUP_BYTES)?;
        check_label("page token", &page_token, limits::GROUP_BYTES)?;
        Ok(Query::Checkpoint(CheckpointQuery::List { prefixes: vec![prefix], after: page_token }))
    }
}

impl IntoQuery for proto::DeleteCheckpointRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        Ok(Query::Checkpoint(CheckpointQuery::Delete(GroupName::new(&self.group)?)))
    }
}

pub fn checkpoint(Checkpoint { group, value, token, saved_at }: Checkpoint) -> proto::Checkpoint {
    let saved_at = UNIX_EPOCH.checked_add(Duration::from_micros(saved_at)).filter(|_| saved_at != 0);
    proto::Checkpoint { group: group.to_string(), value, token, saved_at: saved_at.map(Into::into) }
}
