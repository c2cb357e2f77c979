//! `tenure campaign`.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use futures::{Stream, StreamExt, TryStreamExt};
use tenure_client::{Client, Error, Event, Latch, Term};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use super::console::Console;
use super::exit::{self, Failure, Outcome};
use super::gate::Gate;
use super::lines;
use super::options::{Candidacy, Common};
use super::output::Line;
use super::signals::Signals;

const EXAMPLES: &str = "\
It prints `waiting`, `elected` and `lost` as they happen, and queues again after a loss.

Examples:
  tenure campaign billing --id a
  tenure campaign database --value 10.0.0.7:5432 --priority 10 --preempt
  tenure campaign mail --shards 64
  tenure campaign crawlers --slots 3
  tenure campaign web --http 127.0.0.1:8081";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The elections to stand in
    #[arg(value_name = "GROUP", required = true)]
    groups: Vec<String>,
    #[command(flatten)]
    candidacy: Candidacy,
    /// Replace the value with each line of standard input
    #[arg(long)]
    value_stdin: bool,
    /// Lead a fair share of the groups GROUP/0 to GROUP/N-1
    #[arg(long, value_name = "N", conflicts_with_all = ["priority", "preempt", "value_stdin", "http", "slots"])]
    shards: Option<u32>,
    /// Answer HTTP at this HOST:PORT with 200 while leading, and 503 otherwise
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(mut options: Options) -> Outcome {
    let mut seen = HashSet::new();
    options.groups.retain(|group| seen.insert(group.clone()));
    let listener = listen(&options).await?;
    let mut signals = Signals::interrupts()?;
    // With --http the session is not tied to this process, since a program that got a 200 may work on after this
    // process has exited.
    let client = options.candidacy.builder(&options.common)?.tie_to_process(listener.is_none()).build()?;
    let console = Console::new(options.common.json);
    console.follow_connection(&client);
    let ended = match options.shards {
        Some(shards) => spread(&options, shards, &client, &console, &mut signals).await,
        None => latch(&options, listener, &client, &console, &mut signals).await,
    };
    console.finish(ended.map(|()| exit::SUCCESS)).await
}

async fn listen(options: &Options) -> anyhow::Result<Option<TcpListener>> {
    let Some(address) = options.http.as_deref() else { return Ok(None) };
    if options.groups.len() > 1 {
        return Err(Failure::usage("--http answers for one group, and several are given").into());
    }
    let unusable = |cause| Failure::usage(format!("cannot listen on {address:?}, the HOST:PORT of --http: {cause}"));
    Ok(Some(TcpListener::bind(address).await.map_err(unusable)?))
}

async fn latch(
    options: &Options,
    listener: Option<TcpListener>,
    client: &Client,
    console: &Console,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let join = |group: &String| Arc::new(client.latch(options.candidacy.candidate(group)));
    let latches: Vec<_> = options.groups.iter().map(join).collect();
    let mut events = futures::stream::select_all(latches.iter().map(|latch| event_lines(latch)));
    let gate = listener.map(|listener| {
        if let Ok(address) = listener.local_addr() {
            console.note(format_args!("answering on http://{address}/"));
        }
        Gate::open(listener, latches[0].clone())
    });
    let ended = tokio::select! {
        failure = print_events(&mut events, latches.len(), console) => Err(failure.into()),
        Err(error) = publish_input(&latches), if options.value_stdin => Err(error),
        closed = console.closed() => closed,
        _ = signals.next() => Ok(()),
    };
    let last_events = events.for_each(async |line| _ = line.map(|line| console.event(line)));
    // No signal cuts this wait short, since returning closes the latch, and the successor would start at once (G9).
    if let Some(gate) = gate {
        gate.shut().await;
    }
    signals.or(async { _ = tokio::join!(client.close(), last_events) }).await;
    ended
}

/// The latch's events. Those of a slot's term name the slot's group.
fn event_lines(latch: &Latch) -> impl Stream<Item = Result<Line, Error>> + Unpin {
    let mut slot = None;
    latch.events().map_ok(move |event| {
        match event {
            Event::Waiting => slot = None,
            Event::Elected { token } => slot = latch.slot().filter(|_| latch.token() == Some(token)),
            Event::Lost { .. } => {}
        }
        let group = slot.map_or_else(|| latch.group().to_owned(), |slot| format!("{}/{slot}", latch.group()));
        lines::with_slot(lines::event(&group, event), slot)
    })
}

/// Returns at the first refusal, or when evicted from the last group.
async fn print_events(
    events: &mut (impl Stream<Item = Result<Line, Error>> + Unpin),
    mut groups: usize,
    console: &Console,
) -> Error {
    while let Some(event) = events.next().await {
        match event {
            Ok(line) => console.event(line),
            Err(eviction @ Error::Evicted { .. }) if groups > 1 => {
                groups -= 1;
                console.note(eviction);
            }
            Err(failure) => return failure,
        }
    }
    Error::Closed
}

async fn publish_input(latches: &[Arc<Latch>]) -> anyhow::Result<()> {
    let mut input = BufReader::new(tokio::io::stdin()).lines();
    while let Some(value) = input.next_line().await.context("cannot read a value from standard input")? {
        // A latch that was evicted is closed, and the others go on.
        let mut published = latches.iter().map(|latch| latch.publish(&value));
        published.find(|it| !matches!(it, Ok(()) | Err(Error::Closed))).transpose()?;
    }
    Ok(())
}

async fn spread(
    options: &Options,
    shards: u32,
    client: &Client,
    console: &Console,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let join = |set: &String| {
        let console = console.clone();
        client.spread(options.candidacy.candidate(set), shards, move |_, term| hold(term, console.clone()))
    };
    let sets = options.groups.iter().map(join).collect::<Result<Vec<_>, _>>()?;
    let ended = tokio::select! {
        Err(failure) = futures::future::try_join_all(sets.iter().map(|set| set.finished())) => Err(failure.into()),
        closed = console.closed() => closed,
        _ = signals.next() => Ok(()),
    };
    signals.or(client.close()).await;
    ended
}

async fn hold(term: Term, console: Console) -> Result<(), Infallible> {
    let token = term.token();
    console.event(lines::event(term.group(), Event::Elected { token }));
    let reason = term.stopped().await;
    console.event(lines::event(term.group(), Event::Lost { token, reason }));
    Ok(())
}
