//! Translates between the contract and the election logic, and validates all that comes in.

mod checkpoints;
pub mod history;
mod requests;
mod responses;

pub use checkpoints::checkpoint;
pub use requests::*;
pub use responses::*;
