//! `campaign --http`: answers 200 while this process leads, and 503 otherwise.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tenure_client::Latch;
use tokio::net::TcpListener;
use tokio::time::Instant;

pub struct Gate {
    latch: Arc<Latch>,
    /// Until when the answers so far are good. It is `None` once the gate is shut.
    vouched_until: Mutex<Option<Instant>>,
}

impl Gate {
    /// Serves GET, HEAD and OPTIONS on every path. HAProxy's health checks send OPTIONS by default.
    pub fn open(listener: TcpListener, latch: Arc<Latch>) -> Arc<Self> {
        let gate = Arc::new(Self { latch, vouched_until: Mutex::new(Some(Instant::now())) });
        tokio::spawn(
            axum::serve(listener, axum::routing::get(respond).options(respond).with_state(gate.clone())).into_future(),
        );
        gate
    }

    /// Answers 503 from now on, and returns when every 200 has run out. Only then may the latch be closed (G9).
    pub async fn shut(&self) {
        let vouched_until = self.vouched_until.lock().expect("nothing panics under this lock").take();
        tokio::time::sleep_until(vouched_until.unwrap_or_else(Instant::now)).await;
    }

    /// The token and how long it is good for, by the clock at this moment (G1).
    fn vouch(&self) -> Option<(u64, Duration)> {
        let mut vouched_until = self.vouched_until.lock().expect("nothing panics under this lock");
        let (until, (token, good_for)) = vouched_until.as_mut().zip(self.latch.token_and_time_left())?;
        *until = (Instant::now() + good_for).max(*until);
        // The asker's clock may be slower than this one.
        Some((token, good_for * 99 / 100))
    }
}

async fn respond(State(gate): State<Arc<Gate>>) -> Response {
    let (group, never_cached) = (gate.latch.group(), [(header::CACHE_CONTROL, "no-store")]);
    let Some((token, good_for)) = gate.vouch() else {
        let body = Json(json!({ "group": group, "leader": false }));
        return (StatusCode::SERVICE_UNAVAILABLE, never_cached, body).into_response();
    };
    let millis = good_for.as_millis() as u64;
    let term = [("tenure-token", token), ("tenure-valid-for-ms", millis)];
    let mut body = json!({ "group": group, "leader": true, "token": token, "valid_for_ms": millis });
    if let Some(slot) = gate.latch.slot().filter(|_| gate.latch.token() == Some(token)) {
        body["slot"] = slot.into();
    }
    (never_cached, term, Json(body)).into_response()
}
