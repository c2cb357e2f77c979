//! What operators can ask of history, and the course of each such query.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Context,
    checks::Sight,
    page::{Dropped, PAGES, Page, PageNumber},
    scribe::{Edited, Scribe},
    term::{Alarm, Ending, Mark, Millis, Term},
    vigil::Vigil,
};
use crate::{
    Code, Refusal, Time,
    api::{Answer, Notice, QueryId},
    entries::{Entry, Outcome, Request},
    limits,
    names::GroupName,
    store::{Op, OpId},
};

const MOST_OPEN: usize = 128;
/// An edit waits its turn among history's writes, and one by prefix reads every page.
pub const EDIT_TIMEOUT: Duration = Duration::from_secs(120);
const PAGES_PER_LISTING: u16 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    Terms(GroupName),
    /// The groups with a record, from a few pages that start with this one. They come in no useful order.
    Records {
        prefixes: Vec<String>,
        from_page: u16,
    },
    Leaderless {
        prefixes: Vec<String>,
        after: String,
        size: usize,
    },
    Edit(Edit),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub target: Target,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Group(GroupName),
    Prefix(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Delete,
    /// Ends the alarm of a leaderless group, and keeps its terms.
    Dismiss,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Terms(Chronicle),
    Records {
        records: Vec<RecordSummary>,
        next_page: Option<u16>,
    },
    Leaderless {
        groups: Vec<(GroupName, Alarm)>,
        has_more: bool,
    },
    /// How many groups' records were changed.
    Edited(usize),
}

/// One group's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chronicle {
    /// The oldest is first.
    pub terms: Vec<Term>,
    pub dropped: Option<Dropped>,
    pub alarm: Option<Alarm>,
    /// The answering broker's wall clock.
    pub now: Millis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordSummary {
    pub group: GroupName,
    pub terms: usize,
    pub last: Term,
}

enum Progress {
    /// A shared group's queue is being listed, to see who leads it now.
    Syncing(OpId),
    Unsent,
    Reading(OpId),
    Editing {
        pages_left: usize,
        changed: usize,
    },
}

struct Open {
    question: Question,
    progress: Progress,
    deadline: Time,
}

#[derive(Default)]
pub(super) struct Questions {
    open: BTreeMap<QueryId, Open>,
}

impl Target {
    /// The group's name, or the prefix.
    pub fn text(&self) -> &str {
        match self {
            Self::Group(group) => group.as_str(),
            Self::Prefix(prefix) => prefix,
        }
    }

    fn covers(&self, name: &GroupName) -> bool {
        match self {
            Self::Group(group) => name == group,
            Self::Prefix(prefix) => name.as_str().starts_with(prefix),
        }
    }
}

impl Edit {
    /// Returns how many records it has changed.
    pub(super) fn apply(&self, page: &mut Page) -> usize {
        let before = page.records.len();
        if self.action == Action::Delete {
            page.records.retain(|name, _| !self.target.covers(name));
            page.dropped = page.dropped.filter(|_| self.target != Target::Prefix(String::new()));
            return before - page.records.len();
        }
        let alarms = page.records.iter_mut().filter(|(name, it)| self.target.covers(name) && it.alarm().is_some());
        alarms.map(|(_, record)| record.mark = Some(Mark::Dismissed)).count()
    }
}

impl Question {
    fn pages(&self) -> impl ExactSizeIterator<Item = PageNumber> + use<> {
        let numbers = match self {
            Self::Terms(group) | Self::Edit(Edit { target: Target::Group(group), .. }) => {
                let PageNumber(number) = PageNumber::of(group);
                number..number + 1
            }
            Self::Records { from_page, .. } => *from_page..from_page.saturating_add(PAGES_PER_LISTING).min(PAGES),
            Self::Edit(_) => 0..PAGES,
            Self::Leaderless { .. } => 0..0,
        };
        numbers.map(PageNumber)
    }
}

impl Questions {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn begin(&mut self, id: QueryId, question: Question, scribe: &mut Scribe, cx: &mut Context) {
        if self.open.len() >= MOST_OPEN {
            let refusal =
                Code::ResourceExhausted.because(format!("{MOST_OPEN} requests for history are under way here"));
            return cx.effects.notify(Notice::Answer(id, Err(refusal)));
        }
        let (progress, timeout) = match &question {
            Question::Edit(edit) => {
                question.pages().for_each(|page| scribe.backlog.batch(page).edits.push((id, edit.clone())));
                (Progress::Editing { pages_left: question.pages().len(), changed: 0 }, EDIT_TIMEOUT)
            }
            Question::Terms(group) if group.is_shared() => {
                let shared = vec![cx.mirror.keep(group, cx.effects)];
                let sync = cx.effects.request(|id| Op::Sync { id, quorum: false, shared });
                (Progress::Syncing(sync), limits::LOOKUP_TIMEOUT)
            }
            _ => (Progress::Unsent, limits::LOOKUP_TIMEOUT),
        };
        self.open.insert(id, Open { question, progress, deadline: cx.effects.now() + timeout });
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.open.values().map(|open| open.deadline).min()
    }

    /// Fails the queries that are past their deadline, or all of them if the view has been lost.
    pub fn give_up(&mut self, scribe: &mut Scribe, cx: &mut Context) {
        let is_over = |open: &Open| open.deadline <= cx.effects.now() || !cx.mirror.is_live();
        let over: Vec<_> = self.open.iter().filter(|(_, open)| is_over(open)).map(|(id, _)| *id).collect();
        for id in over {
            scribe.backlog.cancel(id);
            self.answer(id, Err(Code::Unavailable.because("this broker's store does not answer")), cx);
        }
    }

    pub fn synced(&mut self, id: OpId) {
        let open = self.open.values_mut().find(|open| matches!(open.progress, Progress::Syncing(op) if op == id));
        open.into_iter().for_each(|open| open.progress = Progress::Unsent);
    }

    /// The mirror must be live.
    pub fn flush(&mut self, cx: &mut Context) {
        for open in self.open.values_mut().filter(|open| matches!(open.progress, Progress::Unsent)) {
            let read = Request::Read { keys: open.question.pages().map(PageNumber::key).collect(), quorum: false };
            open.progress = Progress::Reading(cx.effects.request(|id| read.op(id)));
        }
    }

    pub fn read(&mut self, op: OpId, outcome: &Outcome, scribe: &Scribe, vigil: &Vigil, cx: &mut Context) {
        let is_asker = |(_, open): &(_, &Open)| matches!(open.progress, Progress::Reading(asked) if asked == op);
        let Some((&id, open)) = self.open.iter().find(is_asker) else { return };
        let finding = match outcome {
            Outcome::Read(entries) => find(&open.question, entries, scribe, vigil, cx),
            Outcome::Denied(why) => Err(Code::PermissionDenied.because(why)),
            Outcome::Failed(why) => Err(Code::Unavailable.because(why)),
            _ => return,
        };
        self.answer(id, finding, cx);
    }

    pub fn edited(&mut self, (id, result): Edited, scribe: &mut Scribe, cx: &mut Context) {
        let Some(Open { progress: Progress::Editing { pages_left, changed }, .. }) = self.open.get_mut(&id) else {
            return;
        };
        let answer = match result {
            Ok(count) => {
                (*pages_left, *changed) = (*pages_left - 1, *changed + count);
                (*pages_left == 0).then_some(Ok(Finding::Edited(*changed)))
            }
            Err(why) => {
                scribe.backlog.cancel(id);
                Some(Err(Code::FailedPrecondition.because(why)))
            }
        };
        answer.into_iter().for_each(|answer| self.answer(id, answer, cx));
    }

    fn answer(&mut self, id: QueryId, finding: Result<Finding, Refusal>, cx: &mut Context) {
        let Some(open) = self.open.remove(&id) else { return };
        if let Question::Terms(group) = &open.question
            && group.is_shared()
        {
            cx.mirror.release(group, cx.effects);
        }
        cx.effects.notify(Notice::Answer(id, finding.map(Answer::History)));
    }
}

fn find(
    question: &Question,
    entries: &[Option<Entry>],
    scribe: &Scribe,
    vigil: &Vigil,
    cx: &Context,
) -> Result<Finding, Refusal> {
    let mut all = Page::default();
    for (number, entry) in question.pages().zip(entries) {
        let mut page = Page::parse(entry.as_ref()).map_err(|why| Code::FailedPrecondition.because(why))?;
        scribe.unwritten(number).for_each(|news| page.merge(news));
        all.records.append(&mut page.records);
        all.dropped = page.dropped;
    }
    all.forget_before(scribe.oldest(cx.wall));
    Ok(match question {
        Question::Terms(group) => {
            let mut record = all.records.remove(group).unwrap_or_default();
            // Nobody may have followed the group when its foreign leader went.
            if let Some(last) = record.terms.last_mut().filter(|last| last.token().is_none())
                && Sight::of(group, cx.mirror).rules_out(last.key)
            {
                last.ended.get_or_insert((cx.wall, Ending::Unknown));
            }
            let alarm = vigil.alarm(group, cx.effects.now(), cx.wall);
            Finding::Terms(Chronicle { terms: record.into_shown(), dropped: all.dropped, alarm, now: cx.wall })
        }
        Question::Records { prefixes, .. } => {
            all.records.retain(|name, _| prefixes.iter().any(|prefix| name.as_str().starts_with(prefix)));
            let records = all.records.into_iter().filter_map(|(group, record)| {
                Some(RecordSummary { group, terms: record.terms.len(), last: record.into_shown().pop()? })
            });
            let next_page = question.pages().last().map(|last| last.0 + 1).filter(|next| *next < PAGES);
            Finding::Records { records: records.collect(), next_page }
        }
        Question::Leaderless { .. } | Question::Edit(_) => unreachable!("these send no read of their own"),
    })
}
