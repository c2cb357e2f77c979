//! Does everything but heartbeats, on one connection and one request at a time, which keeps answers and changes in
//! order.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use anyhow::{Context, anyhow, bail};
use tenure_core::{
    cluster::Amendment,
    entries::{Commit, Outcome, Request},
    owner::{self, Clearance, OwnerName, Stamp},
    store::{Event, Op, OpId},
};
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use super::{
    arrival::{Arrival, Memory},
    config::Config,
    connection::{Connection, explain, is_lasting, lack_of_room},
    dial::{self, Complaints},
    entries,
    lookups::{self, Lookup},
    millis,
    owner::{Link, Owner},
    view::View,
    writes::{Answers, Backlog},
};
use crate::store::Reporter;

/// How often the feed is read unasked. That finds a connection that has gone silent, and any notification that was
/// lost.
const POLL_PERIOD: Duration = Duration::from_millis(500);
const PRUNE_PERIOD: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Clear {
    name: OwnerName,
    stamp: Stamp,
    up_to: Duration,
}

/// The operations that are not answered once the view is lost.
#[derive(Default)]
struct Requests {
    lookups: VecDeque<(OpId, Lookup)>,
    commits: VecDeque<(OpId, Commit)>,
    amendments: VecDeque<Amendment>,
}

pub struct Worker<'a> {
    config: &'a Config,
    owner: &'a Owner,
    reporter: Reporter,
    inbox: mpsc::UnboundedReceiver<Vec<Op>>,
    backlog: Backlog,
    clears: VecDeque<Clear>,
    requests: Requests,
}

impl<'a> Worker<'a> {
    pub fn new(
        config: &'a Config,
        owner: &'a Owner,
        reporter: Reporter,
        inbox: mpsc::UnboundedReceiver<Vec<Op>>,
    ) -> Self {
        let (backlog, clears, requests) = Default::default();
        Self { config, owner, reporter, inbox, backlog, clears, requests }
    }

    /// Ends only if the settings prove wrong before the store has ever worked. Later, every fault is waited out.
    pub async fn run(mut self) -> anyhow::Error {
        let (config, mut memory, mut complaints) = (self.config, None, Complaints::default());
        loop {
            let Err(error) = self.connect_and_serve(&mut memory).await;
            if memory.is_none() && is_lasting(&error) {
                return anyhow!("cannot use PostgreSQL at {config}: {}", explain(&error));
            }
            complaints.make("waiting for PostgreSQL", &error);
            sleep(if memory.is_none() { 3 * PAUSE } else { PAUSE / 2 }).await;
        }
    }

    async fn connect_and_serve(&mut self, memory: &mut Option<Memory>) -> anyhow::Result<Infallible> {
        let Self { config, owner, .. } = *self;
        let connection = &mut match memory {
            None => dial::first_contact(config).await?,
            Some(_) => dial::reconnect(config, config.patience()).await,
        };
        self.take_waiting();
        self.requests = Requests::default();
        let name = owner.registration().map(|registration| registration.name);
        let arrival = Arrival { config, owner, reporter: &self.reporter, backlog: &mut self.backlog, connection };
        let link = arrival.complete(memory).await;
        if name != owner.registration().map(|registration| registration.name) {
            self.clears.clear();
        }
        let (link, Memory { view, .. }) = (link?, memory.as_mut().context("the view is missing")?);
        let ended = tokio::select! {
            ended = self.serve(connection, view, link) => ended,
            () = owner.doubt(link.owner) => Err(anyhow!("a heartbeat was refused")),
        };
        self.reporter.report(vec![Event::ViewLost]);
        ended
    }

    async fn serve(&mut self, connection: &mut Connection, view: &mut View, link: Link) -> anyhow::Result<Infallible> {
        let (mut polls, mut pruned_at) = (interval(POLL_PERIOD), Instant::now());
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let has_work = self.has_work();
            tokio::select! {
                biased;
                _ = polls.tick() => {
                    view.catch_up(connection).await?;
                    if pruned_at.elapsed() >= PRUNE_PERIOD {
                        connection.query("CALL prune()", &[]).await?;
                        pruned_at = Instant::now();
                    }
                }
                () = std::future::ready(()), if has_work => {}
                Some(ops) = self.inbox.recv() => self.take(ops),
                message = connection.notifications.recv() => {
                    let Some(message) = message else { bail!("the connection has closed") };
                    let position = view.hear(&message)?;
                    view.reach(connection, position).await?;
                }
            }
            self.take_waiting();
            self.round(connection, view, link).await?;
        }
    }

    /// Sends one batch of each kind, so that no kind of work starves another.
    async fn round(&mut self, connection: &mut Connection, view: &mut View, link: Link) -> anyhow::Result<()> {
        let answers = self.backlog.release(connection, link).await?;
        self.answer_writes(answers, connection, view).await?;
        let answers = self.backlog.write(connection, link, self.config.horizons.base).await?;
        self.answer_writes(answers, connection, view).await?;
        if let Some(&clear) = self.clears.front() {
            self.clear(clear, connection, view).await?;
        }
        if let Some(amendment) = self.requests.amendments.pop_front() {
            let outcome = amend(&amendment, connection, view).await?;
            let record = Event::Record(view.record.stored.sighting(None));
            self.reporter.report(vec![record, Event::Amended(amendment.tokens_above, outcome)]);
        }
        self.reporter.report(lookups::answer(&mut self.requests.lookups, connection, view).await?);
        let (answers, position) = entries::save(&mut self.requests.commits, connection, link).await?;
        view.reach(connection, position).await?;
        self.reporter.report(answers);
        Ok(())
    }

    /// The answers go first, since they are owed even if the view then fails.
    async fn answer_writes(
        &mut self,
        answers: Answers,
        connection: &mut Connection,
        view: &mut View,
    ) -> anyhow::Result<()> {
        self.reporter.report(answers.0);
        view.reach(connection, answers.1).await
    }

    /// Deletes one batch of a dead broker's nodes. The operation stays in its queue until it has been answered.
    async fn clear(&mut self, clear: Clear, connection: &mut Connection, view: &mut View) -> anyhow::Result<()> {
        let (name, stamp, up_to) = (clear.name.cast_signed(), clear.stamp.cast_signed(), millis(clear.up_to));
        let row = connection.one("CALL clear($1, $2, $3, NULL, NULL)", &[&name, &stamp, &up_to]).await?;
        view.catch_up(connection).await?;
        let clearance = match (row.try_get(0)?, row.try_get::<_, Option<i32>>(1)?) {
            (true, _) => Clearance::Failed,
            (false, None) => Clearance::Done,
            (false, Some(shortest)) if shortest <= up_to => return Ok(()),
            (false, Some(shortest)) => Clearance::Until(Duration::from_millis(shortest.unsigned_abs().into())),
        };
        self.clears.pop_front();
        self.reporter.report(vec![Event::Owner(owner::Event::Cleared(clear.name, clearance))]);
        Ok(())
    }

    fn has_work(&self) -> bool {
        let Requests { lookups, commits, amendments } = &self.requests;
        let has_no_request = lookups.is_empty() && commits.is_empty() && amendments.is_empty();
        !(has_no_request && self.backlog.is_empty() && self.clears.is_empty())
    }

    fn take_waiting(&mut self) {
        while let Ok(ops) = self.inbox.try_recv() {
            self.take(ops);
        }
    }

    fn take(&mut self, ops: Vec<Op>) {
        let Requests { lookups, commits, amendments } = &mut self.requests;
        for op in ops {
            match op {
                Op::Write(write) => self.backlog.push(write),
                Op::Owner(owner::Op::Clear { name, stamp, up_to }) => {
                    self.clears.push_back(Clear { name, stamp, up_to })
                }
                Op::Amend(amendment) => amendments.push_back(amendment),
                Op::Sync { id, .. } => lookups.push_back((id, Lookup::Sync)),
                Op::Read { id, paths } => lookups.push_back((id, Lookup::Nodes(paths))),
                Op::Entries { id, request: Request::Read { keys, .. } } => {
                    lookups.push_back((id, Lookup::Entries(keys)))
                }
                Op::Entries { id, request: Request::List { collection, prefix, .. } } => {
                    lookups.push_back((id, Lookup::Names(collection, prefix)));
                }
                Op::Entries { id, request: Request::Commit(commit) } => match commit.check_size() {
                    Ok(()) => commits.push_back((id, commit)),
                    Err(cause) => self.reporter.report(vec![Event::Entries { id, outcome: Outcome::Denied(cause) }]),
                },
                // Nothing is shared without ZooKeeper, and the others never come here.
                Op::Follow(_) | Op::Unfollow(_) | Op::Cover(_) | Op::Owner(_) => {}
            }
        }
    }
}

/// The inner error is the store's refusal.
async fn amend(
    amendment: &Amendment,
    connection: &mut Connection,
    view: &mut View,
) -> anyhow::Result<Result<(), String>> {
    loop {
        view.catch_up(connection).await?;
        // After a crash, numbering goes on from the durable position, even if the store had got further.
        let amended = view.record.stored.amended(view.durable.cast_unsigned(), amendment);
        if amended == view.record.stored {
            return Ok(Ok(()));
        }
        if let Err(error) = view.record.replace(connection, &amended).await {
            return lack_of_room(&error).map(Err).ok_or(error);
        }
    }
}
