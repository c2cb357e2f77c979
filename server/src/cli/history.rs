//! `tenure history`.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde_json::{Value, json};
use tenure_client::{
    Client,
    proto::{self, GetHistoryResponse, RecordedTerm},
};
use tenure_core::history::EDIT_TIMEOUT;

use super::exit::{self, Outcome};
use super::options::Common;
use super::output::{Line, answer, printable, table};
use super::times;

const EXAMPLES: &str = "\
Without a group, it lists the groups that have a history. A time that starts with < is only the latest at which that
can have happened. It exits with 3 if there is no record of the group, or of a leader at the given time.

Examples:
  tenure history billing
  tenure history billing --at 03:00
  tenure history --leaderless
  tenure history billing --dismiss
  tenure history --prefix test/ --delete";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("subject").args(["group", "prefix"]))]
#[command(group = clap::ArgGroup::new("action").args(["at", "leaderless", "dismiss", "delete"]))]
pub struct Options {
    /// The election whose terms to show
    group: Option<String>,
    /// Only who led at this time: 03:00, "2027-01-04 03:00:15", 2027-01-04T03:00:15Z or "20m ago"
    #[arg(long, value_name = "TIME", requires = "group", conflicts_with = "prefix", value_parser = times::parse)]
    at: Option<u64>,
    /// All groups whose names start with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// List the groups that have lost their leader and have no other
    #[arg(long, conflicts_with = "group")]
    leaderless: bool,
    /// Stop counting the group as leaderless, and keep its history
    #[arg(long, requires = "subject")]
    dismiss: bool,
    /// Remove the group's history
    #[arg(long, requires = "subject")]
    delete: bool,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { group, at, prefix, leaderless, dismiss, delete, common }: Options) -> Outcome {
    let (client, json, is_prefix) = (common.client()?, common.json, group.is_none());
    let name = group.or(prefix).unwrap_or_default();
    let is_found = if dismiss || delete {
        edit(&client, name, is_prefix, delete, json).await? > 0 || is_prefix
    } else if leaderless {
        list_leaderless(&client, name, json).await.map(|()| true)?
    } else if is_prefix {
        list(&client, name, json).await.map(|()| true)?
    } else {
        show(&name, &terms(&client, &name).await?, at, json)?
    };
    Ok(if is_found { exit::SUCCESS } else { exit::NO })
}

pub async fn terms(client: &Client, group: &str) -> tenure_client::Result<GetHistoryResponse> {
    let request = proto::GetHistoryRequest { group: group.into() };
    client.call(Duration::ZERO, request, |mut stub, it| async move { stub.get_history(it).await }).await
}

fn note(message: &str) {
    _ = writeln!(io::stderr(), "tenure: {}", printable(message));
}

fn ended(term: &RecordedTerm) -> Option<u64> {
    (!term.reason.is_empty()).then_some(term.ended_ms)
}

pub fn term_json(term: &RecordedTerm) -> Value {
    json!({
        "id": term.id,
        "token": (term.token != 0).then_some(term.token),
        "began": times::utc(term.began_ms),
        "began_earlier": term.began_earlier,
        "ended": ended(term).map(times::utc),
        "ended_earlier": term.ended_earlier,
        "reason": ended(term).map(|_| &term.reason),
    })
}

fn time_cell(time: u64, is_bound: bool) -> String {
    format!("{}{}", if is_bound { "<" } else { "" }, times::local(time))
}

/// A term, or the time between two.
enum Span<'a> {
    Led { term: &'a RecordedTerm, gap_before: Option<u64> },
    Vacant { from: u64, until: Option<u64> },
}

impl Span<'_> {
    fn covers(&self, time: u64) -> bool {
        let (from, until) = match *self {
            Self::Led { term, .. } => (term.began_ms, ended(term)),
            Self::Vacant { from, until } => (from, until),
        };
        from <= time && until.is_none_or(|until| time < until)
    }

    fn row(&self, now: u64) -> [String; 6] {
        let length = |from, until: Option<u64>| times::length(until.unwrap_or(now).saturating_sub(from));
        match *self {
            Self::Led { term, .. } => [
                time_cell(term.began_ms, term.began_earlier),
                ended(term).map(|at| time_cell(at, term.ended_earlier)).unwrap_or_default(),
                length(term.began_ms, ended(term)),
                term.id.clone(),
                if term.token == 0 { "(foreign)".into() } else { term.token.to_string() },
                ended(term).map_or("(leading)".into(), |_| term.reason.clone()),
            ],
            Self::Vacant { from, until } => {
                let (began, ended) = (times::local(from), until.map(times::local).unwrap_or_default());
                [began, ended, length(from, until), String::new(), String::new(), "(no leader)".into()]
            }
        }
    }

    fn json(&self) -> Value {
        match *self {
            Self::Led { term, gap_before } => {
                let mut json = term_json(term);
                json["gap_before_ms"] = gap_before.into();
                json
            }
            Self::Vacant { from, until } => json!({
                "id": null, "token": null, "began": times::utc(from), "ended": until.map(times::utc), "reason": null,
            }),
        }
    }
}

fn spans(terms: &[RecordedTerm]) -> Vec<Span<'_>> {
    let (mut spans, mut vacant_from) = (Vec::new(), None);
    for term in terms {
        let gap = vacant_from.filter(|from| *from < term.began_ms);
        spans.extend(gap.map(|from| Span::Vacant { from, until: Some(term.began_ms) }));
        spans.push(Span::Led { term, gap_before: vacant_from.map(|from| term.began_ms.saturating_sub(from)) });
        vacant_from = ended(term);
    }
    spans.extend(vacant_from.map(|from| Span::Vacant { from, until: None }));
    spans
}

/// Returns whether it has shown a term.
fn show(group: &str, history: &GetHistoryResponse, at: Option<u64>, json: bool) -> anyhow::Result<bool> {
    if let Some(at) = at.filter(|at| *at > history.now_ms.max(times::now())) {
        return Err(exit::Failure::usage(format!("{} is in the future", times::local(at))).into());
    }
    let is_incomplete = history.dropped_until_ms != 0;
    if is_incomplete {
        let (from, until) = (times::local(history.dropped_from_ms), times::local(history.dropped_until_ms));
        note(&format!("terms may be missing: an overloaded broker dropped some between {from} and {until}"));
    }
    let is_term = |span: &Span| matches!(span, Span::Led { .. });
    let mut spans = spans(&history.terms);
    spans.retain(|span| at.map_or(!json || is_term(span), |at| span.covers(at)));
    if spans.is_empty() {
        note(&match history.terms.first() {
            Some(first) => format!("the history of {group} begins only at {}", times::local(first.began_ms)),
            None => format!("{group} has no history"),
        });
    } else if json {
        answer(spans.iter().map(|span| {
            let mut json = span.json();
            (json["group"], json["incomplete"]) = (group.into(), is_incomplete.into());
            json_line(json)
        }))?;
    } else {
        let rows = spans.iter().map(|span| span.row(history.now_ms));
        answer(table(["BEGAN", "ENDED", "LENGTH", "ID", "TOKEN", "REASON"], rows))?;
    }
    Ok(spans.iter().any(is_term))
}

fn json_line(json: Value) -> String {
    Line { text: String::new(), json }.render(true)
}

async fn list(client: &Client, prefix: String, json: bool) -> anyhow::Result<()> {
    let (mut groups, mut request) = (Vec::new(), proto::ListHistoryRequest { prefix, page_token: String::new() });
    loop {
        let ask = |mut stub: tenure_client::Stub, it| async move { stub.list_history(it).await };
        let page = client.call(Duration::ZERO, request.clone(), ask).await?;
        groups.extend(page.groups.into_iter().map(|group| (group.name, group.terms, group.last.unwrap_or_default())));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    groups.sort_by(|one, other| one.0.cmp(&other.0));
    if json {
        let line =
            |(name, terms, last): &_| json_line(json!({ "group": name, "terms": terms, "last": term_json(last) }));
        return answer(groups.iter().map(line));
    }
    let row = |(name, terms, term): (String, u32, RecordedTerm)| {
        let [_, ended, _, id, _, reason] = Span::Led { term: &term, gap_before: None }.row(0);
        [name, terms.to_string(), id, ended, reason]
    };
    answer(table(["GROUP", "TERMS", "LAST", "ENDED", "REASON"], groups.into_iter().map(row)))
}

async fn list_leaderless(client: &Client, prefix: String, json: bool) -> anyhow::Result<()> {
    let (mut groups, mut request) = (Vec::new(), proto::ListLeaderlessRequest { prefix, page_token: String::new() });
    loop {
        let ask = |mut stub: tenure_client::Stub, it| async move { stub.list_leaderless(it).await };
        let page = client.call(Duration::ZERO, request.clone(), ask).await?;
        groups.extend(page.groups);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    if json {
        let object = |it: &proto::LeaderlessGroup| json!({ "group": it.name, "since": times::utc(it.since_ms), "cause": it.cause });
        return answer(groups.iter().map(object).map(json_line));
    }
    answer(table(
        ["GROUP", "SINCE", "CAUSE"],
        groups.into_iter().map(|it| [it.name, times::local(it.since_ms), it.cause]),
    ))
}

/// Returns how many groups it has changed.
async fn edit(client: &Client, name: String, is_prefix: bool, delete: bool, json: bool) -> anyhow::Result<u32> {
    let (done, groups) = if delete {
        let request = proto::DeleteHistoryRequest { name, is_prefix };
        let answer = client.call(EDIT_TIMEOUT, request, |mut stub, it| async move { stub.delete_history(it).await });
        ("deleted", answer.await?.groups)
    } else {
        let request = proto::DismissLeaderlessRequest { name, is_prefix };
        let answer =
            client.call(EDIT_TIMEOUT, request, |mut stub, it| async move { stub.dismiss_leaderless(it).await });
        ("dismissed", answer.await?.groups)
    };
    let what = if delete { "history" } else { "alarm" };
    let text = format!("{done} the {what} of {groups} group{}", if groups == 1 { "" } else { "s" });
    answer([Line { text, json: json!({ done: groups }) }.render(json)])?;
    Ok(groups)
}
