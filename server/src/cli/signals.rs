//! The signals that a long-running command acts on.

use std::task::Poll;
use std::{future, io, mem, ptr};

use libc::{SIGHUP, SIGINT, SIGTERM, c_int};
use tokio::signal::unix::{Signal, signal};

pub struct Signals(Vec<(c_int, Signal)>);

impl Signals {
    /// Those that ask a process to end.
    pub fn interrupts() -> io::Result<Self> {
        Self::catch(&[SIGTERM, SIGINT, SIGHUP])
    }

    /// Under `nohup`, HUP stays ignored, for children too.
    pub fn catch(numbers: &[c_int]) -> io::Result<Self> {
        let wanted = numbers.iter().filter(|&&number| number != SIGHUP || !is_ignored(number));
        wanted.map(|&number| Ok((number, signal(number.into())?))).collect::<io::Result<_>>().map(Self)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> c_int {
        future::poll_fn(|context| {
            let caught = self.0.iter_mut().find_map(|(number, it)| it.poll_recv(context).is_ready().then_some(*number));
            caught.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Waits for `work`, unless a signal comes first.
    pub async fn or(&mut self, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = work => {}
            _ = self.next() => {}
        }
    }
}

fn is_ignored(number: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
