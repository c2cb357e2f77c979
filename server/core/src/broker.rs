//! Routes inputs to the parts, and hands on what they want done. It makes no decision itself.

use std::time::Duration;

use crate::{
    Code, Invariant, Refusal, Time,
    api::{Command, Input, News, Notice, Open, Query, Reply, SessionId},
    candidacies::{self, Candidacies, Departure, Life},
    checkpoints::Checkpoints,
    continuity::Continuity,
    effects::{Effects, Key, Timer},
    election::{self, Decision, Decisions, Parking, Scene},
    entries::{Collection, Names},
    fencing::Fencing,
    history::{self, History, HistoryStats},
    leases::{Leases, Pace},
    mirror::{Mirror, waiting_for_store},
    names::{GroupName, Shares},
    owner,
    queries::{self, Queries},
    sets::{self, Sets},
    store::{Event, Op, Sighting},
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub shares: Shares,
    /// How long a leader may take to stop, if it is evicted or a transfer is forced.
    pub stop_grace: Duration,
    pub max_candidacies: usize,
    /// How many checkpoints the store may hold.
    pub max_checkpoints: usize,
    /// Waiters park when more than this many nodes are ahead of the next leader. The simulation lowers it.
    pub most_in_the_way: usize,
    /// How long a term stays in history after its end. With `None`, this broker neither writes nor reads history.
    pub history: Option<Duration>,
    /// Differs between brokers and between starts.
    pub nonce: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub sessions: usize,
    pub candidacies: usize,
    pub groups: usize,
    /// The checkpoints in the store.
    pub checkpoints: usize,
    /// Groups whose last leader failed and that have no candidate, or whose head is on this broker and does not lead.
    pub leaderless_groups: usize,
    /// Leaders on this broker that have been asked to stop, and are being waited for.
    pub stopping_leaders: usize,
    /// Sessions whose lease ran out while they had a candidacy, since the start.
    pub lease_expiries: u64,
    pub writes_in_flight: usize,
    /// Open queries, and the request notes of finished ones that are still to be deleted.
    pub requests: usize,
    /// How far ahead the store's proof reaches. It is `None` if the proof never ends, as on the embedded store.
    pub proof_margin: Option<Duration>,
    pub history: HistoryStats,
}

/// What a client may learn of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster_id: String,
    pub max_lease: Duration,
}

/// One broker's side of all elections.
///
/// Give it inputs with [`Self::handle`] and [`Self::handle_store`], and then call [`Self::settle`]. Start the
/// operations from [`Self::take_ops`] before you deliver the notices from [`Self::take_notices`]. Call `settle` again
/// at [`Self::next_wake`].
pub struct Broker {
    effects: Effects,
    mirror: Mirror,
    continuity: Continuity,
    fencing: Fencing,
    leases: Leases,
    candidacies: Candidacies,
    parking: Parking,
    sets: Sets,
    queries: Queries,
    history: History,
    checkpoints: Checkpoints,
}

/// Inputs.
impl Broker {
    pub fn new(
        Settings { shares, stop_grace, max_candidacies, max_checkpoints, most_in_the_way, history, nonce }: Settings,
    ) -> Self {
        Self {
            effects: Effects::default(),
            mirror: Mirror::new(shares),
            continuity: Continuity::default(),
            fencing: Fencing::default(),
            leases: Leases::default(),
            candidacies: Candidacies::new(max_candidacies, stop_grace),
            parking: Parking::new(most_in_the_way),
            sets: Sets::new(nonce),
            checkpoints: Checkpoints::new(max_checkpoints),
            queries: Queries::new(nonce),
            history: History::new(history, nonce),
        }
    }

    /// Takes a client's input. `now` must have been read after the input arrived.
    pub fn handle(&mut self, now: Time, input: Input) {
        self.effects.set_now(now);
        match input {
            Input::Open(session, open) => self.open(session, &open),
            Input::Command(session, command) if self.leases.takes_commands(session) => self.command(session, command),
            Input::Command(..) => {}
            Input::HalfClosed(session) => self.leases.half_close(session, &mut self.effects),
            Input::Disconnected(session) => self.leases.close(session, Ok(()), &mut self.effects),
            Input::Abort(session, refusal) => self.leases.close(session, Err(refusal), &mut self.effects),
            Input::ProcessExited(session) => self.expire(session, Departure::Stopped),
            Input::Query(id, Query::Checkpoint(query)) => self.on_checkpoints(|it, cx| it.begin(id, query, cx)),
            // Leaders that the store has forgotten may still be at work, and a drain could not wait for them.
            Input::Query(id, query @ Query::Drain { .. }) => match self.continuity.check_wait(now) {
                Ok(()) => self.on_queries(|queries, cx| queries.begin(id, query, cx)),
                Err(refusal) => self.effects.notify(Notice::Answer(id, Err(refusal))),
            },
            Input::Query(id, Query::History(question)) => self.on_history(|history, cx| history.ask(id, question, cx)),
            Input::Query(id, query) => self.on_queries(|queries, cx| queries.begin(id, query, cx)),
            Input::Unobserve(interest) => self.on_queries(|queries, cx| queries.unobserve(&interest, cx)),
            Input::Leave if self.fencing.has_peer() => self.leases.leave(Pace::AsAdopted),
            Input::Leave | Input::LeaveAtOnce => self.leases.leave(Pace::AtOnce),
        }
    }

    pub fn handle_store(&mut self, now: Time, event: Event) {
        self.effects.set_now(now);
        let effects = &mut self.effects;
        match event {
            Event::Ready { max_lease } => self.leases.store_is_ready(max_lease),
            Event::Proof(until) => self.leases.take_proof(until),
            Event::Owner(event) => self.hear_of_owners(now, event),
            Event::Lost => {
                self.fencing.store_is_lost();
                self.leases.store_is_lost(effects);
            }
            Event::Covered(lease, outcome) => self.leases.take_cover(lease, outcome, effects),
            Event::Record(sighting) => self.see_record(sighting),
            Event::Amended(tokens_above, outcome) => {
                self.continuity.amended(now, tokens_above, outcome);
                self.on_candidacies(Candidacies::amended);
            }
            Event::ViewLost => {
                self.mirror.lose_view();
                self.fencing.lose_view();
                self.leases.view_is_lost(effects);
                self.on_queries(Queries::lose_view);
                self.on_history(History::lose_view);
                self.on_checkpoints(Checkpoints::lose_view);
            }
            Event::ViewLive => {
                self.mirror.regain_view(effects);
                self.continuity.connect(now);
                self.fencing.regain_view(now);
                self.on_candidacies(Candidacies::regain_view);
                self.on_queries(Queries::regain_view);
            }
            Event::Listing { dir, names } => self.mirror.apply_listing(dir, &names, effects),
            Event::Unreadable(group) => self.mirror.apply_unreadable(&group, effects),
            Event::Created(path) => self.mirror.apply_change(path, true, effects),
            Event::Deleted(path) => self.mirror.apply_change(path, false, effects),
            Event::Names(names) => {
                let is_of_drain =
                    matches!(&names, Names::Created(key) | Names::Deleted(key) if key.collection == Collection::Drains);
                self.mirror.apply_names(names);
                if is_of_drain {
                    self.on_candidacies(Candidacies::follow_drains);
                }
            }
            Event::Entries { id, outcome } => {
                self.on_history(|history, cx| history.answered(id, &outcome, cx));
                self.on_checkpoints(|it, cx| it.answered(id, &outcome, cx));
                self.on_queries(|queries, cx| queries.committed(id, &outcome, cx));
            }
            Event::Written { id, outcome } => {
                self.on_candidacies(|candidacies, cx| candidacies.written(id, &outcome, cx));
                self.on_queries(|queries, cx| queries.written(id, outcome, cx));
            }
            Event::Synced { id } => {
                self.history.synced(id);
                self.on_candidacies(|candidacies, cx| candidacies.synced(id, cx));
                self.on_queries(|queries, cx| queries.synced(id, cx));
                self.on_checkpoints(|checkpoints, cx| checkpoints.synced(id, cx));
            }
            Event::Read { id, readings } => {
                self.on_history(|history, cx| history.read(id, &readings, cx));
                self.on_candidacies(|candidacies, cx| candidacies.read(id, &readings, cx));
                self.on_checkpoints(|checkpoints, cx| checkpoints.read(id, &readings, cx));
                self.on_queries(|queries, cx| queries.read(id, readings, cx));
            }
        }
    }

    fn hear_of_owners(&mut self, now: Time, event: owner::Event) {
        let Self { fencing, leases, .. } = self;
        match event {
            owner::Event::Registered(horizons) => {
                fencing.register(now, horizons);
                leases.register(horizons);
            }
            owner::Event::Beaten { sent, stamp } => {
                fencing.beaten(now, sent, stamp).into_iter().for_each(|sent| leases.take_beat(sent))
            }
            owner::Event::Proof { horizon, until } => leases.take_longer_proof(horizon, until),
            owner::Event::Read(records) => fencing.read(now, records),
            owner::Event::Cleared(name, clearance) => fencing.cleared(now, name, clearance),
        }
    }

    fn open(&mut self, session: SessionId, open: &Open) {
        let (now, lease) = (self.effects.now(), open.lease.unwrap_or(self.leases.default_lease()));
        let identity = self.identity(open.cluster_id.as_deref());
        let is_of_other_cluster = identity.as_ref().is_err_and(|refusal| refusal.cluster_id.is_some());
        let highest_token = self.continuity.hear(now, open.testimony, lease, is_of_other_cluster);
        self.close_streams_while_waiting();
        match identity.and_then(|identity| self.can_promise(lease).map(|()| identity)) {
            Ok(identity) => self.leases.open(session, open, highest_token, identity.cluster_id, &mut self.effects),
            Err(refusal) => {
                self.effects.notify(Notice::Session(session, Reply::Closed(Err(refusal))));
                self.effects.notify(Notice::SessionGone(session));
            }
        }
    }

    fn command(&mut self, session: SessionId, command: Command) {
        let key = |number| Key { session, number };
        match command {
            Command::Join { number, join, standing } => {
                // The mirror may have stopped being live since the stream was accepted. No resume can be answered then,
                // so the stream is closed.
                let accept = |_| self.mirror.require_live().and_then(|()| self.leases.accept_resume(session));
                let in_time = standing.map_or(Ok(()), accept);
                match in_time.and_then(|()| self.candidacies.check_unused(key(number))) {
                    Ok(()) => {
                        let join = join.map_err(News::Refused).and_then(|join| {
                            let role =
                                self.on_sets(|sets, cx| sets.admit(key(number), &join, standing.is_some(), cx))?;
                            Ok((join, role))
                        });
                        self.on_candidacies(|candidacies, cx| candidacies.join(key(number), join, standing, cx));
                    }
                    Err(refusal) => self.leases.close(session, Err(refusal), &mut self.effects),
                }
            }
            Command::Fail { number } => self.on_sets(|sets, cx| sets.note_failure(key(number), cx)),
            Command::Leave { number } => self.on_life(key(number), |life| life.leave()),
            Command::Publish { number, value } => self.on_life(key(number), |life| life.publish(value)),
            Command::Renew { stamp } => self.leases.renew(session, stamp),
        }
    }

    fn see_record(&mut self, sighting: Sighting) {
        let promised_until = sighting.forgotten.map(|_| self.leases.promised_until());
        self.continuity.see(self.effects.now(), sighting, promised_until.unwrap_or_default());
        if promised_until.is_some() {
            self.fencing.store_has_forgotten();
            self.leases.close_all(&Code::Unavailable.because("this broker's store has lost data"), &mut self.effects);
        }
        self.close_streams_while_waiting();
    }

    fn close_streams_while_waiting(&mut self) {
        if let Err(refusal) = self.continuity.check_wait(self.effects.now()) {
            self.leases.close_all(&refusal, &mut self.effects);
        }
    }

    fn expire(&mut self, session: SessionId, departure: Departure) {
        self.on_candidacies(|candidacies, cx| candidacies.expire_session(session, departure, cx));
        self.leases.close_expired(session, &mut self.effects);
    }
}

/// Decisions and outputs.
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

    fn fire(&mut self, timer: Timer) {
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

    fn plan_sets(&mut self) {
        if self.mirror.is_live() {
            for (set, decisions) in self.on_sets(Sets::plan) {
                self.carry_out(&set, decisions);
            }
        }
    }

    fn review(&mut self, group: &GroupName) {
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

    fn elect(&mut self, group: &GroupName) {
        let orders = election::obey(Scene { mirror: &self.mirror, candidacies: &self.candidacies }.line(group));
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

    fn carry_out(&mut self, group: &GroupName, decisions: Decisions) {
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

    fn on_life(&mut self, key: Key, act: impl FnOnce(&mut Life)) {
        self.on_candidacies(|candidacies, cx| candidacies.with(key, cx, act));
    }

    fn on_candidacies(&mut self, act: impl FnOnce(&mut Candidacies, &mut candidacies::Context)) {
        let Self { effects, mirror, continuity, leases, candidacies, .. } = self;
        act(candidacies, &mut candidacies::Context { mirror, continuity, leases, effects });
    }

    fn on_sets<T>(&mut self, act: impl FnOnce(&mut Sets, &mut sets::Context) -> T) -> T {
        let Self { effects, mirror, leases, candidacies, sets, .. } = self;
        act(sets, &mut sets::Context { scene: Scene { mirror, candidacies }, leases, effects })
    }

    fn on_checkpoints(&mut self, act: impl FnOnce(&mut Checkpoints, &mut queries::Context)) {
        let Self { effects, mirror, candidacies, checkpoints, .. } = self;
        act(checkpoints, &mut queries::Context { mirror, candidacies, effects });
    }

    fn on_history(&mut self, act: impl FnOnce(&mut History, &mut history::Context)) {
        let Self { effects, mirror, continuity, candidacies, history, .. } = self;
        let wall = continuity.wall_time(effects.now()) / 1000;
        act(history, &mut history::Context { mirror, candidacies, effects, wall });
    }

    fn on_queries(&mut self, act: impl FnOnce(&mut Queries, &mut queries::Context)) {
        let Self { effects, mirror, candidacies, queries, .. } = self;
        act(queries, &mut queries::Context { mirror, candidacies, effects });
    }
}

/// Questions.
impl Broker {
    /// The cluster's identity, unless the caller has `pinned` another cluster id.
    pub fn identity(&self, pinned: Option<&str>) -> Result<Identity, Refusal> {
        let (cluster, max_lease) =
            self.continuity.cluster().zip(self.leases.max_lease()).ok_or_else(waiting_for_store)?;
        match pinned.filter(|pinned| *pinned != cluster.id) {
            Some(pinned) => Err(Refusal::other_cluster(&cluster.id, pinned)),
            None => Ok(Identity { cluster_id: cluster.id.clone(), max_lease }),
        }
    }

    /// Whether a session with the default lease would be accepted.
    pub fn readiness(&self) -> Result<(), Refusal> {
        self.can_promise(self.leases.default_lease())
    }

    /// Fails if this broker is leaving or cannot see its store, so that observers should try another broker.
    pub fn sight(&self) -> Result<(), Refusal> {
        if self.leases.is_leaving() { Err(Refusal::shutting_down()) } else { self.mirror.require_live() }
    }

    fn can_promise(&self, lease: Duration) -> Result<(), Refusal> {
        let now = self.effects.now();
        self.leases.can_promise(
            lease,
            self.mirror.require_live().and_then(|()| self.continuity.check_serving(now)),
            now,
        )
    }

    /// The shortest lease among the sessions that have candidacies.
    pub fn shortest_lease(&self) -> Option<Duration> {
        self.leases.shortest_lease()
    }

    /// Whether any stream is still open.
    pub fn has_clients(&self) -> bool {
        self.leases.has_clients()
    }

    pub fn stats(&self) -> Stats {
        let proof = self.leases.proof();
        Stats {
            sessions: self.leases.len(),
            candidacies: self.candidacies.len(),
            groups: self.mirror.len(),
            checkpoints: self.mirror.entries(Collection::Checkpoints).len(),
            leaderless_groups: self.history.leaderless_groups(self.effects.now()),
            stopping_leaders: self.candidacies.stopping_leaders(),
            lease_expiries: self.candidacies.lease_expiries(),
            writes_in_flight: self.candidacies.writes_in_flight() + self.queries.writes_in_flight(),
            history: self.history.stats(),
            requests: self.history.open_questions() + self.checkpoints.open_calls() + self.queries.len(),
            proof_margin: (proof != Time::MAX).then(|| proof.saturating_sub(self.effects.now())),
        }
    }

    /// Checks every part's bookkeeping. It reads all state, so it is for tests.
    pub fn check_invariants(&self) -> Invariant {
        self.mirror.check()?;
        self.continuity.check()?;
        self.leases.check()?;
        self.candidacies.check(&self.mirror, &self.leases)?;
        self.sets.check(&self.candidacies)?;
        self.checkpoints.check(&self.mirror)?;
        self.history.check(&self.mirror)?;
        self.queries.check(&self.mirror)
    }
}
