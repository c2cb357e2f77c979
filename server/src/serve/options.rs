use std::{path::PathBuf, time::Duration};

use tenure_core::names::Share;

use super::logging::LogOptions;
use crate::{access::AccessOptions, duration, quota::LimitOptions, store::options::StoreOptions};

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Options {
    /// The address to serve on. Beyond loopback it needs TLS with a client CA or a policy, or --insecure
    #[arg(long, env = "TENURE_LISTEN", default_value = "127.0.0.1:7470", value_name = "HOST:PORT")]
    pub(super) listen: String,

    /// Also serve on this Unix socket, where a client's death is noticed at once
    #[arg(long, env = "TENURE_SOCKET", value_name = "PATH")]
    pub(super) socket: Option<PathBuf>,

    /// Serve beyond loopback although anyone who can connect can then lead, steer and listen in
    #[arg(long, env = "TENURE_INSECURE")]
    pub(super) insecure: bool,

    /// Use the embedded store, also beyond loopback. Run only one such broker: two would each elect a leader
    #[arg(long, env = "TENURE_EMBEDDED")]
    pub(super) embedded: bool,

    /// Do not start unless --zookeeper, --postgres or --embedded names the store. Beyond loopback this always applies
    #[arg(long, env = "TENURE_REQUIRE_STORE")]
    pub(super) require_store: bool,

    /// Allow groups at or under this ZooKeeper path, beside Curator's LeaderLatch (latch, the default), its
    /// LeaderSelector (lock) or kazoo (kazoo). May be repeated
    #[arg(long, env = "TENURE_SHARE", value_name = "PATH[=STYLE]", value_delimiter = ',')]
    pub(super) share: Vec<Share>,

    /// How long a leader may take to stop when it is evicted, or a transfer is forced
    #[arg(long, env = "TENURE_STOP_GRACE", default_value = "10s", value_name = "DURATION", value_parser = duration::positive)]
    pub(super) stop_grace: Duration,

    /// How long a term stays in history after its end, or "off". Give all brokers the same
    #[arg(long, env = "TENURE_HISTORY", default_value = "30d", value_name = "DURATION", value_parser = duration::or_off)]
    pub(super) history: Duration,

    #[command(flatten)]
    pub(super) access: AccessOptions,

    #[command(flatten)]
    pub(super) limits: LimitOptions,

    #[command(flatten)]
    pub(super) store: StoreOptions,

    #[command(flatten)]
    pub(super) log: LogOptions,
}
