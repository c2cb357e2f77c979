//! Proves that the events of a shared group's children are all its changes, so that it need not be listed.
//!
//! An ACL can hide a child's events, and a rival that is missed means two leaders. But each creation and deletion,
//! hidden or not, adds one to the directory's `cversion`. No event comes twice or without a change, so events that add
//! up to the rise of `cversion` are complete.

use tenure_core::names::{Node, Style};
use zookeeper_client::Stat;

/// The creation or deletion of a child.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    pub name: String,
    pub exists: bool,
    pub zxid: i64,
}

/// A directory as it was last reported.
pub struct Tally {
    stat: Stat,
    style: Style,
    participants: usize,
}

/// How many of the names are participants. It is `None` if any of them would stop an election of this style.
fn count<'a>(names: impl IntoIterator<Item = &'a String>, style: Style) -> Option<usize> {
    let participants = names.into_iter().map(|name| match Node::parse(name, style) {
        Some(node) => (!node.sequence.has_overflowed()).then_some(1),
        None => (Style::of_node(name).is_none() && Node::parse_own(name).is_none()).then_some(0),
    });
    participants.sum()
}

/// The directory's sequence counter, which counts its creations. The server derives `cversion` from it.
fn creations(stat: &Stat) -> u32 {
    stat.cversion.wrapping_add(stat.num_children).cast_unsigned() / 2
}

impl Tally {
    /// Starts from a listing, unless its queue is empty, mixes styles or has overflowed.
    pub fn new(names: &[String], stat: Stat) -> Option<Self> {
        let style = names.iter().find_map(|name| Style::of_node(name))?;
        Some(Self { stat, style, participants: count(names, style)? })
    }

    pub fn participants(&self) -> usize {
        self.participants
    }

    /// Moves on to a later `stat`, if these changes are all that lie between, and none of them needs a listing.
    pub fn advance(self, changes: &[Change], stat: Stat) -> Option<Self> {
        let old = self.stat;
        let names = |exists| changes.iter().filter(move |change| change.exists == exists).map(|change| &change.name);
        let is_complete = (stat.czxid, stat.aversion) == (old.czxid, old.aversion)
            // At its limit the counter stands still, and so misses creations.
            && creations(&stat) < i32::MAX.cast_unsigned()
            && usize::try_from(stat.cversion.wrapping_sub(old.cversion)) == Ok(changes.len())
            && changes.last().map_or(old.pzxid, |last| last.zxid) == stat.pzxid;
        let joined = self.participants + count(names(true), self.style)?;
        let participants = joined.checked_sub(count(names(false), self.style)?)?;
        (is_complete && participants > 0).then_some(Self { stat, participants, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "a-latch-0000000000";
    const SECOND: &str = "b-latch-0000000001";

    fn stat(created: i32, num_children: i32, pzxid: i64) -> Stat {
        let cversion = created.wrapping_mul(2).wrapping_sub(num_children);
        let (mzxid, ctime, mtime, version, aversion, ephemeral_owner, data_length) = Default::default();
        let czxid = 1;
        Stat {
            czxid,
            mzxid,
            pzxid,
            ctime,
            mtime,
            version,
            cversion,
            aversion,
            ephemeral_owner,
            data_length,
            num_children,
        }
    }

    fn advances(created: i32, changes: &[(&str, bool, i64)], to: Stat) -> bool {
        let changes: Vec<_> =
            changes.iter().map(|&(name, exists, zxid)| Change { name: name.into(), exists, zxid }).collect();
        Tally::new(&[FIRST.into()], stat(created, 1, 10)).unwrap().advance(&changes, to).is_some()
    }

    #[test]
    fn complete_events_need_no_listing() {
        assert!(advances(1, &[], stat(1, 1, 10)));
        assert!(advances(1, &[(SECOND, true, 11), (FIRST, false, 12)], stat(2, 1, 12)));
        assert!(advances(1, &[("another-group", true, 11)], stat(2, 2, 11)));
        assert!(advances(1 << 30, &[(SECOND, true, 11)], stat((1 << 30) + 1, 2, 11)));
    }

    #[test]
    fn g1_a_hidden_change_is_noticed() {
        assert!(!advances(1, &[], stat(2, 2, 11)));
        assert!(!advances(1, &[(SECOND, true, 12)], stat(3, 3, 12)));
        // One hidden rival has come and another has gone, so the number of children is as the events say.
        assert!(!advances(1, &[(SECOND, true, 13)], stat(3, 2, 13)));
        assert!(!advances(i32::MAX, &[], stat(i32::MAX, 1, 10)));
    }

    #[test]
    fn g1_another_directory_or_acl_is_listed() {
        assert!(!advances(1, &[(SECOND, true, 12)], Stat { czxid: 11, ..stat(2, 2, 12) }));
        assert!(!advances(1, &[], Stat { aversion: 1, ..stat(1, 1, 10) }));
    }

    #[test]
    fn what_may_begin_or_end_a_clash_is_listed() {
        for name in ["b-lock-0000000001", "stray-0000000001", "b-latch-2147483647"] {
            assert!(!advances(1, &[(name, true, 11)], stat(2, 2, 11)));
            assert!(Tally::new(&[FIRST.into(), name.into()], stat(2, 2, 11)).is_none());
        }
        assert!(!advances(1, &[(FIRST, false, 11)], stat(1, 0, 11)));
    }
}
