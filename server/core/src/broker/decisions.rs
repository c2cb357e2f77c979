//! What follows each batch of inputs: timers fire, changed groups are reviewed, and the parts hand their effects on.

use super::Broker;
use crate::{
    Time,
    api::{News, Notice},
    candidacies::{self, Candidacies, Departure, Life},
    checkpoints::Checkpoints,
    effects::{Key, Timer},
    election::{self, Decision, Decisions, Scene},
    history::{self, History},
    names::GroupName,
    queries::{self, Queries},
    sets::{self, Sets},
    store::Op,
};

impl Broker {
    /// Fires the timers that are due, and makes the decisions that the inputs since the last call allow.
    pub fn settle(&mut self, now: Time) {
        self.effects.set_now(now);
        self.fencing.act(&mut self.effects);
        self.on_candidacies(Candidacies::follow_mirror);
        self.on_history(History::time_out);
        while let Some(timer) = self.effects.pop_due_timer() {
            self.fire(timer);
        }
        loop {
            while self.effects.has_touched_groups() {
                self.effects.take_touched().iter().for_each(|group| self.review(group));
            }
            self.plan_sets();
            self.on_candidacies(Candidacies::follow_up);
            self.leases.answer_renewals(&mut self.effects);
            if !self.effects.has_touched_groups() {
                break;
            }
        }
        if self.mirror.is_live() {
            self.continuity.next_amendment(now).into_iter().for_each(|it| self.effects.submit(Op::Amend(it)));
            self.on_candidacies(Candidacies::begin_adoptions);
            self.candidacies.flush(&mut self.effects);
            self.queries.flush(&mut self.effects);
            self.checkpoints.flush(&mut self.effects);
        }
        let is_leaving = self.leases.is_leaving();
        self.on_history(|history, cx| history.settle(is_leaving, cx));
    }

    pub fn next_wake(&self) -> Option<Time> {
        let now = self.effects.now();
        let parts = [self.continuity.next_wake(now), self.fencing.next_wake(now), self.leases.next_wake(now)];
        parts.into_iter().flatten().chain(self.history.next_wake(&self.mirror)).chain(self.effects.next_timer()).min()
    }

    pub fn take_ops(&mut self) -> Vec<Op> {
        self.effects.take_ops()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.effects.take_notices()
    }

    pub(super) fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Lease(session) => {
                if self.leases.has_run_out(session, &mut self.effects) {
                    self.expire(session, Departure::Unknown);
                }
            }
            Timer::Candidacy(key) => self.on_life(key, |life| life.check_time()),
            Timer::Sweep => {
                self.on_candidacies(Candidacies::sweep);
                self.queries.sweep(&mut self.effects);
            }
            Timer::Query(id) => self.on_queries(|queries, cx| queries.time_out(id, cx)),
            Timer::Checkpoint(id) => self.on_checkpoints(|checkpoints, cx| checkpoints.time_out(id, cx)),
            // Each `settle` plans the sets that are due.
            Timer::Sharing => {}
            Timer::Review(group) => self.effects.touch(&group),
        }
    }

    pub(super) fn plan_sets(&mut self) {
        if self.mirror.is_live() {
            for (set, decisions) in self.on_sets(Sets::plan) {
                self.carry_out(&set, decisions);
            }
        }
    }

    pub(super) fn review(&mut self, group: &GroupName) {
        self.on_sets(|sets, cx| sets.touch(group, cx));
        if self.mirror.is_live() {
            if self.candidacies.count_in(group) > 0 {
                self.elect(group);
            }
            self.on_queries(|queries, cx| queries.review(group, cx));
            self.on_checkpoints(|checkpoints, cx| checkpoints.review(group, cx));
        }
        self.on_history(|history, cx| history.review(group, cx));
        self.mirror.tidy(group, self.effects.now());
    }

    pub(super) fn elect(&mut self, group: &GroupName) {
        let scene = Scene { mirror: &self.mirror, candidacies: &self.candidacies };
        let orders = election::obey(scene.line(group));
        self.carry_out(group, sets::follow_evictions(scene, group, &orders));
        self.carry_out(group, orders);
        let moves = self.parking.decide(Scene { mirror: &self.mirror, candidacies: &self.candidacies }.line(group));
        self.carry_out(group, moves);
        let line = Scene { mirror: &self.mirror, candidacies: &self.candidacies }.line(group);
        let decisions = election::decide(line, &self.leases, &mut self.effects);
        self.carry_out(group, decisions);
        let succession = sets::review(Scene { mirror: &self.mirror, candidacies: &self.candidacies }, group);
        self.carry_out(group, succession);
        self.candidacies.note_head(group, &self.mirror);
        let line = Scene { mirror: &self.mirror, candidacies: &self.candidacies }.line(group);
        let prospect = election::prospect(line, &mut self.effects);
        self.candidacies.note_prospect(group, prospect);
    }

    pub(super) fn carry_out(&mut self, group: &GroupName, decisions: Decisions) {
        for decision in decisions {
            match decision {
                Decision::Grant { key, token } => self.on_life(key, |life| life.grant(token)),
                Decision::StepAside(key) => self.on_life(key, |life| life.step_aside()),
                Decision::Park(key) => self.on_life(key, |life| life.park()),
                Decision::AskToStop(key, reason, urgency) => {
                    self.on_life(key, |life| life.ask_to_stop(reason, urgency))
                }
                Decision::Dismiss(key, news) => self.on_life(key, |life| life.dismiss(news)),
                Decision::Offer(key, shard) => self.on_life(key, |life| life.tell(News::Offer { shard })),
                Decision::TellWaiting(key) => self.on_life(key, |life| life.tell_waiting()),
                Decision::Withdraw(request) => self.queries.withdraw(group, request, &mut self.effects),
            }
        }
    }

    pub(super) fn on_life(&mut self, key: Key, act: impl FnOnce(&mut Life)) {
        self.on_candidacies(|candidacies, cx| candidacies.with(key, cx, act));
    }

    pub(super) fn on_candidacies(&mut self, act: impl FnOnce(&mut Candidacies, &mut candidacies::Context)) {
        let Self { effects, mirror, continuity, leases, candidacies, .. } = self;
        act(candidacies, &mut candidacies::Context { mirror, continuity, leases, effects });
    }

    pub(super) fn on_sets<T>(&mut self, act: impl FnOnce(&mut Sets, &mut sets::Context) -> T) -> T {
        let Self { effects, mirror, leases, candidacies, sets, .. } = self;
        act(sets, &mut sets::Context { scene: Scene { mirror, candidacies }, leases, effects })
    }

    pub(super) fn on_checkpoints(&mut self, act: impl FnOnce(&mut Checkpoints, &mut queries::Context)) {
        let Self { effects, mirror, candidacies, checkpoints, .. } = self;
        act(checkpoints, &mut queries::Context { mirror, candidacies, effects });
    }

    pub(super) fn on_history(&mut self, act: impl FnOnce(&mut History, &mut history::Context)) {
        let Self { effects, mirror, continuity, candidacies, history, .. } = self;
        let wall = continuity.wall_time(effects.now()) / 1000;
        let token_offset = continuity.cluster().map_or(0, |cluster| cluster.token_offset);
        act(history, &mut history::Context { mirror, candidacies, effects, wall, token_offset });
    }

    pub(super) fn on_queries(&mut self, act: impl FnOnce(&mut Queries, &mut queries::Context)) {
        let Self { effects, mirror, candidacies, queries, .. } = self;
        act(queries, &mut queries::Context { mirror, candidacies, effects });
    }
}
