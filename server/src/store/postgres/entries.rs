//! Commits of durable entries, in batches.

use std::collections::{HashSet, VecDeque};

use tenure_core::{
    entries::{COMMIT_BYTES, Change, Commit, Names, Outcome, Version},
    store::{Event, OpId},
};

use super::{
    connection::{Connection, lack_of_room},
    owner::Link,
    schema::{spell_key, spell_path},
    writes::Answers,
};

const COMMITS_PER_BATCH: usize = 250;

/// Takes commits from the front for as long as they fit one batch, and touch different entries.
fn take_batch(commits: &mut VecDeque<(OpId, Commit)>) -> Vec<(OpId, Commit)> {
    let (mut keys, mut bytes) = (HashSet::new(), 0);
    let fitting = commits.iter().take(COMMITS_PER_BATCH).take_while(|(_, commit)| {
        bytes += commit.bytes();
        bytes <= COMMIT_BYTES && commit.changes.iter().all(|change| keys.insert(change.key()))
    });
    let count = fitting.count().max(1).min(commits.len());
    commits.drain(..count).collect()
}

/// The version that a change needs, as the procedure `save` takes it.
fn expected(change: &Change) -> Option<i64> {
    // Versions are positions, which begin at 1. So no entry has the version 0, which the procedure reads as "absent".
    let number = |Version(version): Version| if version == 0 { -1 } else { version.cast_signed() };
    match change {
        Change::Put { replaces, .. } => Some(replaces.map_or(0, number)),
        Change::Delete { version, .. } => version.map(number),
    }
}

/// The change's line in the feed.
fn announcement(change: &Change) -> Option<String> {
    let sign = if let Names::Created(_) = change.names()? { '+' } else { '-' };
    Some(format!("{sign}{}", spell_key(change.key())))
}

fn content(change: &Change) -> Option<&[u8]> {
    if let Change::Put { data, .. } = change { Some(data.as_bytes()) } else { None }
}

/// Sends the next batch. Each commit must have passed its check of size.
pub async fn save(
    commits: &mut VecDeque<(OpId, Commit)>,
    connection: &mut Connection,
    link: Link,
) -> anyhow::Result<Answers> {
    let batch = take_batch(commits);
    if batch.is_empty() {
        return Ok((Vec::new(), 0));
    }
    let anchors = Vec::from_iter(batch.iter().map(|(_, commit)| commit.node.as_ref().map(spell_path)));
    let numbered = (1..).zip(&batch).flat_map(|(number, (_, it))| it.changes.iter().map(move |it| (number, it)));
    let (numbers, changes): (Vec<i32>, Vec<&Change>) = numbered.unzip();
    let paths = Vec::from_iter(changes.iter().map(|change| spell_key(change.key())));
    let contents = Vec::from_iter(changes.iter().copied().map(content));
    let versions = Vec::from_iter(changes.iter().copied().map(expected));
    let lines = Vec::from_iter(changes.iter().copied().map(announcement));
    let sql = "CALL save($1, $2, $3, $4, $5, $6, $7, $8, NULL, NULL, NULL)";
    let Link { owner, number } = link;
    let row =
        match connection.one(sql, &[&owner, &number, &anchors, &numbers, &paths, &contents, &versions, &lines]).await {
            Ok(row) => row,
            Err(error) => {
                let Some(cause) = lack_of_room(&error) else { return Err(error) };
                let fail =
                    |(id, _): &(OpId, Commit)| Event::Entries { id: *id, outcome: Outcome::Failed(cause.clone()) };
                return Ok((batch.iter().map(fail).collect(), 0));
            }
        };
    let (until, unanchored, conflicting): (i64, Vec<i32>, Vec<i32>) =
        (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
    let answers = (1..).zip(&batch).map(|(number, (id, commit))| {
        let outcome = match (unanchored.contains(&number), conflicting.contains(&number)) {
            (true, _) => Outcome::NodeGone,
            (false, true) => Outcome::Conflict,
            (false, false) => {
                let puts = commit.changes.iter().filter_map(content);
                Outcome::Done(puts.map(|_| Version(until.cast_unsigned())).collect())
            }
        };
        Event::Entries { id: *id, outcome }
    });
    Ok((answers.collect(), until))
}
