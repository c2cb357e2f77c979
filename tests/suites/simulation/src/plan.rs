//! What a seed's run is made of. Each leaves out some features and faults, so that the rest meet more often.

use std::time::Duration;

use tenure_core::{limits::MOST_IN_THE_WAY, names::GroupName, owner::Horizons};

use crate::{
    agenda::{MILLI, Nanos, SECOND},
    dice::Dice,
    faults::Fault,
    workload::Action,
};

/// The longest lease.
pub const LEASE: Nanos = 5 * SECOND;
pub const STORE_SESSION: Nanos = 2 * LEASE;
/// How often a broker proves its store session.
pub const TICK: Nanos = LEASE / 2;
/// The longest handover while nothing is wrong.
pub const PROMPT: Nanos = SECOND;
pub const STOP_GRACE: Nanos = 2 * SECOND;
pub const SHARE: &str = "/shared";
pub const SET: &str = "set";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    /// Any faults, and meanwhile any message may be slow and any write may fail.
    Storm,
    /// Single faults in a healthy system, so that whoever they do not touch keeps all guarantees.
    Incidents,
    /// Brokers die, freeze or leave, one at a time, or the store is away for as long as is tolerated (G6).
    BrokerLoss,
    /// Brokers die together with their clients, several at once too (G5).
    HostLoss,
    /// One broker that restarts, with nothing but what its data directory keeps.
    Embedded,
    /// The store is wiped or restored, and someone lives to tell.
    Forgetful,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Ranked,
    Shared,
    Shard,
    Roster,
}

#[derive(Debug)]
pub struct Group {
    pub name: GroupName,
    pub kind: Kind,
}

#[derive(Debug)]
pub struct Plan {
    pub scenario: Scenario,
    pub brokers: usize,
    pub clients: usize,
    /// The roster, if any, is last.
    pub groups: Vec<Group>,
    /// How many shards or slots the set has, if there is one. No member gives a higher count.
    pub shards: u32,
    pub has_slots: bool,
    pub counts_differ: bool,
    pub actions: Vec<Action>,
    pub faults: Vec<Fault>,
    /// One move in so many is a fault.
    pub fault_odds: u32,
    /// While it is stormy, one message in so many is slow or fails.
    pub mishap_odds: u32,
    /// The store outage that the brokers tolerate.
    pub outage: Nanos,
    pub horizons: Horizons,
    /// ZooKeeper removes the nodes of a session that has expired. On PostgreSQL only a fence removes them.
    pub sessions_expire: bool,
    pub tells_czxid: bool,
    /// A batch so small that the few entries of a run fill it, in place of the broker's own.
    pub batch: Option<u32>,
    /// So low, in most runs, that even their short queues park.
    pub most_in_the_way: usize,
    /// Few runs keep history, since no election depends on it and its audit takes long.
    pub keeps_history: bool,
    /// No move is made after this.
    pub busy_until: Nanos,
}

impl Plan {
    pub fn new(dice: &mut Dice) -> Self {
        use Scenario::*;
        let scenario =
            dice.pick(&[Storm, Storm, Storm, Storm, Incidents, Incidents, BrokerLoss, HostLoss, Embedded, Forgetful]);
        let group = |name: &str, kind| Group { name: GroupName::new(name).expect("the name is valid"), kind };
        let mut groups = Vec::new();
        for index in 0..dice.pick(&[1, 1, 2]) {
            groups.push(match dice.pick(&[Kind::Plain, Kind::Plain, Kind::Ranked, Kind::Ranked, Kind::Shared]) {
                Kind::Shared if scenario != Embedded => group(&format!("{SHARE}/g{index}"), Kind::Shared),
                Kind::Ranked => group(&format!("ranked{index}"), Kind::Ranked),
                _ => group(&format!("plain{index}"), Kind::Plain),
            });
        }
        let shards = if dice.one_in(6) { dice.pick(&[1, 2, 3, 4, 5, 7]) } else { 0 };
        let has_slots = shards <= 3 && !dice.one_in(3);
        groups.extend((0..shards).map(|shard| group(&format!("{SET}/{shard}"), Kind::Shard)));
        groups.extend((shards > 0).then(|| group(SET, Kind::Roster)));
        let mut faults = Fault::of(scenario).to_vec();
        let certain = dice.pick(&faults);
        faults.retain(|fault| *fault == certain || dice.one_in(2));
        let outage = dice.pick(&[2 * SECOND, 3 * SECOND, LEASE, LEASE]);
        let mut horizons = Horizons::for_outage(Duration::from_nanos(outage));
        // At the real pace, heartbeats would be most of a run's steps.
        if scenario != HostLoss && !dice.one_in(16) {
            horizons.period = Duration::from_nanos(800 * MILLI);
        }
        let needs_zookeeper = groups.iter().any(|group| group.kind == Kind::Shared);
        Self {
            scenario,
            outage,
            horizons,
            brokers: if scenario == Embedded {
                1
            } else {
                dice.pick(if scenario == HostLoss { &[2, 3, 4] } else { &[2, 2, 3] })
            },
            clients: dice.pick(&[2, 3, 3, 4]),
            groups,
            shards,
            has_slots,
            counts_differ: dice.one_in(3),
            actions: Action::all()
                .filter(|action| scenario != Forgetful || *action != Action::ReplaceClient)
                .filter(|action| *action == Action::Join || !dice.one_in(3))
                .collect(),
            faults,
            fault_odds: dice.pick(&[2, 3, 6]),
            mishap_odds: dice.pick(&[4, 10, 40]),
            batch: dice.pick(&[None, None, Some(1), Some(3)]),
            most_in_the_way: dice.pick(&[0, 0, 1, MOST_IN_THE_WAY]),
            keeps_history: dice.between(0, 7) == 0,
            tells_czxid: !dice.one_in(3),
            busy_until: dice.between(LEASE, 3 * LEASE),
            sessions_expire: needs_zookeeper || !dice.one_in(3),
        }
    }
}
