//! The wrapper's side of one term.

use std::collections::BTreeSet;
use std::io;
use std::mem::ManuallyDrop;
use std::time::Duration;

use anyhow::{Context, bail};
use libc::{SIGINT, SIGKILL, SIGTERM, c_int};
use rustix::process::{Pid, WaitStatus};
use tenure_client::{Event, Reason, Term, clock};

use super::alarm::Alarm;
use super::link::{Limits, Link, Order, Report};
use super::tree::Tree;
use super::{FORWARDED, Wrapper, program, signal_status, watchdog};
use crate::cli::lines;
use crate::cli::signals::Signals;

/// How long after KILL the wrapper reports that the tree is still alive.
const KILL_PATIENCE: Duration = Duration::from_secs(2);
/// A signal that is sent to all of a service's processes can end the command before it reaches the wrapper. It counts
/// as the cause if it comes within this time.
const SIGNAL_LAG: Duration = Duration::from_millis(50);
/// The same, for a command whose status shows that it has died of such a signal.
const FATAL_SIGNAL_LAG: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Turn {
    /// The signal that asked the wrapper to end.
    interrupt: Option<c_int>,
    /// When the first such signal came.
    interrupted_at: Option<Duration>,
    /// The statuses of a command that dies of one of the signals that the wrapper has got.
    fatal_statuses: BTreeSet<u8>,
    stopping: bool,
    killing: bool,
}

impl Turn {
    fn note(&mut self, number: c_int) {
        self.fatal_statuses.insert(signal_status(number));
        if matches!(number, SIGTERM | SIGINT) {
            self.interrupt = Some(number);
            self.interrupted_at.get_or_insert_with(clock::now);
        }
    }

    fn has_killed(&self, status: u8) -> bool {
        self.killing && status == signal_status(SIGKILL)
    }

    /// Whether a command that was not told to stop has ended by itself, and not from a signal. It waits for a signal
    /// that may still be on its way.
    async fn is_own_outcome(&mut self, status: u8, ended: Duration, signals: &mut Signals) -> bool {
        let is_of_signal = FORWARDED.into_iter().any(|number| status == signal_status(number));
        let until = ended + if is_of_signal { FATAL_SIGNAL_LAG } else { SIGNAL_LAG };
        if let Some(at) = self.interrupted_at {
            return at > until && !self.has_killed(status) && !self.fatal_statuses.contains(&status);
        }
        // If the wrapper was held up, a signal may be pending, which shows only once the runtime has had a round.
        let mut lag = std::pin::pin!(tokio::time::sleep(until.saturating_sub(clock::now()).max(SIGNAL_LAG / 10)));
        while self.interrupt.is_none() && !self.has_killed(status) && !self.fatal_statuses.contains(&status) {
            tokio::select! {
                biased;
                number = signals.next() => self.note(number),
                () = &mut lag => return true,
            }
        }
        false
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

        if let (Some(once), &Ok(Some(Report::Finished { status, at, after_term: false }))) =
            (self.options.once(), &report)
            && turn.is_own_outcome(status, at, &mut self.signals).await
            && let Err(error) = once.record(&term, id, status).await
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
            (Some(Report::Finished { status, .. } | Report::Stopped { status }), Some(_)) => Ok(Some(status)),
            (Some(Report::Finished { status, .. }), None) if !turn.has_killed(status) => Ok(Some(status)),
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
                    turn.note(number);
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
