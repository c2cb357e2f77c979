//! The wrapper's side of one term.

use std::io;
use std::mem::ManuallyDrop;
use std::time::Duration;

use anyhow::{Context, bail};
use libc::{SIGINT, SIGKILL, SIGTERM, c_int};
use rustix::process::{Pid, WaitStatus};
use tenure_client::{Event, Reason, Term};

use super::alarm::Alarm;
use super::link::{Limits, Link, Order, Report};
use super::tree::Tree;
use super::{Wrapper, program, signal_status, watchdog};
use crate::cli::lines;

/// How long after KILL the wrapper reports that the tree is still alive.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Turn {
    /// The signal that asked the wrapper to end.
    interrupt: Option<c_int>,
    stopping: bool,
    killing: bool,
}

impl Turn {
    /// Whether a command that was not told to stop has ended by itself, and not from an interrupt or KILL.
    fn is_own_outcome(&self, status: u8) -> bool {
        status == 0 || (self.interrupt.is_none() && !(self.killing && status == signal_status(SIGKILL)))
    }
}

impl Wrapper {
    /// Runs the command, and releases the term when its tree is dead. Gives an exit status, or none to queue again.
    pub(super) async fn take_turn(&mut self, term: Term, id: &str) -> anyhow::Result<Option<u8>> {
        let token = term.token();
        self.console.event(lines::of_term(&term, Event::Elected { token }));
        let mut turn = Turn::default();
        // Dropping a term releases it, which a panic must not do while the command runs.
        let term = ManuallyDrop::new(term);
        let report = self.run_command(&term, &mut turn).await;
        let term = ManuallyDrop::into_inner(term);

        if let (Some(once), Ok(Some(Report::Finished { status }))) = (self.options.once(), &report)
            && turn.is_own_outcome(*status)
            && let Err(error) = once.record(&term, id, *status).await
        {
            self.console.note(format_args!("{error:#}"));
        }

        // The watchdog reads its own clock, and may have been the first to see renewals fail.
        let timed_out =
            turn.interrupt.is_none() && matches!(report, Ok(Some(Report::Stopped { .. } | Report::TooLate)));
        let reason = term.stop_reason().unwrap_or(if timed_out { Reason::Expired } else { Reason::Resigned });
        self.console.event(lines::of_term(&term, Event::Lost { token, reason }));
        match (report?, turn.interrupt) {
            (Some(Report::CannotStart { errno }), _) => {
                Err(program::cannot_start(&self.options.command[0], io::Error::from_raw_os_error(errno)).into())
            }
            (Some(Report::Finished { status } | Report::Stopped { status }), Some(_)) => Ok(Some(status)),
            (Some(Report::Finished { status }), None) if !(turn.killing && status == signal_status(SIGKILL)) => {
                Ok(Some(status))
            }
            (_, Some(number)) => Ok(Some(signal_status(number))),
            (_, None) => term.failure().map_or(Ok(None), |failure| Err(failure.into())),
        }
    }

    /// Returns only when no process of the command is left. There is no report if the watchdog was killed.
    async fn run_command(&mut self, term: &Term, turn: &mut Turn) -> anyhow::Result<Option<Report>> {
        let (Some(deadline), None) = (term.deadline(), term.stop_reason()) else { return Ok(Some(Report::TooLate)) };
        let alarm = Alarm::new()?;
        let (watchdog, mut link) =
            watchdog::spawn(term, self.options.grace, &self.options.command).context("cannot start the watchdog")?;
        let exit = self.direct(watchdog, &mut link, alarm, term, deadline, turn).await;
        if exit.exit_status() == Some(0)
            && let Some(report) = link.receive().await
        {
            return Ok(Some(report));
        }
        self.children.kill_all().await;
        if !exit.signaled() {
            bail!("the watchdog failed");
        }
        self.console.note("the watchdog was killed, so the command has been killed too");
        Ok(None)
    }

    /// Passes renewals, stop requests and signals on, until the watchdog has exited.
    async fn direct(
        &mut self,
        watchdog: Pid,
        link: &mut Link,
        mut alarm: Alarm,
        term: &Term,
        mut deadline: Duration,
        turn: &mut Turn,
    ) -> WaitStatus {
        let mut limits = Limits::before(deadline, self.stop_margin);
        link.send(&Order::RunUntil(limits));
        let mut overdue = std::pin::pin!(tokio::time::sleep(Duration::MAX));
        loop {
            let (mut stop, mut kill) = (false, false);
            tokio::select! {
                biased;
                exit = self.children.exit_of(watchdog) => return exit,
                changed = term.deadline_changed(deadline), if !turn.killing => match changed {
                    Some(renewed) => {
                        (deadline, limits) = (renewed, Limits::before(renewed, self.stop_margin));
                        link.send(&Order::RunUntil(limits));
                    }
                    None => kill = true,
                },
                _ = alarm.at(limits.kill_at), if !turn.killing => kill = true,
                _ = term.stopped(), if !turn.stopping => stop = true,
                number = self.signals.next() => {
                    if matches!(number, SIGTERM | SIGINT) {
                        turn.interrupt = Some(number);
                    }
                    if number == SIGTERM { stop = true } else { link.send(&Order::Forward(number)) }
                }
                () = &mut overdue => {
                    self.console.note("a process of the command has outlived KILL, and may overlap with a successor");
                    overdue.set(tokio::time::sleep(Duration::MAX));
                }
            }
            if stop && !turn.stopping {
                turn.stopping = true;
                link.send(&Order::Stop);
                overdue.set(tokio::time::sleep(self.options.grace.saturating_add(KILL_PATIENCE)));
            }
            if kill {
                (turn.stopping, turn.killing) = (true, true);
                link.hang_up();
                // The wrapper kills the tree too, in case the watchdog is held up.
                _ = Tree::below(watchdog).kill();
                overdue.set(tokio::time::sleep(KILL_PATIENCE));
            }
        }
    }
}
