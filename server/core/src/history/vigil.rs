//! Which groups have no leader although they should.
//!
//! A group is *abandoned* if its queue is empty and its record shows that nobody meant it to be. Every broker works that
//! out for every group, so the count survives any broker. A group is *stalled* if its head is on this broker and does
//! not lead.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
    time::Duration,
};

use super::{
    Context, Report,
    checks::{Checks, Sight, needs_check},
    page::{Page, PageNumber},
    term::{Alarm, Cause, Millis, Record},
};
use crate::{Time, api::Notice, names::GroupName, store::Op};

/// A head that has waited for less than this is in the middle of a handover.
const STALL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Vigil {
    stalled: HashMap<GroupName, Time>,
    abandoned: BTreeMap<GroupName, Alarm>,
    /// The shared groups that are kept in the mirror only to see whether Curator or kazoo leads them.
    watched: BTreeSet<GroupName>,
    /// The groups that were abandoned or watched when their page was last read.
    by_page: BTreeMap<PageNumber, Vec<GroupName>>,
}

impl Vigil {
    pub fn note_head(&mut self, name: &GroupName, has_head: bool, waits_here: bool, now: Time) {
        if waits_here {
            self.stalled.entry(name.clone()).or_insert(now);
        } else if !self.stalled.is_empty() {
            self.stalled.remove(name);
        }
        if has_head {
            self.abandoned.remove(name);
        }
    }

    /// The pages to read again from time to time, since an operator may dismiss an alarm through another broker.
    pub fn pages(&self) -> impl ExactSizeIterator<Item = PageNumber> {
        self.by_page.keys().copied()
    }

    /// Compares a page that has just been read with the mirror.
    pub fn reconcile(&mut self, number: PageNumber, page: &Page, checks: &mut Checks, cx: &mut Context) {
        let earlier = self.by_page.remove(&number).unwrap_or_default();
        for name in earlier.iter().filter(|name| !page.records.contains_key(*name)) {
            self.abandoned.remove(name);
            self.watch(name, false, cx);
        }
        for (name, record) in &page.records {
            let is_newly_watched = name.is_shared() && self.watch(name, is_in_doubt(name, record, cx), cx);
            let sight = Sight::of(name, cx.mirror);
            if is_newly_watched || needs_check(record, sight) {
                checks.schedule(name, None, cx.effects.now(), cx.wall);
            }
            // While a check is due, the record may lack the group's latest term.
            let is_settled = !checks.has(name) || self.abandoned.contains_key(name);
            match record.alarm().filter(|_| sight == Sight::Empty && is_settled) {
                Some(alarm) if self.abandoned.insert(name.clone(), alarm).is_none() => {
                    cx.effects.notify(Notice::History(Report::Leaderless { group: name.clone(), cause: alarm.cause }));
                }
                Some(_) => {}
                None => _ = self.abandoned.remove(name),
            }
            if self.abandoned.contains_key(name) || self.watched.contains(name) {
                self.by_page.entry(number).or_default().push(name.clone());
            }
        }
    }

    /// Returns whether it has begun to watch the group.
    fn watch(&mut self, name: &GroupName, is_wanted: bool, cx: &mut Context) -> bool {
        if !is_wanted {
            if self.watched.remove(name) {
                cx.mirror.release(name, cx.effects);
            }
            return false;
        }
        let is_new = self.watched.insert(name.clone());
        if is_new {
            let shared = vec![cx.mirror.keep(name, cx.effects)];
            cx.effects.request(|id| Op::Sync { id, quorum: false, shared });
        }
        is_new
    }

    pub fn alarm(&self, name: &GroupName, now: Time, wall: Millis) -> Option<Alarm> {
        let stalled_for = self.stalled.get(name).map(|since| now - *since).filter(|length| *length >= STALL);
        let since = stalled_for.map(|length| wall.saturating_sub(length.as_millis() as u64));
        since.map(|since| Alarm { since, cause: Cause::Stalled }).or_else(|| self.abandoned.get(name).copied())
    }

    pub fn count(&self, now: Time) -> usize {
        self.abandoned.len() + self.stalled.values().filter(|since| **since + STALL <= now).count()
    }

    /// The first leaderless groups under the prefixes whose names sort after `after`, in order.
    pub fn list(&self, prefixes: &[String], after: &str, most: usize, cx: &Context) -> Vec<(GroupName, Alarm)> {
        let mut names = BTreeSet::new();
        for prefix in prefixes.iter().map(String::as_str) {
            let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
            let abandoned = self.abandoned.range::<str, _>((start, Bound::Unbounded)).map(|(name, _)| name);
            names.extend(abandoned.take_while(|name| name.as_str().starts_with(prefix)).take(most));
            names.extend(self.stalled.keys().filter(|name| name.as_str().starts_with(prefix) && name.as_str() > after));
        }
        let alarm = |name: &GroupName| Some((name.clone(), self.alarm(name, cx.effects.now(), cx.wall)?));
        names.into_iter().filter_map(alarm).take(most).collect()
    }

    pub fn watched(&self) -> impl Iterator<Item = &GroupName> {
        self.watched.iter()
    }
}

/// Whether a shared group's last leader was Tenure's and has failed, or may have. Each of Tenure's candidacies there has
/// a note, and all brokers see the notes.
fn is_in_doubt(name: &GroupName, record: &Record, cx: &Context) -> bool {
    let is_open = record.terms.last().is_some_and(|last| last.token().is_some() && last.ended.is_none());
    cx.mirror.admit(name).is_ok() && !cx.mirror.group(name).has_notes() && (is_open || record.alarm().is_some())
}
