//! A large set, whose members each have a client of their own.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tenure_client::{Client, Spread};
use tokio::time::sleep;

use crate::{CONNECTING_AT_ONCE, sample};

/// Lets the brokers finish what the last step has left them, such as its history.
const REST: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);

/// What the members lead, by their own account.
struct Board {
    shares: Vec<usize>,
    /// When each shard's last task returned, unless another has begun since.
    stopped_at: Vec<Option<Instant>>,
    /// For how long each shard was unowned before a term began.
    gaps: Vec<Duration>,
    last_start: Instant,
}

struct Fleet {
    clients: Vec<Client>,
    /// The members are the first so many clients.
    members: Vec<Spread>,
    shards: usize,
    board: Arc<Mutex<Board>>,
}

impl Fleet {
    /// Connects the clients, to the `brokers` in turn.
    async fn connect(brokers: &str, shards: usize, clients: usize) -> Result<Self> {
        let connect = async |(index, broker): (usize, &str)| {
            let client = Client::builder().brokers(broker).id(format!("host-{index}")).build()?;
            client.ready().await?;
            anyhow::Ok(client)
        };
        let (shares, stopped_at) = (vec![0; clients], vec![None; shards]);
        let places = stream::iter((0..clients).zip(brokers.split(',').cycle()));
        Ok(Self {
            clients: places.map(connect).buffered(CONNECTING_AT_ONCE).try_collect().await?,
            members: Vec::new(),
            shards,
            board: Arc::new(Mutex::new(Board { shares, stopped_at, gaps: Vec::new(), last_start: Instant::now() })),
        })
    }

    fn join(&mut self) -> Result<()> {
        let (index, board) = (self.members.len(), self.board.clone());
        self.members.push(self.clients[index].spread("set", self.shards as u32, move |shard, term| {
            let board = board.clone();
            async move {
                board.lock().unwrap().begin(index, shard as usize);
                term.stopped().await;
                let mut board = board.lock().unwrap();
                board.shares[index] -= 1;
                board.stopped_at[shard as usize] = Some(Instant::now());
                Ok::<_, Infallible>(())
            }
        })?);
        Ok(())
    }

    /// Brings the fleet to this size at once. Returns how long it took from then until all shards were led in even
    /// shares, and the gaps of the shards that have moved.
    async fn resize(&mut self, size: usize) -> Result<(Duration, Vec<Duration>)> {
        sleep(REST).await;
        self.members.truncate(size);
        while self.members.len() < size {
            self.join()?;
        }
        let began = Instant::now();
        loop {
            sleep(Duration::from_millis(2)).await;
            let mut board = self.board.lock().unwrap();
            let (shares, took) = (&board.shares[..size], board.last_start.saturating_duration_since(began));
            let is_even = shares.iter().all(|share| (self.shards / size..=self.shards.div_ceil(size)).contains(share));
            if is_even && shares.iter().sum::<usize>() == self.shards {
                return Ok((took, std::mem::take(&mut board.gaps)));
            }
            ensure!(began.elapsed() < PATIENCE, "the shares of {size} members have not become even");
        }
    }
}

impl Board {
    fn begin(&mut self, member: usize, shard: usize) {
        self.shares[member] += 1;
        self.last_start = Instant::now();
        self.gaps.extend(self.stopped_at[shard].take().map(|stopped| self.last_start - stopped));
    }
}

/// All members join at once. Then one more joins and leaves, `rounds` times.
pub async fn start(brokers: &str, shards: usize, members: usize, rounds: usize) -> Result<()> {
    let mut fleet = Fleet::connect(brokers, shards, members + 1).await?;
    let (took, gaps) = fleet.resize(members).await?;
    sample("start", took);
    gaps.into_iter().for_each(|gap| sample("unowned", gap));
    for _ in 0..rounds {
        sample("join", fleet.resize(members + 1).await?.0);
        sample("leave", fleet.resize(members).await?.0);
    }
    Ok(())
}

/// As many members again join a settled set at once. It then prints `ready`, and keeps them until it is killed.
pub async fn double(brokers: &str, shards: usize, members: usize) -> Result<()> {
    let mut fleet = Fleet::connect(brokers, shards, 2 * members).await?;
    fleet.resize(members).await?;
    fleet.resize(2 * members).await?.1.into_iter().for_each(|gap| sample("unowned", gap));
    println!("ready - 0");
    std::future::pending().await
}
