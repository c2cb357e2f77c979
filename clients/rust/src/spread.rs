use std::{fmt::Display, sync::Arc};

use futures::{FutureExt, StreamExt, TryStreamExt, stream::FuturesUnordered};

use crate::{Candidate, Client, Error, Latch, Repeat, Result, Selector, Term, proto};

const MAX_SHARDS: u32 = 100_000;

/// Membership of a fleet that shares the lead of many groups evenly. Dropping it signals all its tasks to stop.
#[derive(Debug)]
#[must_use = "dropping a spread stops it"]
pub struct Spread {
    // Declared first, so that it is left first: the broker then hands this member no more shards.
    roster: Latch,
    shards: Vec<Selector>,
}

impl Client {
    /// Starts a selector on each of the groups `SET/0` to `SET/N-1`, where `SET` is the candidate's group and all
    /// members give the same `N`. The task gets the shard's number and its term; see [`Client::selector`].
    pub fn spread<F, T, E>(&self, set: impl Into<Candidate>, shards: u32, task: F) -> Result<Spread>
    where
        F: Fn(u32, Term) -> T + Send + Sync + 'static,
        T: Future<Output = std::result::Result<(), E>> + Send + 'static,
        E: Display + 'static,
    {
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(Error::Invalid(format!("a spread has 1 to {MAX_SHARDS} shards, not {shards}")));
        }
        let set = set.into();
        set.check_sizes()?;
        let spread = Arc::new(proto::Spread { set: set.group.to_string(), shards });
        let (roster, task) = (set.spread(spread), Arc::new(task));
        let start = |shard| {
            let candidate = Candidate { group: format!("{}/{shard}", roster.group).into(), ..roster.clone() };
            let task = task.clone();
            self.selector(candidate, Repeat::Requeue, move |term| task(shard, term))
        };
        let shards = (0..shards).map(start).collect();
        Ok(Spread { shards, roster: self.latch(roster) })
    }
}

impl Spread {
    /// Waits until it is closed. It fails as soon as the roster or one shard is refused or evicted; the rest go on.
    pub async fn finished(&self) -> Result<()> {
        let roster = self.roster.events().try_for_each(|_| async { Ok(()) });
        let shards = self.shards.iter().map(Selector::finished).collect::<FuturesUnordered<_>>().try_collect::<()>();
        futures::future::try_join(roster, shards).await.map(drop)
    }

    /// Signals all tasks at once. The future waits for them to return, then up to one lease for the broker to confirm.
    /// Closing twice is harmless.
    pub fn close(&self) -> impl Future<Output = ()> + Send + '_ {
        let roster = self.roster.close();
        let shards = self.shards.iter().map(Selector::close).collect::<FuturesUnordered<_>>().collect::<()>();
        futures::future::join(roster, shards).map(drop)
    }
}
