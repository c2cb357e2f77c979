//! Many clients in one process, each the only candidate of its own groups.

use std::time::Duration;

use anyhow::Result;
use tenure_client::{Client, Latch};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

/// Prints `ready` when all lead. For each line of input it then prints `census - LEADING DISTURBED 0`: how many groups
/// are led, and how many are no longer in their first term.
pub async fn run(brokers: &str, prefix: &str, clients: usize, groups_each: usize, lease: Duration) -> Result<()> {
    let mut latches: Vec<(Latch, u64)> = Vec::new();
    for index in 0..clients {
        let client = Client::builder().brokers(brokers).lease(lease).build()?;
        let joined: Vec<_> = (0..groups_each).map(|group| client.latch(format!("{prefix}{index}-{group}"))).collect();
        for latch in joined {
            let token = latch.wait().await?;
            latches.push((latch, token));
        }
    }
    println!("ready - 0");
    let mut lines = BufReader::new(stdin()).lines();
    while lines.next_line().await?.is_some() {
        let (mut leading, mut disturbed) = (0, 0);
        for (latch, first) in &latches {
            let token = latch.token();
            leading += usize::from(token.is_some());
            disturbed += usize::from(token != Some(*first));
        }
        println!("census - {leading} {disturbed} 0");
    }
    Ok(())
}
