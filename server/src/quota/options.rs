use std::{num::NonZeroU32, sync::Arc, time::Duration};

use rustix::process::{Resource, getrlimit};
use tracing::warn;

use super::Quotas;
use crate::duration;

/// File descriptors that clients cannot have: the store and reloads need some.
const OWN_FILES: u64 = 128;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitOptions {
    /// The most connections. One client address may take three quarters of this limit and of the next three
    #[arg(long, env = "TENURE_MAX_CONNECTIONS", default_value = "16000", value_name = "N")]
    max_connections: NonZeroU32,

    /// The most calls and streams under way, besides one on each connection
    #[arg(long, env = "TENURE_MAX_STREAMS", default_value = "50000", value_name = "N")]
    max_streams: NonZeroU32,

    /// The most groups that observers follow, counted once for each observer. A prefix counts as 100
    #[arg(long, env = "TENURE_MAX_SUBSCRIPTIONS", default_value = "500000", value_name = "N")]
    max_subscriptions: NonZeroU32,

    /// The most memory for large requests, and as much again for large answers that clients have yet to read
    #[arg(long, env = "TENURE_MAX_BUFFER_MIB", default_value = "256", value_name = "MIB")]
    max_buffer_mib: NonZeroU32,

    /// The most candidacies that this broker takes
    #[arg(long, env = "TENURE_MAX_CANDIDACIES", default_value_t = 250_000, value_name = "N")]
    pub max_candidacies: usize,

    /// Make no further checkpoint while the store holds this many. Each takes up to 4 KiB there
    #[arg(long, env = "TENURE_MAX_CHECKPOINTS", default_value_t = 20_000, value_name = "N")]
    pub max_checkpoints: usize,

    /// Close a connection that has had no call under way for this long
    #[arg(long, env = "TENURE_IDLE_TIMEOUT", default_value = "60s", value_name = "DURATION", value_parser = duration::positive)]
    pub idle_timeout: Duration,
}

impl LimitOptions {
    pub fn quotas(&self) -> Arc<Quotas> {
        let wanted = u64::from(self.max_connections.get());
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let connections = wanted.min(files.saturating_sub(OWN_FILES));
        if connections < wanted {
            warn!("taking at most {connections} connections, because this process may open only {files} files");
        }
        let bytes = u64::from(self.max_buffer_mib.get()) << 20;
        let limits = [connections, self.max_streams.get().into(), bytes, bytes, self.max_subscriptions.get().into()];
        Quotas::new(limits.map(|limit| limit.try_into().unwrap_or(usize::MAX)))
    }
}
