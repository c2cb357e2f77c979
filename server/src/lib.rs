//! The broker: tokio, tonic and the stores around the election logic of `tenure-core`.

mod access;
mod clock;
mod engine;
mod grpc;
mod http;
mod quota;
pub mod raise_tokens;
pub mod serve;
pub mod store;
mod telemetry;
pub mod wire;
