//! A drain or an undrain, on the broker that was asked for it.
//!
//! This broker only changes the store's list of drained hosts, and waits for the outcome. Each broker marks its own
//! candidacies on those hosts with a note, and the election does the rest.

use std::{mem, time::Duration};

use super::{lookups::Page, step::Step};
use crate::{
    Code, Refusal, Time,
    api::{Answer, Listing, Participant, Summary},
    election::{Line, Scene},
    entries::{Change, Collection, Outcome},
    limits,
    mirror::Mirror,
    names::{GroupName, Handle, Host, Node},
    sets,
};

/// A node's name does not say which host it is on, so a drain reads the leaders of all groups. It then waits for those
/// that can move, and reads all leaders again, until it finds none that can.
pub struct Drain {
    host: Host,
    timeout: Duration,
    stage: Stage,
    /// The groups that the host still leads although another could, each with the host's candidacy there.
    moving: Vec<(GroupName, Handle)>,
    /// The groups that the host leads and that nobody can take.
    kept: Vec<GroupName>,
}

enum Stage {
    /// The mirror does not show the host as drained yet.
    Recording,
    Searching(Page),
    Waiting,
}

fn is_listed(host: &Host, mirror: &Mirror) -> bool {
    mirror.entries(Collection::Drains).contains(host.as_str())
}

fn page_after(name: Option<GroupName>) -> Stage {
    let (prefixes, after) = (vec![String::new()], name.map(|name| name.to_string()).unwrap_or_default());
    Stage::Searching(Page::Wanted(Listing {
        prefixes,
        contains: String::new(),
        after,
        size: limits::LARGEST_PAGE,
        fold_sets: false,
    }))
}

impl Drain {
    pub fn new(host: Host, timeout: Duration) -> Self {
        Self { host, timeout, stage: Stage::Recording, moving: Vec::new(), kept: Vec::new() }
    }

    pub fn look(&mut self, scene: Scene, now: Time) -> Step {
        match (&mut self.stage, is_listed(&self.host, scene.mirror)) {
            (Stage::Recording, false) => self.record(scene.mirror),
            (_, false) => Step::Answer(Err(Code::Aborted.because(format!("{:?} has been undrained", self.host)))),
            (Stage::Recording, true) => {
                self.stage = page_after(None);
                self.look(scene, now)
            }
            (Stage::Searching(page), true) => page.look(scene, now),
            (Stage::Waiting, true) => self.wait(scene),
        }
    }

    fn record(&self, mirror: &Mirror) -> Step {
        if mirror.entries(Collection::Drains).len() >= limits::DRAINED_HOSTS {
            let message = format!("{} hosts are drained already; undrain those that are gone", limits::DRAINED_HOSTS);
            return Step::Answer(Err(Code::ResourceExhausted.because(message)));
        }
        let key = Collection::Drains.key(self.host.as_str());
        Step::Commit(Change::Put { key, data: String::new(), replaces: None })
    }

    /// Goes on with the leaders of one page. The sync between two pages lets the broker do other work.
    pub fn described(&mut self, scene: Scene, leaders: Vec<Option<Participant>>) -> Step {
        let Stage::Searching(page) = &mut self.stage else { return Step::Sync(Vec::new()) };
        // A leader's node that went before it could be read may only have been adopted, so its group is read again.
        let rows = if let Page::Chosen { rows, .. } = page { &rows[..] } else { &[] };
        let unread: Vec<_> =
            rows.iter().zip(&leaders).filter(|(_, it)| it.is_none()).map(|(row, _)| row.name.clone()).collect();
        let (groups, continues_after) = match page.complete(leaders) {
            Step::Answer(Ok(Answer::Page { groups, continues_after })) => (groups, continues_after),
            other => return other,
        };
        for Summary { name, leader, .. } in groups.into_iter().filter(|group| self.host.has(&group.leader.id)) {
            let line = scene.line(&name);
            if line.head().is_some_and(Node::is_member) {
                continue;
            }
            // Tenure cannot move a foreign leader.
            match leader.handle.filter(|leader| has_taker(scene, line, *leader) || !is_head(line, *leader)) {
                Some(leader) => self.moving.push((name, leader)),
                None => self.kept.push(name),
            }
        }
        if !unread.is_empty() {
            self.stage =
                Stage::Searching(Page::Chosen { names: unread, continues_after, rows: Vec::new(), fold_sets: false });
            return Step::Sync(Vec::new());
        }
        if continues_after.is_none() && self.moving.is_empty() {
            return Step::Answer(Ok(Answer::Drained { kept: mem::take(&mut self.kept) }));
        }
        self.stage = if continues_after.is_some() { page_after(continues_after) } else { Stage::Waiting };
        Step::Sync(Vec::new())
    }

    fn wait(&mut self, scene: Scene) -> Step {
        while let Some((name, leader)) = self.moving.last() {
            let line = scene.line(name);
            let has_moved = line.head().is_some_and(|head| is_successor(line, head, *leader));
            if !has_moved && has_taker(scene, line, *leader) {
                return Step::Watch(name.clone());
            }
            self.moving.pop();
        }
        (self.stage, self.kept) = (page_after(None), Vec::new());
        Step::Sync(Vec::new())
    }

    pub fn timed_out(&self) -> Refusal {
        let Self { host, timeout, .. } = self;
        let state = match (&self.stage, self.moving.last()) {
            (Stage::Recording, _) => "the store has not confirmed the drain, so ask again".into(),
            (_, Some((group, _))) => format!(
                "{host:?} stays drained, and its leader in {group:?} is still being waited for. `tenure groups --leader` \
                 lists what it leads, and `tenure transfer --force` cuts a leader off"
            ),
            (_, None) => format!("{host:?} stays drained, and `tenure groups --leader` lists what it leads"),
        };
        Code::DeadlineExceeded.because(format!("not done after {timeout:?}; {state}"))
    }
}

fn is_head(line: Line, candidacy: Handle) -> bool {
    line.head().is_some_and(|head| head.is_of(candidacy))
}

fn is_successor(line: Line, node: &Node, leader: Handle) -> bool {
    !node.is_of(leader) && !line.group.is_drained(node)
}

/// Whether a candidate that is not drained could take the group from this leader.
fn has_taker(scene: Scene, line: Line, leader: Handle) -> bool {
    line.by_rank().any(|node| is_successor(line, node, leader)) || sets::has_taker(scene, line)
}

pub struct Undrain {
    host: Host,
    was_drained: bool,
}

impl Undrain {
    pub fn new(host: Host) -> Self {
        Self { host, was_drained: false }
    }

    pub fn look(&mut self, mirror: &Mirror) -> Step {
        if !is_listed(&self.host, mirror) {
            return Step::Answer(Ok(Answer::Undrained { was_drained: self.was_drained }));
        }
        self.was_drained = true;
        Step::Commit(Change::Delete { key: Collection::Drains.key(self.host.as_str()), version: None })
    }
}

pub fn list(mirror: &Mirror) -> Step {
    Step::Answer(Ok(Answer::Drains(mirror.entries(Collection::Drains).iter().cloned().collect())))
}

/// What follows the store's answer to a change of the list. After a conflict, the next look shows what is left to do.
pub fn committed(outcome: &Outcome) -> Step {
    match outcome {
        Outcome::Denied(why) => Step::Answer(Err(Code::PermissionDenied.because(why))),
        Outcome::Failed(why) => Step::Answer(Err(Code::Unavailable.because(why))),
        _ => Step::Sync(Vec::new()),
    }
}
