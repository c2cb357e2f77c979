//! Usage: `consume FOLDER SHARDS`. Shares the files `FOLDER/0`, `FOLDER/1`, … among all copies of this program, and
//! handles each of their lines at least once. Start and kill copies as you like, and append to the files.

use std::{error::Error, path::PathBuf, time::Duration};

use tenure_client::{Client, Term};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

const BATCH: usize = 10;

#[tokio::main]
async fn main() -> Outcome {
    let mut arguments = std::env::args().skip(1);
    let (folder, shards) = arguments.next().zip(arguments.next()).ok_or("usage: consume FOLDER SHARDS")?;
    let client = Client::builder().build()?;
    let folder = PathBuf::from(folder);
    let spread =
        client.spread("lines", shards.parse()?, move |shard, term| consume(folder.join(shard.to_string()), term))?;
    tokio::select! {
        outcome = spread.finished() => outcome?,
        _ = tokio::signal::ctrl_c() => {}
    }
    client.close().await;
    Ok(())
}

/// The checkpoint counts the lines that have been handled. It is saved after the work, so a crash repeats at most one
/// batch and skips nothing. A rebalance waits for this function to return, and so repeats nothing.
async fn consume(file: PathBuf, term: Term) -> Outcome {
    let mut handled: usize = term.checkpoint().await?.map_or(Ok(0), |saved| saved.parse())?;
    while term.stop_reason().is_none() {
        let text = std::fs::read_to_string(&file)?;
        let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let batch: Vec<_> = whole_lines.skip(handled).take(BATCH).collect();
        if batch.is_empty() {
            _ = tokio::time::timeout(Duration::from_millis(100), term.stopped()).await;
            continue;
        }
        for line in &batch {
            println!("{} {line}", term.group());
        }
        handled += batch.len();
        term.save(handled.to_string()).await?;
    }
    Ok(())
}
