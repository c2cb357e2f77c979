//! The nodes of one group, in order.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, VecDeque},
};

use crate::{
    Invariant,
    names::{Handle, MemberId, Node, Rank, Sequence},
    require,
};

#[derive(Debug, Default)]
pub struct Queue {
    /// The nodes in the order of their sequence numbers. Where an adoption shows two nodes in one place, the newer is
    /// first.
    nodes: VecDeque<Node>,
    /// An index by rank. It stays empty while the order of ranks is that of places, which is the usual case.
    ranks: BTreeSet<(Rank, Sequence)>,
    /// An index by handle. It stays empty while the queue is short enough to search.
    places: BTreeSet<(Handle, Sequence)>,
}

const LONGEST_SEARCH: usize = 32;

fn place(node: &Node) -> Option<(Handle, Sequence)> {
    node.claim().map(|claim| (claim.handle, node.sequence))
}

fn order(node: &Node) -> (Sequence, Reverse<u32>) {
    (node.sequence, Reverse(node.claim().map_or(0, |claim| claim.attempt)))
}

impl Queue {
    pub const EMPTY: Self = Self { nodes: VecDeque::new(), ranks: BTreeSet::new(), places: BTreeSet::new() };

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn insert(&mut self, node: Node) {
        if self.at(node.sequence).any(|known| *known == node) {
            return;
        }
        if self.ranks.is_empty() && node.rank() != (Reverse(0), node.sequence) {
            self.ranks = self.nodes.iter().chain([&node]).map(|node| (node.rank(), node.sequence)).collect();
        } else if !self.ranks.is_empty() {
            self.ranks.insert((node.rank(), node.sequence));
        }
        if !self.places.is_empty() {
            self.places.extend(place(&node));
        } else if self.nodes.len() >= LONGEST_SEARCH && node.claim().is_some() {
            self.places = self.nodes.iter().chain([&node]).filter_map(place).collect();
        }
        // Most queues are short and there may be very many, so they start without spare room.
        if self.nodes.len() < 4 {
            self.nodes.reserve_exact(1);
        }
        let index = self.nodes.partition_point(|known| order(known) < order(&node));
        self.nodes.insert(index, node);
    }

    pub fn remove(&mut self, node: &Node) {
        let Some(offset) = self.at(node.sequence).position(|known| known == node) else { return };
        self.nodes.remove(self.start_of(node.sequence) + offset);
        if !self.at(node.sequence).any(|twin| twin.rank() == node.rank()) {
            self.ranks.remove(&(node.rank(), node.sequence));
        }
        if let Some(gone) = place(node).filter(|(handle, at)| !self.at(*at).any(|twin| twin.is_of(*handle))) {
            self.places.remove(&gone);
        }
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Node> {
        self.nodes.iter()
    }

    /// The nodes that can become the head, in the order of their places. Parked nodes are not among them.
    pub fn in_line(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().take_while(|node| !node.sequence.has_overflowed())
    }

    /// The nodes that are in line or parked, in the order of their ranks.
    pub fn by_rank(&self) -> impl Iterator<Item = &Node> {
        let node =
            |(rank, at): &(Rank, Sequence)| self.at(*at).find(|node| node.rank() == *rank && node.is_in_the_running());
        // A parked node's rank is never its place, so the index is in use if there is one.
        let plain = self.ranks.is_empty().then(|| self.in_line());
        self.ranks.iter().filter_map(node).chain(plain.into_iter().flatten())
    }

    pub fn has_parked(&self) -> bool {
        self.nodes.iter().rev().take_while(|node| node.sequence.has_overflowed()).any(Node::is_parked)
    }

    pub fn at(&self, sequence: Sequence) -> impl Iterator<Item = &Node> {
        self.nodes.range(self.start_of(sequence)..).take_while(move |node| node.sequence == sequence)
    }

    /// A candidacy's newest node.
    pub fn latest_of(&self, handle: Handle) -> Option<&Node> {
        let indexed =
            self.places.range((handle, Sequence(0))..=(handle, Sequence(u32::MAX))).flat_map(|(_, at)| self.at(*at));
        let searched = self.places.is_empty().then(|| self.all()).into_iter().flatten();
        let nodes = indexed.chain(searched).filter(|node| node.is_of(handle));
        nodes.max_by_key(|node| (node.claim().map(|claim| claim.attempt), node.sequence))
    }

    /// A node of the member with this id, if the queue is a roster.
    pub fn member(&self, id: MemberId) -> Option<&Node> {
        let [first, last] = id.handles();
        let indexed =
            self.places.range((first, Sequence(0))..=(last, Sequence(u32::MAX))).flat_map(|(_, at)| self.at(*at));
        let searched = self.places.is_empty().then(|| self.all()).into_iter().flatten();
        indexed.chain(searched).find(|node| node.handle().map(MemberId::from) == Some(id))
    }

    pub fn check(&self) -> Invariant {
        require(self.nodes.iter().is_sorted_by_key(order), "a queue is in the order of its places")?;
        let is_ranked = |node: &Node| self.ranks.is_empty() || self.ranks.contains(&(node.rank(), node.sequence));
        require(self.all().all(is_ranked), "the index by rank has every node")?;
        let is_indexed = |place| self.places.is_empty() || self.places.contains(&place);
        require(self.all().filter_map(place).all(is_indexed), "the index by handle has every node")
    }

    fn start_of(&self, sequence: Sequence) -> usize {
        self.nodes.partition_point(|node| node.sequence < sequence)
    }
}

impl FromIterator<Node> for Queue {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_by_key(order);
        let mut queue = Self::default();
        nodes.into_iter().for_each(|node| queue.insert(node));
        queue
    }
}
