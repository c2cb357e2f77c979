//! What the wrapper and its watchdog say to each other, as lines of JSON on a socket pair.

use std::io::{self, Write};
use std::os::unix::net;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UnixStream;

/// From the wrapper. The end of the orders means "kill everything now".
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The term has been renewed. The first of these starts the command.
    RunUntil(Limits),
    /// TERM now, and KILL after the grace period.
    Stop,
    Forward(i32),
}

/// When the tree gets TERM and KILL unless the term is renewed, as times since boot.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub terminate_at: Duration,
    pub kill_at: Duration,
}

impl Limits {
    /// The command gets half of the stop margin to finish, and the kernel gets the other half to kill it.
    pub fn before(deadline: Duration, margin: Duration) -> Self {
        Self { terminate_at: deadline.saturating_sub(margin), kill_at: deadline.saturating_sub(margin / 2) }
    }
}

/// From the watchdog, once the whole tree is dead. A status is as a shell gives it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The command ended without being told to.
    Finished {
        status: u8,
        /// When it ended, as a time since boot.
        at: Duration,
        /// The watchdog had got TERM by then, so the command has probably had one from the same sender.
        after_term: bool,
    },
    Stopped {
        status: u8,
    },
    /// The term was too near its end to start the command.
    TooLate,
    CannotStart {
        errno: i32,
    },
}

pub struct Link {
    incoming: Lines<BufReader<UnixStream>>,
    outgoing: net::UnixStream,
}

impl Link {
    pub fn new(socket: net::UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { outgoing: socket.try_clone()?, incoming: BufReader::new(UnixStream::from_std(socket)?).lines() })
    }

    /// Sends without waiting. If the other process has let the buffer fill up, the socket is shut, and that process
    /// takes this one for dead.
    pub fn send(&mut self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("messages are plain data") + "\n";
        if self.outgoing.write_all(line.as_bytes()).is_err() {
            self.hang_up();
        }
    }

    pub fn hang_up(&self) {
        _ = self.outgoing.shutdown(std::net::Shutdown::Write);
    }

    /// Gives `None` when the peer is gone. Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.incoming.next_line().await.ok()??).ok()
    }
}
