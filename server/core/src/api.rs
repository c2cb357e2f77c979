//! What goes into a [`Broker`](crate::Broker) from clients, and what comes out for them.

use std::time::Duration;

use crate::{
    Refusal,
    checkpoints::{CheckpointAnswer, CheckpointQuery},
    history::{Finding, Question, Report},
    names::{GroupName, Handle, Host, Membership},
};

/// Names one `Session` stream, and is never reused. A broker cannot tell which streams come from one client, so in this
/// crate a session is only the part of the client's session that one stream carries.
pub type SessionId = u64;
/// Names one query. The caller never reuses one.
pub type QueryId = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Open(SessionId, Open),
    Command(SessionId, Command),
    /// The client sends no more, but still listens.
    HalfClosed(SessionId),
    /// The stream is gone. That proves nothing about the client.
    Disconnected(SessionId),
    /// The client broke the protocol.
    Abort(SessionId, Refusal),
    /// The process that the session is tied to has exited.
    ProcessExited(SessionId),
    Query(QueryId, Query),
    /// Ends a subscription that an [`Answer::Observing`] began.
    Unobserve(Interest),
    /// This broker is about to stop. It sends its clients to the others, as fast as those adopt them.
    Leave,
    /// The same, without waiting for the others.
    LeaveAtOnce,
}

/// What a stream says first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Open {
    /// The cluster that the client insists on.
    pub cluster_id: Option<String>,
    pub lease: Option<Duration>,
    pub attempt: u32,
    /// Whether [`Input::ProcessExited`] will come when the client's process exits.
    pub tied: bool,
    pub testimony: Testimony,
}

/// What a client remembers of its terms, which a store that has lost data may have forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Testimony {
    pub highest_token: u64,
    /// For how long the client may still believe that it leads.
    pub time_left: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// A join, which is a resume if it has a `standing`. An invalid join is passed on as its refusal, so that the
    /// client gets its answers in the order of its requests.
    Join {
        number: u64,
        join: Result<Join, Refusal>,
        standing: Option<Standing>,
    },
    /// The work on this candidacy's shard has failed. Its `Leave` follows.
    Fail {
        number: u64,
    },
    Leave {
        number: u64,
    },
    Publish {
        number: u64,
        value: String,
    },
    Renew {
        stamp: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Join {
    pub group: GroupName,
    pub id: String,
    pub handle: Handle,
    pub priority: i32,
    pub preempt: bool,
    pub value: String,
    pub part: Part,
}

/// A join's part in a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Plain,
    /// The group is a set, and the join is for a place on its roster.
    Member(Membership),
    /// The join answers an offer that was made to the candidacy with this number.
    Answer {
        member: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Waiting,
    Leading,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    Observe(Interest),
    Leader(GroupName),
    CheckToken(GroupName, u64),
    List(Listing),
    History(Question),
    Checkpoint(CheckpointQuery),
    /// `to` is an id or a handle.
    Transfer {
        group: GroupName,
        to: Option<String>,
        /// Whether the leader is cut off after the stop grace.
        force: bool,
        timeout: Duration,
    },
    Evict {
        group: GroupName,
        candidate: String,
        timeout: Duration,
    },
    /// Keeps a host from leading, and waits until others have taken all that they can.
    Drain {
        host: Host,
        timeout: Duration,
    },
    Undrain(Host),
    Drains,
}

/// What an observer follows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interest {
    Group(GroupName),
    /// Each group that has candidates, and whose name starts with one of these.
    Prefixes(Vec<String>),
}

/// Selects a page of groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// A name must start with one of these.
    pub prefixes: Vec<String>,
    /// A name must contain this, whatever the case of its ASCII letters.
    pub contains: String,
    pub after: String,
    pub size: usize,
    /// Whether a set is one entry. Its shards are then left out, if the set itself is selected.
    pub fold_sets: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The present state of each observed group; a prefix leaves out its vacant groups. [`Notice::View`] then brings
    /// the changes, until [`Input::Unobserve`].
    Observing(Interest, Vec<(GroupName, View)>),
    /// The leader, then the others as they are due to lead.
    Queue(Vec<Participant>),
    TokenIsCurrent(bool),
    History(Finding),
    Checkpoint(CheckpointAnswer),
    Page {
        groups: Vec<Summary>,
        continues_after: Option<GroupName>,
    },
    Transferred(Option<Participant>),
    /// The host still leads the `kept` groups, since nobody else can take them.
    Drained {
        kept: Vec<GroupName>,
    },
    Undrained {
        was_drained: bool,
    },
    /// The names of the drained hosts, in order.
    Drains(Vec<String>),
    Evicted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Participant {
    pub id: String,
    /// A foreign participant has none.
    pub handle: Option<Handle>,
    pub token: u64,
    pub priority: i32,
    pub value: String,
    /// Why the participant has been asked to stop, if it is a leader that is being waited for. Observers are not told.
    pub stopping: Option<Reason>,
    /// Whether its host is drained. Observers are not told.
    pub drained: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub name: GroupName,
    pub leader: Participant,
    pub candidates: usize,
    /// For how long this broker has seen the leader at the head.
    pub led_for: Duration,
    /// Set if sets are folded and the group is a roster. Its `leader` is then only its most senior member.
    pub set: Option<SetSummary>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetSummary {
    /// The highest count that a member gives.
    pub count: u32,
    pub slots: bool,
    /// How many shards or slots have a leader.
    pub led: u32,
    /// The most senior members, up to [`LISTED_MEMBERS`](crate::limits::LISTED_MEMBERS).
    pub shares: Vec<Share>,
}

/// What one member of a set leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub id: String,
    pub handle: Handle,
    pub count: u32,
    pub led: u32,
}

/// A group's state, as observers are shown it. This has nothing to do with the store's view, which feeds the mirror.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    Led(Participant),
    /// No leader is shown: the queue is empty, or its head may be about to step aside.
    Vacant,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Resigned,
    Expired,
    Removed,
    Transferred,
    Evicted,
    Preempted,
    Rebalanced,
    /// Its host is drained. Its client is told of a transfer.
    Drained,
    Refused,
}

/// News of one candidacy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    Waiting,
    /// The member should stand for this shard or slot.
    Offer {
        shard: u32,
    },
    Elected {
        token: u64,
    },
    Stop {
        reason: Reason,
        grace: Duration,
    },
    Lost(Reason),
    /// The request is at fault, so asking again is useless.
    Refused(Refusal),
    /// Load or the state of the store is in the way, so the client joins again later.
    RefusedForNow(Refusal),
}

/// A message for one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Opened {
        cluster_id: String,
        lease: Duration,
        tied: bool,
    },
    News {
        number: u64,
        news: News,
    },
    /// How a client is told of [`News::RefusedForNow`]: with the pause after which it joins again.
    Deferred {
        number: u64,
        refusal: Refusal,
        retry_after: Duration,
    },
    Renewed {
        stamp: u64,
        valid_for: Duration,
    },
    /// The stream's last reply.
    Closed(Result<(), Refusal>),
}

/// What happened to a term that this broker serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermChange {
    /// The term began. If the group's previous term was on this broker too, `handover` says why that term ended, and
    /// how long ago it ended or was asked to stop.
    Elected {
        handover: Option<(Reason, Duration)>,
    },
    /// The term came to this stream from an earlier one.
    Adopted,
    /// The term went on to a later stream.
    Moved,
    /// The leader has been asked to stop.
    Stopping(Reason),
    Ended(Reason),
}

/// A change of one term, for the log, the metrics and history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TermRecord {
    pub group: GroupName,
    pub id: String,
    pub token: u64,
    pub change: TermChange,
    /// The attempt of the stream that carries the term.
    pub attempt: u32,
    /// Set for an election that follows a head which was not on this broker, so that the reason is not known yet.
    pub follows_another: bool,
}

/// What the core has to tell the rest of the broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Session(SessionId, Reply),
    /// The broker has forgotten the session.
    SessionGone(SessionId),
    Answer(QueryId, Result<Answer, Refusal>),
    View(GroupName, View),
    Term(TermRecord),
    History(Report),
}

impl Reason {
    pub const ALL: [Self; 9] = [
        Self::Resigned,
        Self::Expired,
        Self::Removed,
        Self::Transferred,
        Self::Evicted,
        Self::Preempted,
        Self::Rebalanced,
        Self::Drained,
        Self::Refused,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Resigned => "resigned",
            Self::Expired => "expired",
            Self::Removed => "removed",
            Self::Transferred => "transferred",
            Self::Evicted => "evicted",
            Self::Preempted => "preempted",
            Self::Rebalanced => "rebalanced",
            Self::Drained => "drained",
            Self::Refused => "refused",
        }
    }
}

impl Listing {
    /// Whether the group passes the listing's filters, whichever page it falls on.
    pub fn selects(&self, group: &GroupName) -> bool {
        let (name, part) = (group.as_str(), self.contains.as_bytes());
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            && (part.is_empty() || name.as_bytes().windows(part.len()).any(|window| window.eq_ignore_ascii_case(part)))
    }
}
