//! Entries, as persistent nodes. `tenure_core::entries` says what a store promises of them.
//!
//! Their requests go on the reader session, so they never stand in line ahead of an owner's writes and probes, and
//! they end with the view. Only a little is in flight at a time, since the ensemble logs all writes in one order.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Context as _;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tenure_core::{
    entries::{Change, Collection, Commit, Entry, Key, Names, Outcome, Request, Version},
    store::{Event, OpId},
};
use zookeeper_client::{
    Client, CreateMode, Error, EventType, MultiReadResult, MultiWriteError, MultiWriteResult, Stat,
};

use super::{context::Context, deadline::in_time, layout::Layout, proof};

const MOST_IN_FLIGHT: usize = 64;
const MOST_BYTES_IN_FLIGHT: usize = 256 * 1024;
/// A reply holds up the watch's events behind it, so a read of many entries is made in small parts.
const KEYS_PER_READ: usize = 32;

/// One connection's requests.
pub struct Entries<'a> {
    access: Access<'a>,
    /// By collection, so that history waits behind the others.
    waiting: BTreeMap<Option<Collection>, VecDeque<(OpId, Request)>>,
    in_flight: FuturesUnordered<BoxFuture<'a, (usize, Result<Event, Error>)>>,
    bytes_in_flight: usize,
}

impl<'a> Entries<'a> {
    pub fn new(context: &'a Context, client: &'a Client) -> Self {
        let (waiting, in_flight, bytes_in_flight) = Default::default();
        Self { access: Access { context, client }, waiting, in_flight, bytes_in_flight }
    }

    /// The names in each mirrored collection.
    pub async fn list_mirrored(&mut self) -> anyhow::Result<Vec<Event>> {
        let mut events = Vec::new();
        for collection in Collection::mirrored() {
            let names = self.access.list(collection, "").await;
            let names =
                names.with_context(|| format!("cannot list {}", dir(&self.access.context.layout, collection)))?;
            events.push(Event::Names(Names::All(collection, names)));
        }
        Ok(events)
    }

    pub fn add(&mut self, id: OpId, request: Request) {
        let collection = match &request {
            Request::Commit(commit) => commit.changes.first().map(|change| change.key().collection),
            Request::Read { keys, .. } => keys.first().map(|key| key.collection),
            Request::List { collection, .. } => Some(*collection),
        };
        self.waiting.entry(collection).or_default().push_back((id, request));
    }

    /// Waits for the next answer, and can be cancelled. An error ends the connection.
    pub async fn next_answer(&mut self) -> Option<Result<Event, Error>> {
        while self.in_flight.len() < MOST_IN_FLIGHT
            && self.bytes_in_flight < MOST_BYTES_IN_FLIGHT
            && let Some((id, request)) = self.waiting.values_mut().find_map(VecDeque::pop_front)
        {
            let bytes = if let Request::Commit(commit) = &request { commit.bytes() } else { 0 };
            self.bytes_in_flight += bytes;
            let answer = self.access.answer(request);
            self.in_flight
                .push(answer.map(move |it| (bytes, it.map(|outcome| Event::Entries { id, outcome }))).boxed());
        }
        let (bytes, answer) = self.in_flight.next().await?;
        self.bytes_in_flight -= bytes;
        Some(answer)
    }
}

/// What a watch event says of a mirrored collection, if anything.
pub fn change(layout: &Layout, kind: EventType, path: &str) -> Option<Event> {
    let (name, segment) = path.strip_prefix(&layout.root)?.strip_prefix('/')?.split_once('/')?;
    let key = || Key::from_escaped(Collection::mirrored().find(|collection| collection.name() == name)?, segment);
    match kind {
        EventType::NodeCreated => Some(Event::Names(Names::Created(key()?))),
        EventType::NodeDeleted => Some(Event::Names(Names::Deleted(key()?))),
        _ => None,
    }
}

fn dir(layout: &Layout, collection: Collection) -> String {
    format!("{}/{}", layout.root, collection.name())
}

fn path(layout: &Layout, key: &Key) -> String {
    format!("{}/{}", dir(layout, key.collection), key.escaped())
}

fn version_of(stat: &Stat) -> Version {
    Version(stat.version.cast_unsigned().into())
}

fn node_version(Version(version): Version) -> i32 {
    (version as u32).cast_signed()
}

#[derive(Clone, Copy)]
struct Access<'a> {
    context: &'a Context,
    client: &'a Client,
}

impl Access<'_> {
    async fn answer(self, request: Request) -> Result<Outcome, Error> {
        let outcome = async {
            if let Request::Read { quorum: true, .. } | Request::List { quorum: true, .. } = request {
                proof::probe(self.client, &self.context.layout.record()).await?;
            }
            match request {
                Request::Commit(commit) => match commit.check_size() {
                    Ok(()) => in_time(self.client, "a write", self.commit(&commit)).await,
                    Err(cause) => Ok(Outcome::Denied(cause)),
                },
                Request::Read { keys, .. } => self.read(&keys).await.map(Outcome::Read),
                Request::List { collection, prefix, .. } => self.list(collection, &prefix).await.map(Outcome::Listed),
            }
        };
        outcome.await.or_else(|error| match error {
            Error::NoAuth | Error::InvalidAcl | Error::QuotaExceeded | Error::BadArguments(_) => {
                Ok(Outcome::Denied(format!("ZooKeeper refuses it: {error}")))
            }
            error => Err(error),
        })
    }

    async fn commit(self, commit: &Commit) -> Result<Outcome, Error> {
        let Context { layout, config, .. } = self.context;
        let persistent = config.creation(CreateMode::Persistent, false);
        loop {
            let mut multi = self.client.new_multi_writer();
            commit.node.iter().try_for_each(|node| multi.add_check_version(&layout.path(node), -1))?;
            for change in &commit.changes {
                let path = path(layout, change.key());
                match change {
                    Change::Put { data, replaces: None, .. } => multi.add_create(&path, data.as_bytes(), &persistent),
                    Change::Put { data, replaces, .. } => {
                        multi.add_set_data(&path, data.as_bytes(), replaces.map(node_version))
                    }
                    Change::Delete { version, .. } => multi.add_delete(&path, version.map(node_version)),
                }?;
            }
            let (index, error) = match multi.commit().await {
                Ok(results) => return Ok(Outcome::Done(results.iter().filter_map(new_version).collect())),
                Err(MultiWriteError::RequestFailed { source }) => return Err(source),
                Err(MultiWriteError::OperationFailed { index, source }) => (index, source),
            };
            let change = index.checked_sub(commit.node.iter().len()).and_then(|index| commit.changes.get(index));
            match (change, error) {
                (None, Error::NoNode) => return Ok(Outcome::NodeGone),
                // The first entry of a collection makes its directory.
                (Some(Change::Put { key, replaces: None, .. }), Error::NoNode) => {
                    match self.client.create(&dir(layout, key.collection), &[], &persistent).await {
                        Ok(_) | Err(Error::NodeExists) => {}
                        Err(error) => return Err(error),
                    }
                }
                (_, Error::NoNode | Error::NodeExists | Error::BadVersion) => return Ok(Outcome::Conflict),
                (_, error @ Error::NotEmpty) => return Ok(Outcome::Denied(format!("ZooKeeper refuses it: {error}"))),
                (_, error) => return Err(error),
            }
        }
    }

    async fn read(self, keys: &[Key]) -> Result<Vec<Option<Entry>>, Error> {
        let mut entries = Vec::with_capacity(keys.len());
        for keys in keys.chunks(KEYS_PER_READ) {
            let mut multi = self.client.new_multi_reader();
            keys.iter().try_for_each(|key| multi.add_get_data(&path(&self.context.layout, key)))?;
            for result in in_time(self.client, "a read", multi.commit()).await? {
                entries.push(match result {
                    MultiReadResult::Data { data, stat } => {
                        Some(Entry { data: String::from_utf8_lossy(&data).into(), version: version_of(&stat) })
                    }
                    MultiReadResult::Error { err: Error::NoNode } => None,
                    MultiReadResult::Error { err } => return Err(err),
                    other => return Err(Error::UnexpectedError(format!("{other:?} answers another kind of read"))),
                });
            }
        }
        Ok(entries)
    }

    async fn list(self, collection: Collection, prefix: &str) -> Result<Vec<String>, Error> {
        let dir = dir(&self.context.layout, collection);
        let segments = match in_time(self.client, "a listing", self.client.list_children(&dir)).await {
            Err(Error::NoNode) => Vec::new(),
            segments => segments?,
        };
        let keys = segments.iter().filter_map(|segment| Key::from_escaped(collection, segment));
        let mut names = Vec::from_iter(keys.map(|key| key.name).filter(|name| name.starts_with(prefix)));
        names.sort_unstable();
        Ok(names)
    }
}

fn new_version(result: &MultiWriteResult) -> Option<Version> {
    match result {
        // Older servers give no stat for a create in a multi.
        MultiWriteResult::Create { .. } => Some(Version(0)),
        MultiWriteResult::SetData { stat } => Some(version_of(stat)),
        _ => None,
    }
}
