//! How many shards each host and each id leads in all sets together. That decides who gets a set's odd shards.

use std::collections::{HashMap, hash_map::Entry};

use super::roster::Roster;
use crate::names::{GroupName, Home};

#[derive(Default)]
pub struct Homes {
    hosts: HashMap<u16, u32>,
    ids: HashMap<Home, u32>,
    /// What each set has added to the sums.
    counted: HashMap<GroupName, Vec<(Home, u32)>>,
}

impl Homes {
    /// The shards of the home's host, and those of its id.
    pub fn load(&self, home: Home) -> (u32, u32) {
        (self.hosts.get(&home.host).copied().unwrap_or(0), self.ids.get(&home).copied().unwrap_or(0))
    }

    /// Counts the set anew, with a load for each of its members. Slots come and go too often to count.
    pub fn count(&mut self, set: &GroupName, roster: &Roster, loads: &[u32]) {
        self.forget(set);
        let homes = roster.members.iter().map(|member| member.home).zip(loads.iter().copied());
        let counted: Vec<_> = homes.filter(|(_, load)| *load > 0 && !roster.has_slots()).collect();
        for &(home, load) in &counted {
            *self.hosts.entry(home.host).or_default() += load;
            *self.ids.entry(home).or_default() += load;
        }
        if !counted.is_empty() {
            self.counted.insert(set.clone(), counted);
        }
    }

    pub fn forget(&mut self, set: &GroupName) {
        for (home, load) in self.counted.remove(set).into_iter().flatten() {
            subtract(self.hosts.entry(home.host), load);
            subtract(self.ids.entry(home), load);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counted.is_empty() && self.hosts.is_empty() && self.ids.is_empty()
    }
}

fn subtract<K>(sum: Entry<K, u32>, load: u32) {
    match sum {
        Entry::Occupied(sum) if *sum.get() == load => _ = sum.remove(),
        sum => _ = sum.and_modify(|sum| *sum -= load),
    }
}
