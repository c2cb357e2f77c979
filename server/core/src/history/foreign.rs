//! Records the leaders of Curator and kazoo, in the shared groups that this broker follows.

use std::{collections::BTreeMap, mem};

use super::term::{Millis, Term, TermKey};
use crate::{
    effects::Effects,
    limits,
    names::{GroupName, Origin, Sequence},
    store::{Op, OpId, Path, Reading},
};

/// A foreign node that has become the head. Its id is still to be read.
pub(super) struct Arrival {
    pub group: GroupName,
    pub place: Sequence,
    pub at: Millis,
    /// This broker did not see the node's predecessor go, so the node may have led for longer.
    pub was_there: bool,
    /// The token offset that is in force.
    pub offset: u64,
    /// That of the next of Tenure's nodes in the queue.
    pub follower: Option<Origin>,
}

impl Arrival {
    /// A number above the tokens of all earlier terms, and below those of all later ones. Offsets only rise, and the
    /// follower may have got its token before the latest rise.
    fn rank(&self, czxid: u64) -> u64 {
        match self.follower {
            Some(Origin::Created { offset }) => czxid.saturating_add(offset.min(self.offset)),
            Some(Origin::Adopted { token }) => czxid.saturating_add(self.offset).min(token.saturating_sub(1)),
            Some(Origin::Parked) | None => czxid.saturating_add(self.offset),
        }
    }
}

/// One read is under way at a time, and a group's later head replaces one that has yet to be read.
#[derive(Default)]
pub(super) struct Foreigners {
    unsent: BTreeMap<GroupName, (Path, Arrival)>,
    reading: Option<(OpId, Vec<(Path, Arrival)>)>,
}

impl Foreigners {
    pub fn arrive(&mut self, path: Path, arrival: Arrival) {
        self.unsent.insert(arrival.group.clone(), (path, arrival));
    }

    /// The mirror must be live.
    pub fn flush(&mut self, effects: &mut Effects) {
        if self.reading.is_none() && !self.unsent.is_empty() {
            let arrivals: Vec<_> = mem::take(&mut self.unsent).into_values().collect();
            let paths = arrivals.iter().map(|(path, _)| path.clone()).collect();
            self.reading = Some((effects.request(|id| Op::Read { id, paths }), arrivals));
        }
    }

    /// The terms that the answer shows. A node that went before it could be read is left out.
    pub fn read(&mut self, id: OpId, readings: &[Reading]) -> Vec<(GroupName, Term)> {
        let arrivals = self.reading.take_if(|(op, _)| *op == id).into_iter().flat_map(|(_, arrivals)| arrivals);
        let term = |((_, arrival), reading): ((_, Arrival), &Reading)| {
            let Reading::Found { data, czxid } = reading else { return None };
            let (rank, Arrival { group, place, at: began, was_there: began_earlier, .. }) =
                (arrival.rank(*czxid), arrival);
            let key = TermKey::Foreign { czxid: *czxid, place: place.0 };
            Some((group, Term { key, rank, id: label(data), began, began_earlier, ended: None, attempt: 0 }))
        };
        arrivals.zip(readings).filter_map(term).collect()
    }

    pub fn lose_view(&mut self) {
        for (path, arrival) in self.reading.take().into_iter().flat_map(|(_, arrivals)| arrivals) {
            self.unsent.entry(arrival.group.clone()).or_insert((path, arrival));
        }
    }
}

/// A foreign node may hold anything, and history keeps only what would be a valid id.
fn label(data: &str) -> Box<str> {
    let mut room = limits::ID_BYTES;
    let fits = |c: &char| room.checked_sub(c.len_utf8()).map(|left| room = left).is_some();
    data.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_foreign_term_ranks_below_a_follower_whose_token_is_from_before_the_offset_rose() {
        let (group, place) = (GroupName::new("/g").unwrap(), Sequence(0));
        let rank =
            |follower| Arrival { group: group.clone(), place, at: 0, was_there: false, offset: 900, follower }.rank(5);
        let followers = [None, Some(Origin::Created { offset: 100 }), Some(Origin::Adopted { token: 107 })];
        assert_eq!(followers.map(rank), [905, 105, 106]);
    }

    #[test]
    fn a_foreign_id_cannot_add_a_line_to_a_page_or_fill_it() {
        assert_eq!(&*label("a\nG\tb"), "a\u{fffd}G\u{fffd}b");
        assert_eq!(label(&"é".repeat(1000)).len(), 254);
    }
}
