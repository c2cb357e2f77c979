//! Deletes the notes of requests that are fulfilled or given up.
//!
//! Invariant: a withdrawal is forgotten only when a sync shows that the note is gone, and that sync is later than both
//! its last delete and the last call to withdraw it.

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
    /// Those that have been withdrawn again since their sync was asked for. A transfer writes its note anew if it goes
    /// too soon, so that sync may be older than the note.
    repeated: BTreeSet<Withdrawal>,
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
        } else {
            self.repeated.insert((group.clone(), request));
        }
    }

    /// Takes the answer to a delete. Its outcome is ignored, since the next sync shows whether the note is gone.
    pub fn written(&mut self, id: OpId, effects: &mut Effects) {
        if let Some(withdrawal) = self.writes.remove(&id) {
            self.syncs.rest(withdrawal, effects);
        }
    }

    pub fn sweep(&mut self, effects: &mut Effects) {
        self.syncs.sweep(effects).into_iter().for_each(|withdrawal| self.sync(withdrawal));
    }

    pub fn synced(&mut self, id: OpId, mirror: &Mirror, effects: &mut Effects) {
        for withdrawal in self.syncs.answered(id) {
            self.pending.remove(&withdrawal);
            let is_repeated = self.repeated.remove(&withdrawal);
            let (group, request) = withdrawal;
            if is_repeated || mirror.group(&group).has_note(Note::Request(request)) {
                self.withdraw(&group, request, effects);
            }
        }
    }

    pub fn regain_view(&mut self) {
        self.syncs = Syncs::default();
        // A delete that is under way brings a sync of its own, and a second one could be mistaken for that.
        let idle = &self.pending - &self.writes.values().cloned().collect();
        idle.into_iter().for_each(|withdrawal| self.sync(withdrawal));
    }

    pub fn flush(&mut self, effects: &mut Effects) {
        self.syncs.flush(effects);
    }

    fn sync(&mut self, withdrawal: Withdrawal) {
        self.repeated.remove(&withdrawal);
        self.syncs.ask(withdrawal, true, []);
    }
}
