//! Decides which of an owner's waiting writes go out next.

use std::{
    collections::{HashSet, VecDeque},
    pin::pin,
};

use tenure_core::store::{Dir, OpId, Step, Write};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

/// An owner has one round in flight at a time, and all owners together this many writes that are not urgent. ZooKeeper
/// works in order, so this bounds how long a probe or a resume waits behind a flood of joins.
pub const WRITES_PER_ROUND: usize = 1000;
/// Keeps the requests of all owners well below the thousand at which a server throttles.
pub const REQUESTS_PER_ROUND: usize = 64;
/// Few enough that a multi stays below the server's 1 MiB with the longest names and values.
pub const WRITES_PER_MULTI: usize = 125;

/// An owner's writes, which outlast its connections.
pub struct Backlog {
    inbox: mpsc::UnboundedReceiver<Write>,
    urgent: VecDeque<Write>,
    others: VecDeque<Write>,
    in_flight: Vec<OpId>,
}

impl Backlog {
    pub fn new(inbox: mpsc::UnboundedReceiver<Write>) -> Self {
        Self { inbox, urgent: VecDeque::new(), others: VecDeque::new(), in_flight: Vec::new() }
    }

    /// The writes of the last round, answered or not.
    pub fn take_in_flight(&mut self) -> Vec<OpId> {
        std::mem::take(&mut self.in_flight)
    }

    /// The next multis, and the part of all owners' `room` that they take.
    pub async fn next_round<'a>(&mut self, room: &'a Semaphore) -> (Vec<Vec<Write>>, Option<SemaphorePermit<'a>>) {
        while let Ok(write) = self.inbox.try_recv() {
            self.add(write);
        }
        if self.urgent.is_empty() && self.others.is_empty() {
            self.receive().await;
        }
        let mut asking = pin!(room.acquire_many(self.others.len().min(WRITES_PER_ROUND) as u32));
        let permit = loop {
            let is_hurried = !self.urgent.is_empty();
            tokio::select! {
                biased;
                permit = &mut asking => break permit.ok(),
                () = async {}, if is_hurried => break None,
                () = self.receive() => {}
            }
        };
        let mut multis = Vec::new();
        take_multis(&mut self.urgent, WRITES_PER_ROUND, &mut multis);
        take_multis(&mut self.others, permit.as_ref().map_or(0, SemaphorePermit::num_permits), &mut multis);
        self.in_flight = multis.iter().flatten().map(|write| write.id).collect();
        (multis, permit)
    }

    /// Waits for a write, and takes all that have come with it.
    async fn receive(&mut self) {
        let mut writes = Vec::new();
        let count = self.inbox.recv_many(&mut writes, usize::MAX).await;
        assert!(count > 0, "the route lasts as long as the owner");
        writes.into_iter().for_each(|write| self.add(write));
    }

    fn add(&mut self, write: Write) {
        if write.is_urgent() { &mut self.urgent } else { &mut self.others }.push_back(write);
    }
}

pub fn appended_dir(write: &Write) -> Option<&Dir> {
    write.steps.iter().find_map(|step| if let Step::Append { path, .. } = step { Some(&path.dir) } else { None })
}

/// Takes at most this many writes off the queue. A multi has one zxid, so it cannot hold two joins of one group.
fn take_multis(queue: &mut VecDeque<Write>, mut most: usize, multis: &mut Vec<Vec<Write>>) {
    while !queue.is_empty() && most > 0 && multis.len() < REQUESTS_PER_ROUND {
        let mut joined = HashSet::new();
        let candidates = queue.iter().take(WRITES_PER_MULTI.min(most));
        let count = candidates.take_while(|write| appended_dir(write).is_none_or(|dir| joined.insert(dir))).count();
        multis.push(queue.drain(..count).collect());
        most -= count;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tenure_core::{names::GroupName, store::Shelf};

    use super::*;

    fn backlog_of_deletes(count: u64) -> (mpsc::UnboundedSender<Write>, Backlog) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (1..=count).for_each(|id| sender.send(Write::new(id, vec![Step::Delete(path())])).unwrap());
        (sender, Backlog::new(inbox))
    }

    fn path() -> tenure_core::store::Path {
        Shelf::Queue.of(&GroupName::new("g").unwrap()).child("node")
    }

    fn ids(multis: Vec<Vec<Write>>) -> Vec<OpId> {
        multis.into_iter().flatten().map(|write| write.id).collect()
    }

    /// G6
    #[test]
    fn an_adoption_passes_while_other_writes_wait_for_room() {
        let room = Semaphore::new(WRITES_PER_ROUND);
        let ((_open, mut flooded), (sender, mut other)) = (backlog_of_deletes(5000), backlog_of_deletes(2));
        let (multis, taken) = flooded.next_round(&room).now_or_never().unwrap();
        assert_eq!(ids(multis).len(), WRITES_PER_ROUND);

        let mut round = Box::pin(other.next_round(&room));
        assert!(round.as_mut().now_or_never().is_none());
        sender.send(Write::new(0, vec![Step::Create { path: path(), data: String::new() }])).unwrap();
        assert_eq!(ids(round.now_or_never().unwrap().0), [0]);

        drop(taken);
        assert_eq!(ids(other.next_round(&room).now_or_never().unwrap().0), [1, 2]);
    }
}
