//! Deletes the notes of requests that are fulfilled or given up.
//!
//! Invariant: a withdrawal is forgotten only when a sync after its last delete shows that the note is gone.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    effects::Effects,
    mirror::{Mirror, note_path},
    names::{GroupName, Note, Request},
    store::{Op, OpId, Step, Write},
    syncs::Syncs,
};

type Withdrawal = (GroupName, Request);

#[derive(Default)]
pub struct Withdrawals {
    pending: BTreeSet<Withdrawal>,
    writes: BTreeMap<OpId, Withdrawal>,
    syncs: Syncs<Withdrawal>,
}

impl Withdrawals {
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn writes_in_flight(&self) -> usize {
        self.writes.len()
    }

    pub fn has(&self, group: &GroupName, request: Request) -> bool {
        self.pending.contains(&(group.clone(), request))
    }

    pub fn withdraw(&mut self, group: &GroupName, request: Request, effects: &mut Effects) {
        if self.pending.insert((group.clone(), request)) {
            let steps = vec![Step::Delete(note_path(group, Note::Request(request)))];
            self.writes.insert(effects.request(|id| Op::Write(Write::new(id, steps))), (group.clone(), request));
        }
    }

    /// Takes the answer to a delete. Its outcome is ignored, since the next sync shows whether the note is gone.
    pub fn written(&mut self, id: OpId, effects: &mut Effects) {
        if let Some(withdrawal) = self.writes.remove(&id) {
            self.syncs.rest(withdrawal, effects);
        }
    }

    pub fn sweep(&mut self, effects: &mut Effects) {
        self.syncs.sweep(effects).into_iter().for_each(|withdrawal| self.syncs.ask(withdrawal, true, []));
    }

    pub fn synced(&mut self, id: OpId, mirror: &Mirror, effects: &mut Effects) {
        for withdrawal in self.syncs.answered(id) {
            self.pending.remove(&withdrawal);
            let (group, request) = withdrawal;
            if mirror.group(&group).has_note(Note::Request(request)) {
                self.withdraw(&group, request, effects);
            }
        }
    }

    pub fn regain_view(&mut self) {
        self.syncs = Syncs::default();
        self.pending.iter().for_each(|withdrawal| self.syncs.ask(withdrawal.clone(), true, []));
    }

    pub fn flush(&mut self, effects: &mut Effects) {
        self.syncs.flush(effects);
    }
}
