//! The stored form of history. `docs/history.md` gives the format.
//!
//! Groups are hashed onto a fixed number of pages of a bounded size. That bounds the total without any counter, and lets
//! one write carry the changes of many groups.

use std::{
    collections::{BTreeMap, BinaryHeap},
    fmt::{self, Write},
};

use super::term::{Ending, Mark, Millis, Record, Term, TermKey};
use crate::{
    entries::{Collection, Entry, Key},
    names::GroupName,
};

pub const PAGES: u16 = 1024;
pub(super) const PAGE_BYTES: usize = 32 * 1024;
const FORMAT: &str = "tenure-history ";
const VERSION: &str = "1";
/// Room for the line of a group's mark and for the page's first two lines.
const MARK_BYTES: usize = 12;
const HEADING_BYTES: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PageNumber(pub u16);

/// A time in which changes of terms were dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dropped {
    pub from: Millis,
    pub until: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Page {
    pub records: BTreeMap<GroupName, Record>,
    /// Which of the page's groups lost a change is not known.
    pub dropped: Option<Dropped>,
}

impl PageNumber {
    /// The hash is 32-bit FNV-1a. It is part of the stored format.
    pub fn of(group: &GroupName) -> Self {
        let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = group.as_str().bytes().fold(0x811c_9dc5, step);
        Self((hash ^ (hash >> 16)) as u16 % PAGES)
    }

    pub fn parse(name: &str) -> Option<Self> {
        u16::from_str_radix(name, 16).ok().filter(|number| *number < PAGES).map(Self)
    }

    pub fn key(self) -> Key {
        Collection::History.key(format!("{:03x}", self.0))
    }
}

impl Page {
    /// Lines that make no sense are left out. It fails only for a page in a later format, which must not be rewritten.
    pub fn parse(entry: Option<&Entry>) -> Result<Self, String> {
        let mut lines = entry.map_or("", |entry| &entry.data).lines();
        if let Some(version) = lines.next().and_then(|line| line.strip_prefix(FORMAT)).filter(|it| *it != VERSION) {
            return Err(format!("the store has history in the format {version:?}, which needs a newer broker"));
        }
        let (mut dropped, mut records) = (None, Vec::<(Option<GroupName>, Record)>::new());
        for line in lines {
            match (line.split_once('\t').unwrap_or_default(), records.last_mut()) {
                (("D", times), _) => dropped = parse_dropped(times),
                (("G", name), _) => records.push((GroupName::new(name).ok(), Record::default())),
                (("T", fields), Some((_, record))) => record.terms.extend(parse_term(fields)),
                (("M", "deserted"), Some((_, record))) => record.mark = Some(Mark::Deserted),
                (("M", "dismissed"), Some((_, record))) => record.mark = Some(Mark::Dismissed),
                _ => {}
            }
        }
        let records = records.into_iter().filter(|(_, record)| !record.terms.is_empty());
        Ok(Self { records: records.filter_map(|(name, record)| Some((name?, record))).collect(), dropped })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.dropped.is_none()
    }

    pub fn terms(&self) -> usize {
        self.records.values().map(|record| record.terms.len()).sum()
    }

    pub fn note_dropped(&mut self, new: Dropped) {
        let old = self.dropped.unwrap_or(new);
        self.dropped = Some(Dropped { from: old.from.min(new.from), until: old.until.max(new.until) });
    }

    pub fn merge(&mut self, other: &Self) {
        other.dropped.into_iter().for_each(|dropped| self.note_dropped(dropped));
        for (name, news) in &other.records {
            let record = self.records.entry(name.clone()).or_default();
            news.terms.iter().for_each(|term| record.merge(term));
        }
    }

    /// Removes all that ended before the given time.
    pub fn forget_before(&mut self, oldest: Millis) {
        self.dropped = self.dropped.filter(|dropped| dropped.until >= oldest);
        self.records.retain(|_, record| {
            let last_too_old = record.terms.iter().rposition(|term| term.ended.is_some_and(|(at, _)| at < oldest));
            record.terms.drain(..last_too_old.map_or(0, |place| place + 1));
            !record.terms.is_empty()
        });
    }

    /// Trims the page to its size, and returns its text.
    ///
    /// The group with the most terms always gives up its oldest, so a busy group shortens only its own record. Once each
    /// group is down to one term, those that have been over for longest go.
    pub fn fit(&mut self) -> String {
        let text = self.to_string();
        let mut excess = (text.len() + HEADING_BYTES).saturating_sub(PAGE_BYTES);
        if excess == 0 {
            return text;
        }
        let turn = |name: &GroupName, record: &Record| {
            let oldest = record.terms.first().and_then(|term| term.ended).map_or(Millis::MAX, |(at, _)| at);
            (record.terms.len(), std::cmp::Reverse(oldest), name.clone())
        };
        let mut turns: BinaryHeap<_> = self.records.iter().map(|(name, record)| turn(name, record)).collect();
        while excess > 0
            && let Some((_, _, name)) = turns.pop()
            && let Some(record) = self.records.get_mut(&name)
        {
            excess = excess.saturating_sub(TermLine(&record.terms.remove(0)).to_string().len());
            if record.terms.is_empty() {
                let mark = if record.mark.is_some() { MARK_BYTES - 1 } else { 0 };
                excess = excess.saturating_sub("G\t\n".len() + name.as_str().len() + mark);
                self.records.remove(&name);
            } else {
                turns.push(turn(&name, record));
            }
        }
        self.to_string()
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{FORMAT}{VERSION}")?;
        if let Some(Dropped { from, until }) = self.dropped {
            writeln!(f, "D\t{from}\t{until}")?;
        }
        for (name, record) in &self.records {
            writeln!(f, "G\t{name}")?;
            record.terms.iter().try_for_each(|term| TermLine(term).fmt(f))?;
            match record.mark {
                Some(Mark::Deserted) => f.write_str("M\tdeserted\n")?,
                Some(Mark::Dismissed) => f.write_str("M\tdismissed\n")?,
                None => {}
            }
        }
        Ok(())
    }
}

struct TermLine<'a>(&'a Term);

impl fmt::Display for TermLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Term { key, rank, id, began, began_earlier, ended, attempt } = self.0;
        match key {
            TermKey::Token(token) => write!(f, "T\t{token}\t{attempt}\t")?,
            TermKey::Foreign { czxid, place } => write!(f, "T\t{czxid}.{place}.{rank}\t{attempt}\t")?,
        }
        if *began_earlier {
            f.write_char('<')?;
        }
        match ended {
            Some((at, ending)) => writeln!(f, "{began}\t{at}\t{}\t{id}", ending.name()),
            None => writeln!(f, "{began}\t\t\t{id}"),
        }
    }
}

fn parse_dropped(times: &str) -> Option<Dropped> {
    let (from, until) = times.split_once('\t')?;
    Some(Dropped { from: from.parse().ok()?, until: until.parse().ok()? })
}

fn parse_term(fields: &str) -> Option<Term> {
    let mut fields = fields.splitn(6, '\t');
    let [key, attempt, began, ended, ending, id] = std::array::from_fn(|_| fields.next());
    let (key, rank) = match key?.split('.').map(|it| it.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [token] => (TermKey::Token(token), token),
        [czxid, place, rank] => (TermKey::Foreign { czxid, place: place.try_into().ok()? }, rank),
        _ => return None,
    };
    Some(Term {
        key,
        rank,
        id: id?.into(),
        began: began?.trim_start_matches('<').parse().ok()?,
        began_earlier: began?.starts_with('<'),
        ended: if ended?.is_empty() { None } else { Some((ended?.parse().ok()?, Ending::named(ending?))) },
        attempt: attempt?.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::{super::term::tests::term, *};
    use crate::entries::Version;

    fn parse(text: &str) -> Result<Page, String> {
        Page::parse(Some(&Entry { data: text.into(), version: Version(1) }))
    }

    fn add(page: &mut Page, name: &str, terms: std::ops::Range<u64>) {
        let record = page.records.entry(GroupName::new(name).unwrap()).or_default();
        for at in terms {
            record.merge(&Term { id: "x".repeat(255).into(), ..term(at, at, Some((at, Ending::BrokerLost))) });
        }
    }

    #[test]
    fn the_stored_format_stays_as_it_is() {
        let text = "tenure-history 1\nD\t5\t6\nG\ta b\nT\t7\t1\t10\t20\texpired\t\nM\tdismissed\nG\tz\nT\t9.4.12\t0\t<30\t\t\té\n";
        assert_eq!(parse(text).unwrap().to_string(), text);
        assert_eq!(PageNumber::of(&GroupName::new("a").unwrap()).key().name, "120");
    }

    #[test]
    fn damaged_lines_are_left_out_and_a_later_format_is_refused() {
        let page = parse("tenure-history 1\nT\t1\t1\t1\t\t\ta\nG\tg\nT\tx\nT\t2\t1\t2\t\t\tb\n\0\nG\tempty\n").unwrap();
        assert_eq!(page.to_string(), "tenure-history 1\nG\tg\nT\t2\t1\t2\t\t\tb\n");
        assert!(parse("tenure-history 2\n").unwrap_err().contains("newer broker"));
    }

    #[test]
    fn busy_groups_do_not_erase_a_quiet_one() {
        let mut page = Page::default();
        add(&mut page, "quiet", 0..5);
        ["busy", "busier"].into_iter().for_each(|name| add(&mut page, name, 1000..1200));
        assert!((PAGE_BYTES - 500..=PAGE_BYTES).contains(&page.fit().len()));
        assert_eq!(page.records["quiet"].terms.len(), 5);
        assert_eq!(page.records["busy"].terms.last().unwrap().token(), Some(1199));
    }

    #[test]
    fn a_page_with_too_many_groups_loses_those_that_ended_first() {
        let mut page = Page::default();
        page.records.entry(GroupName::new("led").unwrap()).or_default().merge(&term(1, 0, None));
        (0..500).for_each(|at| add(&mut page, &format!("job-{at}"), at..at + 1));
        assert!(page.fit().len() <= PAGE_BYTES);
        assert_eq!(["led", "job-0", "job-499"].map(|name| page.records.contains_key(name)), [true, false, true]);
    }
}
