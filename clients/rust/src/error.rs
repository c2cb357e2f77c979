use tonic::Code;

/// The result of this crate's fallible calls.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call, a candidacy or a whole client failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// An option or argument is unusable.
    #[error("{0}")]
    Invalid(String),
    /// Nothing listens at the address.
    #[error("no broker at {address}; start one with `tenure serve`")]
    NoBroker { address: String },
    /// The connection failed or the broker stayed silent.
    #[error("cannot reach the broker at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// A broker answered with an error.
    #[error("{message} (from the broker at {address})")]
    Status { address: String, code: Code, message: String },
    /// Two brokers stand on different stores, which would each elect a leader.
    #[error("the broker at {address} belongs to cluster {found}, but {witness} belongs to cluster {expected}")]
    ClusterMismatch { address: String, found: String, witness: String, expected: String },
    /// The candidacy was not accepted.
    #[error("cannot join {group:?}: {message}")]
    Refused { group: String, code: Code, message: String },
    /// An operator removed the candidacy.
    #[error("evicted from {group:?}")]
    Evicted { group: String },
    /// The term ended before a call for its checkpoint was answered.
    #[error("the term {token} of {group:?} is over")]
    TermOver { group: String, token: u64 },
    /// The client panicked, and has ended all its terms.
    #[error("the client failed; the panic's message says why")]
    Internal,
    /// The client, or the latch, has been closed.
    #[error("closed")]
    Closed,
}

impl Error {
    /// The gRPC status code that stands for this error.
    pub fn code(&self) -> Code {
        match self {
            Self::Invalid(_) => Code::InvalidArgument,
            Self::NoBroker { .. } | Self::Unreachable { .. } => Code::Unavailable,
            Self::Status { code, .. } | Self::Refused { code, .. } => *code,
            Self::ClusterMismatch { .. } => Code::FailedPrecondition,
            Self::Evicted { .. } | Self::TermOver { .. } => Code::Aborted,
            Self::Internal => Code::Internal,
            Self::Closed => Code::Cancelled,
        }
    }

    /// Whether the error is a refusal that waiting cannot cure.
    pub(crate) fn is_refusal(&self) -> bool {
        use Code::*;
        matches!(self.code(), InvalidArgument | FailedPrecondition | Unauthenticated | PermissionDenied)
    }

    pub(crate) fn unreachable(address: &str, cause: impl ToString) -> Self {
        Self::Unreachable { address: address.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn silent(address: &str) -> Self {
        Self::unreachable(address, "it does not answer")
    }

    pub(crate) fn mismatch(address: &str, found: String, expected: String) -> Self {
        Self::ClusterMismatch { address: address.to_owned(), found, witness: "this client".into(), expected }
    }

    /// The id of the other cluster, if that is what went wrong.
    pub(crate) fn other_cluster(&self) -> Option<&str> {
        if let Self::ClusterMismatch { found, .. } = self { Some(found) } else { None }
    }

    /// Which of several brokers' errors is shown: the one with the highest weight. A broker's refusal says more than an
    /// unavailable broker, which says more than an address at which nothing listens.
    pub(crate) fn weight(&self) -> u8 {
        match self {
            Self::NoBroker { .. } => 0,
            _ if self.code() == Code::Unavailable => 1,
            _ => 2,
        }
    }

    pub(crate) fn check_size(what: &str, text: &str, limit: usize) -> Result<()> {
        if text.len() > limit {
            return Err(Self::Invalid(format!("the {what} has {} bytes, and the limit is {limit}", text.len())));
        }
        Ok(())
    }
}
