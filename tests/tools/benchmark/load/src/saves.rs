//! Saves of a checkpoint, in turns with plain writes to the same ZooKeeper.

use anyhow::Result;
use tenure_client::Client;
use zookeeper_client::{Acls, CreateMode};

use crate::timed;

/// The term is on the `home` broker. The `other` broker knows it only from the store.
pub async fn run(home: &str, other: &str, zookeeper: &str, bytes: usize, rounds: usize) -> Result<()> {
    let (client, stranger) = (Client::builder().brokers(home).build()?, Client::builder().brokers(other).build()?);
    let (value, plain) = ("x".repeat(bytes), zookeeper_client::Client::connect(zookeeper).await?);
    let path = format!("/plain{bytes}-{rounds}");
    plain.create(&path, &[], &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    let (near, far) = (client.lead("near").await?, client.lead("far").await?);
    let request = tenure_client::proto::SaveCheckpointRequest {
        group: far.group().into(),
        token: far.token(),
        value: value.clone(),
        sequence: 0,
    };
    for _ in 0..rounds {
        timed("write", plain.set_data(&path, value.as_bytes(), None)).await?;
        timed("save", near.save(&value)).await?;
        let send = |mut stub: tenure_client::Stub, it| async move { stub.save_checkpoint(it).await };
        timed("elsewhere", stranger.call(Default::default(), request.clone(), send)).await?;
    }
    drop((near, far));
    client.close().await;
    Ok(())
}
