//! What a broker does on each new connection: it finds out whether the store has lost data and whether it has been
//! fenced, bars its earlier connections, and rebuilds its view.

use std::time::Duration;

use anyhow::Context;
use tenure_core::{
    cluster::{Amendment, Wait},
    store::Event,
};
use tracing::{info, warn};

use super::{
    config::Config,
    connection::Connection,
    millis,
    owner::{Link, Owner, Registration},
    schema::{self, Record},
    view::View,
    writes::Backlog,
};
use crate::store::Reporter;

const SURVEY: &str = "
    SELECT record, lineage, generation, durable, channel, (SELECT stamp FROM owners WHERE name = $1),
        (SELECT last_value FROM stamps), (SELECT coalesce(max(longest_horizon_ms), 0) FROM owners)
    FROM cluster";

/// What a new connection finds.
struct Survey {
    record: Record,
    lineage: String,
    generation: i64,
    durable: i64,
    channel: String,
    own_stamp: Option<i64>,
    last_stamp: i64,
    /// The longest time for which any broker's promises can outlast its last heartbeat.
    longest_horizon: Duration,
}

impl Survey {
    async fn take(connection: &mut Connection, config: &Config, owner: Option<i64>) -> anyhow::Result<Self> {
        let row = connection.one(SURVEY, &[&owner]).await.context("cannot read the cluster's row")?;
        let longest_horizon = Duration::from_millis(row.try_get::<_, i32>(7)?.unsigned_abs().into());
        Ok(Self {
            record: Record::parse(row.try_get(0)?)?,
            lineage: row.try_get(1)?,
            generation: row.try_get(2)?,
            durable: row.try_get(3)?,
            channel: row.try_get(4)?,
            own_stamp: row.try_get(5)?,
            last_stamp: row.try_get(6)?,
            longest_horizon: longest_horizon.max(config.longest_horizon()),
        })
    }

    /// Makes the store start over. The wait is written in the same transaction, so it also binds brokers that come
    /// later and find nothing amiss.
    async fn start_over(&self, connection: &mut Connection, lineage: &str, above: i64) -> anyhow::Result<()> {
        let seen = self.record.stored.sighting(None);
        let old = seen.cluster.wait;
        let wait = Wait { began: seen.at.max(old.began + 1), length: self.longest_horizon.max(old.length) };
        let amendment = Amendment { tokens_above: 0, wait: Some((old, wait)) };
        let record = serde_json::to_string(&self.record.stored.amended(0, &amendment))?;
        let generation = wait.began.cast_signed().max(self.generation.max(above) + 1);
        connection
            .query("CALL start_over($1, $2, $3, $4)", &[&self.record.text, &record, &lineage, &generation])
            .await?;
        Ok(())
    }
}

/// What a broker carries from one connection to the next.
pub struct Memory {
    pub view: View,
    generation: i64,
    links: i64,
}

impl Memory {
    fn is_of_same_cluster(&self, found: &Survey) -> bool {
        self.view.record.stored.cluster().id == found.record.stored.cluster().id
    }

    /// Whether the store lacks something that was on its disk, and has not started over since.
    fn is_ahead_of(&self, found: &Survey, registration: Option<&Registration>) -> bool {
        let lacks_beat = registration.is_some_and(|it| found.own_stamp.unwrap_or(found.last_stamp) < it.stamp);
        let is_behind = found.durable < self.view.durable || lacks_beat;
        self.is_of_same_cluster(found)
            && (found.generation < self.generation || found.generation == self.generation && is_behind)
    }
}

pub struct Arrival<'a> {
    pub config: &'a Config,
    pub owner: &'a Owner,
    pub reporter: &'a Reporter,
    pub backlog: &'a mut Backlog,
    pub connection: &'a mut Connection,
}

impl Arrival<'_> {
    /// Leaves the view live, and returns the link for writes.
    pub async fn complete(mut self, memory: &mut Option<Memory>) -> anyhow::Result<Link> {
        let lineage = schema::prepare(self.connection, self.config).await?;
        let found = self.survey(&lineage, memory.as_ref()).await?;
        let fresh = Memory {
            view: View::new(found.record.clone(), self.reporter.clone()),
            generation: found.generation,
            links: 0,
        };
        let has_forgotten =
            |known: &mut Memory| known.generation != found.generation || !known.is_of_same_cluster(&found);
        if memory.take_if(has_forgotten).is_some() {
            warn!("PostgreSQL may have lost data, so all terms end, and none begins until earlier leases have run out");
            self.give_up();
            self.reporter.report(vec![Event::Record(found.record.stored.sighting(Some(found.longest_horizon)))]);
        }
        let memory = memory.get_or_insert(fresh);
        let link = loop {
            match self.attach(memory, &lineage).await? {
                Some(link) => break link,
                None => {
                    warn!("another broker has fenced this one, so its candidacies are over");
                    self.give_up();
                }
            }
        };
        self.reporter.report(self.backlog.give_up_sent());
        self.connection.run(&format!("LISTEN \"{}\"", found.channel.replace('"', "\"\""))).await?;
        memory.view.rebuild(self.connection).await?;
        let cluster_id = memory.view.record.stored.cluster().id;
        info!(server = %self.connection.server, schema = self.config.schema, cluster_id, "connected to PostgreSQL");
        Ok(link)
    }

    /// Reads the cluster's row, after making the store start over if it may have lost data.
    async fn survey(&mut self, lineage: &str, memory: Option<&Memory>) -> anyhow::Result<Survey> {
        loop {
            // This comes first, since the survey need not show a heartbeat that is answered later.
            let registration = self.owner.registration();
            let found = Survey::take(self.connection, self.config, registration.as_ref().map(|it| it.name)).await?;
            let has_gone_back = memory.is_some_and(|memory| memory.is_ahead_of(&found, registration.as_ref()));
            if found.lineage == lineage && !has_gone_back {
                return Ok(found);
            }
            let cause = if has_gone_back { "it lacks writes that this broker has seen" } else { "it is a copy" };
            warn!(cause, was = found.lineage, is = lineage, "the store starts over, as after a failover or a restore");
            found.start_over(self.connection, lineage, memory.map_or(0, |memory| memory.generation)).await?;
        }
    }

    /// Registers this broker if need be, and makes this connection its only one. Returns `None` if it has been fenced.
    async fn attach(&mut self, memory: &mut Memory, lineage: &str) -> anyhow::Result<Option<Link>> {
        let Self { config, owner, .. } = *self;
        let registered = owner.registration().map(|registration| registration.name);
        memory.links = if registered.is_some() { memory.links + 1 } else { 1 };
        let link = Link { owner: registered.unwrap_or_else(|| rand::random_range(0..i64::MAX)), number: memory.links };
        let (base, longest) = (millis(config.horizons.base), millis(config.longest_horizon()));
        let Memory { view: View { released, durable, .. }, generation, .. } = &*memory;
        let sql = "CALL attach($1, $2, $3, $4, $5, $6, $7, NULL)";
        let row = self
            .connection
            .one(sql, &[&link.owner, &link.number, generation, &base, &longest, released, durable])
            .await?;
        let Some(stamp) = row.try_get(0)? else { return Ok(None) };
        if registered.is_none() {
            let registration = Registration { name: link.owner, lineage: lineage.into(), stamp };
            owner.register(registration, config.horizons, config.max_lease);
        }
        Ok(Some(link))
    }

    fn give_up(&mut self) {
        self.owner.give_up();
        self.reporter.report(self.backlog.give_up_all());
    }
}
