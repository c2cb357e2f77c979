//! Keeps brokers apart that could not see each other's nodes.
//!
//! A watch silently skips the nodes that its session may not read, and a broker that misses a rival elects a second
//! leader. Each owner's own node has the ACL of all that it creates under the root, and lasts as long. So an owner
//! creates that node, then checks the others', and only then writes: of two that clash, at least one sees the other.

use anyhow::{Context, ensure};
use futures::{StreamExt, future::try_join, stream};
use tracing::warn;
use zookeeper_client::{Acl, AuthId, Client, CreateMode, Error};

use super::{config::Config, layout::Layout};

const IN_FLIGHT: usize = 64;
/// The data of an owner's node if the nodes that it creates are private. Unlike its ACL, operators leave this alone.
const PRIVATE: &[u8] = b"private";

pub struct Owner {
    node: String,
    is_private: bool,
    acls: Vec<Acl>,
}

fn is_for_anyone(acl: &Acl) -> bool {
    *acl.auth_id() == AuthId::anyone()
}

/// All brokers' owners. Fails if one of them is hidden from this session.
pub async fn owners(client: &Client, layout: &Layout) -> anyhow::Result<Vec<Owner>> {
    let dir = layout.sessions();
    let names = client.list_children(&dir).await.with_context(|| format!("cannot read {dir}"))?;
    let read = |name| {
        let node = format!("{dir}/{name}");
        async move { (try_join(client.get_data(&node), client.get_acl(&node)).await, node) }
    };
    let (mut replies, mut owners) = (stream::iter(names).map(read).buffered(IN_FLIGHT), Vec::new());
    while let Some((reply, node)) = replies.next().await {
        match reply {
            Ok(((data, _), (acls, _))) => owners.push(Owner { node, is_private: data == PRIVATE, acls }),
            Err(Error::NoNode) => {}
            Err(error) => return Err(error).context(format!("cannot see the nodes of the broker that owns {node}")),
        }
    }
    Ok(owners)
}

pub fn owner_data(config: &Config) -> &'static [u8] {
    if config.credentials.is_private() { PRIVATE } else { &[] }
}

/// Creates an owner's node, and keeps it only if that owner and all others see each other's nodes. Returns its `czxid`.
pub async fn register(client: &Client, layout: &Layout, config: &Config, node: &str) -> anyhow::Result<i64> {
    let is_private = config.credentials.is_private();
    let (stat, _) = client.create(node, owner_data(config), &config.creation(CreateMode::Ephemeral, false)).await?;
    let checked = check(client, layout, node, is_private).await;
    if checked.is_err() {
        client.delete(node, None).await?;
    }
    checked.map(|()| stat.czxid)
}

async fn check(client: &Client, layout: &Layout, node: &str, is_private: bool) -> anyhow::Result<()> {
    let (own, _) = client.get_acl(node).await?;
    for other in owners(client, layout).await? {
        let shares_identity = own.iter().any(|acl| !is_for_anyone(acl) && other.acls.contains(acl));
        ensure!(
            shares_identity || !(is_private || other.is_private),
            "this broker has no identity in common with the one that owns {}, so one could not see the other's nodes; \
             give all brokers the same credentials, with --zookeeper-acl open until all have them",
            other.node
        );
    }
    Ok(())
}

/// A tree from before the brokers had credentials keeps its ACLs until an operator changes them.
pub async fn warn_if_open(client: &Client, root: &str, config: &Config) -> Result<(), Error> {
    if config.credentials.is_private() && client.get_acl(root).await?.0.iter().any(is_for_anyone) {
        warn!("{root} is open to anyone; in zkCli, with this broker's identity, run: setAcl -R {root} auth::cdrwa");
    }
    Ok(())
}
