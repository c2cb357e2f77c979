//! Leaders that read and save their group's checkpoint, through any broker and with calls that may be long delayed.

use tenure_checker::{Event as Record, Violation};
use tenure_core::{
    Code, Refusal,
    api::{Answer, Query},
    checkpoints::{Checkpoint, CheckpointAnswer, CheckpointQuery, Save},
    entries::{Change, Collection},
};

use crate::{
    agenda::{MICRO, MILLI, Nanos},
    brokers::Asker,
    plan::LEASE,
    world::{Event, World},
};

#[derive(Clone, Copy, Debug)]
pub struct Call {
    client: usize,
    group: usize,
    token: u64,
    is_save: bool,
    /// When the client made it. That rises, so it is a save's sequence number too.
    since: Nanos,
}

impl World<'_> {
    /// A term begins. Some leaders read their checkpoint, and go on from there.
    pub fn maybe_restore(&mut self, client: usize, group: usize, token: u64) {
        if self.dice.one_in(3) {
            self.send_call(Call { client, group, token, is_save: false, since: self.now });
        }
    }

    /// A term ends. Some leaders still have a save on the way, which races with the handover.
    pub fn maybe_save_last(&mut self, client: usize, group: usize, token: u64) {
        if self.dice.one_in(2) {
            self.send_call(Call { client, group, token, is_save: true, since: self.now });
        }
    }

    fn send_call(&mut self, call: Call) {
        if self.is_busy() {
            let longest = self.dice.pick(&[MILLI, MILLI, MILLI, 10 * MILLI, LEASE]);
            self.agenda.add(self.now + self.dice.span(10 * MICRO, longest), Event::Checkpoint(call));
        }
    }

    pub fn deliver_call(&mut self, call: Call) {
        let Some(broker) = self.dice.any(self.awake_brokers().into_iter()).filter(|_| self.is_busy()) else { return };
        self.ask(broker, Asker::Leader(call), self.query_of(call));
    }

    fn query_of(&self, Call { group, token, is_save, since, .. }: Call) -> Query {
        let group = self.plan.groups[group].name.clone();
        Query::Checkpoint(if is_save {
            let checkpoint = Checkpoint { group, value: since.to_string(), token, saved_at: 0 };
            CheckpointQuery::Save(Save { checkpoint, sequence: since })
        } else {
            CheckpointQuery::Get(group, Some(token))
        })
    }

    pub fn take_call_answer(&mut self, call: Call, answer: Result<Answer, Refusal>) {
        let Call { client, group, token, since, .. } = call;
        match answer {
            Ok(Answer::Checkpoint(CheckpointAnswer::Saved)) => {
                self.count("checkpoints saved");
                self.record(Some(client), Some(group), Record::Saved { token, sequence: since, since });
            }
            Ok(Answer::Checkpoint(CheckpointAnswer::Found(found))) => {
                self.count("checkpoints read");
                let found = found.map(|it| (it.token, it.value.parse().expect("each value is a sequence number")));
                self.record(Some(client), Some(group), Record::Restored { token, found, since });
            }
            Err(Refusal { code: Code::Aborted, .. }) => {
                if self.head_token(group) == Some(token) && self.ensemble.losses == 0 {
                    self.fail(format_args!("the token {token} heads its queue, and is refused a checkpoint"));
                }
                return self.count("checkpoints fenced");
            }
            // The client tries the same call again.
            _ => return self.send_call(call),
        }
        // Two calls at once let a save be overtaken by a later one of its term.
        for offset in 0..self.dice.pick(&[0, 0, 1, 1, 2]) {
            let is_save = !self.dice.one_in(3);
            self.send_call(Call { is_save, since: self.now + offset, ..call });
        }
    }

    /// The store has just applied these changes. A save among them must be that of the queue's head.
    pub fn check_savers(&mut self, changes: &[Change]) {
        for change in changes.iter().filter(|change| change.key().collection == Collection::Checkpoints) {
            let Change::Put { key, data, .. } = change else { continue };
            let group = self.plan.groups.iter().position(|group| group.name.as_str() == key.name);
            let (saver, head) = (data.split(' ').nth(1), group.and_then(|group| self.head_token(group)));
            if saver != head.map(|token| token.to_string()).as_deref() {
                let evidence = format!("in {}, the token {saver:?} saved while {head:?} headed the queue", key.name);
                self.fail(Violation::SaveMissed(evidence));
            }
        }
    }

    /// Once all has healed, a leader can save, and read that back.
    pub fn audit_checkpoint(&mut self, client: usize, group: usize, token: u64) -> Result<(), String> {
        for is_save in [false, true, false] {
            let call = Call { client, group, token, is_save, since: self.now };
            let answer = self.consult(self.query_of(call))?;
            self.take_call_answer(call, Ok(answer));
        }
        Ok(())
    }
}
