//! The command's parent. It ends the command's tree on time whatever becomes of the wrapper (G1).
//!
//! Its only I/O is on the socket to the wrapper, so that nothing can block it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, getppid, kill_process, kill_process_group};
use tenure_client::{Term, clock};
use tokio::signal::unix::{SignalKind, signal};

use super::alarm::Alarm;
use super::link::{Limits, Link, Order, Report};
use super::tree::{self, Tree};
use super::{KILL_INTERVAL, signal_status};
use crate::cli::exit::{self, Outcome};

/// The watchdog is this same binary under another name, which help and completions therefore never show.
const NAME: &str = "run-watchdog";

static HAS_GOT_TERM: AtomicBool = AtomicBool::new(false);

#[derive(clap::Parser)]
#[command(name = NAME)]
pub struct Options {
    link: RawFd,
    #[arg(value_parser = humantime::parse_duration)]
    grace: Duration,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Options {
    pub fn of_this_process() -> Option<Self> {
        (std::env::args_os().next()? == NAME).then(clap::Parser::parse)
    }
}

/// Starts a watchdog, which starts the command on its first order.
pub(super) fn spawn(term: &Term, grace: Duration, command: &[OsString]) -> io::Result<(Pid, Link)> {
    let (ours, theirs) = UnixStream::pair()?;
    let link = Link::new(ours)?;
    rustix::io::fcntl_setfd(&theirs, FdFlags::empty())?;
    // This path leads to the running binary even after an upgrade has replaced its file.
    let watchdog = Command::new("/proc/self/exe")
        .arg0(NAME)
        .args([theirs.as_raw_fd().to_string(), humantime::format_duration(grace).to_string(), "--".into()])
        .args(command)
        .env("TENURE_GROUP", term.group())
        .env("TENURE_TOKEN", term.token().to_string())
        .env_remove("TENURE_SLOT")
        .envs(term.slot().map(|slot| ("TENURE_SLOT", slot.to_string())))
        .spawn()?;
    Ok((Pid::from_child(&watchdog), link))
}

pub async fn run(options: Options) -> Outcome {
    // SAFETY: the wrapper leaves this descriptor open for the watchdog, and nothing else here uses it.
    let socket = unsafe { UnixStream::from_raw_fd(options.link) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    let mut link = Link::new(socket)?;

    // A signal that is sent to the wrapper by its process group, its terminal or its name must miss the watchdog.
    rustix::process::setsid()?;
    std::fs::write("/proc/self/comm", NAME)?;
    // A service manager sends TERM to all of a unit's processes, and the command must still get its grace period.
    note_term()?;
    tree::adopt_orphans()?;

    let report = supervise(&options, &mut link).await?;
    link.send(&report);
    Ok(exit::SUCCESS)
}

/// Tokio would tell of the signal only in its next round, which can be after the command has been reaped.
fn note_term() -> io::Result<()> {
    extern "C" fn note(_: libc::c_int) {
        HAS_GOT_TERM.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    let previous = unsafe { libc::signal(libc::SIGTERM, note as *const () as libc::sighandler_t) };
    if previous == libc::SIG_ERR { Err(io::Error::last_os_error()) } else { Ok(()) }
}

async fn supervise(options: &Options, link: &mut Link) -> io::Result<Report> {
    let mut alarm = Alarm::new()?;
    let mut child_exits = signal(SignalKind::child())?;
    let limits = match link.receive().await {
        Some(Order::RunUntil(limits)) if clock::now() < limits.terminate_at => limits,
        _ => return Ok(Report::TooLate),
    };
    let mut job = match start(&options.command) {
        Ok(command) => Job { command, limits, grace: options.grace, grace_ends: None, abandoned: false, report: None },
        Err(error) => return Ok(Report::CannotStart { errno: error.raw_os_error().unwrap_or_default() }),
    };
    loop {
        if let Some(report) = job.reap() {
            return Ok(report);
        }
        let next_step = job.enforce();
        tokio::select! {
            order = link.receive(), if !job.abandoned => job.obey(order),
            _ = child_exits.recv() => {}
            rung = alarm.at(next_step) => job.abandoned |= rung.is_err(),
        }
    }
}

fn start(command: &[OsString]) -> io::Result<Pid> {
    let watchdog = getpid();
    // If the wrapper and the watchdog are killed together, the kernel still kills the command itself.
    let die_with_watchdog = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(watchdog) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    let mut process = Command::new(&command[0]);
    process.args(&command[1..]).process_group(0);
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { process.pre_exec(die_with_watchdog) };
    Ok(Pid::from_child(&process.spawn()?))
}

/// A started command and all that it has spawned.
struct Job {
    command: Pid,
    limits: Limits,
    grace: Duration,
    /// Set once the tree has had its TERM.
    grace_ends: Option<Duration>,
    /// The term is lost, or the wrapper is dead.
    abandoned: bool,
    /// Set once the command itself is reaped.
    report: Option<Report>,
}

impl Job {
    fn obey(&mut self, order: Option<Order>) {
        match order {
            Some(Order::RunUntil(limits)) => self.limits = limits,
            Some(Order::Stop) => self.terminate(),
            Some(Order::Forward(number)) => self.forward(number),
            None => self.abandoned = true,
        }
    }

    fn forward(&self, number: i32) {
        let Some(signal) = Signal::from_named_raw(number) else { return };
        match self.report {
            Some(_) => {}
            // INT goes to the whole process group, as it does from a terminal. If only a shell got it, that shell would
            // go on waiting for its child.
            None if signal == Signal::INT => _ = kill_process_group(self.command, signal),
            None => _ = kill_process(self.command, signal),
        }
    }

    /// Sends whatever signal is due, and says when to call again.
    fn enforce(&mut self) -> Duration {
        let now = clock::now();
        self.abandoned |= now >= self.kill_at();
        if self.abandoned {
            self.kill();
            return clock::now() + KILL_INTERVAL;
        }
        if now >= self.limits.terminate_at || self.report.is_some() {
            self.terminate();
        }
        if self.grace_ends.is_some() { self.kill_at() } else { self.limits.terminate_at }
    }

    fn kill_at(&self) -> Duration {
        self.limits.kill_at.min(self.grace_ends.unwrap_or(Duration::MAX))
    }

    fn terminate(&mut self) {
        if self.grace_ends.is_none() {
            self.grace_ends = Some(clock::now().saturating_add(self.grace));
            // If this fails, KILL still follows.
            _ = Tree::below(getpid()).terminate();
        }
    }

    fn kill(&self) {
        // Killing the process group ends most trees at once, without the time that a search of /proc takes.
        if self.report.is_none() {
            _ = kill_process_group(self.command, Signal::KILL);
        }
        // If this fails, it is repeated.
        _ = Tree::below(getpid()).kill();
    }

    /// Reaps the children that have exited. Gives the report once no child is left, which for a subreaper means no
    /// descendant.
    fn reap(&mut self) -> Option<Report> {
        for _ in 0..tree::REAPED_AT_ONCE {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command && self.report.is_none() => {
                    let status = shell_status(status);
                    let told = self.abandoned || self.grace_ends.is_some();
                    let after_term = HAS_GOT_TERM.load(Ordering::Relaxed);
                    let finished = Report::Finished { status, at: clock::now(), after_term };
                    self.report = Some(if told { Report::Stopped { status } } else { finished });
                }
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return self.report.take(),
                Ok(None) | Err(_) => return None,
            }
        }
        // More dead children may be left, whose SIGCHLD has been consumed already. Another SIGCHLD brings the loop back
        // here.
        _ = kill_process(getpid(), Signal::CHILD);
        None
    }
}

fn shell_status(status: WaitStatus) -> u8 {
    status
        .exit_status()
        .map_or_else(|| signal_status(status.terminating_signal().unwrap_or_default()), |code| code as u8)
}
