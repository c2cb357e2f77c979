//! Syncs, and reads of nodes and entries. All that wait together share their round trips.

use std::collections::{HashMap, VecDeque};

use tenure_core::{
    entries::{Collection, Entry, Key, Outcome, Version},
    store::{Event, OpId, Path, Reading},
};

use super::{
    connection::Connection,
    schema::{Item, spell_key, spell_path},
    view::View,
};

/// Writes wait while a round of lookups is answered, so a round ends once it has this many rows to read.
const ROWS_PER_ROUND: usize = 2000;

pub enum Lookup {
    Sync,
    Nodes(Vec<Path>),
    Entries(Vec<Key>),
    Names(Collection, String),
}

/// Rows by their path: a number and the data.
type Rows = HashMap<String, (u64, String)>;

async fn read(connection: &mut Connection, sql: &'static str, paths: &[String]) -> anyhow::Result<Rows> {
    let mut rows = Rows::new();
    let keep = |row: tokio_postgres::Row| {
        let (number, data): (i64, &[u8]) = (row.try_get(1)?, row.try_get(2)?);
        rows.insert(row.try_get(0)?, (number.cast_unsigned(), String::from_utf8_lossy(data).into()));
        Ok(())
    };
    if !paths.is_empty() {
        connection.each(sql, &[&paths], keep).await?;
    }
    Ok(rows)
}

async fn list(connection: &mut Connection, collection: Collection, prefix: &str) -> anyhow::Result<Vec<String>> {
    // No escaped name has a character that sorts after the tilde.
    let sql = "SELECT path FROM entries WHERE path >= $1 AND path < $1 || '~'";
    let mut names = Vec::new();
    for row in connection.query(sql, &[&spell_key(&collection.key(prefix))]).await? {
        if let Some(Item::Entry(key)) = Item::parse(row.try_get(0)?) {
            names.push(key.name);
        }
    }
    names.sort();
    Ok(names)
}

/// Takes one round of lookups, and returns their answers once the view has reported all that those reflect.
pub async fn answer(
    lookups: &mut VecDeque<(OpId, Lookup)>,
    connection: &mut Connection,
    view: &mut View,
) -> anyhow::Result<Vec<Event>> {
    let (mut round, mut paths, mut keys, mut reads_checkpoint) = (Vec::new(), Vec::new(), Vec::new(), false);
    while paths.len() + keys.len() < ROWS_PER_ROUND
        && let Some((id, lookup)) = lookups.pop_front()
    {
        match &lookup {
            Lookup::Nodes(wanted) => paths.extend(wanted.iter().map(spell_path)),
            Lookup::Entries(wanted) => {
                reads_checkpoint |= wanted.iter().any(|key| key.collection == Collection::Checkpoints);
                keys.extend(wanted.iter().map(spell_key));
            }
            Lookup::Sync | Lookup::Names(..) => {}
        }
        round.push((id, lookup));
    }
    if round.is_empty() {
        return Ok(Vec::new());
    }
    // A crash could otherwise bring the last leader's node back, and let a save in its name follow this read.
    if reads_checkpoint && view.durable < view.position {
        connection.query("CALL flush()", &[]).await?;
    }
    let nodes = read(connection, "SELECT path, created, data FROM nodes WHERE path = ANY ($1)", &paths).await?;
    let entries = read(connection, "SELECT path, version, data FROM entries WHERE path = ANY ($1)", &keys).await?;
    let reading = |path: &Path| {
        let found = nodes.get(&spell_path(path)).cloned();
        found.map_or(Reading::Gone, |(czxid, data)| Reading::Found { data, czxid })
    };
    let entry = |key: &Key| {
        entries.get(&spell_key(key)).cloned().map(|(version, data)| Entry { data, version: Version(version) })
    };
    let mut answers = Vec::new();
    for (id, lookup) in round {
        answers.push(match lookup {
            Lookup::Sync => Event::Synced { id },
            Lookup::Nodes(paths) => Event::Read { id, readings: paths.iter().map(reading).collect() },
            Lookup::Entries(keys) => Event::Entries { id, outcome: Outcome::Read(keys.iter().map(entry).collect()) },
            Lookup::Names(collection, prefix) => {
                Event::Entries { id, outcome: Outcome::Listed(list(connection, collection, &prefix).await?) }
            }
        });
    }
    view.catch_up(connection).await?;
    Ok(answers)
}
