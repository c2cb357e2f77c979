use std::{
    fmt::Display,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Candidacy, Candidate, Client, Result, Term, connection::Seat, session::Key};

tokio::task_local! {
    /// The selector whose task is being polled.
    static RUNNING: Arc<Control>;
}

/// What a selector does when its task has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    /// It is finished.
    Once,
    /// It queues again at the back, so that candidates take turns.
    Requeue,
}

/// Runs a task in each term, and releases the term when the task has returned. Dropping it signals the task to stop.
#[derive(Debug)]
#[must_use = "dropping a selector stops it"]
pub struct Selector {
    control: Arc<Control>,
    outcome: watch::Receiver<Option<Result<()>>>,
}

#[derive(Debug)]
struct Control {
    client: Client,
    closing: CancellationToken,
    seat: Mutex<Key>,
}

impl Client {
    /// Joins a group, and runs `task` on the current Tokio runtime when elected. The task should return soon after
    /// [`Term::stopped`]. An error or a panic is logged, and delays the next join by 100 ms, doubling up to 5 s.
    pub fn selector<F, T, E>(&self, candidate: impl Into<Candidate>, repeat: Repeat, task: F) -> Selector
    where
        F: FnMut(Term) -> T + Send + 'static,
        T: Future<Output = std::result::Result<(), E>> + Send + 'static,
        E: Display + 'static,
    {
        let candidate = candidate.into();
        let first = self.candidacy(candidate.clone());
        let closing = self.0.closing.child_token();
        let control = Arc::new(Control { client: self.clone(), closing, seat: Mutex::new(first.0.key) });
        let (report, outcome) = watch::channel(None);
        let turns = RUNNING.scope(control.clone(), control.clone().take_turns(candidate, first, repeat, task));
        let turns = self.run_work(turns);
        tokio::spawn(async move {
            let last = turns.await;
            last.confirmed().await;
            report.send_replace(Some(last.status().failure().map_or(Ok(()), Err)));
        });
        Selector { control, outcome }
    }
}

impl Selector {
    /// Waits until it is closed or has had its only turn. It fails on a refusal or an eviction.
    pub async fn finished(&self) -> Result<()> {
        // There is no outcome if the runtime has dropped the task.
        let mut outcome = self.outcome.clone();
        outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    /// Signals the task at once. The future waits for it to return, then up to one lease for the broker to confirm.
    /// In the task itself it does not wait. Closing twice is harmless.
    pub fn close(&self) -> impl Future<Output = ()> + Send + '_ {
        self.control.resign();
        async {
            if !self.is_in_own_task() {
                drop(self.finished().await);
            }
        }
    }

    fn is_in_own_task(&self) -> bool {
        RUNNING.try_with(|running| Arc::ptr_eq(running, &self.control)) == Ok(true)
    }
}

impl Drop for Selector {
    fn drop(&mut self) {
        self.control.resign();
    }
}

impl Control {
    fn seat(&self) -> MutexGuard<'_, Key> {
        self.seat.lock().expect("no user code runs under this lock")
    }

    fn resign(&self) {
        let seat = self.seat();
        self.closing.cancel();
        self.client.connection().with(|session, now| session.resign(now, *seat));
    }

    /// Joins again, unless the selector is closing. The lock keeps a concurrent close from missing the new seat.
    fn rejoin(&self, candidate: &Candidate) -> Option<Candidacy> {
        let mut seat = self.seat();
        let candidacy = (!self.closing.is_cancelled()).then(|| self.client.candidacy(candidate.clone()))?;
        *seat = candidacy.0.key;
        Some(candidacy)
    }

    /// Runs the task in each term until the selector ends. Returns the last seat, which has been given up.
    async fn take_turns<F, T, E>(
        self: Arc<Self>,
        candidate: Candidate,
        mut candidacy: Candidacy,
        repeat: Repeat,
        mut task: F,
    ) -> Arc<Seat>
    where
        F: FnMut(Term) -> T,
        T: Future<Output = std::result::Result<(), E>>,
        E: Display + 'static,
    {
        let mut failures = 0;
        loop {
            let seat = candidacy.0.clone();
            let mut has_run = false;
            // A term can be over before this task hears of it. Such a term does not count as the selector's turn.
            if let Ok(term) = candidacy.term().await
                && term.is_valid()
                && !self.closing.is_cancelled()
            {
                failures = if run(&mut task, term).await { 0 } else { failures + 1 };
                has_run = true;
            }
            seat.give_up();
            if seat.status().failure().is_some() || (has_run && repeat == Repeat::Once) {
                return seat;
            }
            if failures > 0 {
                self.closing.run_until_cancelled(tokio::time::sleep(pause_after(failures))).await;
            }
            let Some(next) = self.rejoin(&candidate) else { return seat };
            candidacy = next;
        }
    }
}

/// How long a selector stays out after so many failures of its task in a row.
fn pause_after(failures: u32) -> Duration {
    (Duration::from_millis(50) * (1 << failures.min(8))).min(Duration::from_secs(5))
}

/// Runs the task for one term, and returns whether it succeeded.
pub(crate) async fn run<T, E>(task: impl FnOnce(Term) -> T, term: Term) -> bool
where
    T: Future<Output = std::result::Result<(), E>>,
    E: Display,
{
    let (group, token) = (term.group(), term.token());
    match AssertUnwindSafe(async { task(term.clone()).await }).catch_unwind().await {
        Ok(Ok(())) => return true,
        Ok(Err(error)) => tracing::warn!(group, token, %error, "the leader's task failed"),
        Err(_) => tracing::warn!(group, token, "the leader's task panicked"),
    }
    false
}
