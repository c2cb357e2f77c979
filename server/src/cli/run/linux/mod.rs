//! The wrapper is the `tenure run` process, and is the broker's client. For each term it starts a [`watchdog`], which
//! is the command's parent.
//!
//! The command's *tree* is the command and all its descendants. If the wrapper or the watchdog fails, the other kills
//! the tree, and a term is released only once the tree is dead (G1).

mod alarm;
mod children;
mod link;
mod program;
mod tree;
mod turn;
pub mod watchdog;

use std::io::{self, IsTerminal};
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, c_int};
use tenure_client::Client;

use self::children::Children;
use super::Options;
use super::queue::{Queue, Waited};
use crate::cli::console::Console;
use crate::cli::exit::{Failure, Outcome};
use crate::cli::signals::Signals;

const FORWARDED: [c_int; 7] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH];
/// This is the default stop margin of the shortest lease. KILL gets half of it to take effect.
const LEAST_STOP_MARGIN: Duration = Duration::from_millis(50);
/// How often KILL is repeated until the tree is dead.
const KILL_INTERVAL: Duration = Duration::from_millis(2);

struct Wrapper {
    options: Options,
    stop_margin: Duration,
    console: Console,
    signals: Signals,
    children: Children,
}

pub async fn run(options: Options) -> Outcome {
    let stop_margin = options.candidacy.stop_margin();
    // This process's exit does not prove that the command has stopped.
    let client = options.candidacy.builder(&options.common)?.tie_to_process(false).build()?;
    if stop_margin < LEAST_STOP_MARGIN {
        return Err(Failure::usage(format!("the stop margin must be at least {LEAST_STOP_MARGIN:?}")).into());
    }
    program::check(&options.command[0])?;
    let (signals, children) = (Signals::catch(&FORWARDED)?, Children::adopt()?);
    let console = Console::without_stdout(options.common.json);
    console.follow_connection(&client);

    let mut wrapper = Wrapper { options, stop_margin, console, signals, children };
    let outcome = wrapper.take_turns(&client).await;
    // A signal that was meant for the command, such as a reload, must not cut the resignation short.
    Signals::catch(&[libc::SIGTERM, libc::SIGINT])?.or(client.close()).await;
    wrapper.console.finish(outcome).await
}

impl Wrapper {
    async fn take_turns(&mut self, client: &Client) -> Outcome {
        loop {
            let queue = Queue { client, options: &self.options, console: &self.console };
            let term = tokio::select! {
                biased;
                number = interrupt(&mut self.signals) => return Ok(signal_status(number)),
                waited = queue.wait() => match waited? {
                    Waited::Elected(term) => term,
                    Waited::Done(status) => return Ok(status),
                },
                never = self.children.reap_orphans() => match never {},
            };
            if let Some(status) = self.take_turn(term, client.id()).await? {
                return Ok(status);
            }
        }
    }
}

/// Waits for a signal that ends the wait in the queue. Away from a terminal, HUP means "reload", and does not.
async fn interrupt(signals: &mut Signals) -> c_int {
    // This is checked before the wait, since a terminal that has hung up no longer counts as a terminal.
    let on_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    loop {
        let number = signals.next().await;
        if matches!(number, SIGTERM | SIGINT | SIGQUIT) || number == SIGHUP && on_terminal {
            return number;
        }
    }
}

/// What a shell reports for a process that this signal killed.
fn signal_status(number: c_int) -> u8 {
    128 + number as u8
}
