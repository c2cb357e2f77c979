use std::{
    collections::HashSet,
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::{sync::watch, task::JoinSet};

use crate::{Candidacy, Candidate, Client, Error, Result, Term, connection::Seat, proto, selector, session::Mode};

const MAX_SHARDS: u32 = 100_000;

tokio::task_local! {
    /// The member whose task is being polled.
    static RUNNING: Arc<Seat>;
}

/// Membership of a fleet that shares the lead of many groups evenly. Dropping it signals all its tasks to stop.
#[derive(Debug)]
#[must_use = "dropping a spread stops it"]
pub struct Spread {
    member: Arc<Seat>,
    outcome: watch::Receiver<Option<Result<()>>>,
}

/// What the tasks of one member share.
struct Tasks<F> {
    member: Arc<Seat>,
    task: F,
    /// The shards whose task is running. One may outlast its term, and must then not be started a second time.
    running: Mutex<HashSet<u32>>,
}

impl Client {
    /// Leads a fair share of the groups `SET/0` to `SET/N-1`, where `SET` is the candidate's group and `N` is `shards`.
    /// Members may give different numbers, so a fleet changes `N` by a rolling deploy.
    ///
    /// `task` runs on the current Tokio runtime in each term, and gets the shard's number. It should return soon after
    /// [`Term::stopped`]. An error or a panic is logged, and delays that shard's next term here by 100 ms, doubling up to 5 s.
    pub fn spread<F, T, E>(&self, set: impl Into<Candidate>, shards: u32, task: F) -> Result<Spread>
    where
        F: Fn(u32, Term) -> T + Send + Sync + 'static,
        T: Future<Output = std::result::Result<(), E>> + Send + 'static,
        E: Display + 'static,
    {
        let set = set.into();
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(Error::Invalid(format!("a spread has 1 to {MAX_SHARDS} shards, not {shards}")));
        }
        if set.membership.is_some() {
            return Err(Error::Invalid("a spread cannot have slots".into()));
        }
        let membership = Some(proto::Membership { count: shards, slots: false });
        let member = Seat::enter(self, Candidate { membership, ..set }, Mode::Term);
        let tasks = Arc::new(Tasks { member: member.clone(), task, running: Mutex::default() });
        let (report, outcome) = watch::channel(None);
        let work = self.run_work(tasks.clone().take_offers());
        tokio::spawn(async move {
            let last = work.await;
            futures::future::join_all(last.iter().chain([&tasks.member]).map(|seat| seat.confirmed())).await;
            report.send_replace(Some(tasks.member.status().failure().map_or(Ok(()), Err)));
        });
        Ok(Spread { member, outcome })
    }
}

impl Spread {
    /// Waits until it is closed and its tasks have returned. A final refusal, or an eviction from the set itself, closes
    /// it and is the error.
    pub async fn finished(&self) -> Result<()> {
        // There is no outcome if the runtime has dropped the task.
        let mut outcome = self.outcome.clone();
        outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    /// Signals all tasks at once. The future waits for them to return, then up to one lease for the broker to confirm.
    /// In one of those tasks it does not wait. Closing twice is harmless.
    pub fn close(&self) -> impl Future<Output = ()> + Send + '_ {
        self.member.give_up();
        async {
            if RUNNING.try_with(|member| Arc::ptr_eq(member, &self.member)) != Ok(true) {
                drop(self.finished().await);
            }
        }
    }
}

impl Drop for Spread {
    fn drop(&mut self) {
        self.member.give_up();
    }
}

impl<F, T, E> Tasks<F>
where
    F: Fn(u32, Term) -> T + Send + Sync + 'static,
    T: Future<Output = std::result::Result<(), E>> + Send + 'static,
    E: Display + 'static,
{
    /// Serves each offer until the member is dismissed. Returns the seats that it had then, which have been given up.
    async fn take_offers(self: Arc<Self>) -> Vec<Arc<Seat>> {
        let mut turns = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                offer = self.member.next_offer() => {
                    let Some((shard, seat)) = offer else { return turns.join_all().await };
                    let turn = RUNNING.scope(self.member.clone(), self.clone().take_turn(shard, seat));
                    turns.spawn(self.member.client.run_work(turn));
                }
                Some(_) = turns.join_next() => {}
            }
        }
    }

    async fn take_turn(self: Arc<Self>, shard: u32, seat: Arc<Seat>) -> Arc<Seat> {
        // A term can be over before this task hears of it.
        if let Ok(term) = Candidacy(seat.clone()).term().await
            && term.is_valid()
            && self.member.status().dismissed.is_none()
            && !self.run(shard, term).await
        {
            seat.connection().with(|session, _| session.fail(seat.key));
        }
        seat.give_up();
        seat
    }

    /// Returns whether the task ran and succeeded.
    async fn run(&self, shard: u32, term: Term) -> bool {
        if !self.running().insert(shard) {
            return false;
        }
        let has_succeeded = selector::run(|term| (self.task)(shard, term), term).await;
        self.running().remove(&shard);
        has_succeeded
    }

    fn running(&self) -> MutexGuard<'_, HashSet<u32>> {
        self.running.lock().expect("no user code runs under this lock")
    }
}
