//! The order in which resumes are adopted, so that an overloaded broker saves as many terms as it can.
//!
//! A session's lease is extended only when all its leaders have been adopted. So leaders go before waiters, and one
//! session is finished before the next begins, the most urgent first. Only so many adoptions are under way at once,
//! which leaves the order to this part, and keeps the store prompt for heartbeats and for other clients.

use std::collections::{BTreeMap, VecDeque};

use crate::{Time, api::SessionId, effects::Key};

const MOST_UNDER_WAY: usize = 4000;
/// Adoptions begin in groups of at least this size while there are that many, since each group needs a sync.
const LEAST_ROOM: usize = 1000;

#[derive(Default)]
pub(super) struct Adoptions {
    /// The numbers of each session's leaders, by the time at which that client must tell its work to stop.
    leaders: BTreeMap<(Time, SessionId), VecDeque<u64>>,
    waiters: VecDeque<Key>,
    /// How many resumes have begun and not been answered.
    pub under_way: usize,
}

impl Adoptions {
    pub fn add_leader(&mut self, key: Key, needed_by: Time) {
        self.leaders.entry((needed_by, key.session)).or_default().push_back(key.number);
    }

    pub fn add_waiter(&mut self, key: Key) {
        self.waiters.push_back(key);
    }

    pub fn has_room(&self) -> bool {
        self.under_way + LEAST_ROOM <= MOST_UNDER_WAY
    }

    /// The next resume to begin, if there is room. Its candidacy may have ended meanwhile.
    pub fn next(&mut self, now: Time) -> Option<Key> {
        if self.under_way >= MOST_UNDER_WAY {
            return None;
        }
        // Sessions that are too late already must not make the others late too.
        let first = self.leaders.range((now, 0)..).next().or(self.leaders.last_key_value());
        let Some((&place, _)) = first else {
            let waiter = self.waiters.pop_front();
            if waiter.is_none() {
                self.waiters.shrink_to_fit();
            }
            return waiter;
        };
        let numbers = self.leaders.get_mut(&place)?;
        let number = numbers.pop_front()?;
        if numbers.is_empty() {
            self.leaders.remove(&place);
        }
        Some(Key { session: place.1, number })
    }

    pub fn clear(&mut self) {
        (self.leaders, self.waiters) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// G6
    #[test]
    fn leaders_that_can_still_be_saved_go_first_and_the_most_urgent_of_them_before_the_others() {
        let (mut adoptions, key) = (Adoptions::default(), |session, number| Key { session, number });
        adoptions.add_waiter(key(1, 0));
        for number in [1, 2] {
            for (session, needed_by) in [(1, 9), (2, 4), (3, 6)] {
                adoptions.add_leader(key(session, number), Time::from_secs(needed_by));
            }
        }
        let order: Vec<_> = std::iter::from_fn(|| adoptions.next(Time::from_secs(5))).collect();
        assert_eq!(order, [key(3, 1), key(3, 2), key(1, 1), key(1, 2), key(2, 1), key(2, 2), key(1, 0)]);
    }
}
