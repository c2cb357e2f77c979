//! Exit statuses. The failures avoid the small numbers, which a command under `tenure run` is likely to use.

use std::io::{self, Write};
use std::process::ExitCode;

use tenure_client::{Code, Error};

use super::output::printable;

pub const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
const USAGE: u8 = 2;
pub const NO: u8 = 3;
const UNAVAILABLE: u8 = 69;
const TIMED_OUT: u8 = 75;
const REFUSED: u8 = 77;
const EVICTED: u8 = 79;

pub const HELP: &str = "\
Exit status:
   0  success
   1  any other failure
   2  a mistake in the options, or in a file that they name
   3  the group is vacant, the token is not current, or there is no such checkpoint or term
  69  no broker is available
  75  another leads after --wait, or a transfer, an eviction or a drain timed out
  77  the broker refused
  79  evicted";

/// An exit status, or an error that is still to be printed.
pub type Outcome = anyhow::Result<u8>;

/// An error that knows its exit status.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: u8,
    pub message: String,
}

impl Failure {
    pub fn timed_out(message: impl Into<String>) -> Self {
        Self { status: TIMED_OUT, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { status: USAGE, message: message.into() }
    }
}

pub fn status(outcome: Outcome) -> ExitCode {
    ExitCode::from(outcome.unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "tenure: {}", printable(&format!("{error:#}")));
        status_of(&error)
    }))
}

pub fn status_of(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<Error>() {
        Some(Error::Invalid(_)) => USAGE,
        Some(Error::Evicted { .. }) => EVICTED,
        Some(error) => match error.code() {
            Code::Unavailable => UNAVAILABLE,
            Code::DeadlineExceeded => TIMED_OUT,
            Code::Cancelled | Code::Unknown | Code::Internal | Code::Unimplemented | Code::DataLoss => FAILURE,
            _ => REFUSED,
        },
        None => error.downcast_ref::<Failure>().map_or(FAILURE, |failure| failure.status),
    }
}
