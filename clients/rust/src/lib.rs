//! Leader election with leases and fencing tokens, through a Tenure broker.

pub mod proto;
