//! A set's members and what they lead, as the mirror shows them.

use std::collections::HashMap;

use crate::{
    election::{Line, Scene},
    mirror::Group,
    names::{GroupName, Handle, Home, MemberId, Membership, Node, Role},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub handle: Handle,
    pub membership: Membership,
    pub home: Home,
    pub is_drained: bool,
}

/// The members of a set, the most senior first. That member decides whether the set has shards or slots, and members of
/// the other kind are left out.
#[derive(Default)]
pub struct Roster {
    pub members: Vec<Member>,
    index: HashMap<MemberId, usize>,
}

/// Who leads how much of a set.
pub struct Census {
    pub roster: Roster,
    /// How many shards or slots each member leads.
    pub shares: Vec<u32>,
    /// How many have a leader, member or not.
    pub led: u32,
}

/// Whether the group is a set's roster. A long queue is not searched: its ends show that, unless plain candidates have
/// joined a roster at both.
pub fn is_roster(group: &Group) -> bool {
    let mut nodes = group.queue().all();
    [nodes.next(), nodes.next_back()].into_iter().flatten().any(Node::is_member)
}

/// The name of the set that the group is a shard or slot of, and its number there.
pub fn set_of(scene: Scene, group: &GroupName) -> Option<(GroupName, u32)> {
    let (set, shard) = group.as_shard()?;
    Some((GroupName::new(set).ok().filter(|set| is_roster(scene.mirror.group(set)))?, shard))
}

/// Whether the group is a shard or a slot that an undrained member could take from its leader.
pub fn has_taker(scene: Scene, shard: Line) -> bool {
    let Some(((set, number), stake)) = set_of(scene, shard.name).zip(shard.head().and_then(Node::stake)) else {
        return false;
    };
    let roster = scene.line(&set);
    let is_other = |it: &Member| !it.is_drained && it.id() != stake.member;
    let mut members = roster.by_rank().filter_map(|node| Member::of(roster, node));
    // A member that holds a slot cannot take another, and only a census shows who does.
    match members.find(|member| is_other(member) && number < member.membership.count) {
        Some(member) if member.membership.slots => Census::take(scene, &set).takers(number, None).any(is_other),
        found => found.is_some(),
    }
}

/// The set's shards or slots that have candidates.
pub fn shards<'a>(scene: Scene<'a>, set: &GroupName) -> Vec<(u32, GroupName)> {
    let prefix = format!("{set}/");
    let number = |name: &GroupName| name.as_shard().filter(|(its_set, _)| *its_set == set.as_str()).map(|it| it.1);
    scene.mirror.joined_groups(&prefix, "").filter_map(|name| Some((number(name)?, name.clone()))).collect()
}

impl Member {
    pub fn of(roster: Line, node: &Node) -> Option<Self> {
        let claim = node.claim()?;
        let Role::Member(membership, home) = claim.role else { return None };
        Some(Self { handle: claim.handle, membership, home, is_drained: roster.group.is_drained(node) })
    }

    /// Looks one member up, without reading the whole roster.
    pub fn find(roster: Line, id: MemberId) -> Option<Self> {
        Self::of(roster, roster.group.queue().member(id).filter(|node| roster.is_running(node))?)
    }

    pub fn id(&self) -> MemberId {
        self.handle.into()
    }
}

impl Roster {
    pub fn read(line: Line) -> Self {
        let mut roster = Self::default();
        for member in line.by_rank().filter_map(|node| Member::of(line, node)) {
            // When the mirror shows half of an adoption, it has one member twice.
            let fits = roster.members.is_empty() || roster.has_slots() == member.membership.slots;
            if fits && *roster.index.entry(member.id()).or_insert(roster.members.len()) == roster.members.len() {
                roster.members.push(member);
            }
        }
        roster
    }

    pub fn index_of(&self, id: MemberId) -> Option<usize> {
        self.index.get(&id).copied()
    }

    pub fn has_slots(&self) -> bool {
        self.members.first().is_some_and(|member| member.membership.slots)
    }

    /// The highest count that a member gives.
    pub fn count(&self) -> u32 {
        self.members.iter().map(|member| member.membership.count).max().unwrap_or(0)
    }
}

impl Census {
    pub fn take(scene: Scene, set: &GroupName) -> Self {
        let roster = Roster::read(scene.line(set));
        let (mut shares, mut led) = (vec![0; roster.members.len()], 0);
        for (_, name) in shards(scene, set) {
            let Some(head) = scene.line(&name).head().filter(|head| !head.is_member()) else { continue };
            led += 1;
            if let Some(index) = head.stake().and_then(|stake| roster.index_of(stake.member)) {
                shares[index] += 1;
            }
        }
        Self { roster, shares, led }
    }

    /// Why the member with this index cannot take the shard, if it cannot.
    pub fn obstacle(&self, index: usize, shard: u32) -> Option<String> {
        let Member { membership: Membership { count, slots }, is_drained, .. } = self.roster.members[index];
        if count <= shard {
            Some(format!("it stands only for the first {count}"))
        } else if slots && self.shares[index] > 0 {
            Some("it holds a slot already".into())
        } else {
            let has_alternative = || self.roster.members.iter().any(|it| !it.is_drained && shard < it.membership.count);
            (is_drained && has_alternative()).then(|| "its host is drained".into())
        }
    }

    /// The members that could take the shard from its `holder`, those that lead the least first.
    pub fn takers(&self, shard: u32, holder: Option<MemberId>) -> impl Iterator<Item = &Member> {
        let mut able: Vec<_> = (0..self.shares.len()).collect();
        able.sort_by_key(|&index| self.shares[index]);
        let able = able.into_iter().filter(move |&index| self.obstacle(index, shard).is_none());
        able.map(|index| &self.roster.members[index]).filter(move |member| Some(member.id()) != holder)
    }
}
