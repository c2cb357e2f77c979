//! Ends the terms that no broker has reported the end of.
//!
//! When a head leaves its queue, its own broker normally records why. A little later another broker *checks* that it
//! has: the broker of the next head, or every broker if the queue is empty.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use super::{
    Report,
    page::Dropped,
    term::{Ending, Mark, Millis, Record, SKEW, TermKey},
};
use crate::{
    Time,
    api::Reason,
    mirror::{Condition, Mirror},
    names::{GroupName, Node},
};

/// How long a term's own broker gets to record its end.
const PATIENCE: Duration = Duration::from_secs(2);
/// When many terms end together, their broker gets this much longer for each, up to the longest patience.
const PATIENCE_PER_GROUP: Duration = Duration::from_micros(300);
const LONGEST_PATIENCE: Duration = Duration::from_secs(60);
/// Further checks are left until their page is next read.
const MOST_CHECKS: usize = 250_000;

/// What the mirror says of a group's queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight<'a> {
    Empty,
    Head(&'a Node),
    /// The group is shared, and this broker does not have its queue.
    Blind,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Check {
    /// When the check was called for.
    pub at: Millis,
    /// Set if this broker saw the head go at that time.
    pub departure: Option<Departure>,
    /// The term that this broker then granted, whose predecessor's fate is to be logged.
    pub successor: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Departure {
    /// Since when the node had been the head.
    pub head_since: Millis,
    pub has_emptied: bool,
    /// The node was the last on the roster of the group's set, which had had members since `head_since`.
    pub is_from_roster: bool,
}

#[derive(Default)]
pub(super) struct Checks {
    waiting: HashMap<GroupName, (Time, Check)>,
    order: BTreeSet<(Time, GroupName)>,
    /// When the other brokers should have caught up with the latest burst of changes.
    burst_until: Time,
}

impl<'a> Sight<'a> {
    pub fn of(name: &GroupName, mirror: &'a Mirror) -> Self {
        let group = mirror.group(name);
        let is_listed = !matches!(group.condition(), Condition::Unlisted | Condition::Unreadable);
        if name.is_shared() && !(mirror.is_kept(name) && is_listed) {
            return Self::Blind;
        }
        // Nobody leads a set's roster.
        group.queue().in_line().next().filter(|head| !head.is_member()).map_or(Self::Empty, Self::Head)
    }

    /// Whether the queue shows that the group's last recorded term is over.
    pub fn rules_out(self, key: TermKey) -> bool {
        match (self, key) {
            (Self::Empty, _) => true,
            (Self::Head(head), TermKey::Foreign { place, .. }) => head.sequence.0 != place,
            _ => false,
        }
    }
}

impl Checks {
    pub fn has(&self, name: &GroupName) -> bool {
        self.waiting.contains_key(name)
    }

    pub fn get_mut(&mut self, name: &GroupName) -> Option<&mut Check> {
        self.waiting.get_mut(name).map(|(_, check)| check)
    }

    /// A departure replaces the check that the group already has, since its broker needs time too.
    pub fn schedule(&mut self, name: &GroupName, departure: Option<Departure>, now: Time, at: Millis) {
        let mut check = Check { at, departure, successor: None };
        match self.waiting.get(name) {
            Some(_) if departure.is_none() => return,
            Some((since, earlier)) => {
                check.successor = earlier.successor;
                self.order.remove(&(*since, name.clone()));
            }
            None if self.waiting.len() >= MOST_CHECKS => return,
            None => self.burst_until = (self.burst_until.max(now) + PATIENCE_PER_GROUP).min(now + LONGEST_PATIENCE),
        }
        self.waiting.insert(name.clone(), (now, check));
        self.order.insert((now, name.clone()));
    }

    pub fn next_due(&self) -> Option<Time> {
        let (since, _) = self.order.first()?;
        Some(self.burst_until.clamp(*since + PATIENCE, *since + LONGEST_PATIENCE))
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(GroupName, Check)> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, name) = self.order.pop_first()?;
        let (_, check) = self.waiting.remove(&name)?;
        if self.waiting.is_empty() {
            self.waiting.shrink_to(64);
        }
        Some((name, check))
    }

    pub fn is_indexed(&self) -> bool {
        self.waiting.len() == self.order.len()
    }
}

/// Whether the record has an open term that must be over.
pub(super) fn needs_check(record: &Record, sight: Sight) -> bool {
    let Some((last, earlier)) = record.terms.split_last() else { return false };
    earlier.iter().any(|term| term.ended.is_none()) || (last.ended.is_none() && sight.rules_out(last.key))
}

impl Check {
    /// Ends the terms that were over when the check was called for. Returns what to log once that has been written.
    pub fn apply(self, name: &GroupName, record: &mut Record, sight: Sight, dropped: Option<Dropped>) -> Vec<Report> {
        let mut reports = Vec::new();
        for place in 0..record.terms.len() {
            let next_began = record.terms.get(place + 1).map(|next| next.began);
            let term = &mut record.terms[place];
            let was_over = next_began.map_or(sight.rules_out(term.key), |at| self.departure.is_some() || at <= self.at);
            if term.ended.is_some() || term.began > self.at || !was_over {
                continue;
            }
            let may_be_dropped = dropped.is_some_and(|dropped| dropped.until >= term.began);
            let token = term.token().filter(|_| !may_be_dropped);
            let ending = if token.is_some() { Ending::BrokerLost } else { Ending::Unknown };
            term.ended = Some((next_began.map_or(self.at, |at| at.min(self.at)), ending));
            reports.extend(token.map(|token| Report::Lost { group: name.clone(), id: term.id.clone(), token }));
        }
        if sight == Sight::Empty && dropped.is_none_or(|it| it.until + SKEW < self.at) && self.finds_deserted(record) {
            record.mark.get_or_insert(Mark::Deserted);
        }
        reports.extend(self.succession(name, record));
        reports
    }

    /// Whether the last head stood there for a good while after the last term, and went without having led.
    fn finds_deserted(self, record: &Record) -> bool {
        let (Some(Departure { head_since, is_from_roster, .. }), Some(last)) = (self.departure, record.terms.last())
        else {
            return false;
        };
        // An evicted leader's own node stays for a lease after its term.
        let Some((ended, Ending::Seen(reason))) = last.ended else { return false };
        let came_next = is_from_roster || (last.began < head_since && ended <= head_since + SKEW);
        let waited_since = if is_from_roster { head_since.max(ended) } else { head_since };
        let has_stood = came_next && waited_since + 2 * SKEW <= self.at;
        has_stood && reason != Reason::Evicted && record.alarm().is_none()
    }

    fn succession(self, name: &GroupName, record: &Record) -> Option<Report> {
        let token = self.successor?;
        let [predecessor, term] = record.terms.windows(2).rfind(|pair| pair[1].token() == Some(token))? else {
            return None;
        };
        let (ended, ending) = predecessor.ended?;
        let (id, gap) = (term.id.clone(), Duration::from_millis(term.began.saturating_sub(ended)));
        Some(Report::Succeeded { group: name.clone(), id, token, predecessor: predecessor.id.clone(), ending, gap })
    }
}
