//! Reports the store's content once, and then each change in the order of commit.
//!
//! A notification carries its changes if they fit. They are used only if they follow on from the last position. In any
//! other case the feed is read, so a notification that is lost costs nothing but time.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, bail, ensure};
use tenure_core::{
    entries::{Collection, Names},
    store::{Dir, Event},
};

use super::{
    connection::Connection,
    schema::{Item, Record},
};
use crate::store::Reporter;

/// One statement, so that it shows one moment. The cluster's row is the one with a position.
const CONTENT: &str = "
    SELECT record, position, durable FROM cluster
    UNION ALL SELECT path, NULL, NULL FROM nodes
    UNION ALL SELECT path, NULL, NULL FROM entries WHERE split_part(path, '/', 1) = ANY ($1)";
const NEWS: &str = "SELECT position, durable, message FROM cluster LEFT JOIN feed ON since >= $1 ORDER BY since";

/// What this broker has seen of the store. It outlasts a connection, to show what the store has lost meanwhile.
pub struct View {
    pub record: Record,
    /// The last position that was reported.
    pub position: i64,
    /// All changes up to this position are on disk.
    pub durable: i64,
    /// The nodes whose deletion was reported, but may not be on disk yet.
    pub released: Vec<String>,
    reporter: Reporter,
}

impl View {
    /// A view that has reported nothing but the record.
    pub fn new(record: Record, reporter: Reporter) -> Self {
        Self { record, position: 0, durable: 0, released: Vec::new(), reporter }
    }

    /// Reports all that the store holds, and goes live. The connection must be listening already.
    pub async fn rebuild(&mut self, connection: &mut Connection) -> anyhow::Result<()> {
        let mut dirs = HashMap::<Dir, Vec<String>>::new();
        let mut names: BTreeMap<_, _> = Collection::mirrored().map(|collection| (collection, Vec::new())).collect();
        let mirrored = Vec::from_iter(Collection::mirrored().map(Collection::name));
        let mut head = None;
        let take = |row: tokio_postgres::Row| {
            let text: &str = row.try_get(0)?;
            match (row.try_get::<_, Option<i64>>(1)?, Item::parse(text)) {
                (Some(position), _) => head = Some((Record::parse(text.into())?, position, row.try_get(2)?)),
                (None, Some(Item::Node(path))) => dirs.entry(path.dir).or_default().push(path.name),
                (None, Some(Item::Entry(key))) => names.entry(key.collection).or_default().push(key.name),
                (None, None) => {}
            }
            Ok(())
        };
        connection.each(CONTENT, &[&mirrored], take).await?;
        (self.record, self.position, self.durable) = head.context("the cluster's row is missing")?;
        self.released.clear();
        let mut events = vec![Event::Record(self.record.stored.sighting(None))];
        events.extend(dirs.into_iter().map(|(dir, names)| Event::Listing { dir, names }));
        events.extend(names.into_iter().map(|(collection, mut names)| {
            names.sort();
            Event::Names(Names::All(collection, names))
        }));
        events.push(Event::ViewLive);
        self.reporter.report(events);
        Ok(())
    }

    /// Reports the changes up to `position` at least, and any others of which a notification has come.
    pub async fn reach(&mut self, connection: &mut Connection, mut position: i64) -> anyhow::Result<()> {
        while let Ok(message) = connection.notifications.try_recv() {
            position = position.max(self.hear(&message)?);
        }
        if self.position < position { self.catch_up(connection).await } else { Ok(()) }
    }

    /// Reports all changes that have been committed.
    pub async fn catch_up(&mut self, connection: &mut Connection) -> anyhow::Result<()> {
        let rows = connection.query(NEWS, &[&self.position]).await?;
        for row in &rows {
            row.try_get::<_, Option<&str>>(2)?.map(|message| self.hear(message)).transpose()?;
        }
        let head = rows.first().context("the cluster's row is missing")?;
        let (position, durable): (i64, i64) = (head.try_get(0)?, head.try_get(1)?);
        // On a full disk, a message may be missing from the feed and yet have come as a notification.
        while self.position < position
            && let Ok(message) = connection.notifications.try_recv()
        {
            self.hear(&message)?;
        }
        ensure!(self.position >= position, "the feed lacks the changes after number {}", self.position);
        self.note_durable(durable);
        Ok(())
    }

    /// Reports a message's changes, if it has them and they are the next ones. Returns the position after them.
    pub fn hear(&mut self, message: &str) -> anyhow::Result<i64> {
        let (heading, changes) = message.split_once('\n').map_or((message, None), |(it, rest)| (it, Some(rest)));
        let numbers = heading.split(' ').map(str::parse).collect::<Result<Vec<i64>, _>>();
        let Ok(&[since, until, durable]) = numbers.as_deref() else { bail!("a message of the feed is damaged") };
        let Some(changes) = changes.filter(|_| since == self.position) else { return Ok(until) };
        self.note_durable(durable);
        let mut events = Vec::new();
        for (sign, text) in changes.lines().filter_map(|line| line.split_at_checked(1)) {
            match (sign, Item::parse(text)) {
                ("=", _) => {
                    self.record = Record::parse(text.into())?;
                    events.push(Event::Record(self.record.stored.sighting(None)));
                }
                ("+", Some(Item::Node(path))) => events.push(Event::Created(path)),
                ("-", Some(Item::Node(path))) => {
                    self.released.extend((durable < until).then(|| text.into()));
                    events.push(Event::Deleted(path));
                }
                ("+", Some(Item::Entry(key))) => events.push(Event::Names(Names::Created(key))),
                ("-", Some(Item::Entry(key))) => events.push(Event::Names(Names::Deleted(key))),
                _ => {}
            }
        }
        self.position = until;
        self.reporter.report(events);
        Ok(until)
    }

    fn note_durable(&mut self, durable: i64) {
        self.durable = self.durable.max(durable);
        if self.durable >= self.position {
            self.released.clear();
        }
    }
}
