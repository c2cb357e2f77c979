//! Makes the tables, reads the cluster's row, and spells paths as the tables hold them.

use anyhow::{Context, ensure};
use tenure_core::{
    entries::{Collection, Key},
    limits,
    names::GroupName,
    store::{Dir, Path, Shelf},
};
use tokio_postgres::error::SqlState;
use tracing::info;

use super::{
    config::Config,
    connection::{Connection, Unfit, code},
};
use crate::store::cluster::{self, Stored};

/// The version of the tables and procedures in `schema.sql`.
const FORMAT: &str = "1";

/// Makes the schema unless it is there, and returns its [lineage](Connection::lineage).
pub async fn prepare(connection: &Connection, config: &Config) -> anyhow::Result<String> {
    let mut lineage = connection.lineage().await?;
    if lineage.is_empty() {
        let made = install(connection, config).await;
        lineage = connection.lineage().await?;
        // Of the brokers that start together, one makes the tables, and the others fail once it has committed.
        if lineage.is_empty() {
            made?;
        }
    }
    let schema = &config.schema;
    let [format] = (connection.script("SELECT format FROM cluster").await)
        .with_context(|| format!("cannot read Tenure's table \"cluster\" in the schema {schema}"))?;
    let mismatch = format!("the schema {schema} has the format {format}, and this version of Tenure reads {FORMAT}");
    ensure!(format == FORMAT, Unfit(mismatch));
    Ok(lineage)
}

async fn install(connection: &Connection, config: &Config) -> anyhow::Result<()> {
    let schema = &config.schema;
    // The lock ends with the transaction. It only keeps those who make the schema from meeting halfway.
    // CREATE SCHEMA IF NOT EXISTS would need the right to make one, even if it is there.
    let script = format!(
        "SELECT pg_advisory_xact_lock(hashtextextended('tenure {schema}', 0));
         DO $$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN CREATE SCHEMA \"{schema}\"; END IF;
         END $$;
         {tables}
         INSERT INTO cluster (format, record, lineage) VALUES ({FORMAT}, '{record}', ({lineage}))",
        tables = include_str!("schema.sql"),
        record = serde_json::to_string(&Stored::new(limits::DEFAULT_LEASE))?,
        lineage = super::connection::LINEAGE,
    );
    connection.run(&script).await.map_err(|error| {
        let remedy = match code(&error) {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                format!(" (an administrator can run CREATE SCHEMA \"{schema}\" AUTHORIZATION this_role)")
            }
            Some(&SqlState::DUPLICATE_TABLE) => " (name a schema of its own with --postgres-schema)".into(),
            _ => String::new(),
        };
        error.context(format!("cannot make Tenure's tables in the schema {schema}{remedy}"))
    })?;
    info!(schema, "made a new store in PostgreSQL");
    Ok(())
}

/// The cluster's record, with the text that a compare-and-set needs.
#[derive(Clone)]
pub struct Record {
    pub text: String,
    pub stored: Stored,
}

impl Record {
    pub fn parse(text: String) -> anyhow::Result<Self> {
        let damaged = |error| Unfit(format!("cannot use the cluster's record: {error:#}"));
        Ok(Self { stored: cluster::parse(text.as_bytes()).map_err(damaged)?, text })
    }

    /// Writes the new record if the store still has this one. Returns whether it has done so.
    pub async fn replace(&self, connection: &mut Connection, new: &Stored) -> anyhow::Result<bool> {
        let new = serde_json::to_string(new)?;
        Ok(connection.one("CALL amend($1, $2, NULL)", &[&self.text, &new]).await?.try_get(0)?)
    }
}

/// Names are percent-encoded, so that they fit a database in any encoding, and hold no `/`.
pub fn spell_dir(dir: &Dir) -> String {
    [if dir.shelf == Shelf::Queue { "q/" } else { "n/" }, &dir.group.escaped()].concat()
}

pub fn spell_path(path: &Path) -> String {
    spell_dir(&path.dir) + "/" + &path.name
}

pub fn spell_key(key: &Key) -> String {
    format!("{}/{}", key.collection.name(), key.escaped())
}

pub enum Item {
    Node(Path),
    Entry(Key),
}

impl Item {
    /// Returns `None` for a path that this version does not write.
    pub fn parse(path: &str) -> Option<Self> {
        let (kind, rest) = path.split_once('/')?;
        let shelf = match kind {
            "q" => Shelf::Queue,
            "n" => Shelf::Notes,
            _ => {
                let collection = Collection::ALL.into_iter().find(|collection| collection.name() == kind)?;
                return Key::from_escaped(collection, rest).map(Self::Entry);
            }
        };
        let (group, name) = rest.split_once('/')?;
        Some(Self::Node(Dir { group: GroupName::from_escaped(group)?, shelf }.child(name)))
    }
}
