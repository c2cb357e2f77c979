//! The messages about history.

use tenure_contract::proto;
use tenure_core::{
    Code, Refusal,
    api::Query,
    history::{Action, Alarm, Chronicle, Edit, PAGES, Question, RecordSummary, Target, Term},
    limits,
    names::{GroupName, check_label},
};

use super::IntoQuery;

impl IntoQuery for proto::GetHistoryRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        GroupName::new(&self.group).map(Question::Terms).map(Query::History)
    }
}

impl IntoQuery for proto::ListHistoryRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        check_label("prefix", &self.prefix, limits::GROUP_BYTES)?;
        let page = if self.page_token.is_empty() { Some(0) } else { self.page_token.parse().ok() };
        let from_page = page.filter(|page| *page < PAGES);
        let from_page = from_page.ok_or_else(|| Code::InvalidArgument.because("no listing gave this page token"))?;
        Ok(Query::History(Question::Records { prefixes: vec![self.prefix], from_page }))
    }
}

impl IntoQuery for proto::ListLeaderlessRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        check_label("prefix", &self.prefix, limits::GROUP_BYTES)?;
        check_label("page token", &self.page_token, limits::GROUP_BYTES)?;
        let (prefixes, after) = (vec![self.prefix], self.page_token);
        Ok(Query::History(Question::Leaderless { prefixes, after, size: limits::LARGEST_PAGE }))
    }
}

impl IntoQuery for proto::DeleteHistoryRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        edit(self.name, self.is_prefix, Action::Delete)
    }
}

impl IntoQuery for proto::DismissLeaderlessRequest {
    fn into_query(self) -> Result<Query, Refusal> {
        edit(self.name, self.is_prefix, Action::Dismiss)
    }
}

fn edit(name: String, is_prefix: bool, action: Action) -> Result<Query, Refusal> {
    let target = if is_prefix {
        check_label("prefix", &name, limits::GROUP_BYTES)?;
        Target::Prefix(name)
    } else {
        Target::Group(GroupName::new(&name)?)
    };
    Ok(Query::History(Question::Edit(Edit { target, action })))
}

fn term(term: Term) -> proto::RecordedTerm {
    proto::RecordedTerm {
        token: term.token().unwrap_or_default(),
        id: term.id.into(),
        began_ms: term.began,
        began_earlier: term.began_earlier,
        ended_ms: term.ended.map_or(0, |(at, _)| at),
        ended_earlier: term.ended.is_some_and(|(_, ending)| !ending.is_seen()),
        reason: term.ended.map_or("", |(_, ending)| ending.name()).into(),
    }
}

pub fn chronicle(Chronicle { terms, dropped, now, .. }: Chronicle) -> proto::GetHistoryResponse {
    proto::GetHistoryResponse {
        terms: terms.into_iter().map(term).collect(),
        now_ms: now,
        dropped_from_ms: dropped.map_or(0, |dropped| dropped.from),
        dropped_until_ms: dropped.map_or(0, |dropped| dropped.until),
    }
}

pub fn records(records: Vec<RecordSummary>, next_page: Option<u16>) -> proto::ListHistoryResponse {
    let group = |RecordSummary { group, terms, last }| proto::RecordedGroup {
        name: group.to_string(),
        terms: terms as u32,
        last: Some(term(last)),
    };
    let next_page_token = next_page.map(|page| page.to_string()).unwrap_or_default();
    proto::ListHistoryResponse { groups: records.into_iter().map(group).collect(), next_page_token }
}

pub fn leaderless(groups: Vec<(GroupName, Alarm)>, has_more: bool) -> proto::ListLeaderlessResponse {
    let next_page_token = groups.last().filter(|_| has_more).map(|(name, _)| name.to_string()).unwrap_or_default();
    let group = |(name, alarm): (GroupName, Alarm)| proto::LeaderlessGroup {
        name: name.to_string(),
        since_ms: alarm.since,
        cause: alarm.cause.name().into(),
    };
    proto::ListLeaderlessResponse { groups: groups.into_iter().map(group).collect(), next_page_token }
}
