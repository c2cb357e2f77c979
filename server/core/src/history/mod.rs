//! Who led each group, kept in the store; and which groups have been left without a leader.
//!
//! Each broker reports the terms that it serves. The reports wait in a bounded backlog, and go out in paced rounds that
//! give way to elections. Other brokers end the terms of one that has died.
//!
//! Invariant: nothing that an election decides depends on this part, or waits for it. It has at most one write under
//! way, and whatever it writes may be written again, by any broker and in any order.

mod backlog;
mod checks;
mod foreign;
mod pace;
mod page;
mod questions;
mod rosters;
mod scribe;
mod term;
mod vigil;

use std::time::Duration;

use self::{
    checks::{Checks, Departure, Sight},
    foreign::{Arrival, Foreigners},
    page::PageNumber,
    questions::Questions,
    rosters::Rosters,
    scribe::Scribe,
    vigil::Vigil,
};
pub use self::{
    page::{Dropped, PAGES},
    questions::{Action, Chronicle, EDIT_TIMEOUT, Edit, Finding, Question, RecordSummary, Target},
    term::{Alarm, Cause, Ending, Millis, TERMS_PER_GROUP, Term, TermKey},
};
use crate::{
    Code, Invariant, Time,
    api::{Answer, Notice, QueryId, TermChange, TermRecord},
    candidacies::Candidacies,
    effects::Effects,
    election::Scene,
    entries::Outcome,
    mirror::Mirror,
    names::GroupName,
    require,
    store::{OpId, Reading},
};

/// How many due checks are taken up at once, so that a burst of them holds up no election.
const CHECKS_AT_ONCE: usize = 1000;

/// What history has to tell the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// This broker has recorded the end of a term whose own broker never did.
    Lost {
        group: GroupName,
        id: Box<str>,
        token: u64,
    },
    /// Says what became of the predecessor of a term on this broker, who led through another.
    Succeeded {
        group: GroupName,
        id: Box<str>,
        token: u64,
        predecessor: Box<str>,
        ending: Ending,
        gap: Duration,
    },
    Leaderless {
        group: GroupName,
        cause: Cause,
    },
    /// The backlog is full, so a change has been dropped.
    Dropped,
    /// History cannot be read or written. The text is for people.
    Failed(String),
}

/// The parts that history uses.
pub(crate) struct Context<'a> {
    pub mirror: &'a mut Mirror,
    pub candidacies: &'a Candidacies,
    pub effects: &'a mut Effects,
    pub wall: Millis,
    pub token_offset: u64,
}

pub(crate) struct History {
    /// There is none if history is turned off.
    scribe: Option<Scribe>,
    checks: Checks,
    vigil: Vigil,
    foreigners: Foreigners,
    rosters: Rosters,
    questions: Questions,
}

/// What elections bring.
impl History {
    /// Terms are kept for `age` after their end. With `None`, history is neither written nor read.
    pub fn new(age: Option<Duration>, nonce: u64) -> Self {
        let (checks, vigil, foreigners, rosters, questions) = Default::default();
        Self { scribe: age.map(|age| Scribe::new(age, nonce)), checks, vigil, foreigners, rosters, questions }
    }

    /// Looks at a group that has changed, before the mirror notes its new head.
    pub fn review(&mut self, name: &GroupName, cx: &mut Context) {
        let (now, line) = (cx.effects.now(), Scene { mirror: cx.mirror, candidacies: cx.candidacies }.line(name));
        let local = line.head().and_then(|head| line.local(head));
        let waits_here =
            local.is_some_and(|(_, candidacy)| candidacy.phase().token().is_none() && !candidacy.is_on_roster());
        self.vigil.note_head(name, line.head().is_some(), waits_here, now);
        if !cx.mirror.is_live() {
            return;
        }
        self.scribe.iter_mut().for_each(|scribe| scribe.pace.note_change());
        self.rosters.review(name, &mut self.checks, cx);
        let head = match Sight::of(name, cx.mirror) {
            Sight::Head(head) => Some(head),
            Sight::Empty => None,
            // The last of Tenure's candidacies in a shared group may just have gone.
            Sight::Blind if !line.group.has_notes() && !cx.mirror.is_kept(name) && self.scribe.is_some() => {
                return self.checks.schedule(name, None, now, cx.wall);
            }
            Sight::Blind => return,
        };
        let earlier = line.group.first();
        if earlier.map(|(place, _)| place) == line.group.queue().in_line().next().map(|first| first.sequence) {
            return;
        }
        if let Some((_, since)) = earlier.filter(|_| head.is_none() || local.is_some() || name.is_shared()) {
            let head_since = cx.wall.saturating_sub((now - since).as_millis() as u64);
            let departure = Departure { head_since, has_emptied: head.is_none(), is_from_roster: false };
            self.checks.schedule(name, Some(departure), now, cx.wall);
        }
        if let Some(head) = head.filter(|head| name.is_shared() && head.claim().is_none() && self.scribe.is_some()) {
            let follower = line.group.queue().in_line().find_map(|node| Some(node.claim()?.origin));
            let (group, place, was_there) = (name.clone(), head.sequence, earlier.is_none());
            let arrival = Arrival { group, place, at: cx.wall, was_there, offset: cx.token_offset, follower };
            self.foreigners.arrive(line.group.node_path(name, head), arrival);
        }
    }

    /// Takes the changes of this broker's terms, hands them on to the log, and sends what is due to the store.
    pub fn settle(&mut self, is_stopping: bool, cx: &mut Context) {
        cx.effects.take_terms().into_iter().for_each(|record| self.witness(record, cx));
        for (name, check) in std::iter::from_fn(|| self.checks.pop_due(cx.effects.now())).take(CHECKS_AT_ONCE) {
            if let Some(scribe) = &mut self.scribe {
                scribe.backlog.batch(PageNumber::of(&name)).checks.insert(name, check);
            }
        }
        if let Some(scribe) = self.scribe.as_mut().filter(|_| cx.mirror.is_live()) {
            self.foreigners.flush(cx.effects);
            self.questions.flush(cx);
            scribe.begin_round(&self.vigil, is_stopping, cx);
        }
    }

    fn witness(&mut self, mut record: TermRecord, cx: &mut Context) {
        if record.change == (TermChange::Elected { handover: None })
            && let Some(check) = self.checks.get_mut(&record.group)
            && check.departure.is_some_and(|departure| !departure.has_emptied)
        {
            (check.successor, record.follows_another) = (Some(record.token), true);
        }
        let facts = match record.change {
            TermChange::Elected { .. } => Some((false, None)),
            TermChange::Adopted => Some((true, None)),
            TermChange::Ended(reason) => Some((true, Some((cx.wall, Ending::Seen(reason))))),
            TermChange::Moved | TermChange::Stopping(_) => None,
        };
        if let Some((began_earlier, ended)) = facts {
            let (key, id, attempt) = (TermKey::Token(record.token), record.id.as_str().into(), record.attempt);
            let term = Term { key, rank: record.token, id, began: cx.wall, began_earlier, ended, attempt };
            self.add(&record.group, &term, cx);
        }
        cx.effects.notify(Notice::Term(record));
    }

    fn add(&mut self, group: &GroupName, term: &Term, cx: &mut Context) {
        if self.scribe.as_mut().is_some_and(|scribe| !scribe.backlog.add(group, term, cx.wall)) {
            cx.effects.notify(Notice::History(Report::Dropped));
        }
    }

    pub fn next_wake(&self, mirror: &Mirror) -> Option<Time> {
        let round = self.scribe.as_ref().filter(|_| mirror.is_live()).and_then(Scribe::next_wake);
        [round, self.checks.next_due(), self.questions.next_deadline()].into_iter().flatten().min()
    }
}

/// The store's answers. Each method ignores the id of an operation that another part has sent.
impl History {
    pub fn answered(&mut self, id: OpId, outcome: &Outcome, cx: &mut Context) {
        let Some(scribe) = &mut self.scribe else { return };
        if !scribe.awaits(id) {
            return self.questions.read(id, outcome, scribe, &self.vigil, cx);
        }
        for edited in scribe.answered(outcome, &mut self.checks, &mut self.vigil, cx) {
            self.questions.edited(edited, scribe, cx);
        }
    }

    pub fn read(&mut self, id: OpId, readings: &[Reading], cx: &mut Context) {
        self.foreigners.read(id, readings).into_iter().for_each(|(group, term)| self.add(&group, &term, cx));
    }

    pub fn synced(&mut self, id: OpId) {
        self.questions.synced(id);
    }

    pub fn lose_view(&mut self, cx: &mut Context) {
        self.foreigners.lose_view();
        self.scribe.iter_mut().for_each(Scribe::lose_view);
        self.time_out(cx);
    }
}

/// What operators ask.
impl History {
    pub fn ask(&mut self, id: QueryId, question: Question, cx: &mut Context) {
        let admitted = if let Question::Terms(group) = &question { cx.mirror.admit(group) } else { Ok(()) };
        let finding = match (admitted.and_then(|()| cx.mirror.require_live()), question, &mut self.scribe) {
            (Err(refusal), ..) => Err(refusal),
            (_, Question::Leaderless { prefixes, after, size }, _) => {
                let mut groups = self.vigil.list(&prefixes, &after, size + 1, cx);
                let has_more = groups.len() > size;
                groups.truncate(size);
                Ok(Finding::Leaderless { groups, has_more })
            }
            (_, _, None) => Err(Code::FailedPrecondition.because("this broker was started with --history off")),
            (_, question, Some(scribe)) => return self.questions.begin(id, question, scribe, cx),
        };
        cx.effects.notify(Notice::Answer(id, finding.map(Answer::History)));
    }

    pub fn time_out(&mut self, cx: &mut Context) {
        self.scribe.iter_mut().for_each(|scribe| self.questions.give_up(scribe, cx));
    }

    pub fn leaderless_groups(&self, now: Time) -> usize {
        self.vigil.count(now)
    }

    pub fn open_questions(&self) -> usize {
        self.questions.len()
    }

    pub fn stats(&self) -> HistoryStats {
        self.scribe.as_ref().map_or_else(HistoryStats::default, |scribe| HistoryStats {
            unwritten: scribe.unwritten_terms(),
            dropped: scribe.backlog.dropped(),
            is_failing: scribe.is_failing(),
        })
    }

    pub fn check(&self, mirror: &Mirror) -> Invariant {
        require(self.scribe.iter().all(|scribe| scribe.backlog.is_counted()), "history's backlog is counted")?;
        require(self.checks.is_indexed(), "each check of history has its turn")?;
        require(self.vigil.watched().all(|name| mirror.is_kept(name)), "history keeps the groups that it watches")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HistoryStats {
    /// Terms whose beginning or end has yet to reach the store.
    pub unwritten: usize,
    /// Changes of terms that will never reach it, since the start.
    pub dropped: u64,
    /// Whether the store has refused the last write.
    pub is_failing: bool,
}
