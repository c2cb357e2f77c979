//! Leads `billing` until Ctrl-C. Start a broker with `tenure serve`, then run this in two terminals.

use tenure_client::{Client, Error, Repeat};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = Client::builder().build()?;
    let selector = client.selector("billing", Repeat::Requeue, |term| async move {
        println!("leading with token {}", term.token());
        println!("stopping: {}", term.stopped().await);
        Ok::<(), Error>(())
    });
    tokio::select! {
        outcome = selector.finished() => outcome?,
        _ = tokio::signal::ctrl_c() => {}
    }
    client.close().await;
    Ok(())
}
