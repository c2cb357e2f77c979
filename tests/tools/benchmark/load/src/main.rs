//! Usage: `tenure-load CASE BROKER GROUP COUNT ROUNDS`. Prints `sample NAME NANOS` for each measurement.

mod fleet;
mod saves;
mod sets;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use tenure_client::{
    Candidate, Client, Event,
    proto::{ListGroupsRequest, ObserveRequest, leadership_client::LeadershipClient},
};
use tokio::{sync::mpsc, time::sleep};
use tonic::transport::{Channel, Endpoint};

const CONNECTING_AT_ONCE: usize = 64;
/// Lets the previous round's writes finish, so that each starts on an idle broker.
const PAUSE: Duration = Duration::from_millis(10);

struct Load {
    broker: String,
    group: String,
    count: usize,
    rounds: usize,
}

fn sample(name: &str, took: Duration) {
    println!("sample {name} {}", took.as_nanos());
}

async fn timed<T, E>(name: &str, call: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let began = Instant::now();
    call.await.inspect(|_| sample(name, began.elapsed()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: [String; 5] =
        std::env::args().skip(1).collect::<Vec<_>>().try_into().ok().context("give 5 arguments")?;
    let [case, broker, group, count, rounds] = arguments;
    let load = Load { broker, group, count: count.parse()?, rounds: rounds.parse()? };
    match case.as_str() {
        "clients" => load.clients().await,
        "observers" => load.observers().await,
        "fleet" => {
            let (prefix, lease) = load.group.split_once('@').context("give the group as PREFIX@LEASE_MS")?;
            fleet::run(&load.broker, prefix, load.count, load.rounds, Duration::from_millis(lease.parse()?)).await
        }
        "saves" => {
            let (other, zookeeper) = load.group.split_once('@').context("give the group as OTHER_BROKER@ZOOKEEPER")?;
            saves::run(&load.broker, other, zookeeper, load.count, load.rounds).await
        }
        // For these two, BROKER may be a list, and GROUP is the number of shards.
        "set-start" => sets::start(&load.broker, load.group.parse()?, load.count, load.rounds).await,
        "set-double" => sets::double(&load.broker, load.group.parse()?, load.count).await,
        "queue" => load.queue().await,
        "lookups" => load.lookups().await,
        _ => bail!("no case is named {case:?}"),
    }
}

impl Load {
    async fn client(&self) -> Result<Client> {
        let client = Client::builder().brokers(&self.broker).build()?;
        client.ready().await?;
        Ok(client)
    }

    async fn stub(&self) -> Result<LeadershipClient<Channel>> {
        Ok(LeadershipClient::new(Endpoint::new(format!("http://{}", self.broker))?.connect().await?))
    }

    /// Clients that lead a group each until the process is killed. Prints `ready`, and `lost` for each loss.
    async fn clients(&self) -> Result<()> {
        let lead = async |index| {
            let client = self.client().await?;
            let latch = client.latch(format!("{}{index}", self.group));
            latch.wait().await?;
            anyhow::Ok((client, latch))
        };
        let leaders: Vec<_> =
            stream::iter(0..self.count).map(lead).buffer_unordered(CONNECTING_AT_ONCE).try_collect().await?;
        let mut events = stream::select_all(leaders.iter().map(|(_, latch)| latch.events()));
        println!("ready - 0");
        while let Some(event) = events.try_next().await? {
            if matches!(event, Event::Lost { .. }) {
                println!("lost - 0");
            }
        }
        Ok(())
    }

    /// From a resignation until each observer, on a connection of its own, has heard of the successor.
    async fn observers(&self) -> Result<()> {
        let client = self.client().await?;
        let candidate = |round: usize| client.latch(Candidate::new(&self.group).id(round.to_string()));
        let mut leader = candidate(0);
        leader.wait().await?;
        let (heard, mut hearings) = mpsc::unbounded_channel();
        let observe = async |_| {
            let mut states =
                self.stub().await?.observe(ObserveRequest { group: self.group.clone() }).await?.into_inner();
            let (heard, mut known) = (heard.clone(), states.message().await?);
            tokio::spawn(async move {
                while let Ok(state @ Some(_)) = states.message().await {
                    if std::mem::replace(&mut known, state) != known {
                        heard.send(Instant::now()).ok();
                    }
                }
            });
            anyhow::Ok(())
        };
        stream::iter(0..self.count).map(observe).buffer_unordered(CONNECTING_AT_ONCE).try_collect::<()>().await?;
        for round in 1..=self.rounds {
            let successor = candidate(round);
            sleep(PAUSE * 20).await;
            let began = Instant::now();
            std::mem::replace(&mut leader, successor).close().await;
            let mut times = Vec::new();
            while times.len() < self.count {
                hearings.recv_many(&mut times, self.count).await;
            }
            times.into_iter().for_each(|at| sample("observed", at - began));
        }
        Ok(())
    }

    /// Handovers in one group, whose queue is kept at its length.
    async fn queue(&self) -> Result<()> {
        let client = self.client().await?;
        let join = async || {
            let latch = client.latch(&self.group);
            latch.events().recv().await.context("the latch has closed")??;
            anyhow::Ok(latch)
        };
        let mut queue = VecDeque::new();
        // One at a time, so that this order is the queue's.
        for _ in 0..=self.count {
            queue.push_back(join().await?);
        }
        for _ in 0..self.rounds {
            sleep(PAUSE).await;
            drop(queue.pop_front());
            timed("handover", queue[0].wait()).await?;
            queue.push_back(join().await?);
        }
        Ok(())
    }

    /// Lookups and transfers on a group with `count` candidates, all on another broker if `GROUP@BROKER` says so.
    async fn lookups(&self) -> Result<()> {
        let (group, home) = self.group.split_once('@').unwrap_or((&self.group, &self.broker));
        let (asker, mut stub) = (self.client().await?, self.stub().await?);
        // A transfer waits out the leader's stop margin, which is not what this measures.
        let candidates = Client::builder().brokers(home).stop_margin(Duration::ZERO).build()?;
        let latches: Vec<_> = (0..self.count).map(|_| candidates.latch(group)).collect();
        try_join_all(latches.iter().map(async |latch| latch.events().recv().await.transpose())).await?;
        for _ in 0..self.rounds {
            let queue = timed("GetLeader", asker.participants(group)).await?;
            ensure!(queue.len() == self.count, "the queue has {} candidates", queue.len());
            ensure!(timed("CheckToken", asker.check_token(group, queue[0].token)).await?, "the token is not current");
            timed("ListGroups", stub.list_groups(ListGroupsRequest::default())).await?;
            timed("Transfer", asker.transfer(group, None, None)).await?;
            sleep(PAUSE).await;
        }
        candidates.close().await;
        Ok(())
    }
}
