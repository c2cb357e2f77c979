//! Follows shared groups.
//!
//! Events on a rival's node can be hidden by its ACL, so they are never taken on trust. A small group is listed whenever
//! it changes. For a large one that would be quadratic, so its children's events are collected, and reported if a
//! [`Tally`] proves them complete.

use std::collections::{HashMap, VecDeque};

use futures::{
    FutureExt, StreamExt, TryFutureExt,
    future::BoxFuture,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use tenure_core::{
    names::GroupName,
    store::{Event, Shelf},
};
use zookeeper_client::{Client, Error, EventType, PersistentWatcher, Stat, WatchedEvent};

use super::{
    layout::Layout,
    tally::{Change, Tally},
};

/// Up to this many participants, a listing costs too little to be worth a second watch.
const SMALL_GROUP: usize = 32;

enum Signal {
    /// The directory has changed, in this transaction.
    Directory(i64),
    Child(Change),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Current,
    Looking,
    /// It has changed since the look under way was asked for.
    Overtaken,
}

#[derive(Default)]
struct Watch {
    ends: Vec<AbortHandle>,
    progress: Progress,
    /// A watch on its children has been asked for. It stays, since the library cannot remove it alone.
    is_large: bool,
    /// What has been reported, if changes can follow on from it.
    tally: Option<Tally>,
    /// The children's events that have not been reported or overtaken by a listing, in the order of commit.
    changes: Vec<Change>,
}

/// What a look at a group's directory has found.
pub struct Sight(GroupName, Found);

enum Found {
    Children(Vec<String>, Option<Stat>),
    Unreadable,
    /// Only the stat was asked for. There is none if the directory is gone or hidden.
    Stat(Option<Stat>),
}

#[derive(Default)]
pub struct SharedWatches {
    watches: HashMap<GroupName, Watch>,
    signals: SelectAll<BoxStream<'static, (GroupName, Signal)>>,
    outdated: VecDeque<GroupName>,
    grown: Vec<GroupName>,
    /// The server's events name their transactions. Servers before 3.9 do not, nor do they keep two watches on one path.
    tells_zxids: bool,
}

impl SharedWatches {
    /// Follows a group with a persistent watch on its directory.
    pub fn add(&mut self, group: GroupName, watcher: PersistentWatcher) {
        self.remove(&group);
        self.watches.insert(group.clone(), Watch::default());
        self.listen(group, watcher, |event| Some(Signal::Directory(event.zxid)));
    }

    /// Adds the recursive watch that [`Self::take_grown`] has asked for.
    pub fn add_children(&mut self, group: GroupName, watcher: PersistentWatcher, layout: &Layout) {
        // The group may have been dropped and followed anew since, and a second watcher would repeat each event.
        if !self.watches.get(&group).is_some_and(|watch| watch.is_large && watch.ends.len() == 1) {
            return;
        }
        let prefix = layout.dir(&Shelf::Queue.of(&group)) + "/";
        self.listen(group, watcher, move |WatchedEvent { event_type, path, zxid, .. }| {
            let name = path.strip_prefix(&prefix).filter(|name| !name.contains('/'))?.into();
            let exists = event_type == EventType::NodeCreated;
            (exists || event_type == EventType::NodeDeleted).then_some(Signal::Child(Change { name, exists, zxid }))
        });
    }

    fn listen(
        &mut self,
        group: GroupName,
        watcher: PersistentWatcher,
        signal: impl Fn(WatchedEvent) -> Option<Signal> + Send + 'static,
    ) {
        let Some(watch) = self.watches.get_mut(&group) else { return };
        // A watcher must not be polled after its session has ended. The root's watcher reports that.
        let events = stream::unfold(watcher, |mut watcher| async move {
            let event = watcher.changed().await;
            (event.event_type != EventType::Session).then_some((event, watcher))
        });
        let signals = events.flat_map(move |event| stream::iter(signal(event).map(|it| (group.clone(), it))));
        let (signals, end) = stream::abortable(signals);
        self.signals.push(signals.boxed());
        watch.ends.push(end);
    }

    pub fn remove(&mut self, group: &GroupName) {
        if let Some(watch) = self.watches.remove(group) {
            watch.ends.iter().for_each(AbortHandle::abort);
            // This drops the watchers, so that the server has removed their watches before the group is followed anew.
            self.drain();
        }
    }

    /// Waits for a group that needs a look. That look counts as under way until [`Self::looked`].
    pub async fn next_outdated(&mut self) -> Option<GroupName> {
        while self.outdated.is_empty() {
            let (group, signal) = self.signals.next().await?;
            self.note(group, signal);
        }
        self.outdated.pop_front()
    }

    /// Ends a look. Another follows if the group has changed meanwhile.
    pub fn looked(&mut self, group: GroupName) {
        match self.watches.get_mut(&group).map(|watch| &mut watch.progress) {
            Some(progress @ Progress::Overtaken) => {
                *progress = Progress::Looking;
                self.outdated.push_back(group);
            }
            Some(progress) => *progress = Progress::Current,
            None => {}
        }
    }

    fn drain(&mut self) {
        while let Some(Some((group, signal))) = self.signals.next().now_or_never() {
            self.note(group, signal);
        }
    }

    fn note(&mut self, group: GroupName, signal: Signal) {
        let Some(watch) = self.watches.get_mut(&group) else { return };
        match signal {
            Signal::Directory(zxid) => self.tells_zxids |= zxid != WatchedEvent::NO_ZXID,
            Signal::Child(change) => watch.changes.push(change),
        }
        if watch.progress == Progress::Current {
            watch.progress = Progress::Looking;
            self.outdated.push_back(group);
        } else {
            watch.progress = Progress::Overtaken;
        }
    }

    /// Asks at once for the least that can bring a group up to date.
    pub fn look<'a>(&self, client: &'a Client, layout: &Layout, group: GroupName) -> Look<'a> {
        if self.watches.get(&group).is_none_or(|watch| watch.tally.is_none()) {
            return list(client, layout, group);
        }
        let stat = client.check_stat(&layout.dir(&Shelf::Queue.of(&group)));
        let stat = stat.map(|stat| stat.or_else(|error| if error == Error::NoAuth { Ok(None) } else { Err(error) }));
        stat.map_ok(|stat| Sight(group, Found::Stat(stat))).boxed()
    }

    /// Turns sights into events, and must get them in the order of their requests. Returns the groups that are not up
    /// to date until they have been listed.
    pub fn report(&mut self, sights: Vec<Sight>, events: &mut Vec<Event>) -> Vec<GroupName> {
        // ZooKeeper sends a change before any reply that reflects it.
        self.drain();
        let mut unproved = Vec::new();
        for Sight(group, found) in sights {
            let (dir, mut unfollowed) = (Shelf::Queue.of(&group), Watch::default());
            let watch = self.watches.get_mut(&group).unwrap_or(&mut unfollowed);
            let (Found::Children(_, stat) | Found::Stat(stat)) = found else {
                (watch.tally, watch.changes) = (None, Vec::new());
                events.push(Event::Unreadable(group));
                continue;
            };
            let count = watch.changes.partition_point(|change| stat.is_none_or(|stat| change.zxid <= stat.pzxid));
            let changes: Vec<_> = watch.changes.drain(..count).collect();
            if let Found::Children(names, _) = found {
                let is_worthwhile = watch.is_large || (self.tells_zxids && names.len() > SMALL_GROUP);
                let tally = stat.filter(|_| is_worthwhile).and_then(|stat| Tally::new(&names, stat));
                watch.tally = tally.filter(|tally| watch.is_large || tally.participants() > SMALL_GROUP);
                if watch.tally.is_some() && !watch.ends.is_empty() && !std::mem::replace(&mut watch.is_large, true) {
                    self.grown.push(group);
                }
                events.push(Event::Listing { dir, names });
                continue;
            }
            watch.tally = watch.tally.take().zip(stat).and_then(|(tally, stat)| tally.advance(&changes, stat));
            match watch.tally {
                Some(_) => events.extend(changes.into_iter().map(|Change { name, exists, .. }| {
                    (if exists { Event::Created } else { Event::Deleted })(dir.clone().child(name))
                })),
                None => unproved.push(group),
            }
        }
        unproved
    }

    /// The groups that have become large, and need a recursive watch for [`Self::add_children`].
    pub fn take_grown(&mut self) -> Vec<GroupName> {
        std::mem::take(&mut self.grown)
    }
}

pub type Look<'a> = BoxFuture<'a, Result<Sight, Error>>;

/// Asks for a shared group's children at once.
pub fn list<'a>(client: &'a Client, layout: &Layout, group: GroupName) -> Look<'a> {
    let found = client.get_children(&layout.dir(&Shelf::Queue.of(&group))).map(|reply| match reply {
        Ok((names, stat)) => Ok(Found::Children(names, Some(stat))),
        Err(Error::NoNode) => Ok(Found::Children(Vec::new(), None)),
        Err(Error::NoAuth) => Ok(Found::Unreadable),
        Err(error) => Err(error),
    });
    found.map_ok(|found| Sight(group, found)).boxed()
}
