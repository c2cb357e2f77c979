//! The owners' records: heartbeats, fences, and the clearing of a fenced owner's nodes.

use std::{collections::BTreeMap, time::Duration};

use tenure_core::{
    owner::{Clearance, Event as Answer, Op, OwnerName, Record, Stamp},
    store::Event as Report,
};

use super::StoreEvent;
use crate::{
    brokers::BrokerEvent,
    world::{Event, World},
};

/// Room for the horizons of one generation, in seconds.
const HORIZONS: u64 = 64;

#[derive(Clone, Default)]
pub struct Owners {
    /// Each record, with its generation.
    records: BTreeMap<OwnerName, (Record, usize)>,
    last_stamp: Stamp,
}

/// Whose a node is in the tree.
pub fn node_owner(generation: usize, horizon: Option<Duration>) -> u64 {
    generation as u64 * HORIZONS + horizon.unwrap_or_default().as_secs()
}

impl Owners {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// The generation's record, unless it has been fenced.
    pub fn unfenced(&mut self, generation: usize) -> Option<&mut Record> {
        self.records.values_mut().find(|(record, of)| *of == generation && !record.is_fenced).map(|(record, _)| record)
    }

    fn next_stamp(&mut self) -> Stamp {
        self.last_stamp += 1;
        self.last_stamp
    }
}

impl World<'_> {
    pub(super) fn register_owner(&mut self, broker: usize, generation: usize) {
        let (name, owners, horizons) = (self.dice.between(0, u64::MAX), &mut self.ensemble.owners, self.plan.horizons);
        let stamp = owners.next_stamp();
        let record = Record { name, horizon: horizons.base, registered: stamp, stamp, is_fenced: false };
        owners.records.insert(name, (record, generation));
        self.report(broker, Report::Owner(Answer::Registered(horizons)));
    }

    /// The tree's owners that belong to this generation, each with the horizon of its nodes, shortest first.
    pub(super) fn owners_of(&self, generation: usize) -> Vec<(u64, Duration)> {
        let owners = self.ensemble.tree.owners().into_iter().filter(|owner| owner / HORIZONS == generation as u64);
        owners.map(|owner| (owner, Duration::from_secs(owner % HORIZONS).max(self.plan.horizons.base))).collect()
    }

    pub(super) fn owner_op(&mut self, broker: usize, generation: usize, op: Op) {
        if !self.ensemble.generations[generation].is_alive() {
            return;
        }
        let owners = &mut self.ensemble.owners;
        let answer = match op {
            Op::Beat(sent) => {
                let stamp = owners.next_stamp();
                owners.unfenced(generation).map(|record| record.stamp = stamp).map(|()| Answer::Beaten { sent, stamp })
            }
            Op::Read { all } => {
                let mut ring: Vec<_> = owners.records.values().collect();
                let own = ring.iter().position(|(_, of)| *of == generation);
                ring.rotate_left(own.unwrap_or_default());
                let others = ring.into_iter().filter(|(_, of)| *of != generation).map(|(record, _)| *record);
                Some(Answer::Read(others.take(if all { usize::MAX } else { 1 }).collect()))
            }
            Op::Prepare(_) => unreachable!("it takes effect when it is submitted"),
            Op::Clear { name, stamp, up_to } => match owners.records.get_mut(&name) {
                Some((record, _)) if record.stamp != stamp => Some(Answer::Cleared(name, Clearance::Failed)),
                Some((record, _)) if !record.is_fenced => {
                    record.is_fenced = true;
                    self.count("owners fenced");
                    return self.send(Event::Store(StoreEvent::Owner { broker, generation, op }));
                }
                Some(&mut (_, of)) => Some(Answer::Cleared(name, self.clear(name, of, up_to))),
                None => Some(Answer::Cleared(name, Clearance::Done)),
            },
        };
        self.send(Event::Broker(broker, BrokerEvent::Owner { generation, answer }));
    }

    fn clear(&mut self, name: OwnerName, generation: usize, up_to: Duration) -> Clearance {
        if self.mishap() {
            return Clearance::Failed;
        }
        for (owner, horizon) in self.owners_of(generation) {
            if horizon > up_to {
                self.count("longer horizons waited for");
                return Clearance::Until(horizon);
            }
            self.count("owners' nodes cleared");
            self.expire_owner(owner);
        }
        self.ensemble.owners.records.remove(&name);
        Clearance::Done
    }

    /// Without an answer, the broker learns that it has been fenced.
    pub fn answer_owner_op(&mut self, broker: usize, generation: usize, answer: Option<Answer>) {
        match answer {
            _ if self.brokers[broker].link.generation != generation => {}
            Some(answer) => self.report(broker, Report::Owner(answer)),
            // A broker whose store has forgotten it starts anew only with its next view.
            None if self.ensemble.generations[generation].is_alive() => {
                self.count("fenced brokers back");
                self.give_up_sessions(broker);
            }
            None => {}
        }
    }
}
