//! Notices when a set loses its last member while a shard is waiting for it.
//!
//! A dead member never answers its offer, so it never heads the shard's queue, and no check of that queue can find it.

use std::collections::HashMap;

use super::{
    Context,
    checks::{Checks, Departure},
    term::Millis,
};
use crate::names::{GroupName, Role};

/// Since when each set has had members, and how many of its groups the most senior one would lead if it were alone.
#[derive(Default)]
pub(super) struct Rosters(HashMap<GroupName, (Millis, u32)>);

impl Rosters {
    /// Looks at a group that has changed. The mirror must be live.
    pub fn review(&mut self, name: &GroupName, checks: &mut Checks, cx: &Context) {
        let head = cx.mirror.group(name).queue().in_line().next();
        if let Some(Role::Member(membership, _)) = head.and_then(|head| Some(head.claim()?.role)) {
            // One of several slots is vacant whenever there are too few members, which is no failure.
            let owed = if membership.slots && membership.count > 1 { 0 } else { membership.count };
            self.0.entry(name.clone()).or_insert((cx.wall, owed)).1 = owed;
        } else if !self.0.is_empty()
            && let Some((since, owed)) = self.0.remove(name)
        {
            let departure = Departure { head_since: since, has_emptied: true, is_from_roster: true };
            for shard in (0..owed).filter_map(|number| GroupName::new(&format!("{name}/{number}")).ok()) {
                // A shard that still has a check to come has only just been given up, as when its member has resigned.
                if cx.mirror.group(&shard).queue().all().next().is_none() && !checks.has(&shard) {
                    checks.schedule(&shard, Some(departure), cx.effects.now(), cx.wall);
                }
            }
        }
    }
}
