//! Entries, in a redb file. `tenure_core::entries` says what a store promises of them.
//!
//! A thread of its own waits for the disk, so elections never do. It takes requests strictly in the order of their
//! submission. A commit's node is checked when it is submitted, so any read that follows the node's deletion is behind
//! that commit.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::mpsc,
    thread::{self, JoinHandle},
};

use anyhow::Context;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use tenure_core::{
    entries::{Change, Collection, Commit, Entry, Key, Names, Outcome, Request, Version},
    store::{Event, OpId},
};
use tracing::{info, warn};

use crate::store::Reporter;

const FILE: &str = "entries.redb";
const DRAFT: &str = "entries.redb.new";
/// From a collection and a name to a version and the data.
const TABLE: TableDefinition<StoredKey, StoredEntry> = TableDefinition::new("entries");
const CACHE_BYTES: usize = 8 << 20;
/// This many requests share one flush at most.
const LARGEST_BATCH: usize = 256;

type StoredKey = (&'static str, &'static str);
type StoredEntry = (u64, &'static str);
type Job = (OpId, Request);

pub struct Entries {
    /// Both are there until the drop.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl Entries {
    /// Reports the mirrored names before it returns.
    pub fn start(dir: &Path, reporter: Reporter) -> anyhow::Result<Self> {
        let mut disk = Disk { dir: dir.into(), database: None, has_failed: false };
        let names = disk.mirrored_names().with_context(|| format!("cannot read {}", dir.join(FILE).display()))?;
        reporter.report(names);
        let (jobs, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("entries".into()).spawn(move || {
            while let Ok(first) = inbox.recv() {
                let batch = Vec::from_iter([first].into_iter().chain(inbox.try_iter()).take(LARGEST_BATCH));
                reporter.report(disk.serve(&batch));
            }
        })?;
        Ok(Self { worker: Some((jobs, thread)) })
    }

    pub fn submit(&self, id: OpId, request: Request) -> anyhow::Result<()> {
        let sent = self.worker.as_ref().and_then(|(jobs, _)| jobs.send((id, request)).ok());
        sent.context("the embedded store's thread for entries has stopped")
    }
}

impl Drop for Entries {
    /// The file must be closed before the data directory is unlocked.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            thread.join().ok();
        }
    }
}

struct Disk {
    dir: PathBuf,
    /// It is closed until the first commit has made the file, and after a failure.
    database: Option<Database>,
    has_failed: bool,
}

impl Disk {
    fn serve(&mut self, batch: &[Job]) -> Vec<Event> {
        let served = self.try_serve(batch).with_context(|| format!("cannot use {}", self.dir.join(FILE).display()));
        let served = served.map_err(|error| format!("{error:#}"));
        match (&served, std::mem::replace(&mut self.has_failed, served.is_err())) {
            (Err(cause), false) => warn!(cause, "the embedded store cannot keep checkpoints, drains and history"),
            (Ok(_), true) => info!("the embedded store can keep checkpoints, drains and history again"),
            _ => {}
        }
        served.unwrap_or_else(|cause| {
            // After an I/O error, redb refuses all work until the file is opened again.
            self.database = None;
            batch.iter().map(|(id, _)| Event::Entries { id: *id, outcome: Outcome::Failed(cause.clone()) }).collect()
        })
    }

    fn try_serve(&mut self, batch: &[Job]) -> anyhow::Result<Vec<Event>> {
        // A commit that has failed may have reached the disk all the same.
        let mut events = if self.has_failed { self.mirrored_names()? } else { Vec::new() };
        let has_commit = batch.iter().any(|(_, request)| matches!(request, Request::Commit(_)));
        if has_commit && self.open()?.is_none() {
            self.create()?;
        }
        match self.open()? {
            Some(database) if has_commit => {
                let transaction = database.begin_write()?;
                let mut table = transaction.open_table(TABLE)?;
                for (id, request) in batch {
                    let outcome = match request {
                        Request::Commit(commit) => apply(&mut table, commit, &mut events)?,
                        lookup => look_up(&table, lookup)?,
                    };
                    events.push(Event::Entries { id: *id, outcome });
                }
                drop(table);
                transaction.commit()?;
            }
            database => {
                let table = database.map(|it| anyhow::Ok(it.begin_read()?.open_table(TABLE)?)).transpose()?;
                for (id, request) in batch {
                    let outcome = match (&table, request) {
                        (Some(table), lookup) => look_up(table, lookup)?,
                        (None, Request::Read { keys, .. }) => Outcome::Read(vec![None; keys.len()]),
                        (None, _) => Outcome::Listed(Vec::new()),
                    };
                    events.push(Event::Entries { id: *id, outcome });
                }
            }
        }
        Ok(events)
    }

    fn mirrored_names(&mut self) -> anyhow::Result<Vec<Event>> {
        let Some(database) = self.open()? else { return Ok(Vec::new()) };
        let table = database.begin_read()?.open_table(TABLE)?;
        Collection::mirrored().map(|it| Ok(Event::Names(Names::All(it, list(&table, it, "")?)))).collect()
    }

    /// Returns `None` if there is no file.
    fn open(&mut self) -> anyhow::Result<Option<&Database>> {
        let file = self.dir.join(FILE);
        if self.database.is_none() && file.try_exists()? {
            self.database = Some(Database::builder().set_cache_size(CACHE_BYTES).open(file)?);
        }
        Ok(self.database.as_ref())
    }

    /// The file gets its name only once it is whole, so that a crash or a full disk cannot leave one that does not open.
    fn create(&self) -> anyhow::Result<()> {
        let draft = self.dir.join(DRAFT);
        File::create(&draft)?;
        let database = Database::create(&draft)?;
        let transaction = database.begin_write()?;
        transaction.open_table(TABLE)?;
        transaction.commit()?;
        database.close()?;
        std::fs::rename(draft, self.dir.join(FILE))?;
        Ok(File::open(&self.dir)?.sync_all()?)
    }
}

fn stored(key: &Key) -> (&str, &str) {
    (key.collection.name(), &key.name)
}

fn get(table: &impl ReadableTable<StoredKey, StoredEntry>, key: &Key) -> anyhow::Result<Option<Entry>> {
    Ok(table.get(stored(key))?.map(|found| Entry { version: Version(found.value().0), data: found.value().1.into() }))
}

fn list(
    table: &impl ReadableTable<StoredKey, StoredEntry>,
    collection: Collection,
    prefix: &str,
) -> anyhow::Result<Vec<String>> {
    let mut names = Vec::new();
    for row in table.range((collection.name(), prefix)..)? {
        match row?.0.value() {
            (of, name) if of == collection.name() && name.starts_with(prefix) => names.push(name.to_owned()),
            _ => break,
        }
    }
    Ok(names)
}

fn look_up(table: &impl ReadableTable<StoredKey, StoredEntry>, request: &Request) -> anyhow::Result<Outcome> {
    match request {
        Request::Read { keys, .. } => {
            keys.iter().map(|key| get(table, key)).collect::<Result<_, _>>().map(Outcome::Read)
        }
        Request::List { collection, prefix, .. } => list(table, *collection, prefix).map(Outcome::Listed),
        Request::Commit(_) => unreachable!("a commit is applied"),
    }
}

fn apply(
    table: &mut redb::Table<StoredKey, StoredEntry>,
    commit: &Commit,
    events: &mut Vec<Event>,
) -> anyhow::Result<Outcome> {
    if let Err(cause) = commit.check_size() {
        return Ok(Outcome::Denied(cause));
    }
    for change in &commit.changes {
        if !change.fits(table.get(stored(change.key()))?.map(|found| Version(found.value().0))) {
            return Ok(Outcome::Conflict);
        }
    }
    let mut versions = Vec::new();
    for change in &commit.changes {
        match change {
            Change::Put { key, data, replaces } => {
                let version = replaces.map_or(0, |Version(old)| old + 1);
                table.insert(stored(key), (version, data.as_str()))?;
                versions.push(Version(version));
            }
            Change::Delete { key, .. } => drop(table.remove(stored(key))?),
        }
        events.extend(change.names().map(Event::Names));
    }
    Ok(Outcome::Done(versions))
}
