//! Sends writes in batches, each of them one round trip and one transaction.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use anyhow::Context;
use tenure_core::{
    names::Sequence,
    store::{Appended, Event, OpId, Outcome, Step, Write},
};

use super::{
    connection::{Connection, lack_of_room},
    millis,
    owner::Link,
    schema::{spell_dir, spell_path},
};

/// All brokers wait while a batch is written. One of this size takes about 20 ms.
const WRITES_PER_BATCH: usize = 1000;

/// The answers to a batch, and the position that the view must reach to show it.
pub type Answers = (Vec<Event>, i64);

/// The writes that have not been answered.
#[derive(Default)]
pub struct Backlog {
    releases: VecDeque<Write>,
    adoptions: VecDeque<Write>,
    others: VecDeque<Write>,
    /// The writes that were sent last. If their connection fails, they stay here until it can commit no more.
    sent: Vec<OpId>,
}

impl Backlog {
    pub fn push(&mut self, write: Write) {
        let is_release = write.has_stopped && write.steps.iter().all(|step| matches!(step, Step::Delete(_)));
        match (is_release, write.is_urgent()) {
            (true, _) => self.releases.push_back(write),
            (false, true) => self.adoptions.push_back(write),
            (false, false) => self.others.push_back(write),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.releases.is_empty() && self.adoptions.is_empty() && self.others.is_empty()
    }

    /// Answers the writes whose connection has failed.
    pub fn give_up_sent(&mut self) -> Vec<Event> {
        self.sent.drain(..).map(|id| Event::Written { id, outcome: Outcome::Unsure }).collect()
    }

    pub fn give_up_all(&mut self) -> Vec<Event> {
        let unsent = self.releases.drain(..).chain(self.adoptions.drain(..)).chain(self.others.drain(..));
        self.sent.extend(unsent.map(|write| write.id));
        self.give_up_sent()
    }

    /// Sends a batch of the deletes that other brokers may hear of before they are on disk.
    pub async fn release(&mut self, connection: &mut Connection, link: Link) -> anyhow::Result<Answers> {
        let writes = Vec::from_iter(self.releases.drain(..self.releases.len().min(WRITES_PER_BATCH)));
        if writes.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let paths = Vec::from_iter(writes.iter().flat_map(|write| &write.steps).map(spell));
        self.sent.extend(writes.iter().map(|write| write.id));
        let until = match connection.one("CALL release($1, $2, $3, NULL)", &[&link.owner, &link.number, &paths]).await {
            Ok(row) => row.try_get(0)?,
            Err(error) if lack_of_room(&error).is_some() => None,
            Err(error) => return Err(error),
        };
        self.sent.clear();
        let Some(until) = until else {
            // The ordinary way finds out which of them can be done.
            writes.into_iter().rev().for_each(|write| self.others.push_front(write));
            return Ok((Vec::new(), 0));
        };
        let answer = |write: Write| Event::Written { id: write.id, outcome: Outcome::Done(None) };
        Ok((writes.into_iter().map(answer).collect(), until))
    }

    /// Sends a batch of the other writes, adoptions first.
    pub async fn write(&mut self, connection: &mut Connection, link: Link, base: Duration) -> anyhow::Result<Answers> {
        let mut batch = Batch::default();
        for queue in [&mut self.adoptions, &mut self.others] {
            while let Some(write) = queue.front()
                && batch.add(write, base)
            {
                self.sent.push(write.id);
                queue.pop_front();
            }
        }
        if self.sent.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let (outcomes, until) = batch.send(connection, link).await?;
        Ok((self.sent.drain(..).zip(outcomes).map(|(id, outcome)| Event::Written { id, outcome }).collect(), until))
    }
}

fn spell(step: &Step) -> String {
    match step {
        Step::Create { path, .. } | Step::Append { path, .. } | Step::Delete(path) => spell_path(path),
        Step::Reset(dir) => spell_dir(dir),
    }
}

/// What a write's answer depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Deletes,
    Creates,
    Appends,
}

/// The arguments of the procedure `write`. It checks all writes against the state before the batch, so none of them may
/// depend on another.
#[derive(Default)]
struct Batch {
    members: Vec<Kind>,
    token_offset: Option<u64>,
    touched: HashSet<String>,
    appends: HashMap<String, i32>,
    is_closed: bool,
    writes: Vec<i32>,
    kinds: Vec<i8>,
    paths: Vec<String>,
    contents: Vec<Vec<u8>>,
    horizons: Vec<i32>,
    ranks: Vec<i32>,
}

impl Batch {
    /// Returns whether the write fits. The first always does.
    fn add(&mut self, write: &Write, base: Duration) -> bool {
        let paths = Vec::from_iter(write.steps.iter().map(spell));
        let clashes = write.steps.iter().zip(&paths).any(|(step, path)| match step {
            Step::Create { .. } | Step::Delete(_) => self.touched.contains(path),
            Step::Append { token_offset, .. } => self.token_offset.is_some_and(|other| other != *token_offset),
            Step::Reset(_) => !self.members.is_empty(),
        });
        if clashes || self.is_closed || self.members.len() == WRITES_PER_BATCH {
            return false;
        }
        let mut member = Kind::Deletes;
        for (step, path) in write.steps.iter().zip(paths) {
            let (letter, kind, data, mut rank) = match step {
                Step::Create { data, .. } => (b'c', Kind::Creates, data.as_str(), 0),
                Step::Append { data, .. } => (b'a', Kind::Appends, data.as_str(), 0),
                Step::Delete(_) => (b'd', Kind::Deletes, "", 0),
                Step::Reset(_) => (b'r', Kind::Deletes, "", 0),
            };
            match step {
                Step::Create { .. } | Step::Delete(_) => _ = self.touched.insert(path.clone()),
                Step::Append { path, token_offset, .. } => {
                    self.token_offset = Some(*token_offset);
                    rank = *self.appends.entry(spell_dir(&path.dir)).and_modify(|rank| *rank += 1).or_default();
                }
                Step::Reset(_) => self.is_closed = true,
            }
            member = member.max(kind);
            self.writes.push(self.members.len() as i32 + 1);
            self.kinds.push(letter.cast_signed());
            self.paths.push(path);
            self.contents.push(data.into());
            self.horizons.push(millis(write.horizon.unwrap_or(base)));
            self.ranks.push(rank);
        }
        self.members.push(member);
        true
    }

    async fn send(self, connection: &mut Connection, link: Link) -> anyhow::Result<(Vec<Outcome>, i64)> {
        let Self { members, writes, kinds, paths, contents, horizons, ranks, .. } = self;
        let (amount, offset) = (members.len() as i32, self.token_offset.unwrap_or(0).cast_signed());
        let sql = "CALL write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NULL, NULL, NULL)";
        let Link { owner, number } = link;
        let row = connection
            .one(sql, &[&owner, &number, &amount, &offset, &writes, &kinds, &paths, &contents, &horizons, &ranks])
            .await;
        let row = match row {
            Ok(row) => row,
            Err(error) => {
                let Some(cause) = lack_of_room(&error) else { return Err(error) };
                let refuse = |kind| if kind == Kind::Deletes { Outcome::Unsure } else { Outcome::Full(cause.clone()) };
                return Ok((members.into_iter().map(refuse).collect(), 0));
            }
        };
        let (since, failed): (i64, Vec<i32>) = (row.try_get(0)?, row.try_get(1)?);
        let (failed, mut sequences) = (HashSet::<i32>::from_iter(failed), row.try_get::<_, Vec<i32>>(2)?.into_iter());
        let outcome = |(number, kind): (i32, Kind)| match kind {
            _ if failed.contains(&number) => Ok(Outcome::Unsure),
            Kind::Deletes | Kind::Creates => Ok(Outcome::Done(None)),
            Kind::Appends => {
                let sequence = Sequence(sequences.next().context("an append has no number")?.cast_unsigned());
                let czxid = Some((since + i64::from(number)).cast_unsigned());
                Ok(Outcome::Done(Some(Appended { sequence, czxid })))
            }
        };
        Ok(((1..).zip(members).map(outcome).collect::<anyhow::Result<_>>()?, since + i64::from(amount)))
    }
}
