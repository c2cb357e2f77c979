//! One group's record, and how the reports of several brokers merge into it.

use crate::api::Reason;

/// A reading of some broker's wall clock, in milliseconds since 1970.
pub type Millis = u64;

/// How many terms a group's record holds.
pub const TERMS_PER_GROUP: usize = 200;
/// Brokers' wall clocks are taken to differ by no more than this. A larger difference only makes history less exact.
pub(super) const SKEW: Millis = 1000;

/// Tells a term from the other terms of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TermKey {
    Token(u64),
    /// A leader of Curator's or kazoo's has no token, so it goes by its node.
    Foreign {
        czxid: u64,
        place: u32,
    },
}

/// Why a term ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The term's own broker saw it end.
    Seen(Reason),
    /// Its node is gone, and its broker has never said why.
    BrokerLost,
    /// The leader was foreign, or its broker's report has been dropped or is still on its way.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub key: TermKey,
    /// Orders the terms even where the brokers' clocks disagree. It is the token, or for a foreign term a number between
    /// the tokens of its neighbours.
    pub(super) rank: u64,
    pub id: Box<str>,
    pub began: Millis,
    /// Nobody recorded the term's beginning, so `began` is only when it was first seen.
    pub began_earlier: bool,
    /// Unless the ending was seen, its time is only when the term was found to be over.
    pub ended: Option<(Millis, Ending)>,
    /// The latest stream that has carried the term. Only that stream's broker knows whether the term has ended.
    pub(super) attempt: u32,
}

/// Overrides what the last term's ending says about a vacancy. The next term removes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    /// The last leader left in good order, but the candidate that was due next died without leading.
    Deserted,
    /// An operator has said that the vacancy is intended.
    Dismissed,
}

/// Why a group counts as leaderless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The last term ended like this, and no candidate is left.
    Ended(Ending),
    Deserted,
    /// The head of its queue is on this broker and does not lead.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub since: Millis,
    pub cause: Cause,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    /// The oldest is first.
    pub terms: Vec<Term>,
    pub mark: Option<Mark>,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Seen(reason) => reason.name(),
            Self::BrokerLost => "broker-lost",
            Self::Unknown => "unknown",
        }
    }

    pub(super) fn named(name: &str) -> Self {
        let mut all = Reason::ALL.into_iter().map(Self::Seen).chain([Self::BrokerLost]);
        all.find(|ending| ending.name() == name).unwrap_or(Self::Unknown)
    }

    pub fn is_seen(self) -> bool {
        matches!(self, Self::Seen(_))
    }

    /// Whether the term ended although nobody meant it to.
    fn is_failure(self) -> bool {
        matches!(self, Self::BrokerLost | Self::Seen(Reason::Expired | Reason::Removed | Reason::Refused))
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ended(ending) => ending.name(),
            Self::Deserted => "successor-lost",
            Self::Stalled => "stalled",
        }
    }
}

impl Term {
    pub fn token(&self) -> Option<u64> {
        if let TermKey::Token(token) = self.key { Some(token) } else { None }
    }

    fn absorb(&mut self, other: &Self) {
        (self.began_earlier, self.began) = (self.began_earlier, self.began).min((other.began_earlier, other.began));
        if other.attempt > self.attempt {
            (self.attempt, self.ended) = (other.attempt, other.ended);
        } else if other.attempt == self.attempt {
            // An ending that was seen beats one that was inferred, unless it comes too late to be true: a broker that
            // thaws sees its terms expire long after others have removed them.
            let lateness = |(at, ending): &(Millis, Ending)| at.saturating_add(if ending.is_seen() { 0 } else { SKEW });
            self.ended = self.ended.into_iter().chain(other.ended).min_by_key(lateness);
        }
    }
}

impl Record {
    /// Adds a report of a term. Reports may come twice, and in any order.
    pub fn merge(&mut self, term: &Term) {
        if let Some(known) = self.terms.iter_mut().rfind(|known| known.key == term.key) {
            return known.absorb(term);
        }
        let place = self.terms.iter().rposition(|known| known.rank <= term.rank).map_or(0, |place| place + 1);
        if place == self.terms.len() {
            self.mark = None;
        }
        // Most records that wait to be written have one term, and there may be very many.
        if self.terms.is_empty() {
            self.terms.reserve_exact(1);
        }
        self.terms.insert(place, term.clone());
        if self.terms.len() > TERMS_PER_GROUP {
            self.terms.remove(0);
        }
    }

    /// The alarm to raise if the group has no candidate.
    pub fn alarm(&self) -> Option<Alarm> {
        let (since, ending) = self.terms.last()?.ended?;
        match self.mark {
            Some(Mark::Dismissed) => None,
            Some(Mark::Deserted) => Some(Alarm { since, cause: Cause::Deserted }),
            None => ending.is_failure().then_some(Alarm { since, cause: Cause::Ended(ending) }),
        }
    }

    /// The terms as they are shown: only the last may be open, and none overlaps the next, whatever the clocks said.
    pub fn into_shown(self) -> Vec<Term> {
        let mut terms = self.terms;
        for next in 1..terms.len() {
            let began = terms[next].began.max(terms[next - 1].began);
            terms[next].began = began;
            let (at, ending) = terms[next - 1].ended.unwrap_or((began, Ending::Unknown));
            terms[next - 1].ended = Some((at.min(began), ending));
        }
        for term in &mut terms {
            term.ended = term.ended.map(|(at, ending)| (at.max(term.began), ending));
        }
        terms
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const EXPIRED: Ending = Ending::Seen(Reason::Expired);

    pub fn term(token: u64, began: Millis, ended: Option<(Millis, Ending)>) -> Term {
        Term { key: TermKey::Token(token), rank: token, id: "a".into(), began, began_earlier: false, ended, attempt: 1 }
    }

    /// The record that the reports give, which must not depend on their order or on repetition.
    fn merged(reports: &[Term]) -> Record {
        let (mut forwards, mut backwards) = (Record::default(), Record::default());
        reports.iter().chain(reports).for_each(|term| forwards.merge(term));
        reports.iter().rev().for_each(|term| backwards.merge(term));
        assert_eq!(forwards, backwards);
        forwards
    }

    #[test]
    fn a_broker_that_has_lost_a_term_to_another_cannot_end_it() {
        let adopted = Term { began_earlier: true, attempt: 2, ..term(7, 50, None) };
        let record = merged(&[term(7, 10, None), adopted, term(7, 10, Some((60, EXPIRED)))]);
        assert_eq!(record.terms, [Term { attempt: 2, ..term(7, 10, None) }]);
    }

    #[test]
    fn an_ending_that_was_seen_wins_unless_it_is_too_late_to_be_true() {
        let inferred = term(7, 10, Some((5000, Ending::BrokerLost)));
        let [prompt, thawed] = [5100, 90_000].map(|at| term(7, 10, Some((at, EXPIRED))));
        assert_eq!(merged(&[inferred.clone(), prompt.clone()]).terms, [prompt]);
        assert_eq!(merged(&[inferred.clone(), thawed]).terms, [inferred]);
    }

    #[test]
    fn terms_are_shown_in_the_order_of_their_tokens_whatever_the_clocks_say() {
        let shown = merged(&[term(1, 100, Some((300, EXPIRED))), term(2, 250, None), term(3, 90, None)]).into_shown();
        let times: Vec<_> = shown.iter().map(|term| (term.began, term.ended)).collect();
        assert_eq!(times, [(100, Some((250, EXPIRED))), (250, Some((250, Ending::Unknown))), (250, None)]);
    }

    #[test]
    fn a_record_keeps_its_latest_terms() {
        let record = merged(&(1..=500).map(|token| term(token, token, None)).collect::<Vec<_>>());
        assert_eq!((record.terms.len(), record.terms[0].token()), (TERMS_PER_GROUP, Some(301)));
    }
}
