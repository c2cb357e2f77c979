//! A broker's view: a position in the log that only moves forward, however slowly.

use std::collections::BTreeMap;

use tenure_core::{
    cluster::Amendment,
    entries,
    names::{GroupName, Style},
    store::{Dir, Event as Report, OpId, Path, Reading, Shelf},
};

use super::Change;
use crate::{
    agenda::Nanos,
    brokers::BrokerEvent,
    world::{Event, World},
};

#[derive(Debug)]
pub enum ViewEvent {
    /// The changes up to here arrive. That may be in the middle of a commit.
    Changes {
        position: usize,
    },
    Relist(GroupName),
    /// The cluster's record has changed.
    Record,
    Amend(Amendment),
    Sync {
        id: OpId,
        position: usize,
        shared: Vec<GroupName>,
    },
    Read {
        id: OpId,
        paths: Vec<Path>,
    },
    /// With a quorum, the answer shows at `least` so many revisions.
    LookUpEntries {
        id: OpId,
        request: entries::Request,
        least: Option<usize>,
    },
    EntriesCommitted {
        id: OpId,
        outcome: entries::Outcome,
        least: usize,
    },
    /// A new watch is set.
    Watch,
    /// The next of these directories is listed, as it is by then.
    List(Vec<Dir>),
}

#[derive(Default)]
pub struct View {
    /// Events of an earlier one are dropped.
    pub(super) epoch: u32,
    is_live: bool,
    pub(super) position: usize,
    /// How many revisions of entries it has seen.
    pub(super) revisions: usize,
    /// The position up to which each shared queue has been reported, where single changes may follow on.
    reported: BTreeMap<GroupName, usize>,
}

impl View {
    pub(super) fn live_epoch(&self) -> Option<u32> {
        self.is_live.then_some(self.epoch)
    }

    /// Makes the next report of this shared queue a listing.
    pub(super) fn forget(&mut self, group: &GroupName) {
        self.reported.remove(group);
    }
}

impl World<'_> {
    pub(super) fn send_to_view(&mut self, broker: usize, event: ViewEvent) {
        let View { epoch, is_live, .. } = self.brokers[broker].link.view;
        if is_live || matches!(event, ViewEvent::List(_)) {
            self.send(Event::Broker(broker, BrokerEvent::View { epoch, event }));
        }
    }

    /// Sends the changes from `start` on their way to all brokers.
    pub(super) fn announce(&mut self, start: usize) {
        let end = self.ensemble.log.len();
        for address in 0..self.addresses.len() {
            if end - start > 1 && self.dice.one_in(2) {
                let position = start + 1 + self.dice.below(end - start - 1);
                self.send_to_view(self.addresses[address], ViewEvent::Changes { position });
            }
            self.send_to_view(self.addresses[address], ViewEvent::Changes { position: end });
        }
    }

    pub fn lose_view(&mut self, broker: usize, until: Nanos) {
        self.count("views lost");
        self.report(broker, Report::ViewLost);
        self.rebuild_view(broker, until);
    }

    pub(super) fn rebuild_view(&mut self, broker: usize, at: Nanos) {
        let view = &mut self.brokers[broker].link.view;
        (view.epoch, view.is_live) = (view.epoch + 1, false);
        view.reported.clear();
        self.agenda.add(at, Event::Broker(broker, BrokerEvent::View { epoch: view.epoch, event: ViewEvent::Watch }));
    }

    pub fn view_event(&mut self, broker: usize, epoch: u32, event: ViewEvent) {
        if epoch != self.brokers[broker].link.view.epoch {
            return;
        }
        let present = self.ensemble.log.len();
        match event {
            ViewEvent::Changes { position } => self.report_changes(broker, position),
            ViewEvent::Record => _ = self.report_record(broker),
            ViewEvent::Amend(amendment) => self.amend(broker, &amendment),
            ViewEvent::Relist(group) => {
                self.catch_up(broker, 0);
                self.report_shared(broker, Shelf::Queue.of(&group));
            }
            ViewEvent::Sync { id, position, shared } => {
                self.catch_up(broker, position);
                shared.iter().for_each(|group| self.report_shared(broker, Shelf::Queue.of(group)));
                self.report(broker, Report::Synced { id });
            }
            ViewEvent::Read { id, paths } => {
                let position = self.catch_up(broker, 0);
                let log = &self.ensemble.log[..position];
                let read = |path| log.iter().rfind(|change| change.path == path).map(|change| change.reading.clone());
                let readings = paths.into_iter().map(|path| read(path).unwrap_or(Reading::Gone)).collect();
                self.report(broker, Report::Read { id, readings });
            }
            ViewEvent::LookUpEntries { id, request, least } => self.look_up_entries(broker, id, request, least),
            ViewEvent::EntriesCommitted { id, outcome, least } => {
                self.catch_up_with_entries(broker, least);
                self.report(broker, Report::Entries { id, outcome });
            }
            ViewEvent::Watch => {
                // The new server may lag, and then replays changes that the listings already show.
                self.brokers[broker].link.view.position = present.saturating_sub(self.dice.below(4));
                let dirs = self.ensemble.tree.dirs().filter(|dir| !dir.is_shared()).cloned().collect();
                self.send_to_view(broker, ViewEvent::List(dirs));
            }
            ViewEvent::List(mut dirs) => match dirs.pop() {
                Some(dir) => {
                    self.report(broker, Report::Listing { names: self.ensemble.children(present, &dir), dir });
                    self.send_to_view(broker, ViewEvent::List(dirs));
                }
                None => self.go_live(broker),
            },
        }
    }

    fn go_live(&mut self, broker: usize) {
        self.report_all_names(broker);
        self.report_changes(broker, self.ensemble.log.len());
        for group in self.brokers[broker].link.followed.clone() {
            self.report_shared(broker, Shelf::Queue.of(&group));
        }
        if self.report_record(broker) {
            self.give_up_sessions(broker);
        }
        self.brokers[broker].link.view.is_live = true;
        self.report(broker, Report::ViewLive);
    }

    /// Moves to the stalest state that a reply may show: whole commits, and no less than `least` or what was reported.
    pub(super) fn catch_up(&mut self, broker: usize, least: usize) -> usize {
        let mut position = least.max(self.brokers[broker].link.view.position);
        while position > 0 && !self.ensemble.log[position - 1].ends_commit {
            position += 1;
        }
        self.report_changes(broker, position);
        position
    }

    fn report_changes(&mut self, broker: usize, until: usize) {
        self.report_names(broker);
        while self.brokers[broker].link.view.position < until {
            let link = &mut self.brokers[broker].link;
            let Change { path, reading, .. } = &self.ensemble.log[link.view.position];
            link.view.position += 1;
            match (path.dir.is_shared(), reading) {
                (true, _) if !link.followed.contains(&path.dir.group) => {}
                (true, _) => self.send_to_view(broker, ViewEvent::Relist(path.dir.group.clone())),
                (false, Reading::Gone) => self.report(broker, Report::Deleted(path.clone())),
                (false, _) => self.report(broker, Report::Created(path.clone())),
            }
            self.report_names(broker);
        }
    }

    /// Brings a shared queue up to the view's position, by a listing or by the changes since its last report.
    fn report_shared(&mut self, broker: usize, dir: Dir) {
        let view = &mut self.brokers[broker].link.view;
        let (position, since) = (view.position, view.reported.remove(&dir.group));
        if self.ensemble.hidden.get(&dir.group).is_some_and(|until| self.now < *until) {
            return self.report(broker, Report::Unreadable(dir.group));
        }
        let names = self.ensemble.children(position, &dir);
        let is_latch = |name: &String| Style::of_node(name) == Some(Style::Latch);
        let is_plain = !names.is_empty() && names.iter().all(is_latch);
        if is_plain {
            view.reported.insert(dir.group.clone(), position);
        }
        let Some(since) = since.filter(|_| is_plain && !self.dice.one_in(4)) else {
            return self.report(broker, Report::Listing { dir, names });
        };
        let changes = self.ensemble.log[since..position].iter().filter(|change| change.path.dir == dir);
        for Change { path, reading, .. } in changes.cloned().collect::<Vec<_>>() {
            self.count("single changes to shared queues");
            self.report(broker, if reading == Reading::Gone { Report::Deleted(path) } else { Report::Created(path) });
        }
    }
}
