//! The broker: tokio, tonic and the stores around the election logic of `tenure-core`.

mod access;
pub mod duration;
mod engine;
mod grpc;
mod http;
pub mod move_store;
mod quota;
pub mod raise_tokens;
pub mod serve;
pub mod store;
mod telemetry;
pub mod wire;

// Promises are timed on a clock that counts suspend, as ZooKeeper's and the clients' clocks go on meanwhile.
use tenure_contract::clock;
