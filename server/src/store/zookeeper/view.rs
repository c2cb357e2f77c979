//! Keeps a reader on the right store for as long as the broker runs, and starts over whenever one fails.

use std::{collections::HashSet, convert::Infallible, time::Duration};

use anyhow::bail;
use tenure_core::{
    names::GroupName,
    store::{Event, Op},
};
use tokio::sync::mpsc;
use tracing::warn;
use zookeeper_client::Client;

use super::{
    connect::{self, Complaints},
    context::Context,
    directory::Server,
    layout::Unusable,
    reader::Reader,
    servers::{self, Found, NotOneEnsemble},
    tick,
    timing::{Timeouts, Timing},
};

/// A broker that has no room for its second connection stays away for at most this long.
const LONGEST_YIELD: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error("it refuses a second connection; raise its maxClientCnxns to at least three for each broker at this address")]
struct Crowded;

struct View<'a> {
    context: &'a Context,
    followed: HashSet<GroupName>,
    complaints: Complaints,
    /// The longest that a broker's promises could run, with the sessions that servers have granted.
    longest_promise: Duration,
    /// The store has lost data, and the election logic has not been told yet.
    has_forgotten: bool,
    /// The last view was given up for lack of connections, which a new one does not show to be over.
    is_crowded: bool,
}

/// Returns a fault that waiting cannot cure.
pub async fn run(context: &Context, mut ops: mpsc::UnboundedReceiver<Op>) -> anyhow::Error {
    let (followed, complaints, longest_promise, has_forgotten, is_crowded) = Default::default();
    let mut view = View { context, followed, complaints, longest_promise, has_forgotten, is_crowded };
    loop {
        let Err(error) = view.keep(&mut ops).await;
        if error.is::<Unusable>() || error.is::<NotOneEnsemble>() {
            return error;
        }
        context.reporter.report(vec![Event::ViewLost]);
        view.complaints.add(&context.config.ensemble, &error);
        view.is_crowded = error.is::<Crowded>();
        if view.is_crowded {
            // Brokers that each held on to one connection would keep one another from ever getting two.
            tokio::time::sleep(LONGEST_YIELD.mul_f64(rand::random())).await;
        }
        connect::pause().await;
        for op in std::iter::from_fn(|| ops.try_recv().ok()) {
            match op {
                Op::Follow(group) => drop(view.followed.insert(group)),
                Op::Unfollow(group) => drop(view.followed.remove(&group)),
                _ => {}
            }
        }
    }
}

impl View<'_> {
    /// Keeps the view for as long as one connection lasts.
    async fn keep(&mut self, ops: &mut mpsc::UnboundedReceiver<Op>) -> anyhow::Result<Infallible> {
        let context = self.context;
        // Until the broker has seen the store, only a survey tells it which servers belong together.
        let is_first = context.history.is_empty();
        if is_first {
            self.survey().await?;
        }
        let Found { server, connection, gap } = servers::find(context).await?;
        let client = &connection.client;
        let timeouts = Timeouts::new(context.timing(), client.session_timeout());
        self.longest_promise = self.longest_promise.max(timeouts.longest_promise());
        if let Some(gap) = gap {
            warn!(cause = gap, "ZooKeeper has been wiped, restored or replaced; all terms end");
            self.has_forgotten = true;
            context.dismiss_owners().await;
            context.history.clear();
        }
        let mut reader = Reader::watch(context, client, &mut self.followed).await?;
        reader.prepare(self.has_forgotten.then_some(self.longest_promise)).await?;
        self.has_forgotten = false;
        reader.build().await?;
        if !self.is_crowded {
            self.complaints = Complaints::default();
        }
        tokio::select! {
            ended = reader.serve(ops) => ended,
            timing = watch_servers(context, client, &server, is_first) => {
                context.dismiss_owners().await;
                context.timing.send_replace(timing);
                bail!("its tick has grown to {:?}, so this broker starts new sessions", timing.tick)
            }
            () = context.doubts.notified() => bail!("a server lacks data that this broker has seen"),
            () = context.crowding.notified() => {
                context.dismiss_owners().await;
                Err(Crowded.into())
            }
        }
    }

    /// Learns which servers there are, and their tick.
    async fn survey(&mut self) -> anyhow::Result<()> {
        let Context { config, directory, layout, members, timing, .. } = self.context;
        let servers =
            Vec::from_iter(servers::survey(config, directory, layout).await?.into_iter().map(|(server, _)| server));
        let mut measured = tick::measure(config, &servers[0]).await?;
        for server in &servers[1..] {
            // Any server can become the ensemble's leader, whose tick is the one that counts.
            if let Ok(other) = tick::measure(config, server).await {
                (measured.tick, measured.longest) =
                    (measured.tick.max(other.tick), measured.longest.min(other.longest));
            }
        }
        if measured.tick != Timing::assumed(config).tick {
            let (tick, session) = (measured.tick, measured.session());
            match config.tick {
                Some(stated) => warn!(?tick, ?session, "ZooKeeper's tick is longer than --zookeeper-tick {stated:?}"),
                None => warn!(
                    ?tick,
                    ?session,
                    "ZooKeeper's session limits suggest a long tick, so sessions are long and proofs are slow; if its tickTime is shorter, give that as --zookeeper-tick"
                ),
            }
        }
        timing.send_replace(measured);
        members.replace(servers);
        Ok(())
    }
}

/// Looks now and then at what may have changed while the broker was away. Returns if the tick has grown.
async fn watch_servers(context: &Context, client: &Client, server: &Server, mut is_measured: bool) -> Timing {
    loop {
        if !is_measured {
            match tick::measure(&context.config, server).await {
                Ok(timing) if timing.tick > context.timing().tick => return timing,
                Ok(timing) => {
                    context.note_longest_session(timing.longest);
                    is_measured = true;
                }
                Err(_) => {}
            }
        }
        servers::check_others(context).await;
        tokio::time::sleep(client.session_timeout()).await;
    }
}
