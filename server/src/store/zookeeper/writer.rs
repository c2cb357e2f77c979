//! Writes on one owner session. Whatever is waiting goes out in a few multis, with no timer on the way.
//!
//! A multi is all or nothing. When one fails, the writes that cannot succeed are answered, and the others go out
//! together again, with the directories that they lack. That ends, since each failure either answers a write or uses up
//! one of a few tries.

use std::collections::VecDeque;

use futures::{StreamExt, future::try_join_all, stream::FuturesOrdered};
use tenure_core::{
    names::Sequence,
    store::{Appended, OpId, Outcome, Step, Write},
};
use zookeeper_client::{Client, Error, MultiWriteError, MultiWriteResult};

use super::{
    backlog::{REQUESTS_PER_ROUND, WRITES_PER_MULTI, appended_dir},
    context::Context,
    deadline::in_time,
    multi::Multi,
    registry::Registration,
    survey::{self, Survey},
};

/// A multi that follows a survey fails only if others have changed its nodes meanwhile. After this many conflicts its
/// writes are left to the election logic, which rests before it tries again.
const MOST_CONFLICTS: usize = 6;
/// The containers of a deep shared path take room in a request. This many count as one more write.
const CONTAINERS_PER_WRITE: usize = 4;

pub struct Writer<'a> {
    pub context: &'a Context,
    pub client: &'a Client,
    /// The owner's own node.
    pub node: &'a str,
    pub registration: &'a Registration,
}

/// Writes that go out as one multi.
struct Batch<'w> {
    writes: Vec<&'w Write>,
    /// They have been in a multi that failed, so a survey comes first.
    has_failed: bool,
    /// How many of those failures have answered no write.
    conflicts: usize,
}

type Reply = Result<Vec<MultiWriteResult>, MultiWriteError>;

impl<'a> Writer<'a> {
    /// Commits these multis. It fails as soon as an outcome is unknown.
    pub async fn commit_round(
        &self,
        multis: &[Vec<Write>],
        answer: impl Fn(Vec<(OpId, Outcome)>),
    ) -> Result<(), Error> {
        let answer_all = |writes: Vec<&Write>, outcome: &Outcome| {
            if !writes.is_empty() {
                answer(writes.iter().map(|write| (write.id, outcome.clone())).collect());
            }
        };
        let batches = multis.iter().map(|it| Batch { writes: it.iter().collect(), has_failed: false, conflicts: 0 });
        let mut waiting: VecDeque<_> = batches.collect();
        while !waiting.is_empty() {
            let batches: Vec<_> = waiting.drain(..waiting.len().min(REQUESTS_PER_ROUND)).collect();
            let surveys = try_join_all(batches.iter().map(|batch| self.survey(batch))).await?;
            let mut replies = FuturesOrdered::new();
            for (Batch { writes, conflicts, .. }, survey) in batches.into_iter().zip(surveys) {
                let (multi, doomed) = Multi::plan(self.context, self.node, &self.registration.pulse, writes, survey);
                let reply = self.send(&multi);
                replies.push_back(async move { (reply.await, multi, conflicts) });
                answer_all(doomed, &Outcome::Unsure);
            }
            while let Some((reply, multi, conflicts)) = replies.next().await {
                match reply {
                    Ok(_) if multi.writes.is_empty() => {}
                    Ok(results) => answer(self.outcomes(&multi, results)),
                    Err(MultiWriteError::RequestFailed { source }) => answer_all(multi.writes, &outcome_of(source)?),
                    Err(MultiWriteError::OperationFailed { index, source }) => {
                        if multi.is_pulse(index) && self.registration.take_error(&source) {
                            // The generation ends, and answers all that is left.
                            return std::future::pending().await;
                        }
                        let (blamed, others) = multi.blame(index, &source);
                        let (outcome, count) = (outcome_of(source)?, others.len());
                        if !blamed.is_empty() {
                            answer_all(blamed, &outcome);
                            // No survey shows which others will be refused. Halves find them in few round trips.
                            waiting.extend(retries(others, count.div_ceil(2), conflicts));
                        } else if conflicts + 1 < MOST_CONFLICTS {
                            waiting.extend(retries(others, count, conflicts + 1));
                        } else {
                            answer_all(others, &Outcome::Unsure);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    async fn survey(&self, batch: &Batch<'_>) -> Result<Option<Survey>, Error> {
        match batch.has_failed {
            true => Survey::read(self.client, &self.context.layout, &batch.writes).await.map(Some),
            false => Ok(None),
        }
    }

    /// Sends one multi at once. The library sends nothing for an empty one.
    fn send(&self, multi: &Multi<'_>) -> impl Future<Output = Reply> + use<'a> {
        let mut request = self.client.new_multi_writer();
        let sent = multi.fill(&mut request).map(|()| request.commit());
        in_time(self.client, "a write", async move {
            sent.map_err(|(index, source)| MultiWriteError::OperationFailed { index, source })?.await
        })
    }

    fn outcomes(&self, multi: &Multi<'_>, results: Vec<MultiWriteResult>) -> Vec<(OpId, Outcome)> {
        if let Some(MultiWriteResult::SetData { stat }) = results.last() {
            self.context.history.note_stamp(self.node, stat.mzxid);
        }
        let mut appended = multi.steps().zip(results).filter_map(|pair| match pair {
            (Some(Step::Append { path: prefix, .. }), MultiWriteResult::Create { path, stat }) => {
                let sequence = path.rsplit_once(&prefix.name).and_then(|(_, digits)| Sequence::parse(digits));
                Some(sequence.map(|sequence| Appended { sequence, czxid: stat.czxid.try_into().ok() }))
            }
            _ => None,
        });
        let mut outcome = |write| match appended_dir(write) {
            Some(_) => appended.next().flatten().map_or(Outcome::Unsure, |node| Outcome::Done(Some(node))),
            None => Outcome::Done(None),
        };
        multi.writes.iter().map(|write| (write.id, outcome(write))).collect()
    }
}

/// Packs the writes of a failed multi into batches of at most `most`, which leave room for all their containers.
fn retries(writes: Vec<&Write>, most: usize, conflicts: usize) -> Vec<Batch<'_>> {
    let (mut batches, mut load) = (Vec::<Batch<'_>>::new(), 0);
    for write in writes {
        let depth = write.steps.iter().filter_map(survey::filled_dir).map(survey::depth).max();
        let weight = 1 + depth.unwrap_or(0) / CONTAINERS_PER_WRITE;
        load += weight;
        match batches.last_mut() {
            Some(batch) if batch.writes.len() < most && load <= WRITES_PER_MULTI => batch.writes.push(write),
            _ => {
                batches.push(Batch { writes: vec![write], has_failed: true, conflicts });
                load = weight;
            }
        }
    }
    batches
}

/// The answer to a write that has failed. The error comes back if the write may have happened, or may yet.
fn outcome_of(error: Error) -> Result<Outcome, Error> {
    match error {
        Error::NoNode | Error::NodeExists | Error::NotEmpty | Error::BadVersion => Ok(Outcome::Unsure),
        Error::NoAuth
        | Error::InvalidAcl
        | Error::QuotaExceeded
        | Error::NoChildrenForEphemerals
        | Error::BadArguments(_) => Ok(Outcome::Denied(format!("ZooKeeper refuses the write: {error}"))),
        // Resets and timeouts come under several names.
        _ => Err(error),
    }
}
