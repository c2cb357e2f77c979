//! PostgreSQL's advisory locks behind the drivers' line protocol, as a peer in the benchmark. Its argument is a URL.
//!
//! A session can wait for only one lock at a time, so each candidacy has a connection, which is kept for the next join.

use std::collections::HashMap;

use anyhow::Context;
use rustix::time::{ClockId, clock_gettime};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio_postgres::{Client, NoTls, Statement};

struct Session {
    client: Client,
    lock: Statement,
    unlock: Statement,
}

impl Session {
    async fn open(url: &str) -> anyhow::Result<Self> {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        let lock = client.prepare("SELECT pg_advisory_lock(hashtext($1))").await?;
        let unlock = client.prepare("SELECT pg_advisory_unlock(hashtext($1))").await?;
        Ok(Self { client, lock, unlock })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1).context("usage: tenure-advisory URL")?;
    let (mut lines, mut sessions) = (BufReader::new(stdin()).lines(), HashMap::new());
    println!("ready - {}", nanos());
    while let Some(line) = lines.next_line().await? {
        let (command, group) = line.split_once(' ').context("a command names a group")?;
        if !sessions.contains_key(group) {
            sessions.insert(group.to_owned(), Session::open(&url).await?);
        }
        let Session { client, lock, unlock } = &sessions[group];
        if command == "join" {
            client.execute(lock, &[&group]).await?;
            println!("elected {group} 0 {}", nanos());
        } else {
            let before = nanos();
            client.execute(unlock, &[&group]).await?;
            println!("left {group} {before}\nclosed {group} {}", nanos());
        }
    }
    Ok(())
}

fn nanos() -> i64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}
