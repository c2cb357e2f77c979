//! The client commands. Each is a thin layer over `tenure_client`.

pub mod campaign;
pub mod checkpoint;
mod console;
pub mod drain;
pub mod exit;
mod gate;
pub mod history;
mod lines;
pub mod lookup;
pub mod observe;
mod options;
pub mod output;
mod reasons;
pub mod run;
mod signals;
pub mod steer;
mod times;

/// Runs a command on this thread. The client renews its lease on another.
pub fn block_on(command: impl Future<Output = exit::Outcome>) -> exit::Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping the runtime would wait for a pending read of standard input.
    runtime.shutdown_background();
    outcome
}
