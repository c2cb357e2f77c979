//! What `tenure_core::entries` promises.

use tenure_core::{
    entries::{COMMIT_BYTES, Change, Collection, Commit, Entry, Key, NAME_BYTES, Names, Outcome, Request, Version},
    store::{Event, Path},
};

use crate::{
    create, delete, note,
    subject::{Home, Subject},
};

on_every_store! {
    an_entry_changes_only_at_its_version,
    a_commit_happens_whole_or_not_at_all,
    g10_a_commit_needs_its_node,
    entries_outlast_a_crash_and_are_listed,
    mirrored_names_are_reported_ahead_of_the_answer,
    many_large_commits_are_each_answered,
}

pub fn put(key: &Key, data: &str, replaces: Option<Version>) -> Change {
    Change::Put { key: key.clone(), data: data.into(), replaces }
}

fn remove(key: &Key, version: Option<Version>) -> Change {
    Change::Delete { key: key.clone(), version }
}

fn request(node: Option<&Path>, changes: impl Into<Vec<Change>>) -> Request {
    Request::Commit(Commit { node: node.cloned(), changes: changes.into() })
}

pub async fn commit(store: &mut Subject, changes: impl Into<Vec<Change>>) -> Outcome {
    store.ask_all([request(None, changes)]).await.remove(0)
}

async fn read(store: &mut Subject, keys: &[Key]) -> Vec<Option<Entry>> {
    let outcome = store.ask_all([Request::Read { keys: keys.into(), quorum: true }]).await.remove(0);
    let Outcome::Read(entries) = outcome else { panic!("the read has failed: {outcome:?}") };
    entries
}

async fn data(store: &mut Subject, key: &Key) -> Option<String> {
    read(store, std::slice::from_ref(key)).await.remove(0).map(|entry| entry.data)
}

fn version(outcome: Outcome) -> Option<Version> {
    let Outcome::Done(versions) = outcome else { panic!("the commit has failed: {outcome:?}") };
    versions.first().copied()
}

async fn an_entry_changes_only_at_its_version(home: Home) {
    let (store, key) = (&mut home.start().await, Collection::Checkpoints.key("g"));
    assert_eq!(data(store, &key).await, None);
    assert_eq!(commit(store, [put(&key, "x", Some(Version(0)))]).await, Outcome::Conflict);
    let first = version(commit(store, [put(&key, "one", None)]).await);
    assert_eq!(commit(store, [put(&key, "x", None)]).await, Outcome::Conflict);
    let second = version(commit(store, [put(&key, "two", first)]).await);
    assert_eq!(commit(store, [put(&key, "x", first)]).await, Outcome::Conflict);
    assert_eq!(commit(store, [remove(&key, first)]).await, Outcome::Conflict);
    let expected = second.map(|version| Entry { data: "two".into(), version });
    assert_eq!(read(store, std::slice::from_ref(&key)).await, [expected]);
    assert_eq!(commit(store, [remove(&key, second)]).await, Outcome::Done(Vec::new()));
    assert_eq!(commit(store, [remove(&key, None)]).await, Outcome::Conflict);
}

async fn a_commit_happens_whole_or_not_at_all(home: Home) {
    let (store, one, other) = (&mut home.start().await, Collection::Drains.key("a"), Collection::History.key("a"));
    assert_eq!(commit(store, [put(&one, "1", None), remove(&other, None)]).await, Outcome::Conflict);
    assert_eq!(data(store, &one).await, None);
    version(commit(store, [put(&one, "1", None), put(&other, "2", None)]).await);
    assert_eq!((data(store, &one).await, data(store, &other).await), (Some("1".into()), Some("2".into())));
    let too_large = put(&Collection::History.key("b"), &"x".repeat(COMMIT_BYTES), None);
    assert!(matches!(commit(store, [too_large]).await, Outcome::Denied(_)));
}

async fn g10_a_commit_needs_its_node(home: Home) {
    let (store, key, node) = (&mut home.start().await, Collection::Checkpoints.key("g"), note("g", "n"));
    store.write([create(&node, "")]).await;
    let first = version(store.ask_all([request(Some(&node), [put(&key, "one", None)])]).await.remove(0));
    store.write([delete(&node)]).await;
    assert_eq!(store.ask_all([request(Some(&node), [put(&key, "two", first)])]).await, [Outcome::NodeGone]);
    assert_eq!(data(store, &key).await.as_deref(), Some("one"));
}

async fn entries_outlast_a_crash_and_are_listed(home: Home) {
    let longest = "é".repeat(NAME_BYTES / 2);
    let names = [".", "a b/%41", "a/1", "b", &longest].map(String::from);
    let mut store = home.start().await;
    for collection in [Collection::Drains, Collection::History] {
        version(commit(&mut store, names.clone().map(|name| put(&collection.key(name), "\0é\n", None))).await);
    }
    drop(store);
    let store = &mut home.start().await;
    let all = Event::Names(Names::All(Collection::Drains, names.to_vec()));
    assert!(store.sync(false).await.take_while(|event| **event != Event::ViewLive).any(|event| *event == all));
    let list = |collection, prefix: &str| Request::List { collection, prefix: prefix.into(), quorum: false };
    let listings = store.ask_all([list(Collection::History, "a"), list(Collection::Checkpoints, "")]).await;
    assert_eq!(listings, [Outcome::Listed(names[1..3].into()), Outcome::Listed(Vec::new())]);
    assert_eq!(data(store, &Collection::History.key(longest)).await.as_deref(), Some("\0é\n"));
}

async fn mirrored_names_are_reported_ahead_of_the_answer(home: Home) {
    let (store, key) = (&mut home.start().await, Collection::Drains.key("web/1"));
    let first = version(commit(store, [put(&key, "", None), put(&Collection::History.key("h"), "", None)]).await);
    version(commit(store, [put(&key, "new", first)]).await);
    version(commit(store, [remove(&key, None)]).await);
    let events = store.sync(true).await.filter_map(|event| match event {
        Event::Names(names @ (Names::Created(_) | Names::Deleted(_))) => Some(Some(names.clone())),
        Event::Entries { .. } => Some(None),
        _ => None,
    });
    let expected = [Some(Names::Created(key.clone())), None, None, Some(Names::Deleted(key)), None];
    assert_eq!(Vec::from_iter(events), expected);
}

async fn many_large_commits_are_each_answered(home: Home) {
    let (store, text) = (&mut home.start().await, "x".repeat(16 * 1024));
    let keys = Vec::from_iter((0..100).map(|index| Collection::History.key(index.to_string())));
    let outcomes = store.ask_all(keys.iter().map(|key| request(None, [put(key, &text, None)]))).await;
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Done(_))), "{outcomes:?}");
    assert!(read(store, &keys).await.into_iter().all(|entry| entry.is_some_and(|entry| entry.data == text)));
}

#[tokio::test]
async fn a_disk_that_fails_refuses_commits_until_it_is_mended() {
    let home = Home::embedded();
    let Home::Folder(folder) = &home else { unreachable!("the store is embedded") };
    let (store, key) = (&mut home.start().await, Collection::Checkpoints.key("g"));
    let obstacle = folder.path().join("entries.redb.new");
    std::fs::create_dir(&obstacle).unwrap();
    assert!(
        matches!(commit(store, [put(&key, "x", None)]).await, Outcome::Failed(why) if why.contains("entries.redb"))
    );
    assert_eq!(store.write([create(&note("g", "n"), "")]).await, crate::DONE);
    std::fs::remove_dir(obstacle).unwrap();
    version(commit(store, [put(&key, "x", None)]).await);
}
