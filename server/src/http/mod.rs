//! The plain HTTP routes: probes, metrics and the dashboard. None of them changes anything.

mod dashboard;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use tenure_core::{Code, Refusal};

use crate::{engine::Engine, telemetry::Telemetry};

#[derive(Clone)]
struct Broker {
    engine: Engine,
    telemetry: Arc<Telemetry>,
}

pub fn router(engine: Engine, telemetry: Arc<Telemetry>) -> Router {
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .merge(dashboard::router())
        .layer(axum::middleware::map_response(protect))
        .with_state(Broker { engine, telemetry })
}

/// Nothing here may be cached or framed, and a page loads only from this broker.
async fn protect(response: Response) -> impl IntoResponse {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        ),
    ];
    (headers, response)
}

struct Failure(Refusal);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.0.code {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.0.message + "\n").into_response()
    }
}

/// Says that the election logic answers, whatever the store does: a restart would not bring the store back.
async fn alive(State(broker): State<Broker>) -> Result<&'static str, Failure> {
    Ok(broker.engine.inspect(|_| "ok\n").await?)
}

async fn ready(State(broker): State<Broker>) -> Result<&'static str, Failure> {
    broker.engine.inspect(|broker| broker.readiness()).await??;
    Ok("ok\n")
}

async fn metrics(State(broker): State<Broker>) -> Result<impl IntoResponse, Failure> {
    let (stats, is_serving) = broker.engine.inspect(|broker| (broker.stats(), broker.readiness().is_ok())).await?;
    let format = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((format, broker.telemetry.metrics.encode(stats, is_serving)))
}
