//! The groups, by hash for the many lookups of each election, and in order for listings and repeatable runs.

use std::{
    collections::{BTreeSet, HashMap},
    ops::{Bound, Index},
};

use super::group::Group;
use crate::names::GroupName;

#[derive(Default)]
pub(super) struct Groups {
    by_name: HashMap<GroupName, Box<Group>>,
    names: BTreeSet<GroupName>,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn get(&self, name: &GroupName) -> Option<&Group> {
        self.by_name.get(name).map(|group| &**group)
    }

    pub fn get_mut(&mut self, name: &GroupName) -> Option<&mut Group> {
        self.by_name.get_mut(name).map(|group| &mut **group)
    }

    /// Returns the group, with the one copy of its name.
    pub fn get_or_add(&mut self, name: GroupName) -> (GroupName, &mut Group) {
        let entry = self.by_name.entry(name);
        let name = entry.key().clone();
        let group = entry.or_insert_with_key(|name| {
            self.names.insert(name.clone());
            Box::default()
        });
        (name, group)
    }

    pub fn remove(&mut self, name: &GroupName) {
        self.by_name.remove(name);
        self.names.remove(name);
    }

    pub fn names_from(&self, start: Bound<&str>) -> impl Iterator<Item = &GroupName> {
        self.names.range::<str, _>((start, Bound::Unbounded))
    }

    pub fn names(&self) -> impl Iterator<Item = &GroupName> {
        self.names.iter()
    }

    /// In no particular order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.by_name.values_mut().map(|group| &mut **group)
    }
}

impl Index<&GroupName> for Groups {
    type Output = Group;

    fn index(&self, name: &GroupName) -> &Group {
        &self.by_name[name]
    }
}
