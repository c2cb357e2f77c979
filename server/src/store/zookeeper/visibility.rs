//! Keeps brokers apart that could not see each other's nodes.
//!
//! A watch silently skips the nodes that its session may not read, and a broker that misses a rival elects a second
//! leader. Each owner's own node has the ACL of all that it creates under the root, and lasts as long. So an owner
//! creates that node, then checks the others', and only then writes: of two that clash, at least one sees the other.

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use tracing::warn;
use zookeeper_client::{Acl, AuthId, Client, Error};

use super::{Config, layout::Layout};

const IN_FLIGHT: usize = 64;

fn is_for_anyone(acl: &Acl) -> bool {
    *acl.auth_id() == AuthId::anyone()
}

/// Each owner's node and its ACL. Fails if one of them is hidden from this session.
pub async fn owners(client: &Client, layout: &Layout) -> anyhow::Result<Vec<(String, Vec<Acl>)>> {
    let dir = layout.sessions();
    let names = client.list_children(&dir).await.with_context(|| format!("cannot read {dir}"))?;
    let read = |name| {
        let node = format!("{dir}/{name}");
        async move { (client.get_acl(&node).await, node) }
    };
    let (mut replies, mut owners) = (stream::iter(names).map(read).buffered(IN_FLIGHT), Vec::new());
    while let Some((reply, node)) = replies.next().await {
        match reply {
            Ok((acls, _)) => owners.push((node, acls)),
            Err(Error::NoNode) => {}
            Err(error) => return Err(error).context(format!("cannot see the nodes of the broker that owns {node}")),
        }
    }
    Ok(owners)
}

/// Checks that this owner, whose node exists, and all others see each other's nodes.
pub async fn check(client: &Client, layout: &Layout, node: &str) -> anyhow::Result<()> {
    let (own, _) = client.get_acl(node).await?;
    for (other, acls) in owners(client, layout).await? {
        ensure!(
            own.iter().any(|acl| is_for_anyone(acl) || acls.contains(acl)),
            "the broker that owns {other} has another identity, or none, and could not see this one's nodes; give all \
             brokers the same credentials, with --zookeeper-acl open until all have them"
        );
    }
    Ok(())
}

/// A tree from before the brokers had credentials keeps its ACLs until an operator changes them.
pub async fn warn_if_open(client: &Client, layout: &Layout, config: &Config) -> Result<(), Error> {
    let root = &layout.root;
    if config.credentials.is_private() && client.get_acl(root).await?.0.iter().any(is_for_anyone) {
        warn!("{root} is open to anyone; in zkCli, with this broker's identity, run: setAcl -R {root} auth::cdrwa");
    }
    Ok(())
}
