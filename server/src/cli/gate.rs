//! `campaign --http`: answers 200 while this process leads, and 503 otherwise.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tenure_client::Latch;
use tokio::net::TcpListener;

/// Serves GET and HEAD on every path.
pub fn spawn(listener: TcpListener, latch: Arc<Latch>) {
    tokio::spawn(axum::serve(listener, axum::routing::get(respond).with_state(latch)).into_future());
}

/// Compares the deadline with the clock on each request (G1).
async fn respond(State(latch): State<Arc<Latch>>) -> Response {
    let never_cached = [(header::CACHE_CONTROL, "no-store")];
    let Some((token, time_left)) = latch.token_and_time_left() else {
        let body = Json(json!({ "group": latch.group(), "leader": false }));
        return (StatusCode::SERVICE_UNAVAILABLE, never_cached, body).into_response();
    };
    let millis = time_left.as_millis() as u64;
    let term = [("tenure-token", token), ("tenure-valid-for-ms", millis)];
    let body = Json(json!({ "group": latch.group(), "leader": true, "token": token, "valid_for_ms": millis }));
    (never_cached, term, body).into_response()
}
