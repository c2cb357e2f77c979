//! `tenure observe`.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;
use tenure::duration;
use tenure_client::{Client, Observation, Overview};

use super::console::Console;
use super::exit::{self, Outcome};
use super::options::Common;
use super::output::Line;
use super::reasons::Narrator;
use super::signals::Signals;

const EXAMPLES: &str = "\
It prints the present state, then each change. This finds the leader; it entitles nobody to act as one.
With --prefix it prints each group that has a leader, then a line that says \"complete\", then each change.

Examples:
  tenure observe billing
  tenure observe --prefix mail/
  tenure observe database --json | jq --unbuffered -r '.value // empty'";

const LONGEST_REASON_WAIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The election to follow
    #[arg(required_unless_present = "prefix", conflicts_with = "prefix")]
    group: Option<String>,
    /// Follow all groups whose names start with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// With --json, how long a line may wait to learn why the previous term ended
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = duration::any)]
    reason_wait: Duration,
    #[command(flatten)]
    common: Common,
}

pub async fn run(options: Options) -> Outcome {
    let mut signals = Signals::interrupts()?;
    let client = options.common.client()?;
    let console = Console::new(options.common.json);
    let patience = options.common.json.then_some(options.reason_wait.min(LONGEST_REASON_WAIT));
    let (narrator, printing) = Narrator::new(&client, &console, patience);
    let observing = async {
        match &options.group {
            Some(group) => follow(&client, group, narrator, &console).await,
            None => follow_prefix(&client, &options.prefix.unwrap_or_default(), narrator, &console).await,
        }
    };
    let following = async { tokio::join!(observing, printing).0 };
    let ended = tokio::select! {
        ended = following => ended,
        closed = console.closed() => closed,
        _ = signals.next() => Ok(()),
    };
    console.finish(ended.map(|()| exit::SUCCESS)).await
}

async fn follow(client: &Client, group: &str, mut narrator: Narrator, console: &Console) -> anyhow::Result<()> {
    let mut observer = client.observe(group);
    while let Some(observation) = observer.recv().await.transpose()? {
        narrator.state(group, &observation);
        if observation == Observation::Unknown {
            client.connection_error().into_iter().for_each(|cause| console.still_trying(cause));
        }
    }
    Ok(())
}

/// A reader can build its table from the lines alone: after a change of brokers it is told only what differs.
async fn follow_prefix(client: &Client, prefix: &str, mut narrator: Narrator, console: &Console) -> anyhow::Result<()> {
    let (mut observer, mut shown, mut is_complete) = (client.observe_prefix(prefix), BTreeMap::new(), false);
    let mark = |state| Line { text: format!("{prefix}*: {state}"), json: json!({ "prefix": prefix, "state": state }) };
    while let Some(overview) = observer.recv().await.transpose()? {
        let changes = match overview {
            Overview::Complete(groups) => {
                shown.keys().cloned().map(|group| (group, Observation::Vacant)).chain(groups).collect()
            }
            Overview::Changed(groups) => groups,
            Overview::Unknown => {
                is_complete = false;
                narrator.say(mark("unknown"));
                client.connection_error().into_iter().for_each(|cause| console.still_trying(cause));
                continue;
            }
        };
        for (group, observation) in changes {
            let was = match observation {
                Observation::Vacant => shown.remove(&group),
                _ => shown.insert(group.clone(), observation.clone()),
            };
            if was.unwrap_or(Observation::Vacant) != observation {
                narrator.state(&group, &observation);
            }
        }
        if !std::mem::replace(&mut is_complete, true) {
            narrator.say(mark("complete"));
        }
    }
    Ok(())
}
