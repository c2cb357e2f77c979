//! Token checks and listings of groups.

use std::time::Duration;

use super::{
    describe::{Audience, Description},
    step::Step,
};
use crate::{
    Time,
    api::{Answer, Listing, Participant, SetSummary, Share, Summary},
    election::{Line, Scene},
    limits,
    names::{GroupName, Node},
    sets::{self, Census, Member},
};

/// How long a token check waits for the store to catch up. Another broker may have granted the token before the delete
/// of the predecessor's node has committed.
const STORE_LAG: Duration = Duration::from_millis(250);

pub enum TokenCheck {
    Asking(u64),
    /// The head has an earlier token, and the check waits for the store to catch up.
    Lingering(u64),
}

impl TokenCheck {
    pub fn judge(&mut self, line: Line, leader: Option<&Participant>, now: Time) -> Step {
        if line.head().map(Node::handle) != leader.map(|leader| leader.handle) {
            return Step::describe_head(line);
        }
        let (Self::Asking(token) | Self::Lingering(token)) = *self;
        // A foreign leader has no token. No broker grants its successor ahead of the store, so there is nothing to wait
        // for.
        let current = leader.filter(|leader| leader.handle.is_some()).map(|leader| leader.token);
        if current.is_some_and(|current| current < token) && line.group.queue().len() > 1 {
            let is_first_wait = matches!(std::mem::replace(self, Self::Lingering(token)), Self::Asking(_));
            return Step::Wait(is_first_wait.then_some(now + STORE_LAG));
        }
        Step::Answer(Ok(Answer::TokenIsCurrent(token != 0 && current == Some(token))))
    }
}

pub enum Page {
    Wanted(Listing),
    Chosen {
        names: Vec<GroupName>,
        continues_after: Option<GroupName>,
        /// The groups whose heads are being described.
        rows: Vec<Summary>,
        fold_sets: bool,
    },
}

impl Page {
    pub fn look(&mut self, scene: Scene, now: Time) -> Step {
        match self {
            Self::Wanted(listing) => {
                let (mut names, fold_sets) = (select(listing, scene), listing.fold_sets);
                let mut members = 0;
                let fits = |name: &&GroupName| {
                    let (group, has_room) = (scene.mirror.group(name), members < limits::LISTED_MEMBERS);
                    members += if fold_sets && sets::is_roster(group) { group.queue().len() } else { 0 };
                    has_room
                };
                let size = names.iter().take(listing.size).take_while(fits).count();
                let has_more = names.len() > size;
                names.truncate(size);
                // A shared group's queue is in the mirror only while it is kept, and only after a sync.
                let shared: Vec<_> = names.iter().filter(|name| name.is_shared()).cloned().collect();
                let continues_after = names.last().filter(|_| has_more).cloned();
                *self = Self::Chosen { names, continues_after, rows: Vec::new(), fold_sets };
                if shared.is_empty() { self.look(scene, now) } else { Step::Sync(shared) }
            }
            Self::Chosen { names, rows, fold_sets, .. } => {
                let mut heads = Description::default();
                rows.clear();
                for line in names.iter().map(|name| scene.line(name)) {
                    let Some(head) = line.head() else { continue };
                    heads.add(line, head, Audience::Query);
                    rows.push(Summary {
                        name: line.name.clone(),
                        leader: Participant::default(),
                        candidates: line.group.queue().len(),
                        led_for: now - line.group.first_since(head).unwrap_or(now),
                        set: (*fold_sets && sets::is_roster(line.group)).then(|| summarize(scene, line, &mut heads)),
                    });
                }
                Step::Describe(heads)
            }
        }
    }

    pub fn complete(&mut self, leaders: Vec<Option<Participant>>) -> Step {
        let Self::Chosen { continues_after, rows, .. } = self else { return Step::Sync(Vec::new()) };
        let mut described = leaders.into_iter();
        let groups = rows.drain(..).filter_map(|mut row| {
            let leader = described.next().flatten();
            if let Some(SetSummary { shares, .. }) = &mut row.set {
                shares.retain_mut(|share| described.next().flatten().map(|member| share.id = member.id).is_some());
            }
            Some(Summary { leader: leader.or_else(|| row.set.is_some().then(Participant::default))?, ..row })
        });
        Step::Answer(Ok(Answer::Page { groups: groups.collect(), continues_after: continues_after.take() }))
    }
}

/// A set's summary, without its members' ids. It adds the members to the description, which will give those.
fn summarize(scene: Scene, line: Line, description: &mut Description) -> SetSummary {
    let Census { roster, shares, led } = Census::take(scene, line.name);
    let share = |(&Member { handle, membership, .. }, led)| {
        description.add(line, line.group.queue().latest_of(handle)?, Audience::Query);
        Some(Share { id: String::new(), handle, count: membership.count, led })
    };
    let shares = roster.members.iter().zip(shares).take(limits::LISTED_MEMBERS).filter_map(share).collect();
    SetSummary { count: roster.count(), slots: roster.has_slots(), led, shares }
}

/// The names of the page in order, and at least one more if there is another page.
fn select(listing: &Listing, scene: Scene) -> Vec<GroupName> {
    let is_folded = |name| listing.fold_sets && sets::set_of(scene, name).is_some_and(|(set, _)| listing.selects(&set));
    let mut names = Vec::new();
    for prefix in &listing.prefixes {
        let selected =
            scene.mirror.joined_groups(prefix, &listing.after).filter(|name| listing.selects(name) && !is_folded(name));
        names.extend(selected.take(listing.size + 1).cloned());
    }
    names.sort();
    names.dedup();
    names
}
