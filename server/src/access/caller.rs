//! An identified caller and its rights.

use std::{fmt, sync::Arc};

use tenure_core::{
    Code, Refusal,
    api::{Interest, Join, Listing, Query},
    checkpoints::CheckpointQuery,
    history::{Edit, Question, Target},
    names::GroupName,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Right {
    Observe,
    Campaign,
    Administer,
}

impl Right {
    pub(super) const ALL: [Self; 3] = [Self::Observe, Self::Campaign, Self::Administer];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Observe => "observe",
            Self::Campaign => "campaign",
            Self::Administer => "administer",
        }
    }
}

/// A right on all groups whose names start with a prefix.
pub(super) type Grant = (Right, String);

#[derive(Clone)]
pub struct Caller {
    name: Arc<str>,
    grants: Arc<[Grant]>,
}

impl Caller {
    pub(super) fn new(name: &str, grants: impl IntoIterator<Item = Grant>) -> Self {
        Self { name: name.into(), grants: grants.into_iter().collect() }
    }

    pub(super) fn unrestricted(name: &str) -> Self {
        Self::new(name, Right::ALL.map(|right| (right, String::new())))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each right includes `Observe`: a candidate or an operator learns who leads anyway.
    fn may(&self, right: Right, group: &str) -> bool {
        self.grants
            .iter()
            .any(|(held, prefix)| (*held == right || right == Right::Observe) && group.starts_with(prefix))
    }

    /// The prefixes that cover just those names under `prefix` which the caller may observe. They do not overlap.
    pub fn observable(&self, prefix: &str) -> Vec<String> {
        if self.may(Right::Observe, prefix) {
            return vec![prefix.into()];
        }
        let granted = self.grants.iter().map(|(_, granted)| granted).filter(|granted| granted.starts_with(prefix));
        let mut prefixes: Vec<_> = granted.cloned().collect();
        prefixes.sort();
        prefixes.dedup_by(|longer, shorter| longer.starts_with(&**shorter));
        prefixes
    }

    pub(super) fn has_all_rights_of(&self, other: &Self) -> bool {
        other.grants.iter().all(|(right, prefix)| self.may(*right, prefix))
    }

    fn check(&self, right: Right, group: &GroupName) -> Result<(), Refusal> {
        if self.may(right, group.as_str()) {
            return Ok(());
        }
        Err(Code::PermissionDenied.because(format!("{self} lacks the right {} on the group {group:?}", right.name())))
    }

    /// A host may have candidates in any group, so a drain needs its right on all of them.
    fn check_everywhere(&self, right: Right) -> Result<(), Refusal> {
        if self.may(right, "") {
            return Ok(());
        }
        Err(Code::PermissionDenied.because(format!("{self} lacks the right {} on all groups", right.name())))
    }

    pub fn may_campaign(&self) -> bool {
        self.grants.iter().any(|(right, _)| *right == Right::Campaign)
    }

    pub fn check_join(&self, join: &Join) -> Result<(), Refusal> {
        self.check(Right::Campaign, &join.group)
    }

    /// Refuses the query, or narrows it to what the caller may see.
    pub fn authorize(&self, mut query: Query) -> Result<Query, Refusal> {
        match &mut query {
            Query::Observe(Interest::Group(group)) | Query::Leader(group) | Query::CheckToken(group, _) => {
                self.check(Right::Observe, group)?;
            }
            Query::Drain { .. } | Query::Undrain(_) => self.check_everywhere(Right::Administer)?,
            Query::Drains => self.check_everywhere(Right::Observe)?,
            Query::Transfer { group, .. } | Query::Evict { group, .. } => self.check(Right::Administer, group)?,
            Query::Checkpoint(CheckpointQuery::Save(save)) => self.check(Right::Campaign, &save.checkpoint.group)?,
            Query::Checkpoint(CheckpointQuery::Get(group, _)) => self.check(Right::Observe, group)?,
            Query::Checkpoint(CheckpointQuery::Delete(group)) => self.check(Right::Administer, group)?,
            Query::History(Question::Terms(group)) => self.check(Right::Observe, group)?,
            Query::History(Question::Edit(Edit { target: Target::Group(group), .. })) => {
                self.check(Right::Administer, group)?
            }
            Query::History(Question::Edit(Edit { target: Target::Prefix(prefix), .. })) => {
                if !self.may(Right::Administer, prefix) {
                    let message = format!("{self} lacks the right administer on all groups that start with {prefix:?}");
                    return Err(Code::PermissionDenied.because(message));
                }
            }
            Query::History(Question::Records { prefixes, .. } | Question::Leaderless { prefixes, .. })
            | Query::Checkpoint(CheckpointQuery::List { prefixes, .. })
            | Query::List(Listing { prefixes, .. })
            | Query::Observe(Interest::Prefixes(prefixes)) => {
                *prefixes = prefixes.iter().flat_map(|prefix| self.observable(prefix)).collect();
            }
        }
        Ok(query)
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the caller {:?}", self.name)
    }
}
