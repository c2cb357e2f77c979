//! The wait for a term in which the command is due.

use std::future::pending;

use tenure_client::{Candidacy, Client, Event, Term};

use super::Options;
use super::ledger::Run;
use super::once::Verdict;
use crate::cli::console::Console;
use crate::cli::exit::Failure;
use crate::cli::lines;

pub enum Waited {
    Elected(Term),
    /// With `--once`, the key has been run, and ended with this status.
    Done(u8),
}

pub struct Queue<'a> {
    pub client: &'a Client,
    pub options: &'a Options,
    pub console: &'a Console,
}

impl Queue<'_> {
    pub async fn wait(&self) -> anyhow::Result<Waited> {
        let group = &self.options.group;
        loop {
            let candidacy = self.client.candidacy(self.options.candidacy.candidate(group));
            let is_elected = tokio::select! {
                biased;
                run = self.while_waiting(&candidacy) => return Ok(self.done(&run)),
                is_elected = candidacy.elected_within(self.options.wait.unwrap_or(std::time::Duration::MAX)) => is_elected?,
            };
            if !is_elected {
                // The place is given up first, since it may come to lead during the lookup.
                drop(candidacy);
                return match self.look_up().await {
                    Some(run) => Ok(self.done(&run)),
                    None => Err(Failure::timed_out(format!("{group}: another leads")).into()),
                };
            }
            let term = candidacy.term().await?;
            let Some(once) = self.options.once() else { return Ok(Waited::Elected(term)) };
            match once.decide(&term).await? {
                Verdict::Due => return Ok(Waited::Elected(term)),
                Verdict::Done(run) => return Ok(self.done(&run)),
                Verdict::Unknown => term.failure().map_or(Ok(()), Err)?,
            }
        }
    }

    /// Says that the candidacy waits, and returns only if its key has been run already.
    async fn while_waiting(&self, candidacy: &Candidacy) -> Run {
        if candidacy.waiting().await == Ok(true) {
            self.console.event(lines::event(&self.options.group, Event::Waiting));
            if let Some(run) = self.look_up().await {
                return run;
            }
        }
        pending().await
    }

    async fn look_up(&self) -> Option<Run> {
        self.options.once()?.look_up(self.client, &self.options.group).await
    }

    fn done(&self, run: &Run) -> Waited {
        self.options.once().into_iter().for_each(|once| self.console.event(once.report(&self.options.group, run)));
        Waited::Done(run.status)
    }
}
