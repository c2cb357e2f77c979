//! One client address: its share of each limit, and the queues in which its work waits so that others' need not.

use std::{fmt, net::IpAddr, sync::Arc};

use tenure_core::{Code, Refusal, limits};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::{Counter, Quotas, Resource};

/// How many commands of one address may wait for the engine, in each of its two lanes.
const COMMANDS: usize = 2 * limits::ENTRIES_PER_MESSAGE;
/// Larger messages have a lane of their own, so that they hold up no renewal from the same address.
const FEW_COMMANDS: usize = 16;
/// How many lookups of one address the engine has at once. Each may copy a whole queue.
const LOOKUPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Address {
    Host(IpAddr),
    /// A process on the Unix socket, if it is known.
    Process(Option<i32>),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(address) => address.fmt(f),
            Self::Process(Some(pid)) => write!(f, "pid:{pid}"),
            Self::Process(None) => f.write_str("socket"),
        }
    }
}

/// Lets the scheduler run only one costly step of a kind in each of its rounds.
#[derive(Default)]
pub struct Turns(Mutex<()>);

impl Turns {
    pub async fn wait(&self) {
        let _turn = self.0.lock().await;
        tokio::task::yield_now().await;
    }
}

pub struct Peer {
    quotas: Arc<Quotas>,
    address: Address,
    counters: [Counter; 4],
    /// For handshakes.
    pub greetings: Turns,
    /// For the decoding of large messages.
    pub(super) decodings: Turns,
    few_commands: Arc<Semaphore>,
    many_commands: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
}

async fn acquire(lane: &Arc<Semaphore>, count: usize) -> OwnedSemaphorePermit {
    lane.clone().acquire_many_owned(count as u32).await.expect("a lane is never closed")
}

impl Peer {
    pub(super) fn new(quotas: Arc<Quotas>, address: Address) -> Self {
        let counters = quotas.counters.each_ref().map(|all| Counter::new(all.limit - all.limit / 4));
        let [few_commands, many_commands, lookups] = [COMMANDS, COMMANDS, LOOKUPS].map(|n| Arc::new(Semaphore::new(n)));
        Self {
            quotas,
            address,
            counters,
            greetings: Turns::default(),
            decodings: Turns::default(),
            few_commands,
            many_commands,
            lookups,
        }
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn charge(self: &Arc<Self>, resource: Resource, amount: usize) -> Result<Charge, Refusal> {
        let mut charge = self.no_charge(resource);
        charge.raise_to(amount).map(|()| charge)
    }

    pub(super) fn no_charge(self: &Arc<Self>, resource: Resource) -> Charge {
        Charge { peer: self.clone(), resource, amount: 0 }
    }

    /// Room in the engine's inbox for a session's message.
    pub async fn room_for(&self, commands: usize) -> OwnedSemaphorePermit {
        let lane = if commands <= FEW_COMMANDS { &self.few_commands } else { &self.many_commands };
        acquire(lane, commands.max(1)).await
    }

    pub async fn room_for_lookup(&self) -> OwnedSemaphorePermit {
        acquire(&self.lookups, 1).await
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let mut peers = self.quotas.peers();
        // The address may have come back meanwhile.
        if peers.get(&self.address).is_some_and(|known| known.strong_count() == 0) {
            peers.remove(&self.address);
        }
    }
}

/// An amount of a resource, given back when this is dropped.
pub struct Charge {
    pub(super) peer: Arc<Peer>,
    resource: Resource,
    amount: usize,
}

impl Charge {
    fn counters(&self) -> [&Counter; 2] {
        [&self.peer.counters, &self.peer.quotas.counters].map(|counters| &counters[self.resource as usize])
    }

    pub(super) fn raise_to(&mut self, amount: usize) -> Result<(), Refusal> {
        if amount <= self.amount {
            return Ok(());
        }
        let (more, [own, all]) = (amount - self.amount, self.counters());
        let full = |who, limit| {
            Code::ResourceExhausted.because(format!("{who} may have {limit} {}", self.resource.describe()))
        };
        if !own.take(more) {
            return Err(full("one client address", own.limit));
        }
        if !all.take(more) {
            own.give_back(more);
            return Err(full("this broker", all.limit));
        }
        self.amount += more;
        Ok(())
    }

    pub(super) fn lower_to(&mut self, amount: usize) {
        if amount < self.amount {
            self.counters().iter().for_each(|counter| counter.give_back(self.amount - amount));
            self.amount = amount;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.lower_to(0);
    }
}
