//! Keeps tokens rising, and keeps new terms from overlapping old ones, when a store is wiped, restored or replaced.
//!
//! Invariant: the broker serves no session while a lease that the store has forgotten may still run, as far as this
//! broker or the store knows, and makes no node before the store has confirmed that its token will be high enough.

use std::time::Duration;

use crate::{
    Code, Invariant, Refusal, Time,
    api::Testimony,
    cluster::{Amendment, Cluster, Wait, WallTime},
    limits, require,
    store::Sighting,
};

/// How far ahead of the wall clock a client can push the tokens: a hundred years, which keeps them below 2^53.
const FURTHEST_PUSH: u64 = 100 * 365 * 24 * 3600 * 1_000_000;
/// How long after a failed amendment the next is tried.
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Continuity {
    record: Option<Record>,
    /// The highest token that this broker has made or heard of.
    highest_token: u64,
    /// No node is made until the store has confirmed tokens above this.
    required: u64,
    /// The highest token that a client has reported. Only a client that has reported a token above `confirmed` waits
    /// for the store to confirm this.
    reported: u64,
    /// The store has confirmed that all later tokens are above this.
    confirmed: u64,
    /// Until this time, a lease that the store has forgotten may still run, as far as this broker knows.
    forgotten_until: Time,
    amending: Amending,
}

struct Record {
    cluster: Cluster,
    /// The monotonic clock and the wall clock when the record was seen. Later wall times are worked out from this pair.
    seen: (Time, WallTime),
    /// When the record's wait is over, by this broker's count.
    wait_ends: Time,
}

#[derive(Default)]
enum Amending {
    #[default]
    Idle,
    Sent {
        tokens_above: u64,
    },
    Failed {
        cause: String,
        retry_at: Time,
    },
}

impl Record {
    fn wall_time(&self, now: Time) -> WallTime {
        let (then, wall) = self.seen;
        wall.saturating_add(now.saturating_sub(then).as_micros().try_into().unwrap_or(u64::MAX))
    }

    fn age(&self, now: Time) -> Duration {
        Duration::from_micros(self.wall_time(now).saturating_sub(self.cluster.created))
    }

    fn is_waiting(&self) -> bool {
        !self.cluster.wait.length.is_zero()
    }
}

impl Continuity {
    /// The cluster's record, once the store has shown it.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.record.as_ref().map(|record| &record.cluster)
    }

    /// This broker's wall clock. It is zero until the store has shown its record.
    pub fn wall_time(&self, now: Time) -> WallTime {
        self.record.as_ref().map_or(0, |record| record.wall_time(now))
    }

    /// Takes the record from the store. `promised_until` is the end of the latest promise that this broker has made.
    pub fn see(&mut self, now: Time, Sighting { cluster, at, forgotten }: Sighting, promised_until: Time) {
        let old = self.record.take();
        let same_wait = old.as_ref().filter(|old| forgotten.is_none() && old.cluster.wait == cluster.wait);
        // The wait is made 2% longer, because the leases run on other clocks, which may be slower than this one.
        let wait_ends = same_wait.map_or(now + cluster.wait.length * 51 / 50, |old| old.wait_ends);
        let record = Record { cluster, seen: (now, at), wait_ends };
        if let Some(longest) = forgotten {
            let others = match old.map(|old| old.cluster) {
                Some(old) if old.id != record.cluster.id => longest.saturating_sub(record.age(now)),
                // Another broker has noticed first, and has begun a wait for all of them.
                Some(old) if old.wait.began < record.cluster.wait.began => Duration::ZERO,
                _ => longest,
            };
            self.forgotten_until = self.forgotten_until.max(promised_until).max(now + others);
            self.confirmed = 0;
            self.require_rising_tokens(at);
        }
        self.record = Some(record);
    }

    /// The mirror is live again. The store may have been restored without a trace meanwhile, so it must confirm again
    /// that its tokens are high enough.
    pub fn connect(&mut self, now: Time) {
        (self.amending, self.confirmed) = (Amending::Idle, 0);
        self.require_rising_tokens(self.wall_time(now));
    }

    fn require_rising_tokens(&mut self, wall_time: WallTime) {
        self.required = self.required.max(self.highest_token).max(wall_time);
    }

    pub fn note_token(&mut self, token: u64) {
        self.highest_token = self.highest_token.max(token);
    }

    /// Takes the highest token and the remaining lease that a new stream reports. Returns the token that this client's
    /// next tokens must exceed.
    pub fn hear(&mut self, now: Time, testimony: Testimony, lease: Duration, is_of_other_cluster: bool) -> u64 {
        let Some(record) = &self.record else { return 0 };
        let lease = lease.min(limits::LONGEST_LEASE);
        // A store that is older than the lease cannot have replaced the client's store while that lease ran. It is
        // simply another cluster, and need not wait.
        if is_of_other_cluster && record.age(now) < lease {
            self.forgotten_until = self.forgotten_until.max(now + testimony.time_left.min(lease));
        }
        if testimony.highest_token > record.wall_time(now).saturating_add(FURTHEST_PUSH) {
            return 0;
        }
        self.note_token(testimony.highest_token);
        self.reported = self.reported.max(testimony.highest_token);
        if is_of_other_cluster || self.check_serving(now).is_err() {
            self.required = self.required.max(testimony.highest_token);
        }
        testimony.highest_token
    }

    /// The token offset for a new node of a client that has `reported` this token. It is `None` until the store has
    /// confirmed that new tokens are high enough.
    pub fn offset_above(&self, reported: u64) -> Option<u64> {
        let is_confirmed = self.confirmed >= self.required.max(reported);
        self.cluster().filter(|_| is_confirmed).map(|cluster| cluster.token_offset)
    }

    /// Fails while sessions must be kept out, because forgotten leases may still run.
    pub fn check_wait(&self, now: Time) -> Result<(), Refusal> {
        if now < self.forgotten_until || self.record.as_ref().is_some_and(Record::is_waiting) {
            return Err(Code::Unavailable
                .because("the store is new or has lost data, so this broker waits for earlier leases to end"));
        }
        Ok(())
    }

    /// Fails during a wait, and also while the store refuses the amendment that all new nodes need.
    pub fn check_serving(&self, now: Time) -> Result<(), Refusal> {
        let waited = self.check_wait(now);
        match &self.amending {
            Amending::Failed { cause, .. } if waited.is_err() || self.confirmed < self.required => {
                Err(Code::Unavailable.because(format!("this broker cannot update the cluster's record: {cause}")))
            }
            _ => waited,
        }
    }

    pub fn check(&self) -> Invariant {
        require(self.confirmed <= self.required.max(self.reported), "only what was asked for counts as confirmed")
    }

    /// The amendment to send now, if the record needs one.
    pub fn next_amendment(&mut self, now: Time) -> Option<Amendment> {
        let record = self.record.as_ref()?;
        match self.amending {
            Amending::Sent { .. } => return None,
            Amending::Failed { retry_at, .. } if now < retry_at => return None,
            Amending::Idle | Amending::Failed { .. } => {}
        }
        let old = record.cluster.wait;
        let counted_until = if record.is_waiting() { record.wait_ends.max(now) } else { now };
        let new = if self.forgotten_until > counted_until {
            let began = record.wall_time(now).max(old.began.saturating_add(1));
            Some(Wait { began, length: self.forgotten_until - now })
        } else {
            (record.is_waiting() && record.wait_ends <= now).then_some(Wait { length: Duration::ZERO, ..old })
        };
        let tokens_above = self.required.max(self.reported);
        if new.is_none() && tokens_above <= self.confirmed {
            self.amending = Amending::Idle;
            return None;
        }
        self.amending = Amending::Sent { tokens_above };
        Some(Amendment { tokens_above, wait: new.map(|new| (old, new)) })
    }

    /// Takes the store's answer to an amendment. Only the latest amendment counts: one from before the view was lost
    /// may be answered after a later one has been sent.
    pub fn amended(&mut self, now: Time, tokens_above: u64, outcome: Result<(), String>) {
        if !matches!(self.amending, Amending::Sent { tokens_above: sent } if sent == tokens_above) {
            return;
        }
        self.amending = match outcome {
            Ok(()) => {
                self.confirmed = self.confirmed.max(tokens_above);
                Amending::Idle
            }
            Err(cause) => Amending::Failed { cause, retry_at: now + RETRY },
        };
    }

    /// The next time at which a wait ends, or a failed amendment is due to be tried again.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let wait_ends = self.record.as_ref().filter(|record| record.is_waiting()).map(|record| record.wait_ends);
        let retry_at = if let Amending::Failed { retry_at, .. } = self.amending { Some(retry_at) } else { None };
        [wait_ends, retry_at, Some(self.forgotten_until)].into_iter().flatten().filter(|at| *at > now).min()
    }
}
