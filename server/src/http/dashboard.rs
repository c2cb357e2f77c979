//! The dashboard's files and data. Tokens are sent as text, since JavaScript's numbers end at 2^53.

use axum::{
    Extension, Json, Router,
    extract::{Query as Params, State},
    http::header,
    routing::get,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tenure_core::{
    api::{Answer, Listing, Participant, Query, Reason, Summary},
    history::{Alarm, Chronicle, Finding, Question, Term},
    limits,
    names::{GroupName, check_size},
};

use super::{Broker, Failure};
use crate::{access::Call, grpc::ask};

const GROUPS_SHOWN: usize = 50;
const QUEUE_SHOWN: usize = 100;
const LEADERLESS_SHOWN: usize = 50;

pub(super) fn router() -> Router<Broker> {
    let file = |kind: &'static str, content: &'static str| get(([(header::CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/dashboard.css", file("text/css; charset=utf-8", include_str!("assets/dashboard.css")))
        .route("/dashboard.js", file("text/javascript; charset=utf-8", include_str!("assets/dashboard.js")))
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
}

/// Answers also while the store is away, which is when it is needed most.
async fn state(
    State(broker): State<Broker>,
    Extension(call): Extension<Call>,
    Params(Search { search, after }): Params<Search>,
) -> Result<Json<Value>, Failure> {
    check_size("search", &search, limits::GROUP_BYTES)?;
    let listing =
        Listing { prefixes: call.caller.observable(""), contains: search, after, size: GROUPS_SHOWN, fold_sets: false };
    let leaderless =
        Question::Leaderless { prefixes: vec![String::new()], after: String::new(), size: LEADERLESS_SHOWN };
    let leaderless = match ask(&call, &broker.engine, Query::History(leaderless)).await {
        Ok(Answer::History(Finding::Leaderless { groups, has_more })) => {
            let group = |(name, it): &(GroupName, Alarm)| json!({ "name": name.as_str(), "alarm": alarm(*it) });
            json!({ "groups": groups.iter().map(group).collect::<Vec<_>>(), "hasMore": has_more })
        }
        _ => Value::Null,
    };
    let page = match ask(&call, &broker.engine, Query::List(listing)).await {
        Ok(Answer::Page { groups, continues_after }) => json!({
            "groups": groups.into_iter().map(summary).collect::<Vec<_>>(),
            "continuesAfter": continues_after.as_ref().map(GroupName::as_str),
        }),
        _ => Value::Null,
    };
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
        "leaderless": leaderless,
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

fn summary(Summary { name, leader, candidates, led_for, .. }: Summary) -> Value {
    json!({ "name": name.as_str(), "leader": participant(leader), "candidates": candidates, "ledForMs": led_for.as_millis() })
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
