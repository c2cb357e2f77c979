use std::{sync::Arc, time::Duration};

use crate::{Candidate, Client, Events, Participant, Result, Term, connection::Seat, session::Mode};

tokio::task_local! {
    /// The seat whose term the work that is being polled holds.
    static HOLDING: Arc<Seat>;
}

/// Stands for a group until it is closed, and joins again at the back after each loss. Dropping it resigns.
///
/// Each "yes" is good for the client's stop margin: no successor starts sooner, unless you close the latch. Work that
/// may take longer belongs in [`Latch::run_if_leader`].
#[derive(Debug)]
#[must_use = "dropping a latch resigns"]
pub struct Latch(Arc<Seat>);

impl Client {
    /// Joins a group in the background. A refusal shows in [`Latch::wait`] and [`Latch::events`].
    pub fn latch(&self, candidate: impl Into<Candidate>) -> Latch {
        Latch(Seat::enter(self, candidate.into(), Mode::Latch))
    }
}

impl Latch {
    /// The group's name.
    pub fn group(&self) -> &str {
        &self.0.group
    }

    /// Whether it leads at this moment, by the clock: no I/O and no lock. A "no" is final for that term.
    pub fn is_leader(&self) -> bool {
        self.0.latch_term().is_some()
    }

    /// The fencing token, if it leads at this moment.
    pub fn token(&self) -> Option<u64> {
        self.0.latch_term().map(|lead| lead.token)
    }

    /// The fencing token and the time for which this answer is good, which is the stop margin, if it leads.
    pub fn token_and_time_left(&self) -> Option<(u64, Duration)> {
        self.token().map(|token| (token, self.0.connection().config.stop_margin))
    }

    /// Runs `work` if the latch leads, and holds the term until it returns, however long that takes. Meanwhile a planned
    /// move, or closing, only fires [`Term::stopped`]. It returns `None` if the latch does not lead.
    pub async fn run_if_leader<T>(&self, work: impl AsyncFnOnce(Term) -> T) -> Option<T> {
        let term = Term::of_latch(&self.0)?;
        // A clone that outlives the work must not keep the term.
        let _release = Release(term.clone());
        Some(self.0.client.run_work(HOLDING.scope(self.0.clone(), work(term))).await)
    }

    /// Waits until it leads, and returns the token. It fails once the latch is closed, refused or evicted.
    pub async fn wait(&self) -> Result<u64> {
        self.0.until(|| self.token().map(Ok).or_else(|| self.0.status().dismissed.as_deref().cloned().map(Err))).await
    }

    /// Like [`Latch::wait`], with `None` after `timeout`. The latch stays in the queue.
    pub async fn wait_timeout(&self, timeout: Duration) -> Result<Option<u64>> {
        tokio::time::timeout(timeout, self.wait()).await.ok().transpose()
    }

    /// The present state, if it is waiting or elected, and then every event. They are kept until you read them.
    pub fn events(&self) -> Events {
        self.0.events()
    }

    /// The number of the slot that it holds at this moment, if its candidate asked for [`slots`](Candidate::slots).
    pub fn slot(&self) -> Option<u32> {
        let status = self.0.status();
        self.token().and(status.slot)
    }

    /// Replaces the value that observers see, for this and later terms.
    pub fn publish(&self, value: impl Into<String>) -> Result<()> {
        self.0.publish(value.into())
    }

    /// Asks a broker for the group's queue, leader first. The answer can disagree with [`Latch::is_leader`].
    pub async fn participants(&self) -> Result<Vec<Participant>> {
        self.0.client.participants(self.group()).await
    }

    /// Says "no" from now on, and resigns once no work holds the term. The future waits up to one lease for the broker
    /// to confirm, except in that work itself. Closing twice is harmless.
    pub fn close(&self) -> impl Future<Output = ()> + Send + '_ {
        self.0.give_up();
        async {
            if HOLDING.try_with(|seat| Arc::ptr_eq(seat, &self.0)) != Ok(true) {
                self.0.confirmed().await;
            }
        }
    }
}

impl Drop for Latch {
    /// A clone of a term that its work has kept must not keep the latch in its group.
    fn drop(&mut self) {
        self.0.give_up();
    }
}

struct Release(Term);

impl Drop for Release {
    fn drop(&mut self) {
        drop(self.0.release());
    }
}
