//! `tenure export-store` and `tenure import-store`: move a cluster's durable state from one store to another.
//!
//! Both speak to a store as a broker does, so they work on every kind.

use std::{collections::BTreeMap, fs, io::Write as _, path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use tenure_core::{
    cluster::{Amendment, Cluster, HIGHEST_OFFSET, Wait},
    entries::{Change, Collection, Commit, Entry, Key, Outcome, Request},
    limits,
    names::GroupName,
    owner,
    store::{self, Event, Op, OpId, Reading, Shelf, Step, Write},
};
use tokio::time::{sleep, timeout};

use crate::{
    duration,
    store::{
        Events, LONGEST_WAIT_MS, Store,
        options::{Choice, StoreOptions},
    },
};

const FORMAT: u32 = 1;
/// An embedded store first waits out the longest lease of its last run.
const PATIENCE: Duration = Duration::from_secs(90);
/// A running broker writes several heartbeats in this time.
const LISTENING: Duration = Duration::from_secs(1);
const ENTRIES_PER_ROUND: usize = 200;

#[derive(clap::Args)]
#[group(id = "export-store")]
pub struct ExportOptions {
    /// The file to write
    file: PathBuf,

    #[command(flatten)]
    store: StoreOptions,
}

#[derive(clap::Args)]
#[group(id = "import-store")]
pub struct ImportOptions {
    /// A file that export-store has written
    file: PathBuf,

    /// Discard the checkpoints, drains and history that the store has already
    #[arg(long)]
    replace: bool,

    /// How long to elect nobody. It must be at least the longest lease that any client had [default: as long as the old store's leases may still run]
    #[arg(long, value_name = "DURATION", value_parser = duration::positive)]
    wait: Option<Duration>,

    #[command(flatten)]
    store: StoreOptions,
}

#[derive(Serialize, Deserialize)]
struct Export {
    format: u32,
    highest_token: u64,
    /// How long the old store's leases may still run.
    wait_ms: u32,
    /// The data by collection and name.
    entries: BTreeMap<String, BTreeMap<String, String>>,
}

pub fn export(ExportOptions { file, store }: ExportOptions) -> anyhow::Result<()> {
    let export = tokio::runtime::Runtime::new()?.block_on(async {
        let choice = store.choose()?;
        // This fails if there is no such store, where starting it would make one.
        choice.raise_tokens(0, false).await?;
        let longest_lease = choice.longest_lease().await?;
        let mut visit = Visit::begin(choice).await?;
        let mut entries = BTreeMap::<String, BTreeMap<_, _>>::new();
        for (key, entry) in visit.entries().await? {
            entries.entry(key.collection.name().into()).or_default().insert(key.name, entry.data);
        }
        let for_nodes = if visit.has_nodes { longest_lease } else { Duration::ZERO };
        // The record's wait is for leases whose nodes the store has forgotten, as it does when it proves to be a copy.
        let wait_ms = for_nodes.max(visit.cluster()?.wait.length).as_millis().try_into()?;
        let highest_token = visit.next_token().await?;
        visit.store.close(false)?;
        anyhow::Ok(Export { format: FORMAT, highest_token, wait_ms, entries })
    })?;
    let write = || {
        let mut output = fs::File::create(&file)?;
        output.write_all(&serde_json::to_vec_pretty(&export)?)?;
        if output.metadata()?.is_file() { output.sync_all() } else { Ok(()) }
    };
    write().with_context(|| format!("cannot write {}", file.display()))?;
    eprintln!("exported {}; no token so far is above {}", export.summary(), export.highest_token);
    Ok(())
}

pub fn import(ImportOptions { file, replace, wait, store }: ImportOptions) -> anyhow::Result<()> {
    let export = Export::read(&file).with_context(|| format!("cannot use {}", file.display()))?;
    let wait = wait.unwrap_or(Duration::from_millis(export.wait_ms.into()));
    ensure!(wait.as_millis() <= LONGEST_WAIT_MS.into(), "the wait can be a day at most; give a shorter --wait");
    let wanted = export.by_key()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let choice = store.choose()?;
        choice.raise_tokens(0, true).await?;
        let mut visit = Visit::begin(choice).await?;
        let changes = differences(visit.entries().await?, wanted, replace)?;
        visit.protect(export.highest_token, wait).await?;
        for changes in changes.chunks(ENTRIES_PER_ROUND) {
            let commit = |change: &Change| Request::Commit(Commit { node: None, changes: vec![change.clone()] });
            for outcome in visit.ask(changes.iter().map(commit)).await? {
                ensure!(matches!(outcome, Outcome::Done(_)), "the store has refused an entry: {outcome:?}");
            }
        }
        visit.store.close(false)
    })?;
    println!("imported {}; new candidacies get tokens above {}", export.summary(), export.highest_token);
    Ok(())
}

impl Export {
    fn read(file: &std::path::Path) -> anyhow::Result<Self> {
        let export: Self = serde_json::from_slice(&fs::read(file)?).context("export-store has not written it")?;
        ensure!(
            export.format == FORMAT,
            "it has the format {}, and this version of Tenure reads {FORMAT}",
            export.format
        );
        ensure!(export.highest_token <= HIGHEST_OFFSET, "tokens can be raised above {HIGHEST_OFFSET} at most");
        Ok(export)
    }

    fn by_key(&self) -> anyhow::Result<BTreeMap<Key, String>> {
        let mut all = BTreeMap::new();
        for (name, entries) in &self.entries {
            let collection = Collection::ALL.into_iter().find(|collection| collection.name() == name);
            let collection = collection.with_context(|| format!("this version of Tenure keeps no {name:?}"))?;
            all.extend(entries.iter().map(|(name, data)| (collection.key(name), data.clone())));
        }
        Ok(all)
    }

    fn summary(&self) -> String {
        let count = |collection: Collection| self.entries.get(collection.name()).map_or(0, BTreeMap::len);
        let [checkpoints, drains, pages] =
            [Collection::Checkpoints, Collection::Drains, Collection::History].map(count);
        format!("{checkpoints} checkpoints, {drains} drains and {pages} pages of history")
    }
}

/// The changes that turn the present entries into the wanted ones. Entries that are the same already do not count as
/// being in the way, so an import that was cut short can be repeated.
fn differences(
    present: BTreeMap<Key, Entry>,
    mut wanted: BTreeMap<Key, String>,
    replace: bool,
) -> anyhow::Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (key, Entry { data: old, version }) in present {
        let data = wanted.remove(&key);
        if data.as_ref() == Some(&old) {
            continue;
        }
        let (collection, name) = (key.collection.name(), &key.name);
        ensure!(replace, "the store has {collection} of its own, such as {name:?}; give --replace to discard them");
        changes.push(match data {
            Some(data) => Change::Put { key, data, replaces: Some(version) },
            None => Change::Delete { key, version: Some(version) },
        });
    }
    changes.extend(wanted.into_iter().map(|(key, data)| Change::Put { key, data, replaces: None }));
    Ok(changes)
}

/// A store that no broker is using.
struct Visit {
    store: Box<dyn Store>,
    events: Events,
    last_id: OpId,
    cluster: Option<Cluster>,
    is_ready: bool,
    is_shared: bool,
    is_live: bool,
    has_nodes: bool,
}

impl Visit {
    async fn begin(choice: Choice) -> anyhow::Result<Self> {
        let (store, events) = choice.start(limits::DEFAULT_LEASE)?;
        let (last_id, cluster, is_ready, is_shared, is_live, has_nodes) = Default::default();
        let mut visit = Self { store, events, last_id, cluster, is_ready, is_shared, is_live, has_nodes };
        while !visit.is_live || !visit.is_ready {
            visit.next_events().await?;
        }
        if visit.is_shared {
            let before = visit.heartbeats().await?;
            sleep(LISTENING).await;
            let is_quiet = visit.heartbeats().await?.iter().all(|beat| before.contains(beat));
            ensure!(is_quiet, "a broker is running on this store; stop all of them first");
        }
        Ok(visit)
    }

    async fn next_events(&mut self) -> anyhow::Result<Vec<Event>> {
        let events =
            timeout(PATIENCE, self.events.recv()).await.ok().flatten().context("the store does not answer")??;
        for event in &events {
            match event {
                Event::Ready { .. } => self.is_ready = true,
                Event::Owner(owner::Event::Registered(_)) => self.is_shared = true,
                Event::Record(sighting) => self.cluster = Some(sighting.cluster.clone()),
                Event::Listing { names, .. } => self.has_nodes |= !names.is_empty(),
                Event::ViewLive => self.is_live = true,
                Event::ViewLost | Event::Lost if self.is_live => {
                    bail!("the connection to the store has failed, or a broker is running on it; try again")
                }
                _ => {}
            }
        }
        Ok(events)
    }

    async fn request<T>(&mut self, op: Op, pick: impl Fn(Event) -> Option<T>) -> anyhow::Result<T> {
        self.store.submit(vec![op])?;
        loop {
            if let Some(answer) = self.next_events().await?.into_iter().find_map(&pick) {
                return Ok(answer);
            }
        }
    }

    async fn heartbeats(&mut self) -> anyhow::Result<Vec<(owner::OwnerName, owner::Stamp)>> {
        let pick = |event| if let Event::Owner(owner::Event::Read(records)) = event { Some(records) } else { None };
        let records = self.request(Op::Owner(owner::Op::Read { all: true }), pick).await?;
        Ok(records.iter().map(|record| (record.name, record.stamp)).collect())
    }

    /// Returns the outcomes in the order of the requests.
    async fn ask(&mut self, requests: impl IntoIterator<Item = Request>) -> anyhow::Result<Vec<Outcome>> {
        let ops = Vec::from_iter((self.last_id + 1..).zip(requests).map(|(id, request)| request.op(id)));
        let (count, mut outcomes) = (ops.len(), BTreeMap::new());
        self.last_id += count as OpId;
        self.store.submit(ops)?;
        while outcomes.len() < count {
            let answer = |event| if let Event::Entries { id, outcome } = event { Some((id, outcome)) } else { None };
            outcomes.extend(self.next_events().await?.into_iter().filter_map(answer));
        }
        Ok(outcomes.into_values().collect())
    }

    async fn entries(&mut self) -> anyhow::Result<BTreeMap<Key, Entry>> {
        let mut all = BTreeMap::new();
        for collection in Collection::ALL {
            let listed = self.ask([Request::List { collection, prefix: String::new(), quorum: true }]).await?;
            let [Outcome::Listed(names)] = &listed[..] else { bail!("cannot list the entries: {listed:?}") };
            for names in names.chunks(ENTRIES_PER_ROUND) {
                let keys = Vec::from_iter(names.iter().map(|name| collection.key(name)));
                let read = self.ask([Request::Read { keys: keys.clone(), quorum: true }]).await?.remove(0);
                let Outcome::Read(entries) = read else { bail!("cannot read the entries: {read:?}") };
                all.extend(keys.into_iter().zip(entries).filter_map(|(key, entry)| Some((key, entry?))));
            }
        }
        Ok(all)
    }

    fn cluster(&self) -> anyhow::Result<&Cluster> {
        self.cluster.as_ref().context("the store has not shown its record")
    }

    /// The token of a node that is made now, and deleted again. No earlier token is higher.
    async fn next_token(&mut self) -> anyhow::Result<u64> {
        let group = GroupName::new(&format!("export-{:x}", rand::random::<u64>())).ok().context("the name is valid")?;
        let (mut path, token_offset) = (Shelf::Queue.of(&group).child("probe-"), self.cluster()?.token_offset);
        let made = self.write(Step::Append { path: path.clone(), data: String::new(), token_offset }).await?;
        let store::Outcome::Done(Some(node)) = made else { bail!("cannot find the highest token: {made:?}") };
        path.name += &node.sequence.to_string();
        let pick = |event| if let Event::Read { readings, .. } = event { Some(readings) } else { None };
        let readings = self.request(Op::Read { id: 0, paths: vec![path.clone()] }, pick).await?;
        self.write(Step::Delete(path)).await?;
        let [Reading::Found { czxid, .. }] = readings[..] else { bail!("cannot find the highest token") };
        Ok(czxid + token_offset)
    }

    async fn write(&mut self, step: Step) -> anyhow::Result<store::Outcome> {
        let pick = |event| if let Event::Written { outcome, .. } = event { Some(outcome) } else { None };
        self.request(Op::Write(Write::new(0, vec![step])), pick).await
    }

    /// Lifts later tokens above the old store's, and makes brokers wait until its leases have run out.
    async fn protect(&mut self, tokens_above: u64, length: Duration) -> anyhow::Result<()> {
        let old = self.cluster()?.wait;
        let wait = (length > old.length).then_some((old, Wait { began: old.began + 1, length }));
        let pick = |event| if let Event::Amended(_, outcome) = event { Some(outcome) } else { None };
        let outcome = self.request(Op::Amend(Amendment { tokens_above, wait }), pick).await?;
        outcome.map_err(anyhow::Error::msg).context("cannot change the cluster's record")
    }
}
