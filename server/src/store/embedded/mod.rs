//! The store of a single broker. Nodes live in memory; one small file keeps tokens rising and promises kept, and
//! another holds the entries.
//!
//! While a file cannot be written, the store refuses just the operations that would have to change it.

mod data_dir;
mod entries;

use std::{path::Path, time::Duration};

use tenure_core::{
    Time,
    cluster::Amendment,
    entries::{Commit, Outcome::NodeGone, Request},
    limits,
    store::{Event, Op, Outcome, Reading, Step, Write},
    tree::Tree,
};
use tracing::{info, warn};

use self::{
    data_dir::{DataDir, State},
    entries::Entries,
};
use super::{Events, Reporter, Store};
use crate::clock;

/// Transaction numbers are reserved in blocks, so that the disk is off the path of an election.
const RESERVATION: u64 = 1_000_000;
/// Promises are recorded in steps, so that rising leases cannot make the broker wait for the disk again and again.
const PROMISE_STEP_MS: u64 = 250;
/// A disk can be slow to fail, and renewals wait meanwhile. So it is left alone for this long after a failure.
const DISK_REST: Duration = Duration::from_millis(200);

struct DiskFault {
    cause: String,
    retry_at: Time,
}

pub struct Embedded {
    /// It comes first, so that its file is closed before the directory is unlocked.
    entries: Entries,
    dir: DataDir,
    fault: Option<DiskFault>,
    tree: Tree,
    reporter: Reporter,
    /// Until then, a promise of the previous run may still hold.
    quiet_until: Time,
    /// The longest promise of this run.
    covered_ms: u64,
}

impl Embedded {
    /// If the directory holds no store yet, the new one elects nobody for `first_wait`.
    pub fn start(path: &Path, first_wait: Duration) -> anyhow::Result<(Self, Events)> {
        let mut dir = DataDir::open(path, first_wait)?;
        let tree = Tree::after(dir.state().reserved);
        dir.save(State { reserved: tree.zxid() + RESERVATION, ..dir.state().clone() })?;
        let record = dir.state().cluster.clone();
        info!(data_dir = %path.display(), cluster_id = record.cluster().id, "using the embedded store");
        let wait = Duration::from_millis(dir.state().longest_promise_ms);
        if !wait.is_zero() {
            info!("waiting {wait:?} for the leases of the previous run to end");
        }
        let (reporter, events) = Reporter::new();
        let entries = Entries::start(path, reporter.clone())?;
        let quiet_until = clock::now() + wait;
        let store = Self { entries, dir, fault: None, tree, reporter: reporter.clone(), quiet_until, covered_ms: 0 };
        let ready = move || {
            vec![
                Event::Ready { max_lease: limits::LONGEST_LEASE },
                Event::Record(record.sighting(None)),
                Event::Proof(Time::MAX),
                Event::ViewLive,
            ]
        };
        if wait.is_zero() {
            reporter.report(ready());
        } else {
            tokio::spawn(async move {
                tokio::time::sleep(wait).await;
                reporter.report(ready());
            });
        }
        Ok((store, events))
    }

    /// Returns the offset that applies from now on. Only with `create` does it make a store that is not there.
    pub fn raise_tokens(path: &Path, above: u64, create: bool) -> anyhow::Result<u64> {
        if !create {
            DataDir::check_exists(path)?;
        }
        let mut dir = DataDir::open(path, limits::DEFAULT_LEASE)?;
        let mut state = dir.state().clone();
        state.cluster.raise_above(above)?;
        dir.save(state)?;
        Ok(dir.state().cluster.cluster().token_offset)
    }

    /// Makes the change on disk and in memory, or returns why it cannot.
    fn persist(&mut self, change: impl FnOnce(&mut State)) -> Result<(), String> {
        let mut state = self.dir.state().clone();
        change(&mut state);
        if let Some(fault) = self.fault.as_ref().filter(|fault| clock::now() < fault.retry_at) {
            return Err(fault.cause.clone());
        }
        let saved = self.dir.save(state).map_err(|error| format!("{error:#}"));
        match (&saved, &self.fault) {
            (Err(cause), None) => warn!(cause, "the embedded store refuses what it cannot write to its disk"),
            (Ok(()), Some(_)) => info!("the embedded store can write to its disk again"),
            _ => {}
        }
        self.fault = saved.clone().err().map(|cause| DiskFault { cause, retry_at: clock::now() + DISK_REST });
        saved
    }

    /// Only an append makes a token, so all other writes may run past the reserved numbers.
    fn write(&mut self, steps: Vec<Step>, changes: &mut Vec<Event>) -> Outcome {
        let offset = steps.iter().find_map(|step| match step {
            Step::Append { token_offset, .. } => Some(*token_offset),
            _ => None,
        });
        if let Some(offset) = offset {
            if offset != self.dir.state().cluster.cluster().token_offset {
                return Outcome::Unsure;
            }
            let zxid = self.tree.zxid();
            if zxid >= self.dir.state().reserved
                && let Err(cause) = self.persist(|state| state.reserved = zxid + RESERVATION)
            {
                return Outcome::Denied(cause);
            }
        }
        self.tree.commit(0, steps, changes)
    }

    fn cover(&mut self, lease: Duration) -> Result<(), String> {
        let promise_ms = lease.as_micros().div_ceil(1000).next_multiple_of(PROMISE_STEP_MS.into());
        let promise_ms = promise_ms.try_into().unwrap_or(u64::MAX);
        if promise_ms > self.covered_ms {
            self.persist(|state| state.longest_promise_ms = promise_ms)?;
            self.covered_ms = promise_ms;
        }
        Ok(())
    }

    fn amend(&mut self, amendment: &Amendment) -> Result<(), String> {
        let State { cluster, reserved, .. } = self.dir.state();
        // After a crash, numbering goes on from `reserved`, even if this run got further.
        let amended = cluster.amended(self.tree.zxid().min(*reserved), amendment);
        if amended == *cluster { Ok(()) } else { self.persist(|state| state.cluster = amended) }
    }
}

impl Store for Embedded {
    fn submit(&mut self, ops: Vec<Op>) -> anyhow::Result<()> {
        let mut events = Vec::new();
        for op in ops {
            match op {
                Op::Write(Write { id, steps, .. }) => {
                    let outcome = self.write(steps, &mut events);
                    events.push(Event::Written { id, outcome });
                }
                Op::Sync { id, .. } => events.push(Event::Synced { id }),
                Op::Read { id, paths } => {
                    events.push(Event::Read { id, readings: paths.iter().map(|path| self.tree.read(path)).collect() });
                }
                Op::Entries { id, request: Request::Commit(Commit { node: Some(node), .. }) }
                    if self.tree.read(&node) == Reading::Gone =>
                {
                    events.push(Event::Entries { id, outcome: NodeGone });
                }
                Op::Entries { id, request } => {
                    // The changes so far must be reported ahead of anything that this request brings.
                    self.reporter.report(std::mem::take(&mut events));
                    self.entries.submit(id, request)?;
                }
                Op::Cover(lease) => events.push(Event::Covered(lease, self.cover(lease))),
                Op::Amend(amendment) => {
                    let outcome = self.amend(&amendment);
                    events.extend([
                        Event::Record(self.dir.state().cluster.sighting(None)),
                        Event::Amended(amendment.tokens_above, outcome),
                    ]);
                }
                // Nothing is shared without ZooKeeper.
                Op::Follow(_) | Op::Unfollow(_) | Op::Owner(_) => {}
            }
        }
        self.reporter.report(events);
        Ok(())
    }

    /// Gives back unused numbers and promises. If that fails, the next run skips the numbers and waits out the promises.
    fn close(&mut self, has_promises: bool) -> anyhow::Result<()> {
        let mut state = self.dir.state().clone();
        state.reserved = state.reserved.min(self.tree.zxid());
        if !has_promises && clock::now() >= self.quiet_until {
            state.longest_promise_ms = 0;
        }
        if let Err(error) = self.dir.save(state) {
            warn!(cause = format!("{error:#}"), "the next start will wait for this run's leases, as after a crash");
        }
        Ok(())
    }
}
