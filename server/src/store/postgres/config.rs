//! The options for PostgreSQL, and the timings that follow from them.

use std::{env, fmt, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use tenure_core::{limits, owner::Horizons};

use super::url::{Server, Url};
use crate::{access::files::Files, duration};

const SECOND: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct PostgresOptions {
    /// Keep elections in this PostgreSQL database (14 or later), which any number of brokers can share
    // It is parsed later, because clap's errors would quote the password.
    #[arg(long, env = "TENURE_POSTGRES", value_name = "URL", hide_env_values = true)]
    postgres: Option<String>,

    /// The schema for Tenure's tables. Each schema is a cluster of its own
    #[arg(long, env = "TENURE_POSTGRES_SCHEMA", value_name = "NAME", default_value = "tenure", value_parser = schema)]
    postgres_schema: String,

    /// A file with the password, which is read again for each connection [default: the URL's password, or PGPASSWORD]
    #[arg(long, env = "TENURE_POSTGRES_PASSWORD_FILE", value_name = "FILE")]
    postgres_password_file: Option<PathBuf>,

    /// The longest lease to allow. After a failover of the database, nobody is elected for about this long
    #[arg(long, env = "TENURE_POSTGRES_MAX_LEASE", value_name = "DURATION", default_value = "30s", value_parser = lease)]
    postgres_max_lease: Duration,
}

/// Case is ignored, as it is in SQL.
fn schema(text: &str) -> anyhow::Result<String> {
    let name = text.trim().to_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    ensure!(is_plain && (1..=63).contains(&name.len()), "it must be 1 to 63 letters, digits, hyphens or underscores");
    ensure!(!name.starts_with("pg_"), "PostgreSQL keeps the names that start with pg_ for itself");
    Ok(name)
}

fn lease(text: &str) -> anyhow::Result<Duration> {
    let (lease, least, most) = (duration::any(text)?, limits::DEFAULT_LEASE, limits::LONGEST_LEASE);
    ensure!((least..=most).contains(&lease), "it must be from {least:?} to {most:?}");
    Ok(lease)
}

impl PostgresOptions {
    pub fn is_given(&self) -> bool {
        self.postgres.is_some()
    }

    /// Returns `None` unless PostgreSQL is named. It fails if a file that a connection needs cannot be read.
    pub fn load(self, outage: Duration) -> anyhow::Result<Option<Config>> {
        let Some(text) = self.postgres else { return Ok(None) };
        let mut url = Url::parse(&text).context("the URL of --postgres is not valid")?;
        if let (None, Ok(password)) = (url.login.get_password(), env::var("PGPASSWORD")) {
            url.login.password(password.trim_end_matches(['\r', '\n']));
        }
        let config = Config {
            url,
            schema: self.postgres_schema,
            password_file: self.postgres_password_file,
            horizons: Horizons::for_outage(outage),
            max_lease: self.postgres_max_lease,
        };
        for server in &config.url.servers {
            config.login(server)?;
            config.url.tls.load(server)?;
        }
        Ok(Some(config))
    }
}

pub struct Config {
    pub(super) url: Url,
    /// It can stand between double quotes as it is.
    pub(super) schema: String,
    password_file: Option<PathBuf>,
    pub(super) horizons: Horizons,
    pub(super) max_lease: Duration,
}

impl Config {
    pub(super) fn login(&self, server: &Server) -> anyhow::Result<tokio_postgres::Config> {
        let mut login = self.url.login.clone();
        login.host(&server.host).port(server.port);
        if let Some(path) = &self.password_file {
            login.password(Files::default().parse("PostgreSQL password file", path, |_, text| {
                Ok(text.trim_end_matches(['\r', '\n']).to_owned())
            })?);
        }
        Ok(login)
    }

    /// The longest time for which this broker's promises can outlast its last heartbeat.
    pub(super) fn longest_horizon(&self) -> Duration {
        self.horizons.of(self.max_lease)
    }

    /// How long a heartbeat may take before its connection is given up. That leaves time for another.
    pub(super) fn beat_patience(&self) -> Duration {
        (self.horizons.base / 3).clamp(SECOND, 5 * SECOND)
    }

    /// The same for any other request, which may have to wait for other brokers' writes.
    pub(super) fn patience(&self) -> Duration {
        (self.horizons.base * 2 / 5).clamp(2 * SECOND, 10 * SECOND)
    }
}

/// Names the store without the password.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = Vec::from_iter(self.url.servers.iter().map(Server::to_string)).join(",");
        write!(f, "{servers}/{}, schema {}", self.url.login.get_dbname().unwrap_or_default(), self.schema)
    }
}
