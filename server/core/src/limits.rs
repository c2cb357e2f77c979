//! What a broker accepts, and its fixed timings.

use std::time::Duration;

pub const GROUP_BYTES: usize = 255;
pub const ID_BYTES: usize = 255;
pub const VALUE_BYTES: usize = 1024;
pub const CHECKPOINT_BYTES: usize = 4096;
pub const SECRET_BYTES: std::ops::RangeInclusive<usize> = 16..=64;
pub const SHARDS: u32 = 100_000;
/// How many shards the sets of one session's members may have together.
pub const SHARDS_PER_SESSION: u32 = 200_000;
pub const ENTRIES_PER_MESSAGE: usize = 1000;
/// How many resumes, leaves, joins and values a client is asked to put in one request, at most. That many fit the limit
/// on a request, even at their largest.
pub const BATCH: u32 = 500;
/// How many leaves, joins and values a client is asked to send beyond its last answered renewal, at most. The next
/// renewal waits behind them.
pub const WINDOW: u32 = 2000;
/// Clients are asked to renew this many times in a lease, and to wait for each answer for one such interval.
pub const RENEWALS_PER_LEASE: u32 = 5;
/// The pause before a candidacy that is refused for now joins again.
pub const RETRY_AFTER: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(5);

pub const CANDIDACIES_PER_GROUP: usize = 16_384;
/// When more nodes than this are ahead of a group's next leader, the waiters among them park.
pub const MOST_IN_THE_WAY: usize = 8;
pub const DRAINED_HOSTS: usize = 1000;
pub const OPEN_QUERIES: usize = 20_000;
/// A new subscription waits while this many queries are open, so that some room is always left for lookups.
pub const OPEN_QUERIES_FOR_OBSERVERS: usize = 15_000;
pub const OPEN_STEERINGS: usize = 128;

pub const DEFAULT_PAGE: usize = 100;
pub const LARGEST_PAGE: usize = 1000;
/// How many members of one set a listing shows. A page ends with the set that brings it to this many members.
pub const LISTED_MEMBERS: usize = 1000;
/// That many stay below 1 MiB, even at their largest.
pub const CHECKPOINTS_PER_PAGE: usize = 200;

pub const LEAST_LEASE: Duration = Duration::from_millis(250);
/// No store allows a longer lease on its defaults.
pub const LONGEST_LEASE: Duration = Duration::from_secs(60);
pub const DEFAULT_LEASE: Duration = Duration::from_secs(5);
pub const LOOKUP_TIMEOUT: Duration = Duration::from_secs(4);
pub const DEFAULT_STEERING_TIMEOUT: Duration = Duration::from_secs(30);
pub const LONGEST_STEERING_TIMEOUT: Duration = Duration::from_secs(300);

/// How many candidacies a session may hold. If the session can move to another broker, its `lease` is given: all its
/// leaders must be adopted within that time, and a session cannot be handed over in parts.
pub fn candidacies_per_session(lease: Option<Duration>) -> usize {
    const MOST: usize = 200_000;
    const PER_SECOND: usize = 20_000;
    lease.map_or(MOST, |lease| (lease.as_millis() as usize * PER_SECOND / 1000).clamp(PER_SECOND, MOST))
}
