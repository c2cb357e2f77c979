//! The options that choose a store.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};

use super::zookeeper::{Config, CredentialOptions, Ensemble};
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

    /// Where the embedded store keeps its file [default: tenure in the user's data directory]
    #[arg(long, env = "TENURE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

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
}

impl StoreOptions {
    pub fn names_zookeeper(&self) -> bool {
        self.zookeeper.is_some()
    }

    pub fn choose(self) -> anyhow::Result<Choice> {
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
