//! Interprets the parts of a multi-read.

use tenure_core::store::Reading;
use zookeeper_client::{Error, MultiReadResult};

/// A directory that is gone has no children.
pub fn children(result: MultiReadResult) -> Result<Vec<String>, Error> {
    match result {
        MultiReadResult::Children { children } => Ok(children),
        MultiReadResult::Error { err: Error::NoNode } => Ok(Vec::new()),
        other => Err(unexpected(other)),
    }
}

pub fn reading(result: MultiReadResult) -> Result<Reading, Error> {
    match result {
        MultiReadResult::Data { data, stat } => {
            Ok(Reading::Found { data: String::from_utf8_lossy(&data).into(), czxid: stat.czxid.cast_unsigned() })
        }
        MultiReadResult::Error { err: Error::NoNode } => Ok(Reading::Gone),
        MultiReadResult::Error { err: Error::NoAuth } => Ok(Reading::Hidden),
        other => Err(unexpected(other)),
    }
}

pub fn unexpected(result: MultiReadResult) -> Error {
    match result {
        MultiReadResult::Error { err } => err,
        other => Error::UnexpectedError(format!("{other:?} answers another kind of read")),
    }
}
