//! A running store of any kind, with all that it has reported.

use std::time::Duration;

use clap::Parser;
use tempfile::TempDir;
use tenure::store::{
    Events, Store,
    options::{Choice, StoreOptions},
};
use tenure_core::{
    cluster::{Amendment, Cluster},
    entries, limits, owner,
    store::{Event, Op, OpId, Outcome, Path, Reading, Step, Write},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// Where a store keeps its data, which outlasts a [`Subject`].
pub enum Home {
    Folder(TempDir),
    Chroot(String),
    Schema([String; 2]),
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    store: StoreOptions,
}

impl Home {
    pub fn embedded() -> Self {
        Self::Folder(tempfile::tempdir().unwrap())
    }

    pub fn zookeeper() -> Self {
        Self::Chroot(crate::zookeeper::fresh_chroot())
    }

    pub fn postgres() -> Self {
        Self::Schema(crate::postgres::fresh_schema())
    }

    fn choice(&self) -> Choice {
        match self {
            Self::Folder(folder) => Choice::Embedded(folder.path().into()),
            Self::Chroot(connect) => Flags::parse_from(["tenure", "--zookeeper", connect]).store.choose().unwrap(),
            Self::Schema([url, schema]) => Flags::parse_from(["tenure", url, schema]).store.choose().unwrap(),
        }
    }

    pub async fn start(&self) -> Subject {
        let (store, events) = self.choice().start(limits::DEFAULT_LEASE).unwrap();
        let mut subject = Subject { store, events, history: Vec::new(), last_id: 0 };
        subject.find(|event| matches!(event, Event::ViewLive).then_some(())).await;
        subject
    }

    pub async fn raise_tokens(&self, above: u64, create: bool) -> anyhow::Result<u64> {
        self.choice().raise_tokens(above, create).await
    }
}

pub struct Subject {
    store: Box<dyn Store>,
    events: Events,
    history: Vec<Event>,
    last_id: OpId,
}

impl Subject {
    /// Waits for the earliest event from which `pick` takes something.
    pub async fn find<T>(&mut self, pick: impl Fn(&Event) -> Option<T>) -> T {
        self.find_from(0, pick).await
    }

    async fn find_from<T>(&mut self, start: usize, pick: impl Fn(&Event) -> Option<T>) -> T {
        loop {
            if let Some(found) = self.history[start..].iter().find_map(&pick) {
                return found;
            }
            let batch = tokio::time::timeout(PATIENCE, self.events.recv()).await;
            self.history.extend(batch.expect("the store answers").expect("the store runs").unwrap());
        }
    }

    /// The cluster's record, as it was last reported ahead of the latest event that `is_end` accepts.
    fn record_before(&self, is_end: impl Fn(&Event) -> bool) -> Cluster {
        let mut earlier = self.history.iter().rev().skip_while(|event| !is_end(event));
        let record = earlier.find_map(|event| if let Event::Record(seen) = event { Some(seen) } else { None });
        record.expect("the record was reported").cluster.clone()
    }

    /// The record with which the view went live.
    pub fn first_record(&self) -> Cluster {
        self.record_before(|event| *event == Event::ViewLive)
    }

    /// Returns the record that was reported ahead of the answer.
    pub async fn amend(&mut self, amendment: Amendment) -> Result<Cluster, String> {
        let start = self.history.len();
        self.store.submit(vec![Op::Amend(amendment)]).unwrap();
        self.find_from(start, |event| if let Event::Amended(_, it) = event { Some(it.clone()) } else { None }).await?;
        Ok(self.record_before(|event| matches!(event, Event::Amended(..))))
    }

    pub async fn cover(&mut self, lease: Duration) -> Result<(), String> {
        let start = self.history.len();
        self.store.submit(vec![Op::Cover(lease)]).unwrap();
        self.find_from(start, |event| match event {
            Event::Covered(covered, outcome) if *covered == lease => Some(outcome.clone()),
            _ => None,
        })
        .await
    }

    pub fn tell_owner(&mut self, op: owner::Op) {
        self.store.submit(vec![Op::Owner(op)]).unwrap();
    }

    /// Waits for the first later event from which `pick` takes something.
    pub async fn ask_owner<T>(&mut self, op: owner::Op, pick: impl Fn(&owner::Event) -> Option<T>) -> T {
        let start = self.history.len();
        self.tell_owner(op);
        self.find_from(start, |event| if let Event::Owner(event) = event { pick(event) } else { None }).await
    }

    /// Uses up transaction numbers without keeping the events. It is for the embedded store, which answers at once.
    pub fn spend(&mut self, transactions: u64) {
        for _ in 0..transactions {
            self.store.submit(vec![Op::Write(Write::new(0, Vec::new()))]).unwrap();
            self.events.try_recv().unwrap().unwrap();
        }
    }

    pub fn close(mut self) -> anyhow::Result<()> {
        self.store.close(false)
    }

    fn next_id(&mut self) -> OpId {
        self.last_id += 1;
        self.last_id
    }

    /// Submits the writes together, and returns their outcomes in that order.
    pub async fn write_all(&mut self, writes: impl IntoIterator<Item = Vec<Step>>) -> Vec<Outcome> {
        self.write_with(None, writes).await
    }

    pub async fn write_with(
        &mut self,
        horizon: Option<Duration>,
        writes: impl IntoIterator<Item = Vec<Step>>,
    ) -> Vec<Outcome> {
        let first = self.last_id + 1;
        let ops =
            writes.into_iter().map(|steps| Op::Write(Write { horizon, ..Write::new(self.next_id(), steps) })).collect();
        self.store.submit(ops).unwrap();
        let mut outcomes = Vec::new();
        for wanted in first..=self.last_id {
            let answer = |event: &Event| match event {
                Event::Written { id, outcome } if *id == wanted => Some(outcome.clone()),
                _ => None,
            };
            outcomes.push(self.find(answer).await);
        }
        outcomes
    }

    pub async fn write(&mut self, steps: impl Into<Vec<Step>>) -> Outcome {
        self.write_all([steps.into()]).await.remove(0)
    }

    /// Submits the requests together, and returns their outcomes in that order.
    pub async fn ask_all(&mut self, requests: impl IntoIterator<Item = entries::Request>) -> Vec<entries::Outcome> {
        let first = self.last_id + 1;
        let ops = requests.into_iter().map(|request| request.op(self.next_id())).collect();
        self.store.submit(ops).unwrap();
        let mut outcomes = Vec::new();
        for wanted in first..=self.last_id {
            let answer = |event: &Event| match event {
                Event::Entries { id, outcome } if *id == wanted => Some(outcome.clone()),
                _ => None,
            };
            outcomes.push(self.find(answer).await);
        }
        outcomes
    }

    /// Syncs, and returns what was reported ahead of the answer.
    pub async fn sync(&mut self, quorum: bool) -> impl Iterator<Item = &Event> {
        let id = self.next_id();
        self.store.submit(vec![Op::Sync { id, quorum, shared: Vec::new() }]).unwrap();
        self.find(|event| (*event == Event::Synced { id }).then_some(())).await;
        self.history.iter().take_while(move |event| **event != Event::Synced { id })
    }

    pub async fn changes(&mut self, quorum: bool) -> Vec<Event> {
        let events = self.sync(quorum).await;
        events.filter(|event| matches!(event, Event::Created(_) | Event::Deleted(_))).cloned().collect()
    }

    pub async fn read(&mut self, paths: impl Into<Vec<Path>>) -> Vec<Reading> {
        let wanted = self.next_id();
        self.store.submit(vec![Op::Read { id: wanted, paths: paths.into() }]).unwrap();
        self.find(|event| match event {
            Event::Read { id, readings } if *id == wanted => Some(readings.clone()),
            _ => None,
        })
        .await
    }
}
