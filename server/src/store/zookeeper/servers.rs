//! Knows which of the listed servers hold this broker's store, and chooses one.
//!
//! A server that lacks what the broker has seen either belongs to another ensemble, or shows that the store has lost
//! data. It is the latter only if that server once held the store, and no server that answers still does.

use anyhow::{Context as _, anyhow};
use futures::future::join_all;
use rand::seq::SliceRandom;
use tracing::error;
use zookeeper_client::{Client, CreateMode, Error};

use super::{
    config::Config,
    connect::Connection,
    context::Context,
    deadline::in_time,
    diagnosis,
    directory::{Directory, Server, in_order_of_trial},
    layout::{Layout, lineage},
    proof,
    scouts::Trials,
    timing::Timing,
    visibility,
};

#[derive(Debug, thiserror::Error)]
#[error("{0} and {1} are not one ZooKeeper ensemble; list the servers of only one in --zookeeper")]
pub struct NotOneEnsemble(Server, Server);

pub struct Found {
    pub server: Server,
    pub connection: Connection,
    /// What the store has lost, if anything.
    pub gap: Option<String>,
}

/// Connects to each server that answers, and makes sure that they are one ensemble. Returns at least one.
pub async fn survey(
    config: &Config,
    directory: &Directory,
    layout: &Layout,
) -> anyhow::Result<Vec<(Server, Connection)>> {
    directory.resolve().await;
    let timing = Timing::assumed(config);
    let connect =
        |server| async move { (config.dial(&server, timing.session(), timing.patience(), None).await, server) };
    let (mut reached, mut fault) = (Vec::new(), Error::NoHosts);
    for (outcome, server) in join_all(directory.servers().into_iter().map(connect)).await {
        match outcome {
            Ok(connection) => reached.push((server, connection)),
            Err(Error::NoHosts) => {}
            Err(error) => fault = error,
        }
    }
    reached.shuffle(&mut rand::rng());
    let Some((first, connection)) = reached.pop() else {
        return Err(diagnosis::unreachable(config, directory, fault).await);
    };
    let mut members = Vec::new();
    if !reached.is_empty() {
        let client = &connection.client;
        let marker = &in_time(client, "a write", mark(client, config, layout)).await?;
        let sightings = join_all(reached.iter().map(|(_, other)| sees(&other.client, marker))).await;
        // This also shows that the marker was there all along.
        in_time(client, "a write", client.delete(marker, None)).await?;
        for ((server, other), sighting) in reached.into_iter().zip(sightings) {
            match sighting {
                Ok(true) => members.push((server, other)),
                Ok(false) => return Err(NotOneEnsemble(first, server).into()),
                Err(_) => {}
            }
        }
    }
    members.push((first, connection));
    Ok(members)
}

/// Creates an ephemeral node, and no parent for it: a broker that is refused must leave nothing behind.
async fn mark(client: &Client, config: &Config, layout: &Layout) -> anyhow::Result<String> {
    let (name, options) =
        (format!("tenure-{:016x}", rand::random::<u64>()), config.creation(CreateMode::Ephemeral, false));
    for dir in lineage(&layout.sessions()) {
        let marker = format!("{}/{name}", dir.trim_end_matches('/'));
        match client.create(&marker, visibility::owner_data(config), &options).await {
            Err(Error::NoNode) => {}
            made => return made.map(|_| marker).with_context(|| format!("cannot create a node in {dir}")),
        }
    }
    Err(Error::NoNode.into())
}

async fn sees(client: &Client, marker: &str) -> Result<bool, Error> {
    proof::catch_up(client, marker).await?;
    Ok(in_time(client, "a read", client.check_stat(marker)).await?.is_some())
}

/// Connects to a server that holds all that this broker has seen, or failing that to one that has lost some of it.
pub async fn find(context: &Context) -> anyhow::Result<Found> {
    let Context { config, directory, members, history, .. } = context;
    directory.refresh();
    let listed = directory.servers();
    // An empty history would vouch for any server, also one that the survey has not reached.
    let can_be_judged = |server: &&Server| !history.is_empty() || members.contains(server);
    let servers = in_order_of_trial(listed.iter().filter(can_be_judged).cloned().collect());
    let (mut lacking, mut fault) = (Vec::new(), None);
    let mut trials = Trials::new(context, servers);
    while let Some((server, connected)) = trials.next(context.timing().session(), None).await {
        match examine(context, server, connected).await {
            Ok(found) if found.gap.is_none() => {
                lacking.iter().for_each(|stranger| shun(context, stranger));
                members.insert(&found.server, &listed);
                return Ok(found);
            }
            Ok(found) => lacking.push(found),
            Err(error) if error.downcast_ref() == Some(&Error::NoHosts) => {}
            Err(error) => fault = Some(error),
        }
    }
    if let Some(index) = lacking.iter().position(|found| members.has_held_store(&found.server, &listed)) {
        members.replace([lacking[index].server.clone()]);
        return Ok(lacking.swap_remove(index));
    }
    Err(match (lacking.first(), fault) {
        (Some(stranger), _) => anyhow!(describe(stranger)),
        (None, Some(fault)) => fault,
        (None, None) => diagnosis::unreachable(config, directory, Error::NoHosts).await,
    })
}

/// Looks at the servers that are not known to hold the store, while another does.
pub async fn check_others(context: &Context) {
    context.directory.refresh();
    let listed = context.directory.servers();
    let others = listed.iter().filter(|server| !context.members.contains(server)).cloned();
    let look_at = |server| async move {
        let connected = context.connect(&server, context.timing().session(), None).await;
        examine(context, server, connected).await
    };
    for found in join_all(others.map(look_at)).await.into_iter().flatten() {
        match found.gap {
            Some(_) => shun(context, &found),
            None => context.members.insert(&found.server, &listed),
        }
    }
}

async fn examine(context: &Context, server: Server, connected: Result<Connection, Error>) -> anyhow::Result<Found> {
    let connection = connected.context("cannot connect")?;
    let gap = context.history.find_gap(&connection.client, &context.layout).await?;
    Ok(Found { server, connection, gap })
}

fn shun(context: &Context, stranger: &Found) {
    context.members.remove(&stranger.server);
    error!("{}", describe(stranger));
}

fn describe(Found { server, gap, .. }: &Found) -> String {
    format!(
        "{server} and the servers that this broker has used are not one ZooKeeper ensemble ({}), so it stays away from \
         {server}; list the servers of only one in --zookeeper, and restart the broker",
        gap.as_deref().unwrap_or_default()
    )
}
