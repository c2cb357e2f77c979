//! Records the leaders of Curator and kazoo, in the shared groups that this broker follows.

use std::{collections::BTreeMap, mem};

use super::term::{Millis, Term, TermKey};
use crate::{
    effects::Effects,
    limits,
    names::{GroupName, Sequence},
    store::{Op, OpId, Path, Reading},
};

/// A foreign node that has become the head. Its id is still to be read.
pub(super) struct Arrival {
    pub group: GroupName,
    pub place: Sequence,
    pub at: Millis,
    /// This broker did not see the node's predecessor go, so the node may have led for longer.
    pub was_there: bool,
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
        let term = |((_, Arrival { group, place, at, was_there }), reading): (_, &Reading)| {
            let Reading::Found { data, czxid } = reading else { return None };
            let key = TermKey::Foreign { czxid: *czxid, place: place.0 };
            Some((group, Term { key, id: label(data), began: at, began_earlier: was_there, ended: None, attempt: 0 }))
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
    fn a_foreign_id_cannot_add_a_line_to_a_page_or_fill_it() {
        assert_eq!(&*label("a\nG\tb"), "a\u{fffd}G\u{fffd}b");
        assert_eq!(label(&"é".repeat(1000)).len(), 254);
    }
}
