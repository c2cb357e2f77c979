//! The `tenure` binary: the broker, and the commands that talk to one.

mod arguments;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only `run` uses some of it"))]
mod cli;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::cli::{campaign, checkpoint, drain, exit, history, lookup, observe, output, run, steer};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  tenure serve                        start a broker on 127.0.0.1:7470
  tenure campaign billing --id a      stand for election, in two terminals
  tenure leader billing               see who leads and who waits
  tenure run billing -- ./worker      run one copy of a program";

/// Tells exactly one instance of a service "you lead", and tells the next one when that ends
#[derive(Parser)]
#[command(name = "tenure", version, max_term_width = 120, after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
enum Command {
    /// Run a broker
    Serve(Box<tenure::serve::Options>),
    /// Stand for election until interrupted, then resign
    Campaign(campaign::Options),
    /// Run a command only while leading
    Run(run::Options),
    /// Follow a group's leader
    Observe(observe::Options),
    /// Show a group's leader and queue, or check a token
    Leader(lookup::LeaderOptions),
    /// List the groups that have candidates
    Groups(lookup::GroupsOptions),
    /// Show who led a group and when, or which groups have lost their leader
    History(history::Options),
    /// Read, save, list or delete checkpoints
    Checkpoint(checkpoint::Options),
    /// Hand the lead to another candidate
    Transfer(steer::TransferOptions),
    /// Remove a candidate from a group
    Evict(steer::EvictOptions),
    /// Move all leads off a host and keep it from leading, or list the drained hosts
    Drain(drain::DrainOptions),
    /// Let a drained host lead again
    Undrain(drain::UndrainOptions),
    /// Raise all future tokens above a given one
    RaiseTokens(Box<tenure::raise_tokens::Options>),
    /// Write a stopped cluster's checkpoints, drains, history and highest token to a file
    ExportStore(Box<tenure::move_store::ExportOptions>),
    /// Fill another store from such a file
    ImportStore(Box<tenure::move_store::ImportOptions>),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tenure completions bash)")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(options) = run::watchdog::Options::of_this_process() {
        return exit::status(cli::block_on(run::watchdog::run(options)));
    }
    // SAFETY: no thread has been started yet.
    exit::status(match unsafe { arguments::parse() } {
        Command::Serve(options) => tenure::serve::run(*options).map(|()| exit::SUCCESS),
        Command::Campaign(options) => cli::block_on(campaign::run(options)),
        Command::Run(options) => cli::block_on(run::run(options)),
        Command::Observe(options) => cli::block_on(observe::run(options)),
        Command::Leader(options) => cli::block_on(lookup::leader(options)),
        Command::Groups(options) => cli::block_on(lookup::groups(options)),
        Command::History(options) => cli::block_on(history::run(options)),
        Command::Checkpoint(options) => cli::block_on(checkpoint::run(options)),
        Command::Transfer(options) => cli::block_on(steer::transfer(options)),
        Command::Evict(options) => cli::block_on(steer::evict(options)),
        Command::Drain(options) => cli::block_on(drain::drain(options)),
        Command::Undrain(options) => cli::block_on(drain::undrain(options)),
        Command::RaiseTokens(options) => tenure::raise_tokens::run(*options).map(|()| exit::SUCCESS),
        Command::ExportStore(options) => tenure::move_store::export(*options).map(|()| exit::SUCCESS),
        Command::ImportStore(options) => tenure::move_store::import(*options).map(|()| exit::SUCCESS),
        Command::Completions { shell } => completions(shell),
    })
}

fn completions(shell: clap_complete::Shell) -> exit::Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "tenure", &mut script);
    output::answer([String::from_utf8(script)?])?;
    Ok(exit::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Command::command().debug_assert();
    }
}
