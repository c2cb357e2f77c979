//! Who is next in one shard's queue.
//!
//! Only the broker of a member that takes a shard acts on a plan. The node that it adds to the shard's queue tells the
//! other brokers all that they need, so they need not agree with that plan.
//!
//! Invariant: a shard's leader is asked to stop only when its heir is in the queue. Any other member that waits there
//! has lost a race, and is dismissed.

use super::roster::{self, Member};
use crate::{
    api::{News, Reason},
    candidacies::Phase,
    election::{Decision, Decisions, Line, Scene},
    names::{GroupName, Intent, MemberId, Node, Urgency},
};

/// The member's candidacy that the shard is about to go to.
pub fn heir<'a>(shard: Line<'a>, roster: Line) -> Option<&'a Node> {
    let head = shard.head()?;
    if let Some(favourite) = shard.favourite() {
        return Some(favourite.node).filter(|node| !node.is_twin_of(head) && node.stake().is_some());
    }
    let waiters = shard.by_rank().filter(|node| !node.is_twin_of(head)).filter_map(|node| {
        let stake = node.stake().filter(|stake| head.stake().is_none_or(|held| held.member != stake.member))?;
        Some((node, stake.intent, Member::find(roster, stake.member)?))
    });
    let waiters: Vec<_> = waiters.collect();
    let pinned = waiters.iter().rfind(|(_, intent, _)| matches!(intent, Intent::Pinned { .. }));
    let planned = || {
        let held = head.stake()?;
        match Member::find(roster, held.member) {
            // A slot is not waited for in its own queue, since another might be free sooner.
            None => waiters.iter().find(|(_, intent, member)| *intent == Intent::Relieve || !member.membership.slots),
            Some(holder) if holder.is_drained && waiters.iter().any(|(.., member)| !member.is_drained) => {
                waiters.iter().find(|(.., member)| !member.is_drained)
            }
            Some(_) if matches!(held.intent, Intent::Pinned { .. }) => None,
            // A later plan has seen the earlier heir, and overrides it.
            Some(_) => {
                waiters.iter().rfind(|(_, intent, member)| *intent == Intent::Relieve && !member.membership.slots)
            }
        }
    };
    pinned.or_else(planned).map(|(node, ..)| *node)
}

/// Decides whether this broker's leader of a shard is asked to stop, and which of its waiters there are dismissed.
pub fn review(scene: Scene, group: &GroupName) -> Decisions {
    let mut decisions = Decisions::new();
    let Some((set, _)) = group.as_shard() else { return decisions };
    let shard = scene.line(group);
    let Some(head) = shard.head() else { return decisions };
    let mut waiters = shard.by_rank().filter(|node| node.stake().is_some() && !node.is_twin_of(head)).peekable();
    let Some(set) = waiters.peek().and_then(|_| GroupName::new(set).ok()) else { return decisions };
    let heir = heir(shard, scene.line(&set));
    for (key, candidacy) in
        waiters.filter(|node| !heir.is_some_and(|it| it.is_twin_of(node))).filter_map(|it| shard.local(it))
    {
        if matches!(candidacy.phase(), Phase::Waiting { .. }) {
            decisions.push(Decision::Dismiss(key, News::Lost(Reason::Rebalanced)));
        }
    }
    if let Some((stake, (key, _))) = heir.and_then(Node::stake).zip(shard.local(head)) {
        let reason = match stake.intent {
            Intent::Pinned { .. } => Reason::Transferred,
            _ if shard.group.is_drained(head) => Reason::Drained,
            _ => Reason::Rebalanced,
        };
        decisions.push(Decision::AskToStop(key, reason, Urgency::Patient));
    }
    decisions
}

/// Asks the shards of the members that these `orders` evict from a roster to stop, so that their terms end as evictions
/// and are shown as being waited for.
pub fn follow_evictions(scene: Scene, set: &GroupName, orders: &Decisions) -> Decisions {
    let evicted = orders.iter().filter_map(|order| match order {
        Decision::Dismiss(key, News::Lost(Reason::Evicted)) => scene.candidacies.get(*key),
        _ => None,
    });
    let members: Vec<_> = evicted.filter(|it| it.is_on_roster()).map(|it| MemberId::from(it.entry().handle)).collect();
    let shards = if members.is_empty() { Vec::new() } else { roster::shards(scene, set) };
    let ask = |(_, name): (u32, GroupName)| {
        let shard = scene.line(&name);
        let head = shard.head().filter(|head| head.stake().is_some_and(|stake| members.contains(&stake.member)))?;
        Some(Decision::AskToStop(shard.local(head)?.0, Reason::Evicted, Urgency::Patient))
    };
    shards.into_iter().filter_map(ask).collect()
}
