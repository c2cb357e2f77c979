//! Proof that a client on this host has stopped.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use futures::future::BoxFuture;
use tenure_contract::proto::Process;
use tracing::warn;

use crate::quota::{Address, Peer, Resource};

/// Completes when a process has exited.
type Exit = BoxFuture<'static, ()>;

/// Why a session cannot be tied to its process.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Obstacle {
    #[error("the client has reached the broker over TCP; connect it straight to the broker's Unix socket")]
    Network,
    #[error("the broker cannot watch processes; run it on Linux 5.3 or later, and allow it the call pidfd_open")]
    System,
    #[error("the broker has no file descriptor to spare; raise --max-connections and its limit on open files")]
    Full,
    #[error("the client cannot read its own /proc/self/ns/pid and boot id; mount /proc for it")]
    Nameless,
    #[error("the broker's /proc is missing or is that of another pid namespace; mount one for the broker's own")]
    Blind,
    #[error(
        "the client is outside the broker's pid namespace; run the broker in the host's, with Docker's --pid=host or \
         Kubernetes' hostPID"
    )]
    Outside,
    #[error(
        "the client is in another pid namespace, which the broker may not inspect; give the broker CAP_SYS_PTRACE, or \
         run the client in the broker's pid namespace"
    )]
    Forbidden,
    #[error(
        "the process that opened the connection is not the client, but a relay for example; connect the client straight \
         to the broker's Unix socket"
    )]
    Stranger,
    #[error("the process that opened the connection has exited; let the client open its own")]
    Gone,
}

/// The obstacles that have been logged, one bit each. Every stream of every such client meets the same one again.
static LOGGED: AtomicU32 = AtomicU32::new(0);

/// Watches the client's process. The error tells the client's operator why that is impossible, and what to do.
pub fn tie(claimed: &Process, peer: &Arc<Peer>) -> Result<Exit, String> {
    watch(claimed, peer).map_err(|obstacle| {
        let message = format!(
            "the session is not tied to its process, so after a crash its successors wait for the lease: {obstacle}"
        );
        let bit = 1 << obstacle as u32;
        if LOGGED.fetch_or(bit, Ordering::Relaxed) & bit == 0 {
            warn!(client = %peer.address(), "{message} (logged once for each cause)");
        }
        message
    })
}

/// Watching takes a file descriptor, so it is charged as a connection.
fn watch(claimed: &Process, peer: &Arc<Peer>) -> Result<Exit, Obstacle> {
    let Address::Process(peer_pid) = peer.address() else { return Err(Obstacle::Network) };
    let descriptor = peer.charge(Resource::Connections, 1).map_err(|_| Obstacle::Full)?;
    let exit = exit_of(claimed, peer_pid)?;
    Ok(Box::pin(async move {
        exit.await;
        drop(descriptor);
    }))
}

/// Watches the process, if it is beyond doubt the one at the other end of the socket.
///
/// The death of a relay proves nothing of the client behind it. A boot id, a pid namespace and a pid in that namespace
/// name one living process, so the client must give those of the socket's peer. The pidfd is opened first. If the
/// peer's pid is reused at any moment, then either the claim does not match, or the client is dead already.
#[cfg(target_os = "linux")]
fn exit_of(claimed: &Process, peer_pid: Option<i32>) -> Result<Exit, Obstacle> {
    use rustix::{
        io::Errno,
        process::{Pid, PidfdFlags, pidfd_open},
    };
    use tokio::io::{Interest, unix::AsyncFd};

    if claimed.pid_namespace.is_empty() || claimed.boot_id.is_empty() {
        return Err(Obstacle::Nameless);
    }
    // The kernel gives 0 for a peer that has no pid in this namespace.
    let peer = peer_pid.and_then(Pid::from_raw).ok_or(Obstacle::Outside)?;
    let pidfd = pidfd_open(peer, PidfdFlags::empty()).map_err(|error| match error {
        Errno::SRCH => Obstacle::Gone,
        Errno::MFILE | Errno::NFILE | Errno::NOMEM => Obstacle::Full,
        _ => Obstacle::System,
    })?;
    if !is_process(claimed, peer.as_raw_nonzero().get().cast_unsigned())? {
        return Err(Obstacle::Stranger);
    }
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
    let pidfd = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }.map_err(|_| Obstacle::Full)?;
    Ok(Box::pin(async move {
        if pidfd.readable().await.is_err() {
            std::future::pending::<()>().await;
        }
    }))
}

/// Whether the claim names the process that has this pid in the broker's namespace.
#[cfg(target_os = "linux")]
fn is_process(claimed: &Process, pid: u32) -> Result<bool, Obstacle> {
    use std::fs;

    let is_namespace_of = |process: &str| {
        fs::read_link(format!("/proc/{process}/ns/pid")).map(|link| link.as_os_str() == &*claimed.pid_namespace)
    };
    // A process's pids, from the namespace of this /proc inwards. Its name in that file need not be UTF-8.
    let pids_of = |process: &str| -> Option<Vec<u32>> {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
        pids.split_whitespace().map(|pid| pid.parse().ok()).collect()
    };
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").map_err(|_| Obstacle::Blind)?;
    if boot_id.trim() != claimed.boot_id {
        return Ok(false);
    }
    // This needs no right to inspect the peer, so it works for all users.
    if is_namespace_of("self").map_err(|_| Obstacle::Blind)? {
        return Ok(claimed.pid == pid);
    }
    // In the /proc of an outer namespace, the peer's pid would name some other process.
    if pids_of("self").is_none_or(|pids| pids.len() != 1) {
        return Err(Obstacle::Blind);
    }
    let peer = pid.to_string();
    match pids_of(&peer).ok_or(Obstacle::Forbidden)?[..] {
        [_, .., innermost] if innermost == claimed.pid => is_namespace_of(&peer).map_err(|_| Obstacle::Forbidden),
        _ => Ok(false),
    }
}

#[cfg(not(target_os = "linux"))]
fn exit_of(_claimed: &Process, _peer_pid: Option<i32>) -> Result<Exit, Obstacle> {
    Err(Obstacle::System)
}
