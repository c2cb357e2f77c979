//! The names of the entries in the mirrored collections.

use std::collections::{BTreeMap, BTreeSet};

use crate::entries::{Collection, Names};

static NO_NAMES: BTreeSet<String> = BTreeSet::new();

#[derive(Default)]
pub struct EntryNames(BTreeMap<Collection, BTreeSet<String>>);

impl EntryNames {
    pub fn of(&self, collection: Collection) -> &BTreeSet<String> {
        self.0.get(&collection).unwrap_or(&NO_NAMES)
    }

    pub fn apply(&mut self, names: Names) {
        match names {
            Names::All(collection, names) => drop(self.0.insert(collection, names.into_iter().collect())),
            Names::Created(key) => drop(self.0.entry(key.collection).or_default().insert(key.name)),
            Names::Deleted(key) => drop(self.0.entry(key.collection).or_default().remove(&key.name)),
        }
    }
}
