//! `tenure run --once`. The group's checkpoint says which keys have run, and only the leader acts on the lack of one.

use std::time::SystemTime;

use anyhow::Context;
use serde_json::json;
use tenure_client::{Client, Code, Term};

use super::ledger::{Ledger, Run};
use crate::cli::checkpoint::clock_time;
use crate::cli::exit::Failure;
use crate::cli::output::Line;

#[derive(Clone, Copy)]
pub struct Once<'a> {
    pub key: &'a str,
    pub retry_failed: bool,
}

pub enum Verdict {
    Due,
    Done(Run),
    /// The term has ended before it could tell.
    Unknown,
}

impl Once<'_> {
    /// The run that makes this one needless, if a waiter can see one. Whatever goes wrong shows once it leads.
    pub async fn look_up(self, client: &Client, group: &str) -> Option<Run> {
        self.settled_by(&Ledger::parse(&client.checkpoint(group).await.ok()??.value)?)
    }

    pub async fn decide(self, term: &Term) -> anyhow::Result<Verdict> {
        let decision = async {
            let Some(ledger) = read(term).await? else {
                // A store that has no room for the record must say so before the command runs, on every host in turn.
                term.save(Ledger::default().to_string()).await?;
                return anyhow::Ok(Verdict::Due);
            };
            Ok(self.settled_by(&ledger).map_or(Verdict::Due, Verdict::Done))
        };
        decision.await.or_else(|error| match error.downcast_ref().map(tenure_client::Error::code) {
            Some(Code::Aborted) => Ok(Verdict::Unknown),
            _ => Err(error),
        })
    }

    pub async fn record(self, term: &Term, id: &str, status: u8) -> anyhow::Result<()> {
        let recording = async {
            // The command has the token too, and may have put the checkpoint to a use of its own.
            let mut ledger = read(term).await?.unwrap_or_default();
            ledger.add(self.key, Run { status, ended: SystemTime::now(), id: id.into() });
            anyhow::Ok(term.save(ledger.to_string()).await?)
        };
        recording.await.with_context(|| format!("cannot record the run of {:?}, so it may be repeated", self.key))
    }

    pub fn report(self, group: &str, Run { status, ended, id }: &Run) -> Line {
        let (key, ended) = (self.key, clock_time(*ended).unwrap_or_default());
        let hint = if *status == 0 { "" } else { "; --retry-failed runs it again" };
        Line {
            text: format!("{group}: {key} was run by {id}, and ended at {ended} with status {status}{hint}"),
            json: json!({ "event": "done", "group": group, "key": key, "id": id, "ended": ended, "status": status }),
        }
    }

    fn settled_by(self, ledger: &Ledger) -> Option<Run> {
        ledger.find(self.key).filter(|run| run.status == 0 || !self.retry_failed).cloned()
    }
}

async fn read(term: &Term) -> anyhow::Result<Option<Ledger>> {
    let in_other_use = || {
        Failure::usage(format!(
            "--once keeps its keys in the checkpoint of {:?}, which holds something else; use a group of its own",
            term.group()
        ))
    };
    Ok(term.checkpoint().await?.map(|value| Ledger::parse(&value).ok_or_else(in_other_use)).transpose()?)
}
