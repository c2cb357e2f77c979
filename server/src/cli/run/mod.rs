//! `tenure run`.

mod ledger;
#[cfg(target_os = "linux")]
mod linux;
mod once;
mod queue;

use std::ffi::OsString;
use std::time::Duration;

use tenure::duration;

#[cfg(target_os = "linux")]
pub use self::linux::{run, watchdog};
use self::once::Once;
use super::options::{Candidacy, Common};

const EXAMPLES: &str = "\
COMMAND starts on election, with TENURE_GROUP and the fencing token TENURE_TOKEN set, and with --slots also TENURE_SLOT. \
Signals are forwarded to it, \
and its exit status is passed on. When the lead is lost, it and all that it spawned get TERM, then KILL, and are \
dead before a successor starts; `tenure run` then queues again. \
When renewals fail, TERM comes at the stop margin, and KILL halfway from there to the deadline. \
When a whole machine is frozen, only the token protects.

Examples:
  tenure run billing -- ./worker --verbose
  tenure run restarts --slots 2 -- systemctl restart web
  tenure run cleanup --wait 0 -- ./cleanup
  tenure run backup --once \"$(date -u +%F)\" -- ./backup
  tenure run reports --lease 10s --stop-margin 4s --grace 8s -- python reports.py";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The election to stand in
    group: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    candidacy: Candidacy,
    /// The time from TERM to KILL, while the term lasts
    #[arg(long, env = "TENURE_GRACE", value_name = "DURATION", default_value = "5s", value_parser = duration::any)]
    grace: Duration,
    /// Exit with 75 if another still leads after this time, or with 69 if no broker says so within it or 5s. With 0, it
    /// still wins a vacant group
    #[arg(long, value_name = "DURATION", value_parser = duration::any)]
    wait: Option<Duration>,
    /// Run the command once for this key, such as a date, on whichever host; the others exit with its status. The
    /// group's checkpoint remembers the last 32 keys
    #[arg(long, value_name = "KEY", value_parser = ledger::key, conflicts_with = "slots")]
    once: Option<String>,
    /// Run the key again if its last run has failed
    #[arg(long, requires = "once")]
    retry_failed: bool,
    #[command(flatten)]
    common: Common,
}

impl Options {
    fn once(&self) -> Option<Once<'_>> {
        self.once.as_deref().map(|key| Once { key, retry_failed: self.retry_failed })
    }
}

#[cfg(not(target_os = "linux"))]
pub async fn run(_: Options) -> super::exit::Outcome {
    anyhow::bail!("`run` needs Linux, where it can end a whole process tree on time; try `tenure campaign --http`")
}
