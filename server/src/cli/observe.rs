//! `tenure observe`.

use tenure_client::{Client, Observation};

use super::console::Console;
use super::exit::{self, Outcome};
use super::lines;
use super::options::Common;
use super::signals::Signals;

const EXAMPLES: &str = "\
It prints the present state, then each change. This finds the leader; it entitles nobody to act as one.

Examples:
  tenure observe billing
  tenure observe database --json | jq --unbuffered -r '.value // empty'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The election to follow
    group: String,
    #[command(flatten)]
    common: Common,
}

pub async fn run(options: Options) -> Outcome {
    let mut signals = Signals::interrupts()?;
    let client = options.common.client()?;
    let console = Console::new(options.common.json);
    let ended = tokio::select! {
        ended = follow(&client, &options.group, &console) => ended,
        closed = console.closed() => closed,
        _ = signals.next() => Ok(()),
    };
    console.finish(ended.map(|()| exit::SUCCESS)).await
}

async fn follow(client: &Client, group: &str, console: &Console) -> anyhow::Result<()> {
    let mut observer = client.observe(group);
    let mut unexplained = false;
    loop {
        tokio::select! {
            observation = observer.recv() => {
                let Some(observation) = observation.transpose()? else { return Ok(()) };
                console.event(lines::state(group, &observation));
                unexplained = observation == Observation::Unknown;
            }
            // An observer gives no cause, but a lookup meets the same obstacle.
            Err(cause) = client.leader(group), if unexplained => {
                console.still_trying(cause);
                unexplained = false;
            }
        }
    }
}
