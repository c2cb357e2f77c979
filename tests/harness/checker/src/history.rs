//! Records, filed by group. The many `acts` of a term are folded into three instants as they arrive.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use crate::Error;
use crate::faults::{Fault, Faults};
use crate::record::{Event, Nanos, Record};

#[derive(Default)]
pub struct History {
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) faults: Faults,
    pub(crate) records: usize,
    /// When the store lost checkpoints.
    pub(crate) losses: Vec<Nanos>,
    exits: BTreeMap<String, Nanos>,
    limits: Option<(Nanos, Option<Nanos>)>,
    end: Option<(Nanos, Vec<String>)>,
}

/// What `start` and `end` said.
pub(crate) struct Run {
    pub prompt: Nanos,
    pub stale: Option<Nanos>,
    pub end: Nanos,
    pub leftovers: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Group {
    pub name: String,
    /// In order of time, once the history is closed.
    pub entries: Vec<Entry>,
    /// By token and holder.
    pub terms: BTreeMap<(u64, String), Term>,
    pub members: BTreeSet<String>,
}

pub(crate) struct Entry {
    pub at: Nanos,
    pub who: String,
    pub event: Event,
}

#[derive(Default)]
pub(crate) struct Term {
    elected: Option<Nanos>,
    first_act: Option<Nanos>,
    second_act: Option<Nanos>,
    /// The term ended no sooner than this.
    pub last_act: Option<Nanos>,
}

impl Term {
    /// The term began no later than this. The first `acts` proves nothing: its clock was read before it asked.
    pub fn begun_by(&self) -> Option<Nanos> {
        self.elected.into_iter().chain(self.second_act).min()
    }

    fn act(&mut self, at: Nanos) {
        let runner_up = self.first_act.map(|first| first.max(at));
        self.first_act = self.first_act.into_iter().chain([at]).min();
        self.second_act = self.second_act.into_iter().chain(runner_up).min();
        self.last_act = self.last_act.max(Some(at));
    }
}

impl History {
    /// Reads JSON lines.
    pub fn read(input: impl BufRead) -> Result<Self, Error> {
        let mut history = Self::default();
        for (index, line) in input.lines().enumerate() {
            let malformed = |cause: String| Error::Unjudgeable(format!("line {}: {cause}", index + 1));
            let line = line.map_err(|error| malformed(error.to_string()))?;
            if !line.trim().is_empty() {
                let record = serde_json::from_str(&line).map_err(|error| malformed(error.to_string()))?;
                history.push(record).map_err(|cause| malformed(cause.into()))?;
            }
        }
        Ok(history)
    }

    /// Adds a record, or says which field it lacks.
    pub fn push(&mut self, Record { at, who, group, event }: Record) -> Result<(), &'static str> {
        self.records += 1;
        let holder = |who: Option<String>| who.ok_or("missing field `who`");
        match event {
            Event::Start { prompt, stale } => self.limits = Some((prompt, stale)),
            Event::End { leftovers } => self.end = Some((at, leftovers)),
            Event::Fault { until, kind } => {
                let is_of_group = group.is_some();
                self.faults.add(group, Fault { from: at, until, kind, who, is_of_group });
            }
            Event::Forgot => self.losses.push(at),
            Event::Exit => _ = self.exits.insert(holder(who)?, at),
            event => {
                let name = group.ok_or("missing field `group`")?;
                let group =
                    self.groups.entry(name).or_insert_with_key(|name| Group { name: name.clone(), ..Group::default() });
                group.push(Entry { at, who: holder(who)?, event });
            }
        }
        Ok(())
    }

    /// Puts each group's entries, with its members' exits, in order of time.
    pub(crate) fn close(&mut self) -> Result<Run, Error> {
        let lacking = |what: &str| Error::Unjudgeable(format!("it has no `{what}`"));
        let (prompt, stale) = self.limits.ok_or_else(|| lacking("start"))?;
        let (end, leftovers) = self.end.take().ok_or_else(|| lacking("end"))?;
        if !self.groups.values().flat_map(|group| group.terms.values()).any(|term| term.last_act.is_some()) {
            return Err(lacking("acts"));
        }
        for group in self.groups.values_mut() {
            for who in &group.members {
                let exit = self.exits.get(who).map(|&at| Entry { at, who: who.clone(), event: Event::Exit });
                group.entries.extend(exit);
            }
            group.entries.sort_by_key(|entry| entry.at);
        }
        Ok(Run { prompt, stale, end, leftovers })
    }
}

impl Group {
    fn push(&mut self, entry: Entry) {
        if let Event::Acts { token } = entry.event {
            return self.terms.entry((token, entry.who)).or_default().act(entry.at);
        }
        if let Event::Elected { token } = entry.event {
            self.terms.entry((token, entry.who.clone())).or_default().elected.get_or_insert(entry.at);
        }
        if !self.members.contains(&entry.who) {
            self.members.insert(entry.who.clone());
        }
        self.entries.push(entry);
    }

    pub fn last_act(&self, token: u64, who: &str) -> Option<Nanos> {
        self.terms.get(&(token, who.to_owned()))?.last_act
    }
}
