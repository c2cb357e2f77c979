//! What this broker has yet to write, page by page.

use std::collections::{BTreeMap, VecDeque};

use super::{
    checks::Check,
    page::{Dropped, Page, PageNumber},
    questions::Edit,
    term::{Millis, Term},
};
use crate::{api::QueryId, names::GroupName};

/// How many terms may wait to be written. Further ones are dropped.
const MOST_TERMS: usize = 250_000;

/// All that is to be done to one page. Doing it twice does no harm.
#[derive(Default)]
pub(super) struct Batch {
    pub news: Page,
    pub checks: BTreeMap<GroupName, Check>,
    pub edits: Vec<(QueryId, Edit)>,
}

#[derive(Default)]
pub(super) struct Backlog {
    batches: BTreeMap<PageNumber, Batch>,
    /// The pages in the order in which they began to wait.
    order: VecDeque<PageNumber>,
    terms: usize,
    dropped: u64,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn terms(&self) -> usize {
        self.terms
    }

    /// How many changes have been dropped since the start.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn get(&self, page: PageNumber) -> Option<&Batch> {
        self.batches.get(&page)
    }

    pub fn batch(&mut self, page: PageNumber) -> &mut Batch {
        self.batches.entry(page).or_insert_with(|| {
            self.order.push_back(page);
            Batch::default()
        })
    }

    /// Returns whether there was room for the report. If not, its page will say that something is missing.
    pub fn add(&mut self, group: &GroupName, term: &Term, now: Millis) -> bool {
        let is_full = self.terms >= MOST_TERMS;
        let news = &mut self.batch(PageNumber::of(group)).news;
        let is_known = || news.records.get(group).is_some_and(|it| it.terms.iter().any(|known| known.key == term.key));
        if is_full && !is_known() {
            news.note_dropped(Dropped { from: now, until: now });
            self.dropped += 1;
            return false;
        }
        let record = news.records.entry(group.clone()).or_default();
        let before = record.terms.len();
        record.merge(term);
        let added = record.terms.len() - before;
        self.terms += added;
        true
    }

    /// Gives up the changes of a page that cannot be written.
    pub fn give_up(&mut self, batch: &Batch) {
        self.dropped += batch.news.terms() as u64;
    }

    pub fn pop(&mut self) -> Option<(PageNumber, Batch)> {
        let (page, batch) = self.batches.remove_entry(&self.order.pop_front()?)?;
        self.terms -= batch.news.terms();
        Some((page, batch))
    }

    /// Takes back a batch that was not written, and lets it go first.
    pub fn put_back(&mut self, page: PageNumber, mut batch: Batch) {
        if let Some(newer) = self.batches.remove(&page) {
            self.terms -= newer.news.terms();
            self.order.retain(|other| *other != page);
            batch.news.merge(&newer.news);
            batch.checks.extend(newer.checks);
            batch.edits.extend(newer.edits);
        }
        self.terms += batch.news.terms();
        self.order.push_front(page);
        self.batches.insert(page, batch);
    }

    /// Removes the edits of a query that has timed out.
    pub fn cancel(&mut self, query: QueryId) {
        self.batches.values_mut().for_each(|batch| batch.edits.retain(|(id, _)| *id != query));
    }

    pub fn is_counted(&self) -> bool {
        let terms: usize = self.batches.values().map(|batch| batch.news.terms()).sum();
        self.terms == terms && self.order.len() == self.batches.len()
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::term::{Ending, tests::term},
        *,
    };

    #[test]
    fn a_full_backlog_drops_new_terms_and_marks_their_page() {
        let (mut backlog, name) = (Backlog::default(), |index: usize| GroupName::new(&index.to_string()).unwrap());
        assert!((0..MOST_TERMS).all(|index| backlog.add(&name(index), &term(1, 0, None), 0)));
        assert!(backlog.add(&name(0), &term(1, 0, Some((5, Ending::Unknown))), 5));
        assert!(!backlog.add(&name(0), &term(2, 6, None), 6) && !backlog.add(&name(0), &term(3, 9, None), 9));

        let (page, batch) = backlog.pop().unwrap();
        assert_eq!((batch.news.dropped, backlog.dropped()), (Some(Dropped { from: 6, until: 9 }), 2));
        assert!(backlog.add(&name(0), &term(4, 10, None), 10));
        backlog.put_back(page, batch);
        assert!(backlog.is_counted() && backlog.terms() == MOST_TERMS + 1);
    }
}
