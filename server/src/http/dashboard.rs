//! The dashboard's files and data. Tokens are sent as text, since JavaScript's numbers end at 2^53.

use axum::{
    Extension, Json, Router,
    extract::{Query as Params, State},
    http::header,
    response::Redirect,
    routing::get,
};
use futures::future::OptionFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tenure_core::{
    api::{Answer, Listing, Participant, Query, Reason, SetSummary, Summary},
    history::{Alarm, Chronicle, Finding, Question, Term},
    limits,
    names::{GroupName, check_size},
};

use super::{Broker, Failure};
use crate::{access::Call, grpc::ask};

const GROUPS_SHOWN: usize = 50;
/// A set's row has the shares of this many members. The others are shown when it is opened.
const SHARES_SHOWN: usize = 6;
const QUEUE_SHOWN: usize = 100;
const LEADERLESS_SHOWN: usize = 50;

pub(super) fn router() -> Router<Broker> {
    let file = |kind: &'static str, content: &'static str| get(([(header::CONTENT_TYPE, kind)], content));
    let script = |content| file("text/javascript; charset=utf-8", content);
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/login", get(async || Redirect::to("./#sign-in")))
        .route("/dashboard.css", file("text/css; charset=utf-8", include_str!("assets/dashboard.css")))
        .route("/dashboard.js", script(include_str!("assets/dashboard.js")))
        .route("/account.js", script(include_str!("assets/account.js")))
        .route("/address.js", script(include_str!("assets/address.js")))
        .route("/api.js", script(include_str!("assets/api.js")))
        .route("/dom.js", script(include_str!("assets/dom.js")))
        .route("/group.js", script(include_str!("assets/group.js")))
        .route("/groups.js", script(include_str!("assets/groups.js")))
        .route("/times.js", script(include_str!("assets/times.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/state", get(state))
        .route("/api/queue", get(queue))
        .route("/api/history", get(history))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    search: String,
    after: String,
    /// The set whose shards to list.
    set: String,
}

/// Answers also while the store is away, which is when it is needed most.
async fn state(
    State(broker): State<Broker>,
    Extension(call): Extension<Call>,
    Params(Search { search, after, set }): Params<Search>,
) -> Result<Json<Value>, Failure> {
    for (what, text) in [("search", &search), ("start of the page", &after), ("name of the set", &set)] {
        check_size(what, text, limits::GROUP_BYTES)?;
    }
    let ask = async |query| ask(&call, &broker.engine, query).await.ok();
    let prefix = if set.is_empty() { String::new() } else { format!("{set}/") };
    let listing = Listing { prefixes: vec![prefix], contains: search, after, size: GROUPS_SHOWN, fold_sets: true };
    // Of all names that start with the set's, its own sorts first.
    let itself = Listing {
        prefixes: vec![set.clone()],
        contains: String::new(),
        after: String::new(),
        size: 1,
        fold_sets: true,
    };
    let members = async {
        let Answer::Page { groups, .. } =
            OptionFuture::from((!set.is_empty()).then(|| ask(Query::List(itself)))).await??
        else {
            return None;
        };
        groups.into_iter().find(|group| group.name.as_str() == set).map(|group| summary(group, usize::MAX))
    };
    let leaderless =
        Question::Leaderless { prefixes: vec![String::new()], after: String::new(), size: LEADERLESS_SHOWN };
    let (page, members, leaderless, drains) =
        tokio::join!(ask(Query::List(listing)), members, ask(Query::History(leaderless)), ask(Query::Drains));
    let page = match page {
        Some(Answer::Page { groups, continues_after }) => json!({
            "groups": groups.into_iter().map(|group| summary(group, SHARES_SHOWN)).collect::<Vec<_>>(),
            "continuesAfter": continues_after.as_ref().map(GroupName::as_str),
        }),
        _ => Value::Null,
    };
    let leaderless = match leaderless {
        Some(Answer::History(Finding::Leaderless { groups, has_more })) => {
            let group = |(name, it): &(GroupName, Alarm)| json!({ "name": name.as_str(), "alarm": alarm(*it) });
            json!({ "groups": groups.iter().map(group).collect::<Vec<_>>(), "hasMore": has_more })
        }
        _ => Value::Null,
    };
    // Only a caller who may observe all groups is told of drains.
    let drains = if let Some(Answer::Drains(hosts)) = drains { Some(hosts) } else { None };
    let (stats, readiness, identity) =
        broker.engine.inspect(|broker| (broker.stats(), broker.readiness(), broker.identity(None).ok())).await?;
    Ok(Json(json!({
        "store": {
            "kind": broker.telemetry.store,
            "clusterId": identity.map(|identity| identity.cluster_id),
            "trouble": readiness.err().map(|refusal| refusal.message),
            "marginMs": stats.proof_margin.map(|margin| margin.as_millis()),
        },
        "counts": {
            "groups": stats.groups,
            "leaderless": stats.leaderless_groups,
            "sessions": stats.sessions,
            "candidacies": stats.candidacies,
        },
        "page": page,
        "set": members,
        "leaderless": leaderless,
        "drains": drains,
        "caller": {
            "name": call.caller.name(),
            "prefixes": call.caller.observable(""),
            "takesTokens": call.takes_tokens(),
        },
    })))
}

#[derive(Deserialize)]
struct Group {
    group: String,
}

async fn queue(
    State(broker): State<Broker>,
    Extension(call): Extension<Call>,
    Params(Group { group }): Params<Group>,
) -> Result<Json<Vec<Value>>, Failure> {
    let answer = ask(&call, &broker.engine, Query::Leader(GroupName::new(&group)?)).await?;
    let queue = if let Answer::Queue(queue) = answer { queue } else { Vec::new() };
    Ok(Json(queue.into_iter().take(QUEUE_SHOWN).map(participant).collect()))
}

fn participant(Participant { id, handle, token, priority, value, stopping, drained }: Participant) -> Value {
    let handle = handle.map(|handle| handle.to_string());
    json!({ "id": id, "handle": handle, "token": token.to_string(), "priority": priority, "value": value,
"stopping": stopping.map(Reason::name), "drained": drained })
}

fn summary(Summary { name, leader, candidates, led_for, set }: Summary, most_shares: usize) -> Value {
    let set = set.map(|SetSummary { count, slots, led, shares }| {
        let shares = shares.into_iter().take(most_shares).map(|share| json!({ "id": share.id, "led": share.led }));
        json!({ "count": count, "slots": slots, "led": led, "shares": shares.collect::<Vec<_>>() })
    });
    json!({
        "name": name.as_str(),
        "leader": participant(leader),
        "candidates": candidates,
        "ledForMs": led_for.as_millis(),
        "set": set,
    })
}

async fn history(
    State(broker): State<Broker>,
    Extension(call): Extension<Call>,
    Params(Group { group }): Params<Group>,
) -> Result<Json<Value>, Failure> {
    let answer = ask(&call, &broker.engine, Query::History(Question::Terms(GroupName::new(&group)?))).await?;
    let Answer::History(Finding::Terms(Chronicle { terms, dropped, alarm: raised, now })) = answer else {
        return Ok(Json(Value::Null));
    };
    Ok(Json(json!({
        "terms": terms.iter().map(term).collect::<Vec<_>>(),
        "dropped": dropped.map(|dropped| [dropped.from, dropped.until]),
        "alarm": raised.map(alarm),
        "now": now,
    })))
}

fn alarm(Alarm { since, cause }: Alarm) -> Value {
    json!({ "since": since, "cause": cause.name() })
}

fn term(term: &Term) -> Value {
    json!({
        "id": term.id,
        "token": term.token().map(|token| token.to_string()),
        "began": term.began,
        "beganEarlier": term.began_earlier,
        "ended": term.ended.map(|(at, _)| at),
        "endedEarlier": term.ended.is_some_and(|(_, ending)| !ending.is_seen()),
        "reason": term.ended.map(|(_, ending)| ending.name()),
    })
}
