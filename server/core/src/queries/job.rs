//! The kinds of query, each with its own state.

use super::{
    drains::{Drain, Undrain},
    lookups::{Page, TokenCheck},
    steering::{Goal, Steering},
    survey::Survey,
};
use crate::{
    Code, Refusal,
    api::{Answer, Interest, Query},
    limits,
    names::{GroupName, Urgency},
};

pub enum Job {
    /// A subscription to one group, which has yet to be shown that group's present state.
    Observe(GroupName),
    Survey(Survey),
    Leader(GroupName),
    CheckToken(GroupName, TokenCheck),
    List(Page),
    Steer(GroupName, Steering),
    Drain(Drain),
    Undrain(Undrain),
    Drains,
}

impl Job {
    /// The job, and how long it may take. `nonce` keeps its request note apart from any other.
    pub fn new(query: Query, nonce: u64) -> (Self, std::time::Duration) {
        let steer = |group, goal, timeout| (Self::Steer(group, Steering::new(goal, timeout, nonce)), timeout);
        let lookup = match query {
            Query::Observe(Interest::Group(group)) => Self::Observe(group),
            Query::Observe(Interest::Prefixes(prefixes)) => Self::Survey(Survey::new(prefixes)),
            Query::Checkpoint(_) | Query::History(_) => unreachable!("another part answers these"),
            Query::Leader(group) => Self::Leader(group),
            Query::CheckToken(group, token) => Self::CheckToken(group, TokenCheck::Asking(token)),
            Query::List(listing) => Self::List(Page::Wanted(listing)),
            Query::Transfer { group, to, force, timeout } => {
                let urgency = if force { Urgency::Forced } else { Urgency::Patient };
                return steer(group, Goal::Transfer { to, urgency }, timeout);
            }
            Query::Drain { host, timeout } => return (Self::Drain(Drain::new(host, timeout)), timeout),
            Query::Undrain(host) => Self::Undrain(Undrain::new(host)),
            Query::Drains => Self::Drains,
            Query::Evict { group, candidate, timeout } => return steer(group, Goal::Evict { candidate }, timeout),
        };
        (lookup, limits::LOOKUP_TIMEOUT)
    }

    pub fn group(&self) -> Option<&GroupName> {
        match self {
            Self::Observe(group) | Self::Leader(group) | Self::CheckToken(group, _) | Self::Steer(group, _) => {
                Some(group)
            }
            Self::Survey(_) | Self::List(_) | Self::Drain(_) | Self::Undrain(_) | Self::Drains => None,
        }
    }

    /// What the job subscribes to, if it is an observer's.
    pub fn interest(&self) -> Option<Interest> {
        match self {
            Self::Observe(group) => Some(Interest::Group(group.clone())),
            Self::Survey(survey) => Some(survey.interest()),
            _ => None,
        }
    }

    pub fn steering(&self) -> Option<&Steering> {
        if let Self::Steer(_, steering) = self { Some(steering) } else { None }
    }

    /// Whether an answer from a store that has just lost its majority could do harm.
    pub fn needs_quorum(&self) -> bool {
        matches!(self, Self::CheckToken(..) | Self::Steer(..) | Self::Drain(_) | Self::Undrain(_))
    }

    pub fn timed_out(&self) -> Result<Answer, Refusal> {
        match self {
            Self::CheckToken(_, TokenCheck::Lingering(_)) => Ok(Answer::TokenIsCurrent(false)),
            Self::Steer(_, steering) => Err(steering.timed_out()),
            Self::Drain(drain) => Err(drain.timed_out()),
            _ => Err(Code::Unavailable.because("this broker's store did not answer in time")),
        }
    }
}
