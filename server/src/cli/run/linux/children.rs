//! The wrapper's children: its watchdog, and the orphans that it inherits as a subreaper or as PID 1.

use std::convert::Infallible;

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process};
use tokio::signal::unix::{self, SignalKind};

use super::KILL_INTERVAL;
use super::tree::{self, Tree};

pub struct Children {
    changes: unix::Signal,
    tree: Tree,
}

impl Children {
    pub fn adopt() -> anyhow::Result<Self> {
        tree::adopt_orphans()?;
        Ok(Self { changes: unix::signal(SignalKind::child())?, tree: Tree::below(getpid()).sparing_children()? })
    }

    pub async fn reap_orphans(&mut self) -> Infallible {
        loop {
            self.next_change().await;
        }
    }

    /// Waits for the watchdog to exit, and wakes it whenever it is stopped. Safe to cancel.
    pub async fn exit_of(&mut self, watchdog: Pid) -> WaitStatus {
        loop {
            match self.next_change().await {
                (pid, status) if pid == watchdog && status.stopped() => _ = kill_process(watchdog, Signal::CONT),
                (pid, status) if pid == watchdog => return status,
                _ => {}
            }
        }
    }

    /// Kills what a dead watchdog has left behind, and returns once none of it remains.
    pub async fn kill_all(&mut self) {
        while !matches!(self.tree.kill(), Ok(false)) {
            tokio::time::sleep(KILL_INTERVAL).await;
            for _ in std::iter::from_fn(|| self.change()).take(tree::REAPED_AT_ONCE) {}
        }
    }

    async fn next_change(&mut self) -> (Pid, WaitStatus) {
        loop {
            // A stream of dying orphans must not hold up the rest of the wrapper.
            tokio::task::consume_budget().await;
            match self.change() {
                Some(change) => return change,
                None => _ = self.changes.recv().await,
            }
        }
    }

    fn change(&mut self) -> Option<(Pid, WaitStatus)> {
        let (pid, status) = rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()??;
        if !status.stopped() {
            self.tree.forget(pid);
        }
        Some((pid, status))
    }
}
