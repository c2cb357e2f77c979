//! What `tenure_core::store` promises, checked on the embedded store, a real ZooKeeper and a real PostgreSQL.

mod bad_disk;
mod owners;
mod postgres;
mod subject;
mod zookeeper;

use std::time::Duration;

use tenure_core::{
    Time,
    cluster::{Amendment, HIGHEST_OFFSET, Wait},
    limits,
    names::GroupName,
    store::{Appended, Dir, Event, Outcome, Path, Reading, Shelf, Step},
};

use self::subject::Home;

macro_rules! on_every_store {
    ($($case:ident,)*) => {
        $(mod $case {
            #[tokio::test]
            async fn embedded() {
                super::$case(super::Home::embedded()).await;
            }

            #[tokio::test]
            async fn zookeeper() {
                super::$case(super::Home::zookeeper()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$case(super::Home::postgres()).await;
            }
        })*
    };
}

// This module uses the macro, so it must come after it.
mod entries;

on_every_store! {
    a_new_store_is_empty_and_proved,
    appends_keep_their_order_and_get_rising_tokens,
    changes_are_reported_in_order_and_ahead_of_a_sync,
    a_write_happens_whole_or_not_at_all,
    a_bad_write_spares_its_neighbours_and_each_is_answered_once,
    a_node_is_replaced_in_its_place,
    reads_answer_each_path_in_order,
    the_longest_names_and_values_fit_in_bulk,
    only_an_empty_directory_restarts_its_sequence,
    identity_and_rising_tokens_outlast_a_crash,
    a_raised_offset_never_falls_and_bars_the_old_one,
    raising_tokens_makes_a_store_only_when_asked,
    an_amendment_lifts_later_tokens_for_good,
    an_amendment_replaces_only_the_wait_that_it_names,
    each_cover_is_answered,
}

const DONE: Outcome = Outcome::Done(None);

fn queue(group: &str) -> Dir {
    Shelf::Queue.of(&GroupName::new(group).unwrap())
}

fn note(group: &str, name: &str) -> Path {
    Shelf::Notes.of(&GroupName::new(group).unwrap()).child(name)
}

fn create(path: &Path, data: &str) -> Step {
    Step::Create { path: path.clone(), data: data.into() }
}

fn delete(path: &Path) -> Step {
    Step::Delete(path.clone())
}

fn append(group: &str, token_offset: u64) -> Step {
    Step::Append { path: queue(group).child("n-"), data: "id".into(), token_offset }
}

fn appended(outcome: &Outcome) -> Appended {
    let Outcome::Done(Some(node)) = outcome else { panic!("nothing was appended: {outcome:?}") };
    *node
}

fn path_of(group: &str, node: Appended) -> Path {
    queue(group).child(format!("n-{}", node.sequence))
}

fn lift(tokens_above: u64) -> Amendment {
    Amendment { tokens_above, wait: None }
}

fn data(reading: &Reading) -> Option<&str> {
    if let Reading::Found { data, .. } = reading { Some(data) } else { None }
}

async fn a_new_store_is_empty_and_proved(home: Home) {
    let mut store = home.start().await;
    let record = store.first_record();
    assert_eq!((record.token_offset, record.wait.length), (0, limits::DEFAULT_LEASE));
    assert!(record.created > 0);
    let max_lease =
        store.find(|event| if let Event::Ready { max_lease } = event { Some(*max_lease) } else { None }).await;
    assert!(max_lease >= limits::DEFAULT_LEASE);
    store.find(|event| matches!(event, Event::Proof(until) if *until > Time::ZERO).then_some(())).await;
    assert_eq!(store.changes(true).await, []);
}

/// G2, G4
async fn appends_keep_their_order_and_get_rising_tokens(home: Home) {
    let mut store = home.start().await;
    let outcomes = store.write_all(vec![vec![append("g", 0)]; 200]).await;
    let nodes: Vec<_> = outcomes.iter().map(appended).collect();
    assert!(nodes.is_sorted_by(|a, b| a.sequence < b.sequence && a.czxid < b.czxid), "{nodes:?}");
    let readings = store.read(nodes.iter().map(|node| path_of("g", *node)).collect::<Vec<_>>()).await;
    let found = |node: &Appended| Reading::Found { data: "id".into(), czxid: node.czxid.unwrap() };
    assert_eq!(readings, nodes.iter().map(found).collect::<Vec<_>>());
}

/// G7
async fn changes_are_reported_in_order_and_ahead_of_a_sync(home: Home) {
    let mut store = home.start().await;
    let mut expected = Vec::new();
    for (group, quorum) in [("eu/billing", true), ("日本 %2F..", false)] {
        let (node, value) = (queue(group).child("node"), note(group, "value"));
        let writes = [vec![create(&value, ""), create(&node, "")], vec![delete(&node)], vec![delete(&value)]];
        assert_eq!(store.write_all(writes).await, [DONE; 3]);
        expected.extend([value.clone(), node.clone()].map(Event::Created));
        expected.extend([node, value].map(Event::Deleted));
        assert_eq!(store.changes(quorum).await, expected);
    }
}

/// G1: of two brokers that adopt one node, one fails and leaves nothing.
async fn a_write_happens_whole_or_not_at_all(home: Home) {
    let mut store = home.start().await;
    let [there, missing, new] = ["there", "missing", "new"].map(|name| queue("g").child(name));
    assert_eq!(store.write([create(&there, "")]).await, DONE);
    assert_eq!(store.write([create(&new, ""), delete(&missing)]).await, Outcome::Unsure);
    assert_eq!(store.write([append("g", 0), create(&there, "")]).await, Outcome::Unsure);
    assert_eq!(store.write([delete(&there), delete(&missing)]).await, Outcome::Unsure);
    assert_eq!(store.changes(true).await, [Event::Created(there)]);
}

async fn a_bad_write_spares_its_neighbours_and_each_is_answered_once(home: Home) {
    let mut store = home.start().await;
    let is_bad = |index| index % 100 == 7;
    let writes = (0..300).map(|index| {
        let path = queue(&format!("g{index}")).child("node");
        vec![if is_bad(index) { delete(&path) } else { create(&path, "") }]
    });
    let expected: Vec<_> = (0..300).map(|index| if is_bad(index) { Outcome::Unsure } else { DONE }).collect();
    assert_eq!(store.write_all(writes).await, expected);
    assert_eq!(store.changes(true).await.len(), 297);
    assert_eq!(store.sync(true).await.filter(|event| matches!(event, Event::Written { .. })).count(), 300);
}

/// G6: the place is never empty.
async fn a_node_is_replaced_in_its_place(home: Home) {
    let mut store = home.start().await;
    let first = appended(&store.write([append("g", 0)]).await);
    let (old, new) = (path_of("g", first), queue("g").child(format!("adopted-{}", first.sequence)));
    assert_eq!(store.write_all([vec![create(&new, "id"), delete(&old)]]).await, [DONE]);
    assert_eq!(store.changes(true).await, [Event::Created(old.clone()), Event::Created(new), Event::Deleted(old)]);
    assert!(appended(&store.write([append("g", 0)]).await).sequence > first.sequence);
}

async fn reads_answer_each_path_in_order(home: Home) {
    let mut store = home.start().await;
    let (text, empty) = (note("g", "text"), note("g", "empty"));
    assert_eq!(store.write([create(&text, "größe\n\0"), create(&empty, "")]).await, DONE);
    let readings = store.read([note("g", "missing"), text, note("other", "missing"), empty]).await;
    assert_eq!(readings.iter().map(data).collect::<Vec<_>>(), [None, Some("größe\n\0"), None, Some("")]);
    assert_eq!([&readings[0], &readings[2]], [&Reading::Gone; 2]);
    assert_eq!(store.read([]).await, []);
}

/// ZooKeeper drops the connection on a request of over 1 MiB.
async fn the_longest_names_and_values_fit_in_bulk(home: Home) {
    let mut store = home.start().await;
    let (id, value) = ("i".repeat(limits::ID_BYTES), "v".repeat(limits::VALUE_BYTES));
    let groups: Vec<_> = (0..1300).map(|index| format!("{index:%>width$}", width = limits::GROUP_BYTES)).collect();
    let paths =
        |group: &str, attempt: &str| (queue(group).child(attempt.repeat(130)), note(group, &attempt.repeat(60)));
    for (attempt, earlier) in [("1", None), ("2", Some("1"))] {
        let adopt = |group: &String| {
            let (node, note) = paths(group, attempt);
            let old = earlier.into_iter().flat_map(|earlier| <[_; 2]>::from(paths(group, earlier)));
            [create(&note, &value), create(&node, &id)].into_iter().chain(old.map(Step::Delete)).collect()
        };
        for groups in groups.chunks(400) {
            assert_eq!(store.write_all(groups.iter().map(adopt)).await, vec![DONE; groups.len()]);
        }
    }
    let readings = store.read(groups.iter().map(|group| paths(group, "2").1).collect::<Vec<_>>()).await;
    assert_eq!(readings.iter().map(data).collect::<Vec<_>>(), vec![Some(&*value); groups.len()]);
}

/// G2
async fn only_an_empty_directory_restarts_its_sequence(home: Home) {
    let mut store = home.start().await;
    let first = appended(&store.write([append("g", 0)]).await);
    assert_eq!(store.write([Step::Reset(queue("g"))]).await, Outcome::Unsure);
    assert_eq!(store.write([delete(&path_of("g", first))]).await, DONE);
    assert_eq!(store.write([Step::Reset(queue("g"))]).await, DONE);
    let second = appended(&store.write([append("g", 0)]).await);
    assert_eq!(second.sequence, first.sequence);
    assert!(second.czxid > first.czxid);
}

/// G2
async fn identity_and_rising_tokens_outlast_a_crash(home: Home) {
    let mut store = home.start().await;
    let (identity, before) = (store.first_record(), appended(&store.write([append("g", 0)]).await));
    drop(store);
    let mut store = home.start().await;
    assert_eq!(store.first_record(), identity);
    assert!(appended(&store.write([append("g", 0)]).await).czxid > before.czxid);
}

/// G2
async fn a_raised_offset_never_falls_and_bars_the_old_one(home: Home) {
    drop(home.start().await);
    for above in [5000, 7] {
        assert_eq!(home.raise_tokens(above, false).await.unwrap(), 5000);
    }
    let mut store = home.start().await;
    assert_eq!(store.first_record().token_offset, 5000);
    let outcomes = store.write_all([vec![append("old", 0)], vec![append("new", 5000)]]).await;
    assert_eq!(outcomes[0], Outcome::Unsure);
    assert_eq!(store.changes(true).await, [Event::Created(path_of("new", appended(&outcomes[1])))]);
}

async fn raising_tokens_makes_a_store_only_when_asked(home: Home) {
    // This also waits until the shared ZooKeeper server is up.
    if matches!(home, Home::Chroot(_)) {
        drop(Home::zookeeper().start().await);
    }
    for _ in 0..2 {
        let refusal = format!("{:#}", home.raise_tokens(5000, false).await.unwrap_err());
        assert!(refusal.contains("there is no store"), "{refusal}");
    }
    assert_eq!(home.raise_tokens(70, true).await.unwrap(), 70);
    let record = home.start().await.first_record();
    assert_eq!((record.token_offset, record.wait.length), (70, limits::DEFAULT_LEASE));
}

/// G2
async fn an_amendment_lifts_later_tokens_for_good(home: Home) {
    const FLOOR: u64 = 1 << 50;
    let mut store = home.start().await;
    let record = store.amend(lift(FLOOR)).await.unwrap();
    assert_eq!(store.write([append("g", 0)]).await, Outcome::Unsure);
    let node = appended(&store.write([append("g", record.token_offset)]).await);
    assert!(node.czxid.unwrap() + record.token_offset > FLOOR);
    assert_eq!(store.amend(lift(7)).await.unwrap(), record);
    drop(store);
    let mut store = home.start().await;
    assert_eq!(store.first_record(), record);
    assert_eq!(store.amend(lift(u64::MAX)).await.unwrap().token_offset, HIGHEST_OFFSET);
}

/// G1: a broker that has counted out one wait cannot end a later one.
async fn an_amendment_replaces_only_the_wait_that_it_names(home: Home) {
    let mut store = home.start().await;
    let first = store.first_record().wait;
    let second = Wait { began: first.began + 1, length: Duration::from_secs(9) };
    for new in [second, Wait { length: Duration::ZERO, ..first }] {
        assert_eq!(store.amend(Amendment { tokens_above: 0, wait: Some((first, new)) }).await.unwrap().wait, second);
    }
    drop(store);
    assert_eq!(home.start().await.first_record().wait, second);
}

async fn each_cover_is_answered(home: Home) {
    let mut store = home.start().await;
    for millis in [1000, 250, 1000, 4321] {
        assert_eq!(store.cover(Duration::from_millis(millis)).await, Ok(()));
    }
}
