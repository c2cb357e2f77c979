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
    limits,
    names::{GroupName, check_size},
};

use super::{Broker, Failure};
use crate::{access::Call, grpc::ask, telemetry::Term};

const GROUPS_SHOWN: usize = 50;
const QUEUE_SHOWN: usize = 100;
const TERMS_SHOWN: usize = 30;

pub(super) fn router() -> Router<Broker> {
    let file = |kind: &'static str, content: &'static str| get(([(header::CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("assets/index.html")))
        .route("/dashboard.css", file("text/css; charset=utf-8", include_str!("assets/dashboard.css")))
        .route("/dashboard.js", file("text/javascript; charset=utf-8", include_str!("assets/dashboard.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/state", get(state))
        .route("/api/queue", get(queue))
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
    let listing = Listing { prefixes: call.caller.observable(""), contains: search, after, size: GROUPS_SHOWN };
    let terms: Vec<_> =
        broker.telemetry.timeline.latest(TERMS_SHOWN, |group| listing.selects(group)).into_iter().map(term).collect();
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
        "terms": terms,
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

fn summary(Summary { name, leader, candidates, led_for }: Summary) -> Value {
    json!({ "name": name.as_str(), "leader": participant(leader), "candidates": candidates, "ledForMs": led_for.as_millis() })
}

fn term(Term { group, id, token, began, ended }: Term) -> Value {
    json!({
        "group": group.as_str(),
        "id": id,
        "token": token.to_string(),
        "beganMsAgo": began.map(|age| age.as_millis()),
        "endedMsAgo": ended.map(|(age, _)| age.as_millis()),
        "reason": ended.map(|(_, reason)| reason),
    })
}
