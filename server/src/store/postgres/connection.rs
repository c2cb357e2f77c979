//! One connection to a server that takes writes.

use std::{collections::HashMap, future::poll_fn, time::Duration};

use anyhow::{Context, anyhow, ensure};
use futures::TryStreamExt;
use tokio::{sync::mpsc, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Row, SimpleQueryMessage, Statement, error::SqlState, types::ToSql};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::{config::Config, url::Server};

const OLDEST_VERSION: u32 = 14_00_00;

/// The server, the role or the URL may have other defaults for any of these. The tables grow from nothing to many
/// thousands of rows within a second, so plans must use the indexes whatever the statistics say. A statement timeout
/// could end a commit's wait for a synchronous standby. The last two settings make the server drop a frozen or dead
/// broker.
const SESSION_SETTINGS: &str = "
    SET synchronous_commit = on; SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET statement_timeout = 0; SET idle_in_transaction_session_timeout = '10s'; SET client_min_messages = warning;
    SET idle_session_timeout = '2min'; SET tcp_user_timeout = '30s'";

/// The timeline is taken from the log's file name, since the control file shows a new one only after a checkpoint.
pub const LINEAGE: &str = "
    SELECT system_identifier || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) || '/'
        || to_regclass('cluster')::oid
    FROM pg_control_system()";

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A fault that waiting cannot cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub String);

pub struct Connection {
    pub server: Server,
    /// The payloads of notifications. It ends when the connection does.
    pub notifications: mpsc::UnboundedReceiver<String>,
    client: Client,
    statements: HashMap<&'static str, Statement>,
    patience: Duration,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    /// Fails on a standby. It changes no setting, since it may have reached a pooler that other programs share.
    pub async fn open(config: &Config, server: &Server, patience: Duration) -> anyhow::Result<Self> {
        let (mode, tls) = config.url.tls.load(server)?;
        let (client, mut socket) = config.login(server)?.ssl_mode(mode).connect(tls).await?;
        let (listener, notifications) = mpsc::unbounded_channel();
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                match message {
                    AsyncMessage::Notification(it) => drop(listener.send(it.payload().into())),
                    AsyncMessage::Notice(notice) => warn!(notice = notice.message(), "PostgreSQL warns"),
                    _ => {}
                }
            }
        });
        let (server, statements, _driver) = (server.clone(), HashMap::new(), AbortOnDropHandle::new(driver));
        let connection = Self { server, notifications, client, statements, patience, _driver };
        let [version, is_standby, is_read_only] = connection
            .script(
                "SELECT current_setting('server_version_num'), pg_is_in_recovery(), \
                 current_setting('transaction_read_only')",
            )
            .await?;
        let version: u32 = version.parse()?;
        ensure!(
            version >= OLDEST_VERSION,
            Unfit(format!("it is PostgreSQL {}, and 14 is the oldest", version / 10000))
        );
        ensure!(is_standby == "f", "it is a standby, which takes no writes; name the primary in the URL too");
        ensure!(is_read_only == "off", "it takes no writes, because default_transaction_read_only is on");
        Ok(connection)
    }

    /// Readies the session for the schema's procedures.
    pub async fn configure(&self, config: &Config) -> anyhow::Result<()> {
        // Without a lock timeout, each connection that this broker gives up would go on waiting in the server.
        let (schema, patience) = (&config.schema, self.patience.as_millis());
        let script = format!("SET search_path = \"{schema}\"; SET lock_timeout = {patience}; {SESSION_SETTINGS}");
        self.run(&script).await
    }

    /// Names the server's data, its timeline and the cluster's table. It differs after a failover, a recovery from a
    /// backup, and the restore of a dump. It is empty if the schema has no such table.
    pub async fn lineage(&self) -> anyhow::Result<String> {
        let [lineage] = self.script(LINEAGE).await.context("cannot read the server's identity and timeline")?;
        Ok(lineage)
    }

    /// Sends statements without parameters as one transaction.
    pub async fn run(&self, script: &str) -> anyhow::Result<()> {
        self.in_time(self.client.batch_execute(script)).await
    }

    /// The same, for a script that gives one row. A null is returned as an empty text.
    pub async fn script<const N: usize>(&self, script: &str) -> anyhow::Result<[String; N]> {
        let mut messages = self.in_time(self.client.simple_query(script)).await?.into_iter();
        let row = messages.find_map(|it| if let SimpleQueryMessage::Row(row) = it { Some(row) } else { None });
        let row = row.context("a row is missing")?;
        Ok(std::array::from_fn(|column| row.get(column).unwrap_or_default().into()))
    }

    /// Hands each row to `take` as it arrives. However many there are, it fails only if one of them is late.
    pub async fn each(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
        mut take: impl FnMut(Row) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if !self.statements.contains_key(sql) {
            let statement = self.in_time(self.client.prepare(sql)).await?;
            self.statements.insert(sql, statement);
        }
        let rows = self.in_time(self.client.query_raw(&self.statements[sql], parameters.iter().copied())).await?;
        let mut rows = std::pin::pin!(rows);
        while let Some(row) = self.in_time(rows.try_next()).await? {
            take(row)?;
        }
        Ok(())
    }

    pub async fn query(&mut self, sql: &'static str, parameters: Parameters<'_>) -> anyhow::Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(sql, parameters, keep).await?;
        Ok(rows)
    }

    pub async fn one(&mut self, sql: &'static str, parameters: Parameters<'_>) -> anyhow::Result<Row> {
        self.query(sql, parameters).await?.pop().context("a row is missing")
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T, tokio_postgres::Error>>) -> anyhow::Result<T> {
        let late = |_| anyhow!("the server has not answered for {:?}", self.patience);
        Ok(timeout(self.patience, request).await.map_err(late)??)
    }
}

/// The code of an error that the server has sent.
pub fn code(error: &anyhow::Error) -> Option<&SqlState> {
    error.downcast_ref::<tokio_postgres::Error>()?.code()
}

/// Says why, if the server has rolled a transaction back for lack of room.
pub fn lack_of_room(error: &anyhow::Error) -> Option<String> {
    (code(error) == Some(&SqlState::DISK_FULL)).then(|| format!("PostgreSQL has no room: {}", error.root_cause()))
}

/// Whether the settings are wrong, rather than the server away.
pub fn is_lasting(error: &anyhow::Error) -> bool {
    // These are the classes for a bad value, a refused login, a missing database or schema, and missing rights, tables
    // or functions. The last code is for a setting that no session can change.
    let lasting = ["22", "28", "3D", "3F", "42", "55P02"];
    let is_refusal = code(error).is_some_and(|code| lasting.iter().any(|start| code.code().starts_with(start)));
    let is_of_tls = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref())
        .any(|cause| cause.is::<tokio_rustls::rustls::Error>());
    // The driver tells these apart by their text alone.
    let text = format!("{error:#}");
    let is_mismatch = ["invalid configuration", "authentication error", "server does not support TLS"];
    is_refusal || is_of_tls || error.is::<Unfit>() || is_mismatch.iter().any(|it| text.contains(it))
}

/// Describes an error on one line, with the remedy if it has a usual one.
pub fn explain(error: &anyhow::Error) -> String {
    let text = format!("{error:#}").replace("db error: ", "").replace('\n', " ");
    let remedies = [
        ("UnknownIssuer", "name the server's CA with sslrootcert=FILE in the URL"),
        ("CaUsedAsEndEntity", "name the server's own certificate with sslrootcert=FILE in the URL"),
        ("UnsupportedCertVersion", "the server needs a certificate of X.509 version 3, with a subjectAltName"),
        ("not valid for name", "connect by a name that the certificate has, or use sslmode=verify-ca"),
        ("server does not support TLS", "turn ssl on there, or put sslmode=disable in the URL"),
        ("password missing", "give --postgres-password-file, or set PGPASSWORD"),
    ];
    match remedies.iter().find(|(sign, _)| text.contains(sign)) {
        Some((_, remedy)) => format!("{text}; {remedy}"),
        None => text,
    }
}
