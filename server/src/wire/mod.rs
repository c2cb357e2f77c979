//! Translates between the contract and the election logic, and validates all that comes in.

mod requests;
mod responses;

pub use requests::*;
pub use responses::*;
