//! Brings the store's pages up to date, one round at a time: read some pages, change them, and write them back on the
//! condition that nobody else has.

use std::{collections::BTreeSet, mem, time::Duration};

use super::{
    Context, Report,
    backlog::{Backlog, Batch},
    checks::{Checks, Sight},
    pace::Pace,
    page::{PAGE_BYTES, Page, PageNumber},
    term::Millis,
    vigil::Vigil,
};
use crate::{
    Time,
    api::{Notice, QueryId},
    entries::{COMMIT_BYTES, Change, Collection, Commit, Entry, Outcome, Request},
    store::OpId,
};

/// How often all pages are read, to remove old terms and to find those that ended while no broker was looking.
const SURVEY: Duration = Duration::from_secs(3600);
/// How often the pages of leaderless groups are read again, and how much longer that is for each such page.
const REREAD: Duration = Duration::from_secs(2);
const REREAD_PER_PAGE: Duration = Duration::from_millis(100);

/// How many records an operator's edit has changed on one page, or why it has failed.
pub(super) type Edited = (QueryId, Result<usize, String>);

#[derive(Default)]
enum Round {
    #[default]
    Idle,
    Listing(OpId),
    Reading(OpId, Vec<(PageNumber, Batch)>),
    Writing(OpId, Vec<(PageNumber, Batch)>, Results),
}

/// What is to be said once a round has been written.
#[derive(Default)]
struct Results {
    reports: Vec<Report>,
    edited: Vec<Edited>,
}

pub(super) struct Scribe {
    pub backlog: Backlog,
    pub pace: Pace,
    /// The pages to read when nothing waits to be written.
    patrol: BTreeSet<PageNumber>,
    next_survey: Time,
    next_reread: Option<Time>,
    round: Round,
    is_failing: bool,
    age: Duration,
}

impl Scribe {
    pub fn new(age: Duration, nonce: u64) -> Self {
        let (backlog, patrol, next_survey, next_reread, round) = Default::default();
        Self { backlog, pace: Pace::new(nonce), patrol, next_survey, next_reread, round, is_failing: false, age }
    }

    /// Terms that ended before this time are forgotten.
    pub fn oldest(&self, wall: Millis) -> Millis {
        wall.saturating_sub(self.age.as_millis().try_into().unwrap_or(Millis::MAX))
    }

    fn under_way(&self) -> &[(PageNumber, Batch)] {
        match &self.round {
            Round::Reading(_, batches) | Round::Writing(_, batches, _) => batches,
            Round::Idle | Round::Listing(_) => &[],
        }
    }

    /// What this broker knows of a page, and the store may not.
    pub fn unwritten(&self, page: PageNumber) -> impl Iterator<Item = &Page> {
        let under_way = self.under_way().iter().filter(move |(number, _)| *number == page).map(|(_, batch)| batch);
        under_way.chain(self.backlog.get(page)).map(|batch| &batch.news)
    }

    pub fn unwritten_terms(&self) -> usize {
        self.backlog.terms() + self.under_way().iter().map(|(_, batch)| batch.news.terms()).sum::<usize>()
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing
    }

    /// The round that is under way will never be answered, and much may happen unseen.
    pub fn lose_view(&mut self) {
        if let Round::Reading(_, batches) | Round::Writing(_, batches, _) = mem::take(&mut self.round) {
            self.put_back(batches);
        }
        self.next_survey = Time::ZERO;
    }

    pub fn next_wake(&self) -> Option<Time> {
        let times = [self.pace.next_look(), self.next_reread, Some(self.next_survey)];
        times.into_iter().flatten().min().filter(|_| matches!(self.round, Round::Idle))
    }

    /// Begins a round if one is due. The mirror must be live.
    pub fn begin_round(&mut self, vigil: &Vigil, is_stopping: bool, cx: &mut Context) {
        let now = cx.effects.now();
        if !matches!(self.round, Round::Idle) {
            return;
        }
        if self.next_survey <= now {
            let list = Request::List { collection: Collection::History, prefix: String::new(), quorum: false };
            (self.round, self.next_survey) = (Round::Listing(cx.effects.request(|id| list.op(id))), now + SURVEY);
            return;
        }
        if self.next_reread.take_if(|at| *at <= now).is_some() {
            self.patrol.extend(vigil.pages());
        }
        if self.next_reread.is_none() && vigil.pages().len() > 0 {
            self.next_reread = Some(now + REREAD + REREAD_PER_PAGE * vigil.pages().len() as u32);
        }
        if self.backlog.is_empty() && self.patrol.is_empty() {
            return self.pace.idle();
        }
        let is_urgent = is_stopping && !self.is_failing && self.backlog.terms() > 0;
        let elections_are_writing = cx.candidacies.writes_in_flight() > 0;
        let room = if is_urgent { Some(self.pace.hurry()) } else { self.pace.allow(now, elections_are_writing) };
        let Some(room) = room else { return };
        let mut batches: Vec<_> = std::iter::from_fn(|| self.backlog.pop()).take(room).collect();
        batches.iter().for_each(|(page, _)| _ = self.patrol.remove(page));
        let patrol = std::iter::from_fn(|| self.patrol.pop_first()).take(room - batches.len());
        batches.extend(patrol.map(|page| (page, Batch::default())));
        let read = Request::Read { keys: batches.iter().map(|(page, _)| page.key()).collect(), quorum: false };
        self.round = Round::Reading(cx.effects.request(|id| read.op(id)), batches);
    }

    pub fn awaits(&self, id: OpId) -> bool {
        matches!(self.round, Round::Listing(op) | Round::Reading(op, _) | Round::Writing(op, ..) if op == id)
    }

    /// Takes the answer that the round [awaits](Self::awaits). Returns the edits that are done.
    pub fn answered(
        &mut self,
        outcome: &Outcome,
        checks: &mut Checks,
        vigil: &mut Vigil,
        cx: &mut Context,
    ) -> Vec<Edited> {
        let (now, mut results) = (cx.effects.now(), Results::default());
        match (mem::take(&mut self.round), outcome) {
            (Round::Listing(_), Outcome::Listed(names)) => {
                self.patrol.extend(names.iter().filter_map(|name| PageNumber::parse(name)));
            }
            (Round::Reading(_, batches), Outcome::Read(entries)) => {
                results = self.rewrite(batches, entries, checks, vigil, cx);
            }
            (Round::Writing(_, _, written), Outcome::Done(_)) => {
                self.pace.have_written(now, !self.backlog.is_empty());
                (results, self.is_failing) = (written, false);
            }
            (Round::Writing(_, batches, _), Outcome::Conflict) => {
                self.pace.have_collided(now);
                self.put_back(batches);
            }
            (round, outcome) => {
                let (Outcome::Denied(why) | Outcome::Failed(why)) = outcome else { return Vec::new() };
                if !mem::replace(&mut self.is_failing, true) {
                    results.reports.push(Report::Failed(why.clone()));
                }
                self.pace.have_failed(now);
                match round {
                    Round::Reading(_, mut batches) | Round::Writing(_, mut batches, _) => {
                        let edits = batches.iter_mut().flat_map(|(_, batch)| batch.edits.drain(..));
                        results.edited.extend(edits.map(|(query, _)| (query, Err(why.clone()))));
                        self.put_back(batches);
                    }
                    Round::Idle | Round::Listing(_) => self.next_survey = now + SURVEY / 60,
                }
            }
        }
        // A write that was answered with a failure may have taken effect, and then no other follows it.
        let has_read = matches!(outcome, Outcome::Listed(_) | Outcome::Read(_));
        if has_read && matches!(self.round, Round::Idle) && self.backlog.is_empty() {
            self.is_failing = false;
        }
        results.reports.into_iter().for_each(|report| cx.effects.notify(Notice::History(report)));
        results.edited
    }

    /// Sends the write for the pages that have changed. Returns the results of those that need none.
    fn rewrite(
        &mut self,
        batches: Vec<(PageNumber, Batch)>,
        entries: &[Option<Entry>],
        checks: &mut Checks,
        vigil: &mut Vigil,
        cx: &mut Context,
    ) -> Results {
        let (mut commit, mut sent, mut unsent) = (Commit { node: None, changes: Vec::new() }, Vec::new(), Vec::new());
        let (mut at_once, mut once_written) = (Results::default(), Results::default());
        let read_bytes: usize = entries.iter().flatten().map(|entry| entry.data.len()).sum();
        let (mut handled_bytes, count) = (0, batches.len());
        for ((number, batch), entry) in batches.into_iter().zip(entries) {
            // Elections wait while this runs, so pages that have turned out large are left for the next round.
            if handled_bytes.max(commit.bytes()) > COMMIT_BYTES - PAGE_BYTES - 16 {
                unsent.push((number, batch));
                continue;
            }
            let mut page = match Page::parse(entry.as_ref()) {
                Ok(page) => page,
                Err(why) => {
                    self.backlog.give_up(&batch);
                    at_once.edited.extend(batch.edits.iter().map(|(query, _)| (*query, Err(why.clone()))));
                    at_once.reports.push(Report::Failed(why));
                    continue;
                }
            };
            let results = self.apply(&batch, &mut page, checks, cx);
            let data = page.fit();
            handled_bytes += data.len();
            vigil.reconcile(number, &page, checks, cx);
            let (key, version) = (number.key(), entry.as_ref().map(|entry| entry.version));
            let change = if page.is_empty() {
                version.is_some().then_some(Change::Delete { key, version })
            } else {
                let is_changed = entry.as_ref().is_none_or(|entry| entry.data != data);
                is_changed.then_some(Change::Put { key, data, replaces: version })
            };
            let due = if change.is_some() { &mut once_written } else { &mut at_once };
            due.reports.extend(results.reports);
            due.edited.extend(results.edited);
            if let Some(change) = change {
                commit.changes.push(change);
                sent.push((number, batch));
            }
        }
        self.pace.have_read(cx.effects.now(), count, read_bytes.max(handled_bytes));
        self.put_back(unsent);
        if !sent.is_empty() {
            self.round = Round::Writing(cx.effects.request(|id| Request::Commit(commit).op(id)), sent, once_written);
        }
        at_once
    }

    fn apply(&self, batch: &Batch, page: &mut Page, checks: &Checks, cx: &Context) -> Results {
        let mut results = Results::default();
        page.merge(&batch.news);
        // A group that has changed again has a later check, and its broker needs time to report that change too.
        for (name, check) in batch.checks.iter().filter(|(name, _)| !checks.has(name)) {
            if let Some(record) = page.records.get_mut(name) {
                results.reports.extend(check.apply(name, record, Sight::of(name, cx.mirror), page.dropped));
            }
        }
        results.edited.extend(batch.edits.iter().map(|(query, edit)| (*query, Ok(edit.apply(page)))));
        page.forget_before(self.oldest(cx.wall));
        results
    }

    fn put_back(&mut self, batches: Vec<(PageNumber, Batch)>) {
        batches.into_iter().rev().for_each(|(page, batch)| self.backlog.put_back(page, batch));
    }
}
