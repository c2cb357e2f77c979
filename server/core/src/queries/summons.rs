//! The successor in a transfer or an eviction of one shard or slot. It is found on the set's roster, since no member waits
//! in a shard's queue.

use super::{
    describe::{Audience, Description},
    steering::{Goal, find},
    step::Step,
};
use crate::{
    Code, Refusal,
    api::Participant,
    election::{Line, Scene},
    names::{Handle, MemberId, Node},
    sets::{self, Census},
};

/// Describes those whom the goal may name: the group's queue, and for a shard's transfer also the members of its set.
pub fn describe_candidates(scene: Scene, line: Line, goal: &Goal) -> Step {
    if matches!(goal, Goal::Transfer { .. }) && line.head().is_some_and(Node::is_member) {
        let message =
            format!("{0:?} is a set, which has no leader; transfer one of its groups, such as \"{0}/0\"", line.name);
        return Step::Answer(Err(Code::FailedPrecondition.because(message)));
    }
    let mut description = Description::of_queue(line);
    if let (Goal::Transfer { to: Some(_), .. }, Some((set, _))) = (goal, sets::set_of(scene, line.name)) {
        let roster = scene.line(&set);
        let is_latest = |node: &&Node| node.handle().and_then(|it| roster.group.queue().latest_of(it)) == Some(node);
        let members = roster.by_rank().filter(|node| node.is_member()).filter(is_latest);
        members.for_each(|node| description.add(roster, node, Audience::Query));
    }
    Step::Describe(description)
}

/// Whether the group is a shard, and the handle is that of a member of its set.
pub fn is_member(scene: Scene, shard: Line, handle: Handle) -> bool {
    sets::set_of(scene, shard.name).is_some_and(|(set, _)| scene.mirror.group(&set).queue().latest_of(handle).is_some())
}

/// The member that a transfer gives the shard to: the one of `members` that `to` names, or else the least loaded. With
/// `None`, the transfer is one within the group's own queue.
pub fn choose_successor(
    scene: Scene,
    shard: Line,
    members: &[Participant],
    to: Option<&str>,
) -> Result<Option<Handle>, Refusal> {
    let Some((set, number)) = sets::set_of(scene, shard.name) else { return Ok(None) };
    let census = Census::take(scene, &set);
    let Some(to) = to else { return Ok(census.takers(number, holder(shard)).next().map(|member| member.handle)) };
    let target = match find(&set, members, to) {
        Ok(target) => target.handle.map(MemberId::from),
        Err(refusal) if refusal.code == Code::NotFound => return Ok(None),
        Err(refusal) => return Err(refusal),
    };
    let Some(index) = target.filter(|id| holder(shard) != Some(*id)).and_then(|id| census.roster.index_of(id)) else {
        return Ok(None);
    };
    match census.obstacle(index, number) {
        Some(why) => Err(Code::FailedPrecondition.because(format!("{to:?} cannot take {:?}: {why}", shard.name))),
        None => Ok(Some(census.roster.members[index].handle)),
    }
}

/// The member that takes the shard of this evicted candidacy, if that leads a shard which another member can take. A
/// slot needs none, since its evicted holder does not queue again.
pub fn choose_replacement(scene: Scene, shard: Line, evicted: Handle) -> Option<Handle> {
    let holder = holder(shard).filter(|_| shard.head().is_some_and(|head| head.is_of(evicted)))?;
    let (set, number) = sets::set_of(scene, shard.name)?;
    let census = Some(Census::take(scene, &set)).filter(|census| !census.roster.has_slots())?;
    census.takers(number, Some(holder)).next().map(|member| member.handle)
}

fn holder(shard: Line) -> Option<MemberId> {
    Some(shard.head()?.stake()?.member)
}
