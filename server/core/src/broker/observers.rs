//! What observers are shown.
//!
//! They see the store's head, never a grant that is ahead of the store, so that no broker shows an earlier state than
//! another has shown.

use std::time::Duration;

use super::{Broker, Timer, describe::Asker};
use crate::{
    Time,
    api::{Answer, Notice, Participant, QueryId, View},
    names::{GroupName, Node, Note, Sequence},
};

/// How long a new head that may be about to step aside must stay before it is shown.
const DOUBT: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Watch {
    subscribers: usize,
    shown: Option<View>,
    /// The head and value note that were last looked up.
    subject: Option<(Node, Option<Note>)>,
    /// The latest head's place, and from when it is believed.
    trust: Option<(Sequence, Time)>,
    reading: bool,
}

impl Broker {
    /// Starts a subscription as soon as the view has caught up with the mirror.
    pub(super) fn run_observe(&mut self, id: QueryId, name: &GroupName) {
        let live = self.live;
        self.group_mut(name).watch.get_or_insert_default();
        if live {
            self.update_view(name);
        }
        let watch = self.watch_mut(name);
        if watch.reading {
            return self.wait_for_change(id, name);
        }
        watch.subscribers += 1;
        let view = watch.shown.get_or_insert(View::Unknown).clone();
        let name = self.acquire(name);
        self.answer(id, Ok(Answer::Observing(name, view)));
    }

    pub(super) fn unobserve(&mut self, name: &GroupName) {
        self.watch_mut(name).subscribers -= 1;
        self.release(name);
    }

    fn watch_mut(&mut self, name: &GroupName) -> &mut Watch {
        self.group_mut(name).watch.as_mut().expect("the group is observed")
    }

    /// Drops a watch that nobody needs.
    pub(super) fn prune_watch(&mut self, name: &GroupName) {
        let group = self.group_mut(name);
        let awaited = !group.waiting.is_empty();
        group.watch.take_if(|watch| watch.subscribers == 0 && !watch.reading && !awaited);
    }

    pub(super) fn update_view(&mut self, name: &GroupName) {
        let group = &self.groups[name];
        let Some(watch) = group.watch.as_ref().filter(|watch| !watch.reading) else { return };
        if group.blindness().is_some() || (name.is_shared() && !group.is_listed) {
            self.watch_mut(name).subject = None;
            return self.show(name, View::Unknown);
        }
        let Some(head) = group.queue.in_line().next() else {
            self.watch_mut(name).trust = None;
            return self.show_vacant(name);
        };
        let subject = (head.clone(), group.value_of(head));
        let leads_here = self.local(head).is_some_and(|key| self.candidacies[&key].phase.holds_term());
        let believed_from = match watch.trust {
            _ if leads_here => self.now,
            Some((place, from)) if place == head.sequence => from,
            _ if matches!(watch.shown, None | Some(View::Unknown)) => self.now,
            _ if head.claim().is_some_and(|claim| claim.spread) || self.due(group) != Some(head) => self.now + DOUBT,
            _ => self.now,
        };
        let is_doubted = believed_from > self.now;
        let watch = self.watch_mut(name);
        watch.trust = Some((subject.0.sequence, believed_from));
        if is_doubted {
            self.timers.insert((believed_from, Timer::Review(name.clone())));
            self.show_vacant(name);
        } else if watch.subject.as_ref() != Some(&subject) {
            watch.reading = true;
            let (head, _) = watch.subject.insert(subject).clone();
            self.describe(Asker::Observers(name.clone()), &[(name.clone(), head)]);
        }
    }

    pub(super) fn head_described(&mut self, name: &GroupName, leader: Option<Participant>) {
        let watch = self.watch_mut(name);
        watch.reading = false;
        match leader {
            Some(leader) => self.show(name, View::Led(leader)),
            None => watch.subject = None,
        }
        self.touch(name);
    }

    fn show_vacant(&mut self, name: &GroupName) {
        self.watch_mut(name).subject = None;
        self.show(name, View::Vacant);
    }

    fn show(&mut self, name: &GroupName, view: View) {
        let watch = self.watch_mut(name);
        if watch.shown.as_ref() != Some(&view) {
            watch.shown = Some(view.clone());
            self.notices.push(Notice::View(name.clone(), view));
        }
    }

    pub(super) fn blind_observers(&mut self) {
        let observed = self.groups.names().filter(|name| self.groups[name].watch.is_some()).cloned();
        for name in observed.collect::<Vec<_>>() {
            let watch = self.watch_mut(&name);
            (watch.subject, watch.reading) = (None, false);
            self.show(&name, View::Unknown);
        }
    }
}
