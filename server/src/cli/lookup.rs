//! `tenure leader` and `tenure groups`.

use std::collections::HashSet;

use serde_json::json;
use tenure_client::proto::{Set, Share};
use tenure_client::{Client, Group, Participant};
use tenure_core::names::Host;

use super::exit::{self, Outcome};
use super::lines;
use super::options::Common;
use super::output::{Line, answer, table};

const LEADER_EXAMPLES: &str = "\
It exits with 3 if the group is vacant, or the token is not current.

Examples:
  tenure leader billing
  tenure leader database --json | jq -r .value
  tenure leader \"$TENURE_GROUP\" --check \"$TENURE_TOKEN\" && ./publish-report";

#[derive(clap::Args)]
#[command(after_help = LEADER_EXAMPLES)]
pub struct LeaderOptions {
    /// The election to look up
    group: String,
    /// Only say whether this fencing token is the group's present term
    #[arg(long, value_name = "TOKEN")]
    check: Option<u64>,
    #[command(flatten)]
    common: Common,
}

pub async fn leader(LeaderOptions { group, check, common }: LeaderOptions) -> Outcome {
    let client = common.client()?;
    let found = match check {
        Some(token) => check_token(&client, &group, token, common.json).await?,
        None => show_queue(&client, &group, common.json).await?,
    };
    Ok(if found { exit::SUCCESS } else { exit::NO })
}

async fn check_token(client: &Client, group: &str, token: u64, json: bool) -> anyhow::Result<bool> {
    let current = client.check_token(group, token).await?;
    let verdict = Line {
        text: format!("{group}: token {token} is {}", if current { "current" } else { "not current" }),
        json: json!({ "group": group, "token": token, "current": current }),
    };
    answer([verdict.render(json)])?;
    Ok(current)
}

async fn show_queue(client: &Client, group: &str, json: bool) -> anyhow::Result<bool> {
    let queue = client.participants(group).await?;
    // While a parked successor is on its way back into line, the queue has no leader.
    let leader = queue.first().filter(|first| first.foreign || lines::token(first).is_some());
    let mut state = lines::looked_up(group, leader);
    state.json["queue"] = queue.iter().map(lines::participant).collect();
    let mut shown = vec![state.render(json)];
    if !json && !queue.is_empty() {
        shown.extend(table(["PLACE", "ID", "HANDLE", "PRIORITY", "VALUE"], queue.iter().enumerate().map(queue_row)));
    }
    answer(shown)?;
    Ok(leader.is_some())
}

fn queue_row((place, it): (usize, &Participant)) -> [String; 5] {
    let place =
        if place == 0 && (it.foreign || lines::token(it).is_some()) { "leader".into() } else { place.to_string() };
    let handle = if it.foreign { "(foreign)".into() } else { it.handle.clone() };
    [place, marked_id(it), handle, it.priority.to_string(), it.value.clone()]
}

#[derive(clap::Args)]
#[command(after_help = "A set is one entry, with each member's share. The prefix SET/ lists its shards or slots.\n\n\
Examples:\n  tenure groups\n  tenure groups --prefix mail/ --json")]
pub struct GroupsOptions {
    /// Only the groups whose names start with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Only the groups that this host leads: the leader's id is HOST, or starts with HOST:
    #[arg(long, value_name = "HOST", value_parser = Host::new)]
    leader: Option<Host>,
    #[command(flatten)]
    common: Common,
}

pub async fn groups(GroupsOptions { prefix, leader, common }: GroupsOptions) -> Outcome {
    let (client, prefix) = (common.client()?, prefix.unwrap_or_default());
    let mut groups = client.groups_and_sets(&prefix).await?;
    if let Some(host) = leader {
        // The host leads shards, and not their set.
        let sets: HashSet<_> = groups.iter().filter(|it| it.set.is_some()).map(|it| it.name.clone()).collect();
        if !sets.is_empty() {
            groups = client.groups(&prefix).await?;
        }
        groups.retain(|it| !sets.contains(&it.name) && it.leader.as_ref().is_some_and(|leader| host.has(&leader.id)));
    }
    if common.json {
        answer(groups.iter().map(group_json))?;
    } else {
        answer(table(["GROUP", "LEADER", "TOKEN", "CANDIDATES", "VALUE"], groups.into_iter().flat_map(group_rows)))?;
    }
    Ok(exit::SUCCESS)
}

fn marked_id(participant: &Participant) -> String {
    format!("{}{}", participant.id, if participant.drained { " (drained)" } else { "" })
}

fn group_json(group: &Group) -> String {
    let mut state = lines::looked_up(&group.name, group.leader.as_ref());
    state.json["candidates"] = group.candidates.into();
    if let Some(Set { count, slots, led, shares }) = &group.set {
        let share = |Share { id, handle, count, led }: &Share| json!({ "id": id, "handle": handle, "count": count, "led": led });
        state.json["state"] = "set".into();
        state.json["set"] = json!({ "count": count, "slots": slots, "led": led, "members": shares.iter().map(share).collect::<Vec<_>>() });
    }
    state.render(true)
}

/// A set's row, and then one for each member that has shards or a slot.
fn set_rows(name: String, members: u32, Set { count, slots, led, shares }: Set) -> Vec<[String; 5]> {
    let what = if slots { "slots" } else { "shards" };
    let whole = [name, "(set)".into(), String::new(), members.to_string(), format!("{led} of {count} {what} are led")];
    let row = |share: Share| {
        [" ".into(), share.id, " ".into(), " ".into(), format!("leads {} of {} {what}", share.led, share.count)]
    };
    [whole].into_iter().chain(shares.into_iter().filter(|share| !slots || share.led > 0).map(row)).collect()
}

fn group_rows(group: Group) -> Vec<[String; 5]> {
    if let Some(set) = group.set {
        return set_rows(group.name, group.candidates, set);
    }
    let leader = group.leader.unwrap_or_default();
    let token = lines::token(&leader).map(|token| token.to_string()).unwrap_or_default();
    vec![[group.name, marked_id(&leader), token, group.candidates.to_string(), leader.value]]
}
