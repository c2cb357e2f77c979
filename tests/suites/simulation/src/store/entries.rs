//! Entries, with the promises of `tenure_core::entries` and no others.

use std::collections::BTreeMap;

use tenure_core::{
    entries::{Change, Collection, Commit, Entry, Key, Names, Outcome, Request, Version},
    store::{Event as Report, OpId, Reading},
};

use super::{StoreEvent, ViewEvent};
use crate::{
    agenda::{MILLI, SECOND},
    brokers::BrokerEvent,
    plan::Scenario,
    world::{Event, World},
};

#[derive(Clone)]
struct Revision {
    /// How many changes of nodes came before it.
    after: usize,
    key: Key,
    entry: Option<Entry>,
    names: Option<Names>,
}

/// All changes of entries in order, so that a view can be anywhere in the past.
#[derive(Clone, Default)]
pub struct Entries(Vec<Revision>);

impl Entries {
    /// The entry's present state.
    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.get_at(self.0.len(), key)
    }

    /// The present names in a collection.
    pub fn names(&self, collection: Collection) -> Vec<String> {
        self.names_at(self.0.len(), collection)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Entries outlast the embedded store's nodes, whose log begins again.
    pub(super) fn outlast_nodes(&mut self) {
        self.0.iter_mut().for_each(|revision| revision.after = 0);
    }

    fn get_at(&self, position: usize, key: &Key) -> Option<&Entry> {
        self.0[..position].iter().rfind(|revision| revision.key == *key)?.entry.as_ref()
    }

    fn names_at(&self, position: usize, collection: Collection) -> Vec<String> {
        let revisions = self.0[..position].iter().filter(|revision| revision.key.collection == collection);
        let exists = BTreeMap::from_iter(revisions.map(|revision| (&revision.key.name, revision.entry.is_some())));
        exists.into_iter().filter(|(_, exists)| *exists).map(|(name, _)| name.clone()).collect()
    }

    fn apply(&mut self, after: usize, changes: Vec<Change>) -> Outcome {
        if !changes.iter().all(|change| change.fits(self.get(change.key()).map(|entry| entry.version))) {
            return Outcome::Conflict;
        }
        let mut versions = Vec::new();
        for change in changes {
            let (key, names) = (change.key().clone(), change.names());
            let entry = match change {
                Change::Put { data, replaces, .. } => {
                    Some(Entry { data, version: Version(replaces.map_or(0, |Version(old)| old + 1)) })
                }
                Change::Delete { .. } => None,
            };
            versions.extend(entry.as_ref().map(|entry| entry.version));
            self.0.push(Revision { after, key, entry, names });
        }
        Outcome::Done(versions)
    }
}

/// A commit on its way to the store. It may arrive after its broker has lost the view, or died.
#[derive(Debug)]
pub struct Sent {
    broker: usize,
    /// That of the view which gets the answer. A commit that crossed the loss of the view gets none.
    epoch: Option<u32>,
    losses: u32,
    id: OpId,
    commit: Commit,
}

impl World<'_> {
    pub(super) fn submit_for_entries(&mut self, broker: usize, id: OpId, request: Request) {
        match request {
            Request::Commit(commit) => {
                let epoch = self.brokers[broker].link.view.live_epoch();
                let sent = Sent { broker, epoch, losses: self.ensemble.losses, id, commit };
                let delay = if self.mishap() { self.dice.span(MILLI, 2 * SECOND) } else { 0 };
                let at = self.arrival() + delay;
                self.agenda.add(at, Event::Store(StoreEvent::CommitEntries(sent)));
            }
            Request::Read { quorum, .. } | Request::List { quorum, .. } => {
                let least = quorum.then(|| self.ensemble.entries.len());
                self.send_to_view(broker, ViewEvent::LookUpEntries { id, request, least });
            }
        }
    }

    pub(super) fn commit_entries(&mut self, Sent { broker, epoch, losses, id, commit }: Sent) {
        let died_with_store = self.plan.scenario == Scenario::Embedded && !self.brokers[broker].is_running();
        if died_with_store || losses != self.ensemble.losses {
            return;
        }
        let failed = || Outcome::Failed("the simulated disk has failed".into());
        let mut outcome = if let Err(cause) = commit.check_size() {
            Outcome::Denied(cause)
        } else if commit.node.as_ref().is_some_and(|node| self.ensemble.tree.read(node) == Reading::Gone) {
            Outcome::NodeGone
        } else if self.mishap() {
            failed()
        } else {
            self.ensemble.entries.apply(self.ensemble.log.len(), commit.changes.clone())
        };
        if let Outcome::Done(_) = outcome {
            self.trace(format_args!("  the store has committed the entries of {id} for broker {broker}"));
            self.check_savers(&commit.changes);
            self.announce(self.ensemble.log.len());
            if self.mishap() {
                outcome = failed();
            }
        }
        let event = ViewEvent::EntriesCommitted { id, outcome, least: self.ensemble.entries.len() };
        if let Some(epoch) = epoch {
            self.send(Event::Broker(broker, BrokerEvent::View { epoch, event }));
        }
    }

    /// Moves a view far enough to have seen the `least` first revisions.
    pub(super) fn catch_up_with_entries(&mut self, broker: usize, least: usize) {
        let last = self.ensemble.entries.0[..least].last();
        self.catch_up(broker, last.map_or(0, |revision| revision.after));
    }

    /// Reports the revisions that come before the view's next change of a node.
    pub(super) fn report_names(&mut self, broker: usize) {
        loop {
            let view = &mut self.brokers[broker].link.view;
            let next = self.ensemble.entries.0.get(view.revisions).filter(|revision| revision.after <= view.position);
            let Some(Revision { names, .. }) = next.cloned() else { return };
            view.revisions += 1;
            names.into_iter().for_each(|names| self.report(broker, Report::Names(names)));
        }
    }

    pub(super) fn report_all_names(&mut self, broker: usize) {
        self.brokers[broker].link.view.revisions = self.ensemble.entries.len();
        for collection in Collection::mirrored() {
            self.report(broker, Report::Names(Names::All(collection, self.ensemble.entries.names(collection))));
        }
    }

    pub(super) fn look_up_entries(&mut self, broker: usize, id: OpId, request: Request, least: Option<usize>) {
        self.catch_up_with_entries(broker, least.unwrap_or(0));
        let (entries, position) = (&self.ensemble.entries, self.brokers[broker].link.view.revisions);
        let outcome = match request {
            Request::Read { keys, .. } => {
                Outcome::Read(keys.iter().map(|key| entries.get_at(position, key).cloned()).collect())
            }
            Request::List { collection, prefix, .. } => {
                let names = entries.names_at(position, collection).into_iter();
                Outcome::Listed(names.filter(|name| name.starts_with(&prefix)).collect())
            }
            Request::Commit(_) => unreachable!("a commit goes to the store"),
        };
        self.report(broker, Report::Entries { id, outcome });
    }
}
