//! The options that choose a store.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, ensure};
use tenure_core::{limits, owner::DEFAULT_OUTAGE};

use super::{
    Events, Store,
    embedded::Embedded,
    postgres::{self, Postgres, PostgresOptions},
    zookeeper::{Config, CredentialOptions, Ensemble, ZooKeeper, explain},
};
use crate::duration;

const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreOptions {
    /// Keep elections in this ZooKeeper ensemble (3.6 or later), which any number of brokers can share
    #[arg(long, env = "TENURE_ZOOKEEPER", value_name = "HOST:PORT[,…][/CHROOT]")]
    zookeeper: Option<Ensemble>,

    /// The longest outage of a shared store that ends no term. A dead broker's leaders are replaced about 2s later than this [default: 5s, or --zookeeper-session less 10s if that is more]
    #[arg(long, env = "TENURE_STORE_OUTAGE", value_name = "DURATION", value_parser = outage)]
    store_outage: Option<Duration>,

    /// The timeout to ask for in all ZooKeeper sessions. It bounds the lease [default: 15s, or more for a long lease, outage or tick]
    #[arg(long, env = "TENURE_ZOOKEEPER_SESSION", value_name = "DURATION", value_parser = duration::positive)]
    zookeeper_session: Option<Duration>,

    /// The ZooKeeper servers' tickTime, for servers whose session limits are set by hand [default: inferred from those limits]
    #[arg(long, env = "TENURE_ZOOKEEPER_TICK", value_name = "DURATION", value_parser = duration::positive)]
    zookeeper_tick: Option<Duration>,

    /// Where the embedded store keeps its files [default: tenure in the user's data directory]
    #[arg(long, env = "TENURE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    #[command(flatten)]
    postgres: PostgresOptions,

    #[command(flatten)]
    credentials: CredentialOptions,
}

fn outage(text: &str) -> anyhow::Result<Duration> {
    let outage = duration::any(text)?;
    ensure!(outage <= LONGEST_OUTAGE, "it must be at most 10 minutes, since a dead broker's leaders wait that long");
    Ok(outage)
}

pub enum Choice {
    Embedded(PathBuf),
    ZooKeeper(Box<Config>),
    Postgres(Box<postgres::Config>),
}

impl Choice {
    /// What metrics call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Embedded(_) => "embedded",
            Self::ZooKeeper(_) => "zookeeper",
            Self::Postgres(_) => "postgres",
        }
    }

    /// An embedded store that is new elects nobody for `first_wait`.
    pub fn start(self, first_wait: Duration) -> anyhow::Result<(Box<dyn Store>, Events)> {
        fn boxed((store, events): (impl Store + 'static, Events)) -> (Box<dyn Store>, Events) {
            (Box::new(store), events)
        }
        match self {
            Self::Embedded(dir) => Embedded::start(&dir, first_wait).map(boxed),
            Self::ZooKeeper(config) => ZooKeeper::start(*config).map(boxed),
            Self::Postgres(config) => Ok(boxed(Postgres::start(*config))),
        }
    }

    /// How long a lease on the store's present nodes can run, whatever options their brokers had.
    pub async fn longest_lease(&self) -> anyhow::Result<Duration> {
        match self {
            Self::Embedded(_) => Ok(limits::LONGEST_LEASE),
            Self::ZooKeeper(config) => (ZooKeeper::longest_session(config).await)
                .map_err(|error| anyhow!("cannot use ZooKeeper at {}: {}", config.ensemble, explain(&error))),
            Self::Postgres(config) => {
                Ok(Postgres::longest_horizon(config).await?.unwrap_or(Duration::MAX).min(limits::LONGEST_LEASE))
            }
        }
    }

    /// Returns the offset that applies from now on. Only with `create` does it make a store that is not there.
    pub async fn raise_tokens(&self, above: u64, create: bool) -> anyhow::Result<u64> {
        match self {
            Self::Embedded(dir) => Embedded::raise_tokens(dir, above, create),
            Self::ZooKeeper(config) => (ZooKeeper::raise_tokens(config, above, create).await)
                .map_err(|error| anyhow!(explain(&error)))
                .with_context(|| format!("cannot use ZooKeeper at {}", config.ensemble)),
            Self::Postgres(config) => Postgres::raise_tokens(config, above, create).await,
        }
    }
}

impl StoreOptions {
    pub fn names_zookeeper(&self) -> bool {
        self.zookeeper.is_some()
    }

    pub fn names_postgres(&self) -> bool {
        self.postgres.is_given()
    }

    pub fn choose(self) -> anyhow::Result<Choice> {
        ensure!(
            !self.names_zookeeper() || !self.names_postgres(),
            "--zookeeper and --postgres name two stores; give one"
        );
        if let Some(config) = self.postgres.load(self.store_outage.unwrap_or(DEFAULT_OUTAGE))? {
            return Ok(Choice::Postgres(Box::new(config)));
        }
        Ok(match self.zookeeper {
            Some(ensemble) => Choice::ZooKeeper(Box::new(Config {
                ensemble,
                session: self.zookeeper_session,
                tick: self.zookeeper_tick,
                outage: self.store_outage,
                credentials: self.credentials.load()?,
            })),
            None => {
                let default = || dirs::data_local_dir().map(|dir| dir.join("tenure"));
                Choice::Embedded(self.data_dir.or_else(default).context("there is no home directory; give --data-dir")?)
            }
        })
    }
}
