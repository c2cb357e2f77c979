//! This broker's copy of what the store holds, and whether that copy is current.
//!
//! Invariant: while the mirror is live, each queue is as it was in the store at some past moment, and a node appears
//! only after all nodes that are ahead of it. A stale mirror may therefore show too many rivals, but never too few.
//! The mirror has every group that has nodes or notes, and every group that another part keeps.

mod group;
mod names;
mod queue;

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    ops::Bound,
};

use self::names::EntryNames;
pub use self::{
    group::{Condition, Group, note_path, unreadable},
    queue::Queue,
};
use crate::{
    Code, Invariant, Refusal, Time,
    effects::Effects,
    entries::{Collection, Names},
    names::{GroupName, Handle, Host, Node, Note, Shares},
    require,
    store::{Dir, Op, Path, Shelf},
};

static NO_GROUP: Group = Group::new(Condition::Sound);

pub struct Mirror {
    shares: Shares,
    is_live: bool,
    /// A hash map, since each election looks its group up many times.
    groups: HashMap<GroupName, Box<Group>>,
    /// The same groups in order, for listings and so that a simulated run repeats exactly.
    names: BTreeSet<GroupName>,
    changed: Vec<Handle>,
    entries: EntryNames,
}

/// The condition of a group of which nothing has been seen in the present view.
fn unseen(name: &GroupName) -> Condition {
    if name.is_shared() { Condition::Unlisted } else { Condition::Sound }
}

impl Mirror {
    pub fn new(shares: Shares) -> Self {
        let (groups, names, changed, entries) = Default::default();
        Self { shares, is_live: false, groups, names, changed, entries }
    }

    /// Whether the store is keeping the mirror current. Nothing is decided while it is not.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub fn require_live(&self) -> Result<(), Refusal> {
        if self.is_live { Ok(()) } else { Err(waiting_for_store()) }
    }

    /// Refuses a ZooKeeper path that this broker does not share.
    pub fn admit(&self, name: &GroupName) -> Result<(), Refusal> {
        self.shares.style(name).map(drop)
    }

    /// A group that the mirror does not have is empty.
    pub fn group(&self, name: &GroupName) -> &Group {
        self.groups.get(name).map_or(&NO_GROUP, |group| group)
    }

    /// The names in a mirrored collection.
    pub fn entries(&self, collection: Collection) -> &BTreeSet<String> {
        self.entries.of(collection)
    }

    /// Whether a candidate with this id is on a drained host.
    pub fn is_drained(&self, id: &str) -> bool {
        let hosts = self.entries(Collection::Drains);
        !hosts.is_empty() && Host::any_of(id, |host| hosts.contains(host))
    }

    pub fn is_kept(&self, name: &GroupName) -> bool {
        self.group(name).keepers > 0
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether the group has candidates, and this broker may show it. A shared queue is mirrored only while it is kept,
    /// so a shared group also counts if it has a note, as each of Tenure's candidacies there does.
    pub fn is_joined(&self, name: &GroupName) -> bool {
        let group = self.group(name);
        (!group.queue.is_empty() || (name.is_shared() && group.has_notes())) && self.admit(name).is_ok()
    }

    /// The joined groups whose names start with `prefix` and sort after `after`, in order.
    pub fn joined_groups<'a>(&'a self, prefix: &'a str, after: &'a str) -> impl Iterator<Item = &'a GroupName> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let names = self.names.range::<str, _>((start, Bound::Unbounded));
        names.take_while(move |name| name.as_str().starts_with(prefix)).filter(|name| self.is_joined(name))
    }

    /// Keeps an admitted group until [`Self::release`]. A shared queue is mirrored only while it is kept. Returns the
    /// mirror's copy of the name, so that all users share one allocation.
    pub fn keep(&mut self, name: &GroupName, effects: &mut Effects) -> GroupName {
        let style = self.shares.style(name);
        let (name, group) = self.get_or_add(name.clone());
        group.keepers += 1;
        if let (1, true, Ok(style)) = (group.keepers, name.is_shared(), style) {
            group.style = style;
            effects.submit(Op::Follow(name.clone()));
        }
        name
    }

    pub fn release(&mut self, name: &GroupName, effects: &mut Effects) {
        let Some(group) = self.groups.get_mut(name) else { return };
        group.keepers -= 1;
        if group.keepers == 0 && name.is_shared() {
            (group.queue, group.condition) = (Queue::EMPTY, Condition::Unlisted);
            effects.submit(Op::Unfollow(name.clone()));
        }
        effects.touch(name);
    }

    /// Sets whether the group's sequence counter has overflowed. A broker learns that only from the number of a node
    /// that it has just made.
    pub fn set_exhausted(&mut self, name: &GroupName, is_exhausted: bool) {
        if let Some(group) = self.groups.get_mut(name) {
            group.condition = if is_exhausted { Condition::Exhausted } else { Condition::Sound };
        }
    }

    /// Finishes the review of a group: notes who is first, and forgets the group if it is empty and nobody keeps it.
    pub fn tidy(&mut self, name: &GroupName, now: Time) {
        let Some(group) = self.groups.get_mut(name) else { return };
        if group.keepers == 0 && group.queue.is_empty() && group.notes.is_empty() {
            self.groups.remove(name);
            self.names.remove(name);
        } else if self.is_live {
            let first = group.queue.in_line().next();
            group.first = first.map(|node| (node.sequence, group.first_since(node).unwrap_or(now)));
        }
    }

    /// The handles whose nodes or notes have changed since the last call. They are collected, since acting on each
    /// change at once would act on half a transaction.
    pub fn take_changed(&mut self) -> Vec<Handle> {
        mem::take(&mut self.changed)
    }

    pub fn lose_view(&mut self) {
        self.is_live = false;
        self.entries = EntryNames::default();
        for (name, group) in &mut self.groups {
            (group.queue, group.notes, group.condition) = (Queue::EMPTY, BTreeSet::new(), unseen(name));
        }
    }

    pub fn regain_view(&mut self, effects: &mut Effects) {
        self.is_live = true;
        self.names.iter().for_each(|name| effects.touch(name));
    }

    /// Applies the creation or deletion of a node or note.
    pub fn apply_change(&mut self, path: Path, exists: bool, effects: &mut Effects) {
        let (name, group) = self.get_or_add(path.dir.group);
        let handle = match path.dir.shelf {
            Shelf::Queue if name.is_shared() => group.change_shared_queue(&path.name, exists),
            Shelf::Queue => Node::parse_own(&path.name).and_then(|node| {
                let handle = node.handle();
                group.change_queue(node, exists);
                handle
            }),
            Shelf::Notes => Note::parse(&path.name).and_then(|note| {
                _ = if exists { group.notes.insert(note) } else { group.notes.remove(&note) };
                if let Note::Own { handle, .. } = note { Some(handle) } else { None }
            }),
        };
        effects.touch(&name);
        self.changed.extend(handle);
    }

    pub fn apply_listing(&mut self, dir: Dir, children: &[String], effects: &mut Effects) {
        if dir.is_shared() {
            let Some(group) = self.followed(&dir.group) else { return };
            let changed = group.relist(&dir.group, children);
            self.changed.extend(changed);
            effects.touch(&dir.group);
        } else if !children.is_empty() {
            let (_, group) = self.get_or_add(dir.group);
            match dir.shelf {
                Shelf::Queue => group.queue = children.iter().filter_map(|child| Node::parse_own(child)).collect(),
                Shelf::Notes => group.notes = children.iter().filter_map(|child| Note::parse(child)).collect(),
            }
        }
    }

    pub fn apply_names(&mut self, names: Names) {
        self.entries.apply(names);
    }

    pub fn apply_unreadable(&mut self, name: &GroupName, effects: &mut Effects) {
        if let Some(group) = self.followed(name) {
            group.condition = Condition::Unreadable;
            effects.touch(name);
        }
    }

    pub fn check(&self) -> Invariant {
        require(self.groups.len() == self.names.len(), "each group is listed by name")?;
        self.groups.iter().try_for_each(|(name, group)| {
            let is_stale = name.is_shared() && group.keepers == 0 && !group.queue.is_empty();
            require(!is_stale, "a shared queue is mirrored only while it is followed")?;
            group.queue.check()
        })
    }

    /// The group, if it is still kept. The listing of a shared group may arrive after the group was released.
    fn followed(&mut self, name: &GroupName) -> Option<&mut Group> {
        self.groups.get_mut(name).map(|group| &mut **group).filter(|group| group.keepers > 0)
    }

    fn get_or_add(&mut self, name: GroupName) -> (GroupName, &mut Group) {
        let entry = self.groups.entry(name);
        let name = entry.key().clone();
        let group = entry.or_insert_with_key(|name| {
            self.names.insert(name.clone());
            Box::new(Group::new(unseen(name)))
        });
        (name, group)
    }
}

pub fn waiting_for_store() -> Refusal {
    Code::Unavailable.because("this broker is waiting for its store")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn g1_a_change_to_a_shared_queue_counts_only_after_its_listing() {
        let (mut mirror, mut effects) = (Mirror::new(Shares(vec!["/s=lock".parse().unwrap()])), Effects::default());
        let name = GroupName::new("/s/g").unwrap();
        let (dir, first, second) = (Shelf::Queue.of(&name), "a-lock-0000000004", "b-lock-0000000005");
        mirror.keep(&name, &mut effects);
        mirror.apply_change(dir.clone().child(second), true, &mut effects);
        assert_eq!((mirror.group(&name).queue().len(), mirror.group(&name).condition()), (0, &Condition::Unlisted));

        mirror.apply_listing(dir.clone(), &[first.into()], &mut effects);
        for (child, exists) in [(second, true), ("another-group", true), (first, false)] {
            mirror.apply_change(dir.clone().child(child), exists, &mut effects);
        }
        let group = mirror.group(&name);
        assert_eq!(group.queue().all().map(|node| node.name(group.style())).collect::<Vec<_>>(), [second]);
    }

    #[test]
    fn g8_a_shared_queue_is_mirrored_only_while_it_is_kept() {
        let (mut mirror, mut effects) = (Mirror::new(Shares(vec!["/s".parse().unwrap()])), Effects::default());
        let (name, children) = (GroupName::new("/s/g").unwrap(), ["_c_1-latch-0000000004".to_owned()]);
        mirror.keep(&name, &mut effects);
        assert_eq!(*mirror.group(&name).condition(), Condition::Unlisted);
        mirror.apply_listing(Shelf::Queue.of(&name), &children, &mut effects);
        assert_eq!((mirror.group(&name).queue().len(), mirror.group(&name).obstacle(&name)), (1, None));

        mirror.release(&name, &mut effects);
        mirror.apply_listing(Shelf::Queue.of(&name), &children, &mut effects);
        mirror.tidy(&name, Time::ZERO);
        assert_eq!((mirror.len(), effects.take_ops()), (0, vec![Op::Follow(name.clone()), Op::Unfollow(name)]));
    }
}
