//! The life of one candidacy: its phases, what its client is told, and the store operations that follow from them.

use std::{collections::hash_map, time::Duration};

use super::{
    Candidacy, Context,
    ledger::Ledger,
    phase::{Departure, Phase, Resume, Stop},
};
use crate::{
    api::{News, Reason, Standing, TermChange, TermRecord},
    effects::{Key, Timer},
    names::{Membership, Role, Sequence, Urgency},
    placement::{Next, Want},
    store::{Op, Outcome, Reading, Step, Write},
};

/// How long a leader may take to stop before a note tells other brokers that it is stopping. Most leaders are quicker,
/// which saves the write.
const UNNOTED_STOP: Duration = Duration::from_millis(250);

/// One candidacy, borrowed together with everything that a change to it may affect.
pub struct Life<'a, 'b> {
    pub(super) key: Key,
    pub(super) candidacy: &'a mut Candidacy,
    pub(super) ledger: &'a mut Ledger,
    pub(super) cx: &'a mut Context<'b>,
    /// Set when the candidacy's nodes are gone, so that the caller forgets it.
    pub(super) is_gone: bool,
}

/// What clients and the election ask for.
impl Life<'_, '_> {
    pub(super) fn begin(&mut self, standing: Option<Standing>) {
        match standing {
            None => {}
            Some(Standing::Waiting) => return self.await_turn(Resume::Waiter),
            Some(Standing::Leading) => return self.await_turn(Resume::Leader(None)),
            Some(Standing::Ended) => {
                self.set_phase(Phase::Removing { departure: Departure::Stopped, owed: Some(Reason::Resigned) });
            }
        }
        // A resume must see the latest state, and a shared group has no mirror until it has been listed.
        if standing.is_some() || self.candidacy.entry.group.is_shared() { self.resync() } else { self.advance() }
    }

    fn await_turn(&mut self, resume: Resume) {
        self.candidacy.awaits_turn = true;
        self.set_phase(Phase::Resuming(resume));
        match self.cx.leases.get(self.key.session).filter(|_| resume != Resume::Waiter) {
            Some(session) => self.ledger.adoptions.add_leader(self.key, session.needed_by()),
            None => self.ledger.adoptions.add_waiter(self.key),
        }
    }

    /// Begins the adoption of a resume that waits for its turn, with the sync that shows it the latest state.
    pub(super) fn take_turn(&mut self) {
        if std::mem::take(&mut self.candidacy.awaits_turn) {
            self.ledger.adoptions.under_way += usize::from(matches!(self.candidacy.phase, Phase::Resuming(_)));
            self.resync();
        }
    }

    /// Ends a resume that waits for its turn, because a later stream has brought the same candidacy.
    pub(super) fn supersede(&mut self) {
        if !self.candidacy.phase.is_over() {
            self.tell(News::Lost(Reason::Removed));
        }
        self.finish();
    }

    /// The client has said that it has stopped for good.
    pub fn leave(&mut self) {
        let owed = match self.candidacy.phase {
            Phase::Removing { .. } => return,
            Phase::Dismissed { .. } => None,
            Phase::Stopping { stop, .. } => Some(stop.reason),
            Phase::Joining | Phase::Resuming(_) | Phase::Waiting { .. } | Phase::Leading { .. } => {
                Some(Reason::Resigned)
            }
        };
        self.end_term(TermChange::Ended(owed.unwrap_or(Reason::Resigned)));
        self.remove(Departure::Stopped, owed);
    }

    pub fn publish(&mut self, value: String) {
        if self.candidacy.entry.set_value(value) {
            self.advance();
        }
    }

    /// The promise to the session has run out, or its process has died.
    pub(super) fn expire(&mut self, departure: Departure) {
        let (departure, owed) = match self.candidacy.phase {
            Phase::Removing { departure: Departure::Stopped, owed } => (Departure::Stopped, owed),
            Phase::Removing { departure: Departure::Unknown, owed } => (departure, owed),
            Phase::Dismissed { .. } => (departure, None),
            _ => (departure, Some(Reason::Expired)),
        };
        // The stream is about to close, so the client is told now.
        if let Some(reason) = owed {
            self.tell(News::Lost(reason));
        }
        self.end_term(TermChange::Ended(Reason::Expired));
        self.remove(departure, None);
    }

    /// Starts the term of a waiter that heads its queue.
    pub fn grant(&mut self, token: u64) {
        let (now, vacated) = (self.cx.effects.now(), self.ledger.vacated.remove(&self.candidacy.entry.group));
        self.lead(token, TermChange::Elected { handover: vacated.map(|(reason, since)| (reason, now - since)) });
    }

    pub fn step_aside(&mut self) {
        let offset = self.token_offset();
        let Candidacy { entry, placement, .. } = &mut *self.candidacy;
        let next = placement.step_aside(entry, self.cx.mirror.group(&entry.group), offset);
        self.take_step(next);
    }

    pub fn park(&mut self) {
        let Candidacy { entry, placement, .. } = &mut *self.candidacy;
        let next = placement.park(entry, self.cx.mirror.group(&entry.group));
        self.take_step(next);
    }

    /// Asks a leader to stop. Asking again can only set a limit, or turn the request into an eviction.
    pub fn ask_to_stop(&mut self, reason: Reason, urgency: Urgency) {
        let (now, grace, earlier) = (self.cx.effects.now(), self.ledger.stop_grace, self.candidacy.phase.stop());
        let Some(token) = self.candidacy.phase.token() else { return };
        let mut stop = earlier.unwrap_or(Stop { reason, noted_at: now + UNNOTED_STOP, cut_off_at: None });
        if reason == Reason::Evicted {
            stop.reason = reason;
        }
        if urgency == Urgency::Forced {
            stop.cut_off_at.get_or_insert(now + grace);
        }
        if earlier == Some(stop) {
            return;
        }
        self.set_phase(Phase::Stopping { token, stop });
        for at in [stop.noted_at].into_iter().chain(stop.cut_off_at) {
            self.cx.effects.set_timer(at, Timer::Candidacy(self.key));
        }
        if earlier.is_none_or(|earlier| earlier.reason != stop.reason) {
            self.tell(News::Stop { reason, grace });
            self.report_term(token, TermChange::Stopping(reason));
        }
    }

    /// Tells the client that the candidacy is over, and keeps its node until the client must have stopped.
    pub fn dismiss(&mut self, news: News) {
        let Some(session) = self.cx.leases.get(self.key.session).filter(|_| !self.candidacy.phase.is_over()) else {
            return;
        };
        // Later promises need not be waited out: a client that applies a later renewal has applied this news first.
        let until = session.promise();
        self.end_term(TermChange::Ended(if let News::Lost(reason) = news { reason } else { Reason::Refused }));
        self.set_phase(Phase::Dismissed { until });
        self.cx.effects.set_timer(until, Timer::Candidacy(self.key));
        self.tell(news);
    }

    /// Acts on the candidacy's timer.
    pub fn check_time(&mut self) {
        let now = self.cx.effects.now();
        match self.candidacy.phase {
            Phase::Stopping { stop, .. } if stop.cut_off_at.is_some_and(|at| at <= now) => {
                self.dismiss(News::Lost(stop.reason));
            }
            Phase::Stopping { .. } => self.advance(),
            Phase::Dismissed { until } if until <= now => self.remove(Departure::Unknown, None),
            _ => {}
        }
    }

    /// Tells a waiter that it waits, unless it has been told.
    pub fn tell_waiting(&mut self) {
        if self.candidacy.phase == (Phase::Waiting { told: false }) {
            // No election depends on this change, so the group is not reviewed again.
            self.candidacy.phase = Phase::Waiting { told: true };
            self.tell(News::Waiting);
        }
    }

    /// Tells a newly placed candidacy to wait, and updates its notes. This runs after the election, so that neither
    /// step delays a grant.
    pub(super) fn follow_up(&mut self) {
        let is_prospect = self.ledger.prospects.get(&self.candidacy.entry.group) == Some(&self.key);
        // Only its set knows whether a member has to wait for a slot.
        if !is_prospect && !matches!(self.candidacy.entry.role, Role::Member(Membership { slots: true, .. }, _)) {
            self.tell_waiting();
        }
        let Candidacy { entry, phase, placement, .. } = &mut *self.candidacy;
        if self.cx.mirror.is_live() && !phase.is_over() {
            let stopping = phase.stop().filter(|stop| stop.noted_at <= self.cx.effects.now()).map(|stop| stop.reason);
            let next = placement.publish(entry, self.cx.mirror.group(&entry.group), entry.notes(stopping));
            self.take_step(next);
        }
    }
}

/// What the store reports.
impl Life<'_, '_> {
    pub(super) fn written(&mut self, outcome: Outcome) {
        let next = self.candidacy.placement.written(outcome);
        self.take_step(next);
    }

    pub(super) fn read(&mut self, reading: &Reading) {
        let next = self.candidacy.placement.read(reading);
        self.take_step(next);
    }

    pub(super) fn wake(&mut self) {
        let next = self.candidacy.placement.wake();
        self.take_step(next);
    }

    pub(super) fn resync(&mut self) {
        let next = self.candidacy.placement.resync();
        self.take_step(next);
    }

    pub(super) fn mirror_changed(&mut self) {
        if self.take_arrival() {
            self.ledger.waits.syncs.stop_resting(&self.key);
        }
        self.advance();
    }

    /// The rebuilt mirror may have been read before the candidacy's last write, so only an idle candidacy can trust it.
    /// The others sync, or wait for the write that is under way.
    pub(super) fn view_regained(&mut self) {
        if self.candidacy.awaits_turn {
            self.take_turn();
        } else if self.candidacy.placement.is_idle() {
            self.advance();
        } else if !self.candidacy.placement.is_writing() {
            self.resync();
        }
    }
}

impl Life<'_, '_> {
    fn advance(&mut self) {
        if self.cx.mirror.is_live() {
            let (entry, now) = (&mut self.candidacy.entry, self.cx.effects.now());
            entry.drained_since = self.cx.mirror.is_drained(&entry.id).then(|| entry.drained_since.unwrap_or(now));
        }
        if !self.cx.mirror.is_live() || !self.candidacy.placement.is_idle() || self.candidacy.awaits_turn {
            return;
        }
        let want = self.want();
        let Candidacy { entry, phase, placement, .. } = &mut *self.candidacy;
        let group = self.cx.mirror.group(&entry.group);
        // The adoption deletes the earlier attempt's notes, so remember now whether the leader had been asked to stop.
        if let Phase::Resuming(Resume::Leader(stopping @ None)) = phase {
            *stopping = group.stopping(entry.handle);
        }
        let next = placement.advance(want, entry, group);
        self.take_step(next);
    }

    fn want(&self) -> Want {
        // A candidacy whose stream is closed gets no new node, since its client could not be told. If the client is
        // alive, it is resuming elsewhere.
        let is_heard = || self.cx.leases.get(self.key.session).is_some_and(|session| session.is_listening());
        match self.candidacy.phase {
            Phase::Joining if is_heard() => Want::NewNode(self.token_offset()),
            Phase::Resuming(_) if is_heard() => Want::EarlierNode,
            Phase::Joining | Phase::Resuming(_) => Want::PresentNode,
            Phase::Waiting { .. } | Phase::Leading { .. } | Phase::Stopping { .. } => Want::PresentNode,
            Phase::Dismissed { .. } => Want::NoChange,
            Phase::Removing { departure, .. } => Want::NoNode { stopped: departure == Departure::Stopped },
        }
    }

    fn token_offset(&self) -> Option<u64> {
        self.cx.continuity.offset_above(self.cx.leases.get(self.key.session)?.highest_token())
    }

    fn take_step(&mut self, next: Next) {
        let (key, group, waits) = (self.key, &self.candidacy.entry.group, &mut self.ledger.waits);
        match next {
            Next::Nothing => {}
            Next::Write(steps) => self.write(steps),
            Next::Read(path) => waits.unsent_reads.push((key, path)),
            Next::Sync => waits.syncs.ask(key, true, [group]),
            Next::Rest => self.rest(),
            Next::AwaitOffset => waits.offset.push(key),
            // A node that is deleted right after its creation may never appear in the mirror, so the candidacy also
            // waits for a sweep.
            Next::AwaitMirror => {
                if self.take_arrival() {
                    self.advance()
                } else {
                    self.rest()
                }
            }
            Next::Advance => self.advance(),
            Next::Placed(sequence, token) => self.placed(sequence, token),
            Next::Overflowed(vacate) => {
                self.cx.mirror.set_exhausted(group, true);
                match vacate {
                    Some(steps) => self.write(steps),
                    None => self.dismiss(News::Lost(Reason::Removed)),
                }
            }
            Next::Restart(steps) => {
                self.cx.mirror.set_exhausted(group, false);
                self.write(steps);
            }
            Next::Missing(refusal) => self.missing(refusal.map_or(News::Lost(Reason::Removed), News::RefusedForNow)),
            Next::Denied(refusal) => {
                self.rest();
                self.dismiss(News::RefusedForNow(refusal));
            }
            Next::Rejected(refusal) => {
                self.take_step(Next::Sync);
                self.dismiss(News::RefusedForNow(refusal));
            }
            Next::Gone => self.finish(),
        }
    }

    fn write(&mut self, steps: Vec<Step>) {
        let horizon = self.cx.leases.get(self.key.session).and_then(|session| session.horizon());
        let has_stopped = self.candidacy.phase.has_stopped();
        let id = self.cx.effects.request(|id| Op::Write(Write { id, steps, horizon, has_stopped }));
        self.ledger.writes.insert(id, self.key);
    }

    fn rest(&mut self) {
        self.ledger.waits.syncs.rest(self.key, self.cx.effects);
    }

    fn take_arrival(&mut self) -> bool {
        let Candidacy { entry, placement, .. } = &mut *self.candidacy;
        self.cx.mirror.is_live() && placement.take_arrival(entry, self.cx.mirror.group(&entry.group))
    }

    fn placed(&mut self, sequence: Sequence, token: u64) {
        let group = &self.candidacy.entry.group;
        match self.candidacy.phase {
            Phase::Joining | Phase::Resuming(Resume::Waiter) => self.set_phase(Phase::Waiting { told: false }),
            Phase::Resuming(Resume::Leader(stopping)) => {
                let head = self.ledger.head(self.cx.mirror.group(group).queue());
                // A leader that is not the head was granted by a broker that then died before it had deleted the
                // predecessor's node. That term cannot go on.
                if !head.is_some_and(|head| head.sequence == sequence && self.candidacy.entry.matches(head)) {
                    return self.dismiss(News::Lost(Reason::Removed));
                }
                self.lead(token, TermChange::Adopted);
                if let Some(reason) = stopping {
                    self.ask_to_stop(
                        reason,
                        if reason == Reason::Evicted { Urgency::Forced } else { Urgency::Patient },
                    );
                }
            }
            _ => self.cx.effects.touch(group),
        }
        self.ledger.placed.push(self.key);
    }

    /// Ends a candidacy that has no node. It holds up no successor, so its promise is not waited out.
    fn missing(&mut self, news: News) {
        if !self.candidacy.phase.is_over() {
            self.tell(news);
        }
        let Candidacy { entry, placement, .. } = &*self.candidacy;
        let queue = self.cx.mirror.group(&entry.group).queue();
        let has_moved = placement.sequence().is_some_and(|place| queue.at(place).any(|node| node.is_of(entry.handle)));
        self.end_term(if has_moved { TermChange::Moved } else { TermChange::Ended(Reason::Removed) });
        self.remove(Departure::Unknown, None);
    }

    fn remove(&mut self, departure: Departure, owed: Option<Reason>) {
        self.set_phase(Phase::Removing { departure, owed });
        self.take_turn();
        self.advance();
    }

    fn finish(&mut self) {
        if let Phase::Removing { owed: Some(reason), .. } = self.candidacy.phase {
            self.tell(News::Lost(reason));
        }
        self.set_phase(Phase::Removing { departure: Departure::Unknown, owed: None });
        self.is_gone = true;
    }

    fn lead(&mut self, token: u64, change: TermChange) {
        self.set_phase(Phase::Leading { token });
        self.cx.continuity.note_token(token);
        self.tell(News::Elected { token });
        self.report_term(token, change);
    }

    /// Reports the end of the candidacy's term, if it has one.
    fn end_term(&mut self, change: TermChange) {
        if let Some(token) = self.candidacy.phase.token() {
            self.report_term(token, change);
        }
    }

    fn report_term(&mut self, token: u64, change: TermChange) {
        let (group, id) = (self.candidacy.entry.group.clone(), self.candidacy.entry.id.to_string());
        if let TermChange::Stopping(reason) | TermChange::Ended(reason) = change {
            self.ledger.vacated.entry(group.clone()).or_insert((reason, self.cx.effects.now()));
        }
        let attempt = self.candidacy.entry.attempt;
        self.cx.effects.report_term(TermRecord { group, id, token, change, attempt, follows_another: false });
    }

    /// Changes the phase, together with every count and index that depends on it.
    fn set_phase(&mut self, phase: Phase) {
        let was = std::mem::replace(&mut self.candidacy.phase, phase);
        // `Some(true)` if the test has begun to hold, and `Some(false)` if it has ceased to.
        let turn = |holds: fn(Phase) -> bool| (holds(was) != holds(phase)).then_some(holds(phase));
        let session = self.key.session;
        let is_leader = [was, phase].into_iter().any(|phase| matches!(phase, Phase::Resuming(Resume::Leader(_))));
        match turn(|phase| matches!(phase, Phase::Resuming(_))) {
            Some(true) => self.cx.leases.get_mut(session).into_iter().for_each(|it| it.await_resume(is_leader)),
            Some(false) => {
                self.ledger.adoptions.under_way -= usize::from(!self.candidacy.awaits_turn);
                self.cx.leases.resume_answered(session, is_leader);
            }
            None => {}
        }
        if turn(Phase::is_over) == Some(true) {
            self.cx.leases.get_mut(session).into_iter().for_each(|session| session.note_end());
        }
        match turn(|phase| phase.stop().is_some()) {
            Some(true) => self.ledger.stopping_leaders += 1,
            Some(false) => self.ledger.stopping_leaders -= 1,
            None => {}
        }
        if let Some(has_stopped) = turn(Phase::has_stopped) {
            match self.ledger.stopped.entry(self.candidacy.entry.handle) {
                count if has_stopped => *count.or_default() += 1,
                hash_map::Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
                count => _ = count.and_modify(|count| *count -= 1),
            }
        }
        self.cx.effects.touch(&self.candidacy.entry.group);
    }

    pub fn tell(&mut self, news: News) {
        self.cx.leases.tell(self.key, news, self.cx.effects);
    }
}
