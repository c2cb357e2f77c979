//! Routes inputs to the parts, and hands on what they want done. It makes no decision itself.

mod decisions;
mod questions;

use std::time::Duration;

use crate::{
    Code, Time,
    api::{Command, Input, News, Notice, Open, Query, Reply, SessionId},
    candidacies::{Candidacies, Departure},
    checkpoints::Checkpoints,
    continuity::Continuity,
    effects::{Effects, Key},
    election::Parking,
    entries::{Collection, Names},
    fencing::Fencing,
    history::{History, HistoryStats},
    leases::{Leases, Pace},
    mirror::Mirror,
    names::Shares,
    owner,
    queries::Queries,
    sets::Sets,
    store::{Event, Sighting},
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
