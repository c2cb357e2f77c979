//! One `Session` stream, and the promise that has been made to it.

use std::time::Duration;

use crate::{Code, Refusal, Time, limits};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    Open,
    /// The client sends no more, but still listens.
    HalfClosed,
    Closed,
}

/// How far a stream has got with its resumes, which all come before its first renewal. The lease is extended only when
/// those of its leaders have been answered, and only they count as `unanswered`. Until then some of the leaders' nodes
/// belong to the client's last broker, which promises nothing beyond the old deadline. A waiter needs no such care,
/// since it is not granted before it has been adopted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handshake {
    /// The stream has sent neither a resume nor a renewal.
    Fresh,
    /// The stream has sent resumes, and may send more.
    Listing {
        unanswered: usize,
    },
    /// A renewal has ended the list of resumes.
    Adopting {
        unanswered: usize,
    },
    Done,
}

impl Handshake {
    pub fn unanswered(self) -> usize {
        match self {
            Self::Listing { unanswered } | Self::Adopting { unanswered } => unanswered,
            Self::Fresh | Self::Done => 0,
        }
    }
}

/// The latest renewal that has had no final answer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Renewal {
    pub stamp: u64,
    /// The renewal has been answered with less than a lease.
    pub is_acknowledged: bool,
}

/// The part of a client's session that one stream carries. It outlives the stream for as long as it has candidacies.
pub struct Session {
    pub(super) stream: Stream,
    pub(super) handshake: Handshake,
    pub(super) renewal: Option<Renewal>,
    pub(super) lease: Duration,
    pub(super) attempt: u32,
    pub(super) highest_token: u64,
    pub(super) horizon: Option<Duration>,
    pub(super) most_candidacies: usize,
    pub(super) needed_by: Time,
    pub(super) promise: Time,
    /// The end of the latest promise that the client has been sent.
    pub(super) told_until: Time,
    pub(super) resuming_waiters: usize,
    pub(super) candidacies: usize,
    pub(super) ended: usize,
    /// A half-closed stream ends with this as its status, so that a tool such as grpcurl fails.
    pub(super) last_refusal: Option<Refusal>,
    /// When the session's present series of temporary refusals began, and when the latest of them came.
    pub(super) deferrals: Option<(Time, Time)>,
}

impl Session {
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The client's next tokens must be above this.
    pub fn highest_token(&self) -> u64 {
        self.highest_token
    }

    /// Until this time the client may believe that it leads.
    pub fn promise(&self) -> Time {
        self.promise
    }

    /// Whether the client still hears what it is told.
    pub fn is_listening(&self) -> bool {
        self.stream != Stream::Closed
    }

    /// The horizon for the writes of this session's nodes, if that is above the base.
    pub fn horizon(&self) -> Option<Duration> {
        self.horizon
    }

    pub fn most_candidacies(&self) -> usize {
        self.most_candidacies
    }

    /// When the client must tell its work to stop, unless its leaders have been adopted by then.
    pub fn needed_by(&self) -> Time {
        self.needed_by
    }

    pub fn candidacies(&self) -> usize {
        self.candidacies
    }

    /// Whether the next join replaces a candidacy of this session that has ended. Such a join may exceed the limits on
    /// candidacies.
    pub fn may_rejoin(&self) -> bool {
        self.ended > 0
    }

    pub fn add_candidacy(&mut self) {
        self.candidacies += 1;
    }

    pub fn note_join(&mut self) {
        self.ended = self.ended.saturating_sub(1);
    }

    pub fn note_end(&mut self) {
        self.ended += 1;
    }

    /// Counts a resume that has yet to be answered.
    pub fn await_resume(&mut self, is_leader: bool) {
        self.handshake = Handshake::Listing { unanswered: self.handshake.unanswered() + usize::from(is_leader) };
        self.resuming_waiters += usize::from(!is_leader);
    }

    /// The pause after a temporary refusal. It is as long as the refusals have gone on, so it doubles with each.
    pub(super) fn defer(&mut self, now: Time) -> Duration {
        let (least, most) = limits::RETRY_AFTER.into_inner();
        let since = self.deferrals.filter(|(_, latest)| now < *latest + 2 * most).map_or(now, |(since, _)| since);
        self.deferrals = Some((since, now));
        (now - since).clamp(least, most)
    }

    pub(super) fn accept_resume(&mut self) -> Result<(), Refusal> {
        match self.handshake {
            Handshake::Fresh => self.handshake = Handshake::Listing { unanswered: 0 },
            Handshake::Listing { .. } => {}
            Handshake::Adopting { .. } | Handshake::Done => {
                return Err(Code::FailedPrecondition.because("a resume must precede the stream's first renew"));
            }
        }
        Ok(())
    }

    pub(super) fn accept_renewal(&mut self, stamp: u64) {
        self.renewal = Some(Renewal { stamp, is_acknowledged: false });
        self.handshake = match self.handshake {
            Handshake::Fresh | Handshake::Done => Handshake::Done,
            Handshake::Listing { unanswered } | Handshake::Adopting { unanswered } => {
                Handshake::Adopting { unanswered }
            }
        };
    }
}
