//! `tenure checkpoint`.

use std::env;
use std::io::{self, IsTerminal};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tenure_client::{Checkpoint, Client, proto};

use super::exit::{self, Failure, Outcome};
use super::options::Common;
use super::output::{Line, answer, printable, table};

const EXAMPLES: &str = "\
It prints the group's value, and exits with 3 if there is none. Without a group, it lists the checkpoints. \
Under `tenure run`, the token is that of the term.

Examples:
  tenure checkpoint import
  tenure checkpoint import --set 1200 --token \"$TENURE_TOKEN\"
  tenure checkpoint --prefix mail/
  tenure checkpoint import --delete";

/// The broker answers these calls as quickly as lookups, so they need no further time.
const NO_EXTRA_TIME: Duration = Duration::ZERO;
/// How much of a value the table shows.
const SHOWN_CHARACTERS: usize = 60;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The group whose checkpoint is meant
    group: Option<String>,
    /// Save this value, of up to 4,096 bytes. Only the group's present term may
    #[arg(long = "set", value_name = "VALUE", requires = "group", allow_hyphen_values = true)]
    value: Option<String>,
    /// The fencing token of the term that saves or reads [default: TENURE_TOKEN, if TENURE_GROUP is this group]
    #[arg(long, value_name = "TOKEN", requires = "group", value_parser = clap::value_parser!(u64).range(1..))]
    token: Option<u64>,
    /// Delete the checkpoint
    #[arg(long, requires = "group", conflicts_with_all = ["value", "token"])]
    delete: bool,
    /// List only the groups whose names start with this
    #[arg(long, value_name = "TEXT", conflicts_with = "group")]
    prefix: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { group, value, token, delete, prefix, common }: Options) -> Outcome {
    let (client, json) = (common.client()?, common.json);
    let Some(group) = group else { return list(&client, prefix.unwrap_or_default(), json).await };
    match (value, token.or_else(|| inherited_token(&group))) {
        _ if delete => remove(&client, group, json).await,
        (Some(value), Some(token)) => save(&client, group, token, value).await,
        (Some(_), None) => Err(Failure::usage("--set needs the leader's fencing token; give it as --token").into()),
        (None, token) => show(&client, group, token.unwrap_or_default(), json).await,
    }
}

fn inherited_token(group: &str) -> Option<u64> {
    env::var("TENURE_GROUP").ok().filter(|led| led == group).and(env::var("TENURE_TOKEN").ok())?.parse().ok()
}

async fn save(client: &Client, group: String, token: u64, value: String) -> Outcome {
    let request = proto::SaveCheckpointRequest { group, token, value, sequence: 0 };
    client.call(NO_EXTRA_TIME, request, |mut stub, it| async move { stub.save_checkpoint(it).await }).await?;
    Ok(exit::SUCCESS)
}

async fn show(client: &Client, group: String, token: u64, json: bool) -> Outcome {
    let request = proto::GetCheckpointRequest { group: group.clone(), token };
    let found = client.call(NO_EXTRA_TIME, request, |mut stub, it| async move { stub.get_checkpoint(it).await });
    let Some(checkpoint) = found.await?.checkpoint else {
        answer(
            json.then(|| Line { text: String::new(), json: json!({ "group": group, "value": null }) }.render(true)),
        )?;
        return Ok(exit::NO);
    };
    // A script needs the value as it was saved, and a terminal must not act on it.
    match (json, io::stdout().is_terminal()) {
        (true, _) => answer([as_json(&checkpoint)]),
        (false, true) => answer(checkpoint.value.split('\n').map(|line| printable(line).into_owned())),
        (false, false) => answer([checkpoint.value]),
    }?;
    Ok(exit::SUCCESS)
}

async fn remove(client: &Client, group: String, json: bool) -> Outcome {
    let request = proto::DeleteCheckpointRequest { group: group.clone() };
    let deleted = client.call(NO_EXTRA_TIME, request, |mut stub, it| async move { stub.delete_checkpoint(it).await });
    let existed = deleted.await?.existed;
    let text = format!("{group}: {}", if existed { "deleted the checkpoint" } else { "there is no checkpoint" });
    answer([Line { text, json: json!({ "group": group, "deleted": existed }) }.render(json)])?;
    Ok(exit::SUCCESS)
}

async fn list(client: &Client, prefix: String, json: bool) -> Outcome {
    let (mut request, mut all) = (proto::ListCheckpointsRequest { prefix, page_token: String::new() }, Vec::new());
    loop {
        let send = |mut stub: tenure_client::Stub, it| async move { stub.list_checkpoints(it).await };
        let page = client.call(NO_EXTRA_TIME, request.clone(), send).await?;
        all.extend(page.checkpoints);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    if json {
        answer(all.iter().map(as_json))?;
    } else {
        answer(table(["GROUP", "TOKEN", "SAVED", "VALUE"], all.iter().map(row)))?;
    }
    Ok(exit::SUCCESS)
}

fn saved_at(checkpoint: &Checkpoint) -> Option<String> {
    checkpoint.saved_at.and_then(|at| SystemTime::try_from(at).ok()).and_then(clock_time)
}

/// The time in UTC, unless it is too far off to be written that way.
pub(super) fn clock_time(at: SystemTime) -> Option<String> {
    const YEAR_10000: u64 = 253_402_300_800;
    let is_writable = at.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since.as_secs() < YEAR_10000);
    is_writable.then(|| humantime::format_rfc3339_seconds(at).to_string())
}

fn as_json(it: &Checkpoint) -> String {
    let json = json!({ "group": it.group, "value": it.value, "token": it.token, "saved_at": saved_at(it) });
    Line { text: String::new(), json }.render(true)
}

fn row(it: &Checkpoint) -> [String; 4] {
    let value = match it.value.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}…", &it.value[..end]),
        None => it.value.clone(),
    };
    [it.group.clone(), it.token.to_string(), saved_at(it).unwrap_or_default(), value]
}
