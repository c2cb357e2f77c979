//! The reader session: one recursive watch on Tenure's root, and all syncs and reads.
//!
//! ZooKeeper sends a change before any reply that reflects it. Requests here are sent in the order in which their
//! replies are taken, and the watch is drained before each, so the election logic sees that order too.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context as _, bail};
use futures::{
    FutureExt, StreamExt, TryFutureExt,
    future::{BoxFuture, try_join_all},
    stream::{FuturesOrdered, FuturesUnordered},
};
use tenure_core::{
    Time,
    names::GroupName,
    store::{Event, Op, OpId, Path, Shelf},
};
use tokio::{sync::mpsc, time::MissedTickBehavior};
use zookeeper_client::{AddWatchMode, Client, Error, EventType, PersistentWatcher, WatchedEvent};

use super::{
    amend,
    context::Context,
    deadline::in_time,
    entries::{self, Entries},
    layout::{Layout, Record, SHELVES},
    proof,
    results::{children, reading},
    shared::{self, Look, SharedWatches, Sight},
    visibility,
};
use crate::clock;

const PATHS_PER_READ: usize = 500;
const MOST_IN_FLIGHT: usize = 64;
const EVENTS_PER_REPORT: usize = 2000;

enum Reply {
    Events(Vec<Event>),
    Watching(GroupName, PersistentWatcher),
    WatchingChildren(GroupName, PersistentWatcher),
    Seen(Vec<Sight>, Purpose),
    Record(Record),
    /// A probe that was sent at this time has come back.
    Probed(Time),
}

/// Why shared groups are looked at.
enum Purpose {
    Follow,
    Change(GroupName),
    Sync(OpId),
}

/// An amendment's `tokens_above`, and what came of it.
type Amended = (u64, anyhow::Result<Result<Record, String>>);

pub struct Reader<'a> {
    context: &'a Context,
    client: &'a Client,
    watcher: PersistentWatcher,
    followed: &'a mut HashSet<GroupName>,
    shared: SharedWatches,
    entries: Entries<'a>,
    replies: FuturesOrdered<BoxFuture<'a, anyhow::Result<Reply>>>,
    /// An amendment takes several requests, so it stays out of the order of `replies`.
    amendments: FuturesUnordered<BoxFuture<'a, Amended>>,
    /// The highest transaction number that this connection has shown.
    position: i64,
    events: Vec<Event>,
}

impl<'a> Reader<'a> {
    /// Sets the watch.
    pub async fn watch(
        context: &'a Context,
        client: &'a Client,
        followed: &'a mut HashSet<GroupName>,
    ) -> anyhow::Result<Self> {
        let watcher = client.watch(&context.layout.root, AddWatchMode::PersistentRecursive);
        let watcher = in_time(client, "a watch", watcher).await.context(
            "cannot set a persistent watch, which needs ZooKeeper 3.6 or later, with zookeeper.watchManagerName not \
             set to WatchManagerOptimized",
        )?;
        let (shared, replies, amendments, position, events) = Default::default();
        let entries = Entries::new(context, client);
        Ok(Self { context, client, watcher, followed, shared, entries, replies, amendments, position, events })
    }

    /// Makes the layout if it is missing, and reports the record, with which the owners can begin.
    pub async fn prepare(&mut self, forgotten: Option<Duration>) -> anyhow::Result<()> {
        let (client, Context { layout, config, history, .. }) = (self.client, self.context);
        let record = in_time(client, "a read of the cluster's record", layout.prepare(client, config)).await?;
        in_time(client, "a read of the brokers' nodes", visibility::owners(client, layout)).await?;
        in_time(client, "a read of an ACL", visibility::warn_if_open(client, &layout.root, config)).await?;
        history.advance_record(&record)?;
        self.context.reporter.report(vec![Event::Record(record.cluster.sighting(forgotten))]);
        self.context.record.send_replace(Some(record));
        Ok(())
    }

    /// Catches up, lists everything, and replays what has changed meanwhile.
    pub async fn build(&mut self) -> anyhow::Result<()> {
        let Context { layout, known_dirs, reporter, .. } = self.context;
        let probed = clock::now();
        proof::probe(self.client, &layout.record()).await?;
        known_dirs.clear();
        for shelf in SHELVES {
            self.list_shelf(shelf).await?;
        }
        reporter.report(self.entries.list_mirrored().await?);
        for groups in self.followed.iter().cloned().collect::<Vec<_>>().chunks(MOST_IN_FLIGHT) {
            groups.iter().for_each(|group| self.follow(group));
            while let Some(reply) = self.replies.next().await {
                self.take_reply(reply?)?;
            }
        }
        self.take_reply(Reply::Probed(probed))?;
        self.events.push(Event::ViewLive);
        reporter.report(std::mem::take(&mut self.events));
        Ok(())
    }

    async fn list_shelf(&mut self, shelf: Shelf) -> anyhow::Result<()> {
        let Context { layout, known_dirs, reporter, .. } = self.context;
        let segments = in_time(self.client, "a listing", self.client.list_children(&layout.shelf(shelf))).await?;
        for segments in segments.chunks(PATHS_PER_READ) {
            let dirs: Vec<_> = segments.iter().filter_map(|segment| Layout::parse_dir(shelf, segment)).collect();
            let mut multi = self.client.new_multi_reader();
            dirs.iter().try_for_each(|dir| multi.add_get_children(&layout.dir(dir)))?;
            let mut listings = Vec::new();
            for (dir, result) in dirs.into_iter().zip(in_time(self.client, "a listing", multi.commit()).await?) {
                known_dirs.insert(&dir);
                let names = children(result).with_context(|| format!("cannot list {}", layout.dir(&dir)))?;
                listings.push(Event::Listing { dir, names });
            }
            reporter.report(listings);
        }
        Ok(())
    }

    pub async fn serve(&mut self, ops: &mut mpsc::UnboundedReceiver<Op>) -> anyhow::Result<std::convert::Infallible> {
        let mut probes = tokio::time::interval(self.context.timing().tick);
        probes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                event = self.watcher.changed() => {
                    self.take_event(event)?;
                    self.drain_watch()?;
                }
                Some(reply) = self.replies.next() => self.take_reply(reply?)?,
                Some((asked, outcome)) = self.amendments.next() => self.take_amendment(asked, outcome?)?,
                Some(answer) = self.entries.next_answer() => self.take_reply(Reply::Events(vec![answer?]))?,
                Some(group) = self.shared.next_outdated() => {
                    let look = self.shared.look(self.client, &self.context.layout, group.clone());
                    self.expect_sights([look], Purpose::Change(group));
                }
                Some(op) = ops.recv(), if self.replies.len() < MOST_IN_FLIGHT => self.start(op)?,
                // On a server that is cut off this hangs, and the pings behind it too, which ends the connection.
                _ = probes.tick() => {
                    let sent = clock::now();
                    let probe = proof::probe(self.client, &self.context.layout.record());
                    self.replies.push_back(probe.map_ok(move |()| Reply::Probed(sent)).err_into().boxed());
                }
            }
            self.context.reporter.report(std::mem::take(&mut self.events));
        }
    }

    fn expect<T: 'a>(
        &mut self,
        what: &'static str,
        reply: impl Future<Output = Result<T, Error>> + Send + 'a,
        wrap: impl FnOnce(T) -> Reply + Send + 'a,
    ) {
        self.replies.push_back(in_time(self.client, what, reply).map_ok(wrap).err_into().boxed());
    }

    fn start(&mut self, op: Op) -> Result<(), Error> {
        let (client, layout) = (self.client, &self.context.layout);
        match op {
            Op::Sync { id, quorum, shared } => {
                let synced = match quorum {
                    true => proof::send_probe(client, &layout.record()).boxed(),
                    false => client.sync("/").boxed(),
                };
                let sights = try_join_all(shared.into_iter().map(|group| self.shared.look(client, layout, group)));
                self.expect("a sync", synced.and_then(|()| sights), move |it| Reply::Seen(it, Purpose::Sync(id)));
            }
            Op::Read { id, paths } => {
                let read = |paths: &[Path]| {
                    let mut multi = client.new_multi_reader();
                    paths.iter().try_for_each(|path| multi.add_get_data(&layout.path(path))).map(|()| multi.commit())
                };
                let results = try_join_all(paths.chunks(PATHS_PER_READ).map(read).collect::<Result<Vec<_>, _>>()?);
                let readings = async { results.await?.into_iter().flatten().map(reading).collect() };
                self.expect("a read", readings, move |readings| Reply::Events(vec![Event::Read { id, readings }]));
            }
            Op::Amend(amendment) => {
                let asked = amendment.tokens_above;
                self.amendments
                    .push(amend::run(client, layout, self.position, amendment).map(move |it| (asked, it)).boxed());
            }
            Op::Entries { id, request } => self.entries.add(id, request),
            Op::Follow(group) => {
                self.follow(&group);
                self.followed.insert(group);
            }
            Op::Unfollow(group) => {
                self.shared.remove(&group);
                self.followed.remove(&group);
            }
            Op::Write(_) | Op::Cover(_) | Op::Owner(_) => unreachable!("these are not routed here"),
        }
        Ok(())
    }

    fn follow(&mut self, group: &GroupName) {
        let (client, layout, name) = (self.client, &self.context.layout, group.clone());
        let watcher = client.watch(&layout.dir(&Shelf::Queue.of(group)), AddWatchMode::Persistent);
        self.expect("a watch", watcher, |watcher| Reply::Watching(name, watcher));
        self.expect_sights([shared::list(client, layout, group.clone())], Purpose::Follow);
    }

    fn expect_sights(&mut self, looks: impl IntoIterator<Item = Look<'a>>, purpose: Purpose) {
        self.expect("a listing", try_join_all(looks), |sights| Reply::Seen(sights, purpose));
    }

    fn take_sights(&mut self, sights: Vec<Sight>, purpose: Purpose) {
        let (client, layout) = (self.client, &self.context.layout);
        let unproved = self.shared.report(sights, &mut self.events);
        for group in self.shared.take_grown() {
            let watcher = client.watch(&layout.dir(&Shelf::Queue.of(&group)), AddWatchMode::PersistentRecursive);
            self.expect("a watch", watcher, |watcher| Reply::WatchingChildren(group, watcher));
        }
        match purpose {
            _ if !unproved.is_empty() => {
                self.expect_sights(unproved.into_iter().map(|group| shared::list(client, layout, group)), purpose);
            }
            Purpose::Follow => {}
            Purpose::Change(group) => self.shared.looked(group),
            Purpose::Sync(id) => self.events.push(Event::Synced { id }),
        }
    }

    fn take_reply(&mut self, reply: Reply) -> anyhow::Result<()> {
        self.drain_watch()?;
        match reply {
            Reply::Events(events) => self.events.extend(events),
            Reply::Watching(group, watcher) if self.followed.contains(&group) => self.shared.add(group, watcher),
            Reply::Watching(..) => {}
            Reply::WatchingChildren(group, watcher) => self.shared.add_children(group, watcher, &self.context.layout),
            Reply::Seen(sights, purpose) => self.take_sights(sights, purpose),
            Reply::Record(record) => self.take_record(record)?,
            Reply::Probed(sent) => _ = self.context.probed_at.send_replace(Some(sent)),
        }
        Ok(())
    }

    fn take_amendment(&mut self, tokens_above: u64, outcome: Result<Record, String>) -> anyhow::Result<()> {
        self.drain_watch()?;
        if let Ok(record) = &outcome {
            self.take_record(record.clone())?;
        }
        self.events.push(Event::Amended(tokens_above, outcome.map(drop)));
        Ok(())
    }

    /// The watch and an amendment both bring records, and either may be overtaken.
    fn take_record(&mut self, record: Record) -> anyhow::Result<()> {
        if self.context.record.borrow().as_ref().is_none_or(|known| known.zxid < record.zxid) {
            self.context.history.advance_record(&record)?;
            self.events.push(Event::Record(record.cluster.sighting(None)));
            self.context.record.send_replace(Some(record));
        }
        Ok(())
    }

    fn drain_watch(&mut self) -> anyhow::Result<()> {
        while let Some(event) = self.watcher.changed().now_or_never() {
            self.take_event(event)?;
            if self.events.len() >= EVENTS_PER_REPORT {
                self.context.reporter.report(std::mem::take(&mut self.events));
            }
        }
        Ok(())
    }

    fn take_event(
        &mut self,
        WatchedEvent { event_type, session_state, path, zxid, .. }: WatchedEvent,
    ) -> anyhow::Result<()> {
        let Context { layout, known_dirs, history, .. } = self.context;
        match (event_type, layout.parse(&path)) {
            (EventType::Session, _) => bail!("the connection is {session_state}"),
            (EventType::NodeCreated, Some((dir, Some(name)))) => self.events.push(Event::Created(dir.child(name))),
            (EventType::NodeDeleted, Some((dir, Some(name)))) => self.events.push(Event::Deleted(dir.child(name))),
            (EventType::NodeCreated, Some((dir, None))) => drop(known_dirs.insert(&dir)),
            (EventType::NodeDeleted, Some((dir, None))) => known_dirs.remove(&dir),
            (_, None) if path == layout.record() => {
                let reply = in_time(self.client, "a read of the cluster's record", self.client.get_data(&path));
                self.replies.push_back(reply.map(|reply| layout.parse_record(reply).map(Reply::Record)).boxed());
            }
            _ => self.events.extend(entries::change(layout, event_type, &path)),
        }
        if zxid != WatchedEvent::NO_ZXID {
            self.position = self.position.max(zxid);
            history.note_change(path, zxid);
        }
        Ok(())
    }
}
