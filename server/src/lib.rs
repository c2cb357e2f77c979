//! The broker: tokio, tonic and the stores around the election logic of `tenure-core`.

mod clock;
mod engine;
mod grpc;
mod journal;
pub mod raise_tokens;
pub mod serve;
pub mod store;
pub mod wire;
