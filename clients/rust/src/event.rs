use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{Stream, StreamExt, channel::mpsc::UnboundedReceiver};

use crate::{Reason, Result};

/// What happened to a latch. One `Lost` follows each `Elected`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Event {
    /// It has its place in the queue, behind another.
    Waiting,
    /// A term began. It may be over by the time you read this: ask [`Latch::is_leader`](crate::Latch::is_leader).
    Elected { token: u64 },
    /// The term ended.
    Lost { token: u64, reason: Reason },
}

/// A latch's events in order. They end when it is closed, or after the error that stopped it.
#[derive(Debug)]
pub struct Events(pub(crate) UnboundedReceiver<Result<Event>>);

impl Events {
    /// Waits for the next event. It is cancel safe.
    pub async fn recv(&mut self) -> Option<Result<Event>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

/// The contract's name in lower case without its prefix, such as `expired`.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.as_str_name().trim_start_matches("REASON_").to_ascii_lowercase())
    }
}
