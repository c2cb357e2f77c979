//! The PostgreSQL store.
//!
//! A broker has two connections: the [`pulse`] writes its heartbeats, and the [`worker`] does all else. Neither is a
//! lease. Nodes are rows, which stay until their broker deletes them or another has fenced it. `schema.sql` has the
//! tables and the procedures.

mod arrival;
mod config;
mod connection;
mod dial;
mod entries;
mod lookups;
mod owner;
mod pulse;
mod schema;
mod tls;
mod url;
mod view;
mod worker;
mod writes;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use tenure_core::{
    owner::Op::Clear,
    store::{Event, Op},
};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

pub use self::config::{Config, PostgresOptions};
use self::{connection::explain, owner::Owner, schema::Record, worker::Worker};
use super::{Events, NO_STORE, Reporter, Store};

pub struct Postgres {
    owner: Arc<Owner>,
    worker: mpsc::UnboundedSender<Vec<Op>>,
    reporter: Reporter,
    _supervisor: AbortOnDropHandle<()>,
}

impl Postgres {
    pub fn start(config: Config) -> (Self, Events) {
        let (reporter, events) = Reporter::new();
        let (config, owner) = (Arc::new(config), Arc::new(Owner::new(reporter.clone())));
        let (worker, inbox) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn({
            let (config, owner, reporter) = (config.clone(), owner.clone(), reporter.clone());
            async move { Worker::new(&config, &owner, reporter, inbox).run().await }
        });
        tasks.spawn({
            let owner = owner.clone();
            async move { pulse::run(&config, &owner).await }
        });
        let failures = reporter.clone();
        // Without either, the broker would look alive and never serve again.
        let supervisor = tokio::spawn(async move {
            if let Some(ended) = tasks.join_next().await {
                failures.fail(ended.unwrap_or_else(Into::into));
            }
        });
        (Self { owner, worker, reporter, _supervisor: AbortOnDropHandle::new(supervisor) }, events)
    }

    /// The longest horizon that any broker with nodes allows. Returns `None` if there is no such broker.
    pub async fn longest_horizon(config: &Config) -> anyhow::Result<Option<Duration>> {
        let read = async {
            let sql = "SELECT max(longest_horizon_ms) FROM owners WHERE name IN (SELECT owner FROM nodes)";
            let longest: Option<i32> = dial::first_contact(config).await?.one(sql, &[]).await?.try_get(0)?;
            Ok(longest.map(|millis| Duration::from_millis(millis.unsigned_abs().into())))
        };
        read.await.map_err(|error| anyhow!("cannot use PostgreSQL at {config}: {}", explain(&error)))
    }

    /// Returns the offset that applies from now on, also to brokers that are running.
    pub async fn raise_tokens(config: &Config, above: u64, create: bool) -> anyhow::Result<u64> {
        let raise = async {
            let connection = &mut dial::first_contact(config).await?;
            ensure!(
                create || !connection.lineage().await?.is_empty(),
                "{NO_STORE} there: check the URL and --postgres-schema"
            );
            schema::prepare(connection, config).await?;
            loop {
                let record = Record::parse(connection.one("SELECT record FROM cluster", &[]).await?.try_get(0)?)?;
                let mut raised = record.stored.clone();
                raised.raise_above(above)?;
                // Brokers change the record too.
                if raised == record.stored || record.replace(connection, &raised).await? {
                    return Ok(raised.cluster().token_offset);
                }
            }
        };
        raise.await.map_err(|error| anyhow!("cannot use PostgreSQL at {config}: {}", explain(&error)))
    }
}

impl Store for Postgres {
    fn submit(&mut self, mut ops: Vec<Op>) -> anyhow::Result<()> {
        ops.retain(|op| {
            match *op {
                // The wait after a loss of data covers every lease that is accepted.
                Op::Cover(lease) => self.reporter.report(vec![Event::Covered(lease, Ok(()))]),
                Op::Owner(op) if !matches!(op, Clear { .. }) => self.owner.ask(op),
                _ => return true,
            }
            false
        });
        if !ops.is_empty() {
            self.worker.send(ops).ok().context("the PostgreSQL worker has stopped")?;
        }
        Ok(())
    }

    /// The owner's record is left for another broker to fence, since leases may still cover its nodes.
    fn close(&mut self, _has_promises: bool) -> anyhow::Result<()> {
        Ok(())
    }
}

/// A horizon as the tables hold it.
fn millis(horizon: Duration) -> i32 {
    horizon.as_millis().try_into().unwrap_or(i32::MAX)
}
