//! What observers are shown.
//!
//! Invariant: observers see the store's first node, and never a grant that is ahead of the store. A client that changes
//! brokers is therefore not shown an earlier state than it has seen.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use super::describe::{Audience, Description};
use crate::{
    Invariant, Time,
    api::{Interest, Notice, Participant, View},
    effects::{Effects, Timer},
    election::Line,
    mirror::{Condition, Mirror},
    names::{GroupName, Node, Note, Sequence},
    require,
    store::{Op, OpId, Reading},
};

/// A new head that may be about to step aside is shown only when it has stayed for this long.
const DOUBT: Duration = Duration::from_millis(200);

/// A shard whose leader has gone is shown as vacant only after this long. Its next leader is as a rule on the way.
const GAP: Duration = Duration::from_millis(200);

/// A head with its value note. Observers are shown a new leader or value only when this pair changes.
type Subject = (Node, Option<Note>);

#[derive(Default)]
enum Progress {
    /// No head is shown.
    #[default]
    Blank,
    /// This operation reads what the subject's name does not say.
    Reading(OpId, Subject, Description),
    Shown(Subject),
}

/// One observed group, and what its observers have been shown.
#[derive(Default)]
struct Observed {
    subscribers: usize,
    /// Whether an observed prefix covers the group. All such prefixes together count as one of the `subscribers`.
    is_covered: bool,
    shown: Option<View>,
    progress: Progress,
    /// The latest head's place, and the time from which that head may be shown as the leader.
    trust: Option<(Sequence, Time)>,
    /// Until when a shard's last leader is still shown, although the queue is empty.
    gap_ends: Option<Time>,
}

#[derive(Default)]
pub struct Observers {
    groups: BTreeMap<GroupName, Observed>,
    /// How many subscriptions each prefix has.
    prefixes: BTreeMap<String, usize>,
    reads: BTreeMap<OpId, GroupName>,
}

impl Observers {
    /// Observes the group or the prefixes until [`Self::unsubscribe`].
    pub fn subscribe(&mut self, interest: &Interest, mirror: &mut Mirror, effects: &mut Effects) {
        match interest {
            Interest::Group(name) => _ = self.add_subscriber(name, mirror, effects),
            Interest::Prefixes(prefixes) => {
                for prefix in prefixes {
                    let count = self.prefixes.entry(prefix.clone()).or_default();
                    *count += 1;
                    if *count == 1 {
                        mirror.joined_groups(prefix, "").for_each(|name| effects.touch(name));
                    }
                }
            }
        }
    }

    pub fn unsubscribe(&mut self, interest: &Interest, mirror: &mut Mirror, effects: &mut Effects) {
        match interest {
            Interest::Group(name) => self.remove_subscriber(name, mirror, effects),
            Interest::Prefixes(prefixes) => {
                for prefix in prefixes {
                    self.prefixes.entry(prefix.clone()).and_modify(|count| *count -= 1);
                    if self.prefixes.get(prefix) == Some(&0) {
                        self.prefixes.remove(prefix);
                        let later = self.groups.range::<str, _>((Bound::Included(&**prefix), Bound::Unbounded));
                        let covered = later.take_while(|(name, _)| name.as_str().starts_with(prefix));
                        covered.for_each(|(name, _)| effects.touch(name));
                    }
                }
            }
        }
    }

    /// Observes the group for as long as it has candidates and an observed prefix covers it. The mirror must be live.
    pub fn follow_prefixes(&mut self, name: &GroupName, mirror: &mut Mirror, effects: &mut Effects) {
        let is_under_prefix = !self.prefixes.is_empty() && name.prefixes().any(|it| self.prefixes.contains_key(it));
        // A prefix's observers keep the last state that they were shown, so a group stays observed until that state is
        // "vacant".
        let is_shown = || self.shown(name).is_some_and(|view| *view != View::Vacant);
        let is_wanted = is_under_prefix && (mirror.is_joined(name) || is_shown());
        match self.groups.get_mut(name).filter(|observed| observed.is_covered) {
            None if is_wanted => self.add_subscriber(name, mirror, effects).is_covered = true,
            Some(observed) if !is_wanted => {
                observed.is_covered = false;
                self.remove_subscriber(name, mirror, effects);
            }
            _ => {}
        }
    }

    fn add_subscriber(&mut self, name: &GroupName, mirror: &mut Mirror, effects: &mut Effects) -> &mut Observed {
        let observed = self.groups.entry(mirror.keep(name, effects)).or_default();
        observed.subscribers += 1;
        observed
    }

    fn remove_subscriber(&mut self, name: &GroupName, mirror: &mut Mirror, effects: &mut Effects) {
        let Some(observed) = self.groups.get_mut(name) else { return };
        observed.subscribers -= 1;
        if observed.subscribers == 0 {
            self.groups.remove(name);
        }
        mirror.release(name, effects);
    }

    pub fn shown(&self, name: &GroupName) -> Option<&View> {
        self.groups.get(name)?.shown.as_ref()
    }

    /// Whether the group's observers are up to date: they have been shown the mirror's head, or "vacant", or "unknown".
    pub fn is_current(&self, line: Line) -> bool {
        self.groups.get(line.name).is_some_and(|observed| match &observed.progress {
            Progress::Blank => matches!(observed.shown, Some(View::Vacant | View::Unknown)),
            Progress::Reading(..) => false,
            Progress::Shown((shown, _)) => line.group.queue().in_line().next() == Some(shown),
        })
    }

    /// What a new subscriber is shown first. It is `None` while the head is being read from the store, and during a [`GAP`].
    pub fn present_view(&mut self, name: &GroupName) -> Option<View> {
        let is_known = |it: &&mut Observed| !matches!(it.progress, Progress::Reading(..)) && it.gap_ends.is_none();
        let observed = self.groups.get_mut(name).filter(is_known)?;
        Some(observed.shown.get_or_insert(View::Unknown).clone())
    }

    /// Shows the group's observers what the mirror now holds. The mirror must be live.
    pub fn update(&mut self, line: Line, effects: &mut Effects) {
        let Some(observed) = self.groups.get_mut(line.name) else { return };
        if matches!(observed.progress, Progress::Reading(..)) {
            return;
        }
        if matches!(line.group.condition(), Condition::Unlisted | Condition::Unreadable) {
            return observed.show_blank(line.name, View::Unknown, effects);
        }
        let Some(head) = line.group.queue().in_line().next() else {
            observed.trust = None;
            if matches!(&observed.progress, Progress::Shown((last, _)) if last.stake().is_some()) {
                let ends = *observed.gap_ends.get_or_insert(effects.now() + GAP);
                if effects.now() < ends {
                    return effects.set_timer(ends, Timer::Review(line.name.clone()));
                }
            }
            return observed.show_blank(line.name, View::Vacant, effects);
        };
        observed.gap_ends = None;
        let believed_from = observed.believe(line, head, effects.now());
        if believed_from > effects.now() {
            effects.set_timer(believed_from, Timer::Review(line.name.clone()));
            return observed.show_blank(line.name, View::Vacant, effects);
        }
        let subject = (head.clone(), line.group.value_of(head));
        if matches!(&observed.progress, Progress::Shown(shown) if *shown == subject) {
            return;
        }
        let mut description = Description::of(line, [head], Audience::Observers);
        match description.take_paths() {
            Some(paths) => {
                let id = effects.request(|id| Op::Read { id, paths });
                observed.progress = Progress::Reading(id, subject, description);
                self.reads.insert(id, line.name.clone());
            }
            None => observed.show_head(line.name, subject, description.complete(Vec::new()), effects),
        }
    }

    pub fn read(&mut self, id: OpId, readings: Vec<Reading>, effects: &mut Effects) {
        let Some(name) = self.reads.remove(&id) else { return };
        // The group's observers may all have left since the read was sent, and new ones may have begun another read.
        let is_asker =
            |observed: &&mut Observed| matches!(observed.progress, Progress::Reading(asked, ..) if asked == id);
        let Some(observed) = self.groups.get_mut(&name).filter(is_asker) else { return };
        if let Progress::Reading(_, subject, description) = std::mem::take(&mut observed.progress) {
            observed.show_head(&name, subject, description.complete(readings), effects);
            effects.touch(&name);
        }
    }

    pub fn lose_view(&mut self, effects: &mut Effects) {
        self.reads.clear();
        self.groups.iter_mut().for_each(|(name, observed)| observed.show_blank(name, View::Unknown, effects));
    }

    pub fn check(&self, mirror: &Mirror) -> Invariant {
        self.groups.iter().try_for_each(|(name, observed)| {
            require(
                observed.subscribers > 0 && mirror.is_kept(name),
                "an observed group has subscribers, who keep it",
            )?;
            let is_blind = matches!(observed.shown, None | Some(View::Unknown));
            require(mirror.is_live() || is_blind, "observers are told when the store is out of sight")
        })
    }
}

impl Observed {
    /// The time from which the head may be shown as the leader. That is delayed for a head that may yet step aside,
    /// because another is due to lead.
    fn believe(&mut self, line: Line, head: &Node, now: Time) -> Time {
        let is_first_sight = matches!(self.shown, None | Some(View::Unknown));
        let may_step_aside = || line.due() != Some(head);
        let from = match self.trust.filter(|(place, _)| *place == head.sequence) {
            _ if line.leads_here(head) => now,
            Some((_, from)) => from,
            None if !is_first_sight && may_step_aside() => now + DOUBT,
            None => now,
        };
        self.trust = Some((head.sequence, from));
        from
    }

    /// If the head went before it could be read, nothing is shown, and the mirror will bring its successor.
    fn show_head(
        &mut self,
        name: &GroupName,
        subject: Subject,
        mut head: Vec<Option<Participant>>,
        effects: &mut Effects,
    ) {
        if let Some(leader) = head.pop().flatten() {
            self.progress = Progress::Shown(subject);
            self.show(name, View::Led(leader), effects);
        }
    }

    fn show_blank(&mut self, name: &GroupName, view: View, effects: &mut Effects) {
        (self.progress, self.gap_ends) = (Progress::Blank, None);
        self.show(name, view, effects);
    }

    fn show(&mut self, name: &GroupName, view: View, effects: &mut Effects) {
        if self.shown.as_ref() != Some(&view) {
            self.shown = Some(view.clone());
            effects.notify(Notice::View(name.clone(), view));
        }
    }
}
