//! Token checks and listings.

use std::{ops::Bound, time::Duration};

use super::{Broker, describe::Asker, group::Group};
use crate::{
    api::{Answer, Listing, Participant, QueryId, Summary},
    names::GroupName,
};

/// How long a token check waits for a grant that is ahead of the store.
const STORE_LAG: Duration = Duration::from_millis(250);

pub(super) struct Page {
    names: Vec<GroupName>,
    continues_after: Option<GroupName>,
    /// The groups whose heads are being read.
    rows: Vec<Summary>,
}

impl Page {
    pub fn complete(self, leaders: Vec<Option<Participant>>) -> Answer {
        let rows = self.rows.into_iter().zip(leaders);
        let groups = rows.filter_map(|(row, leader)| Some(Summary { leader: leader?, ..row })).collect();
        Answer::Page { groups, continues_after: self.continues_after }
    }
}

impl Broker {
    pub(super) fn judge_token(&mut self, id: QueryId, group: &GroupName, token: u64, leader: Option<&Participant>) {
        let head = self.head(&self.groups[group]).map(|head| head.claim().map(|claim| claim.handle));
        if head != leader.map(|leader| leader.handle) {
            return self.describe_head(id, group);
        }
        // A foreign leader has no token, and no grant overtakes it.
        let current = leader.filter(|leader| leader.handle.is_some()).map(|leader| leader.token);
        if current.is_some_and(|current| current < token) && self.groups[group].queue.len() > 1 {
            if !std::mem::replace(&mut self.query_mut(id).is_lingering, true) {
                self.set_query_deadline(id, self.now + STORE_LAG);
            }
            return self.wait_for_change(id, group);
        }
        self.answer(id, Ok(Answer::TokenIsCurrent(token != 0 && current == Some(token))));
    }

    pub(super) fn run_list(&mut self, id: QueryId, listing: &Listing) {
        let Some(mut page) = self.query_mut(id).page.take() else {
            let page = self.select_page(listing);
            let shared: Vec<_> =
                page.names.iter().filter(|name| name.is_shared()).map(|name| self.acquire(name)).collect();
            let must_list = !shared.is_empty();
            let open = self.query_mut(id);
            (open.groups, open.page) = (shared, Some(page));
            return if must_list { self.sync_query(id) } else { self.run_list(id, listing) };
        };
        let mut heads = Vec::new();
        page.rows.clear();
        for name in &page.names {
            let Some(group) = self.groups.get(name) else { continue };
            let Some(head) = self.head(group) else { continue };
            let since = group.head.filter(|(place, _)| *place == head.sequence).map_or(self.now, |(_, since)| since);
            heads.push((name.clone(), head.clone()));
            page.rows.push(Summary {
                name: name.clone(),
                leader: Participant::default(),
                candidates: group.queue.len(),
                led_for: self.now - since,
            });
        }
        self.query_mut(id).page = Some(page);
        self.describe(Asker::Query(id), &heads);
    }

    fn select_page(&self, listing: &Listing) -> Page {
        let is_listed = |name: &&GroupName| {
            let is_joined = |group: &Group| !group.queue.is_empty() || (name.is_shared() && !group.notes.is_empty());
            listing.selects(name) && is_joined(&self.groups[name]) && self.settings.shares.style(name).is_ok()
        };
        let mut names = Vec::new();
        for prefix in &listing.prefixes {
            let start =
                if listing.after < *prefix { Bound::Included(&**prefix) } else { Bound::Excluded(&*listing.after) };
            let candidates = self.groups.names_from(start).take_while(|name| name.as_str().starts_with(prefix));
            names.extend(candidates.filter(is_listed).take(listing.size + 1).cloned());
        }
        names.sort();
        names.dedup();
        let has_more = names.len() > listing.size;
        names.truncate(listing.size);
        Page { continues_after: names.last().filter(|_| has_more).cloned(), names, rows: Vec::new() }
    }
}
