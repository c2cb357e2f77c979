//! What `tenure_core::owner` promises. Only a store that several brokers share has owners.

use std::time::Duration;

use tenure_core::{
    Time,
    names::GroupName,
    owner::{self, Clearance, Horizons, Op, Record, Stamp},
    store::{Event, Outcome, Path, Reading, Shelf},
};

use crate::{
    DONE, create, delete, note, queue,
    subject::{Home, Subject},
};

macro_rules! on_shared_stores {
    ($($case:ident,)*) => {
        $(mod $case {
            #[tokio::test]
            async fn zookeeper() {
                super::$case(super::Home::zookeeper).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(super::Home::postgres).await;
            }
        })*
    };
}

on_shared_stores! {
    stamps_rise_across_brokers_and_records_come_in_the_order_of_the_ring,
    a_heartbeat_defeats_a_fence_for_an_older_stamp,
    a_fenced_owner_can_neither_create_nor_beat_nor_add_a_session,
    each_node_is_cleared_at_its_own_horizon,
    a_clearance_takes_all_that_is_not_adopted_meanwhile,
}

const LONG: Duration = Duration::from_secs(31);

fn base() -> Duration {
    Horizons::for_outage(owner::DEFAULT_OUTAGE).base
}

async fn registered(home: &Home) -> Subject {
    let mut store = home.start().await;
    store.find(|event| matches!(event, Event::Owner(owner::Event::Registered(_))).then_some(())).await;
    store
}

impl Subject {
    async fn beat(&mut self) -> Stamp {
        self.ask_owner(Op::Beat(Time::ZERO), |event| match event {
            owner::Event::Beaten { stamp, .. } => Some(*stamp),
            _ => None,
        })
        .await
    }

    async fn records(&mut self, all: bool) -> Vec<Record> {
        self.ask_owner(Op::Read { all }, |it| if let owner::Event::Read(all) = it { Some(all.clone()) } else { None })
            .await
    }

    async fn clear(&mut self, Record { name, stamp, .. }: Record, up_to: Duration) -> Clearance {
        self.ask_owner(Op::Clear { name, stamp, up_to }, |event| match event {
            owner::Event::Cleared(cleared, clearance) if *cleared == name => Some(*clearance),
            _ => None,
        })
        .await
    }

    async fn has(&mut self, paths: &[Path]) -> Vec<bool> {
        self.read(paths).await.iter().map(|reading| *reading != Reading::Gone).collect()
    }

    async fn lost(&mut self) {
        self.find(|event| (*event == Event::Lost).then_some(())).await;
    }
}

async fn stamps_rise_across_brokers_and_records_come_in_the_order_of_the_ring(new_home: fn() -> Home) {
    let home = new_home();
    let mut stores = vec![registered(&home).await];
    assert_eq!(stores[0].records(false).await, []);
    for _ in 0..3 {
        stores.push(registered(&home).await);
    }
    let mut stamps = Vec::new();
    for store in &mut stores {
        stamps.push(store.beat().await);
    }
    assert!(stamps.is_sorted_by(|a, b| a < b), "{stamps:?}");
    let own = stores[1].records(true).await.into_iter().find(|record| record.stamp == stamps[0]).unwrap();
    assert!(own.registered < own.stamp && own.horizon == base() && !own.is_fenced);
    assert_eq!(stores[0].records(false).await.len(), 1);
    let ring = stores[0].records(true).await;
    assert_eq!(ring.len(), 3);
    assert!(ring.is_sorted_by_key(|record| record.name.wrapping_sub(own.name)));
    assert_eq!(stores[0].records(false).await, ring[..1]);
    assert_eq!(stores[0].clear(ring[0], base()).await, Clearance::Done);
    assert_eq!(stores[0].records(false).await[0].name, ring[1].name);
}

/// G1
async fn a_heartbeat_defeats_a_fence_for_an_older_stamp(new_home: fn() -> Home) {
    let (home, node) = (new_home(), [queue("g").child("node")]);
    let (mut alive, mut other) = (registered(&home).await, registered(&home).await);
    assert_eq!(alive.write([create(&node[0], "")]).await, DONE);
    let outdated = other.records(false).await[0];
    alive.beat().await;
    assert_eq!(other.clear(outdated, LONG).await, Clearance::Failed);
    alive.beat().await;
    // Nor does the older stamp count once the owner has been fenced, since the nodes' horizons run from the last one.
    let latest = other.records(false).await[0];
    assert_eq!(other.clear(latest, Duration::ZERO).await, Clearance::Until(base()));
    assert_eq!(other.clear(outdated, LONG).await, Clearance::Failed);
    assert_eq!(other.has(&node).await, [true]);
}

/// G1
async fn a_fenced_owner_can_neither_create_nor_beat_nor_add_a_session(new_home: fn() -> Home) {
    for late in [None, Some(Op::Beat(Time::ZERO)), Some(Op::Prepare(LONG))] {
        let (home, node) = (new_home(), [queue("g").child("late")]);
        // On PostgreSQL, a longer horizon needs nothing from the server.
        if matches!((&home, late), (Home::Schema(_), Some(Op::Prepare(_)))) {
            continue;
        }
        let (mut fenced, mut other) = (registered(&home).await, registered(&home).await);
        let record = other.records(false).await[0];
        assert_eq!(other.clear(record, Duration::ZERO).await, Clearance::Until(base()));
        assert_eq!(other.records(false).await, [Record { is_fenced: true, ..record }]);
        match late {
            Some(op) => fenced.tell_owner(op),
            None => assert_eq!(fenced.write([create(&node[0], "")]).await, Outcome::Unsure),
        }
        fenced.lost().await;
        assert_eq!(other.has(&node).await, [false]);
        assert_eq!(fenced.write([create(&node[0], "")]).await, DONE);
        assert_eq!(other.clear(record, LONG).await, Clearance::Done);
        assert_eq!(other.has(&node).await, [true], "the new record's node has gone with the old record");
    }
}

/// G1, G5
async fn each_node_is_cleared_at_its_own_horizon(new_home: fn() -> Home) {
    let home = new_home();
    let (mut dead, mut other) = (registered(&home).await, registered(&home).await);
    let shared = Shelf::Queue.of(&GroupName::new("/shared/latch").unwrap());
    let paths =
        |name: &str| [queue("g").child(name), note("g", name), shared.clone().child(name), note("/shared/latch", name)];
    let creates = |name| Vec::from(paths(name).map(|path| create(&path, "")));
    let is_proof = |event: &owner::Event| matches!(event, owner::Event::Proof { horizon: LONG, .. }).then_some(());
    dead.ask_owner(Op::Prepare(LONG), is_proof).await;
    assert_eq!(dead.write_with(Some(LONG), [creates("long")]).await, [DONE]);
    assert_eq!([dead.write(creates("short")).await, other.write(creates("other")).await], [DONE; 2]);
    drop(dead);

    let (record, all) = (other.records(false).await[0], ["short", "long", "other"].map(paths).concat());
    for up_to in [base(), LONG - Duration::from_millis(1)] {
        assert_eq!(other.clear(record, up_to).await, Clearance::Until(LONG));
        assert_eq!(other.has(&all).await, [[false; 4], [true; 4], [true; 4]].concat());
    }
    assert_eq!([other.clear(record, LONG).await, other.clear(record, LONG).await], [Clearance::Done; 2]);
    assert_eq!(other.has(&all).await, [[false; 4], [false; 4], [true; 4]].concat());
    assert_eq!(other.records(true).await, []);
}

/// G5, G6
async fn a_clearance_takes_all_that_is_not_adopted_meanwhile(new_home: fn() -> Home) {
    let home = new_home();
    let (mut dead, mut other) = (registered(&home).await, registered(&home).await);
    let nodes = |name: &str| {
        Vec::from_iter((0..1200).map(|index| queue(&format!("g{}", index % 600)).child(format!("{name}{index}"))))
    };
    let (old, new) = (nodes("old"), nodes("new"));
    assert_eq!(dead.write_all(old.iter().map(|path| vec![create(path, "")])).await, vec![DONE; old.len()]);
    drop(dead);
    let Record { name, stamp, .. } = other.records(false).await[0];
    other.tell_owner(Op::Clear { name, stamp, up_to: base() });
    let mut adopted = Vec::new();
    for (old, new) in old.iter().zip(&new).step_by(12) {
        if other.write([create(new, ""), delete(old)]).await == DONE {
            adopted.push(new.clone());
        }
    }
    let clearance = other.find(|it| if let Event::Owner(owner::Event::Cleared(_, it)) = it { Some(*it) } else { None });
    assert_eq!(clearance.await, Clearance::Done);
    assert!(!other.has(&old).await.contains(&true));
    assert!(!other.has(&adopted).await.contains(&false));
}
