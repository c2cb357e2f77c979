//! Sessions, the promises that this broker makes to them, and the store's proof that backs those promises.
//!
//! Invariant: no client's deadline is later than its session's promise, and no promise is made beyond the proof.

mod backing;
mod leaving;
mod session;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use self::{
    backing::Backing,
    session::{Handshake, Renewal, Stream},
};
pub use self::{leaving::Pace, session::Session};
use crate::{
    Code, Invariant, Refusal, Time,
    api::{News, Notice, Open, Reply, SessionId},
    effects::{Effects, Key, Timer},
    limits,
    owner::Horizons,
    require,
    store::Op,
};

#[derive(Default)]
pub struct Leases {
    sessions: BTreeMap<SessionId, Session>,
    backing: Backing,
    /// The longest lease that the store has covered: it has recorded that it must wait so long after a restart. A
    /// session with a longer lease is not renewed yet.
    covered: Duration,
    /// Set once this broker is about to stop.
    leaving: Option<Pace>,
    /// The sessions whose renewal may now be answerable.
    renewing: BTreeSet<SessionId>,
    /// The sessions whose last renewal the proof did not cover in full.
    starved: BTreeSet<SessionId>,
}

impl Leases {
    pub fn len(&self) -> usize {
        self.sessions.len()
    }

    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(&id)
    }

    pub fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.sessions.get_mut(&id)
    }

    /// The longest lease that the store can back, once it takes writes.
    pub fn max_lease(&self) -> Option<Duration> {
        self.backing.max_lease
    }

    pub fn default_lease(&self) -> Duration {
        self.max_lease().map_or(limits::DEFAULT_LEASE, |most| most.min(limits::DEFAULT_LEASE))
    }

    /// The proof for sessions with the default lease.
    pub fn proof(&self) -> Time {
        self.backing.proved_until(self.default_lease())
    }

    /// When the proof stops covering the default lease, so that the broker is no longer ready.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        Some(self.proof().saturating_sub(self.default_lease())).filter(|at| *at > now)
    }

    pub fn has_clients(&self) -> bool {
        self.sessions.values().any(Session::is_listening)
    }

    /// The shortest lease among the sessions that have candidacies.
    pub fn shortest_lease(&self) -> Option<Duration> {
        self.occupied().map(|session| session.lease).min()
    }

    /// The end of the latest promise to a session that has candidacies.
    pub fn promised_until(&self) -> Time {
        self.occupied().map(|session| session.promise).max().unwrap_or_default()
    }

    fn occupied(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values().filter(|session| session.candidacies > 0)
    }

    pub fn register(&mut self, horizons: Horizons) {
        self.backing.register(horizons);
    }

    pub fn store_is_ready(&mut self, max_lease: Duration) {
        self.backing.max_lease = Some(max_lease);
    }

    pub fn take_proof(&mut self, until: Time) {
        if self.max_lease().is_some() {
            self.improve(|backing| backing.proof = until);
        }
    }

    pub fn take_longer_proof(&mut self, horizon: Duration, until: Time) {
        self.improve(|backing| backing.take_longer_proof(horizon, until));
    }

    /// A heartbeat that was `sent` then has succeeded.
    pub fn take_beat(&mut self, sent: Time) {
        self.improve(|backing| backing.take_beat(sent));
    }

    fn improve(&mut self, change: impl FnOnce(&mut Backing)) {
        change(&mut self.backing);
        self.renewing.append(&mut self.starved);
    }

    /// The store has given up this broker's nodes. A later proof does not cover those nodes, so no present session may
    /// be renewed again.
    pub fn store_is_lost(&mut self, effects: &mut Effects) {
        self.backing = Backing::default();
        self.close_all(&Code::Unavailable.because("this broker has lost its session with the store"), effects);
    }

    /// Closes the streams that have unanswered resumes. No resume can be answered without a live mirror, so their
    /// clients had better try another broker.
    pub fn view_is_lost(&mut self, effects: &mut Effects) {
        let refusal = Code::Unavailable.because("this broker has lost sight of its store");
        self.close_where(|session| session.handshake.unanswered() + session.resuming_waiters > 0, &refusal, effects);
    }

    pub fn take_cover(&mut self, lease: Duration, outcome: Result<(), String>, effects: &mut Effects) {
        let covered = self.covered;
        match outcome {
            Ok(()) if lease > covered => {
                self.covered = lease;
                self.renewing.extend(self.sessions.iter().filter(|(_, it)| it.lease > covered).map(|(id, _)| *id));
            }
            Err(cause) if lease > covered => {
                let refusal = Code::Unavailable.because(format!("cannot record a lease of {lease:?}: {cause}"));
                self.close_where(|session| session.lease == lease, &refusal, effects);
            }
            Ok(()) | Err(_) => {}
        }
    }

    pub fn leave(&mut self, pace: Pace) {
        self.leaving = Some(pace);
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.is_some()
    }

    /// Whether a new stream could be promised this lease, provided that the rest of the broker is `serving`.
    pub fn can_promise(&self, lease: Duration, serving: Result<(), Refusal>, now: Time) -> Result<(), Refusal> {
        let invalid = |limit: String| Err(Code::InvalidArgument.because(format!("a lease of {lease:?} is {limit}")));
        if lease < limits::LEAST_LEASE {
            return invalid(format!("below the least, {:?}", limits::LEAST_LEASE));
        }
        if let Some(most) = self.max_lease().filter(|most| lease > *most) {
            return invalid(format!("above the most that this broker's store can cover, {most:?}"));
        }
        if self.is_leaving() {
            return Err(Refusal::shutting_down());
        }
        serving?;
        if self.max_lease().is_none() || self.backing.proved_until(lease) <= now + lease {
            return Err(Code::Unavailable.because("this broker has not heard from its store recently enough"));
        }
        Ok(())
    }

    /// Accepts a stream for which [`Self::can_promise`] holds. Its client may still have a deadline from its last broker,
    /// so the stream is promised a full lease at once.
    pub fn open(&mut self, id: SessionId, open: &Open, highest_token: u64, cluster_id: String, effects: &mut Effects) {
        let lease = open.lease.unwrap_or(self.default_lease());
        if lease > self.covered {
            effects.submit(Op::Cover(lease));
        }
        let promise = effects.now() + lease;
        // A client that does not say how much time it has left was renewed a moment ago, most likely.
        let time_left = Some(open.testimony.time_left.min(lease)).filter(|left| !left.is_zero()).unwrap_or(lease);
        let session = Session {
            stream: Stream::Open,
            handshake: Handshake::Fresh,
            renewal: None,
            lease,
            attempt: open.attempt,
            highest_token,
            horizon: self.backing.prepare(lease, effects),
            most_candidacies: limits::candidacies_per_session(self.backing.is_shared().then_some(lease)),
            needed_by: effects.now() + time_left.saturating_sub(lease / 5),
            promise,
            told_until: Time::ZERO,
            resuming_waiters: 0,
            candidacies: 0,
            ended: 0,
            last_refusal: None,
            deferrals: None,
        };
        self.sessions.insert(id, session);
        effects.set_timer(promise, Timer::Lease(id));
        effects.notify(Notice::Session(id, Reply::Opened { cluster_id, lease, tied: open.tied }));
    }

    /// Whether the stream's commands still count.
    pub fn takes_commands(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(|session| session.stream == Stream::Open)
    }

    /// Fails if it is too late for a resume on this stream.
    pub fn accept_resume(&mut self, id: SessionId) -> Result<(), Refusal> {
        self.get_mut(id).map_or(Ok(()), Session::accept_resume)
    }

    /// One of the resumes that [`Session::await_resume`] counted has been answered.
    pub fn resume_answered(&mut self, id: SessionId, is_leader: bool) {
        let Some(session) = self.get_mut(id) else { return };
        if !is_leader {
            session.resuming_waiters -= 1;
        } else if let Handshake::Listing { unanswered } | Handshake::Adopting { unanswered } = &mut session.handshake {
            *unanswered -= 1;
            self.renewing.insert(id);
        }
    }

    pub fn renew(&mut self, id: SessionId, stamp: u64) {
        if let Some(session) = self.get_mut(id) {
            session.accept_renewal(stamp);
            self.renewing.insert(id);
        }
    }

    /// Answers each renewal that can be answered now, and sends clients away if this broker is leaving.
    pub fn answer_renewals(&mut self, effects: &mut Effects) {
        let renewing = mem::take(&mut self.renewing).into_iter();
        let renewed: Vec<_> = renewing.filter(|id| self.answer_renewal(*id, effects)).collect();
        for id in self.leaving.map(|pace| leaving::next_to_go(&self.sessions, &renewed, pace)).unwrap_or_default() {
            self.close(id, Err(Refusal::shutting_down()), effects);
        }
    }

    /// Returns whether the session has got a full lease.
    fn answer_renewal(&mut self, id: SessionId, effects: &mut Effects) -> bool {
        let (now, covered) = (effects.now(), self.covered);
        let Some(session) = self.sessions.get_mut(&id).filter(|it| it.is_listening() && it.lease <= covered) else {
            return false;
        };
        let Some(Renewal { stamp, is_acknowledged }) = session.renewal else { return false };
        let valid_for = session.lease.min(self.backing.proved_until(session.lease).saturating_sub(now));
        let is_full = valid_for == session.lease;
        if !is_full {
            self.starved.insert(id);
            // The proof has nothing to add, so this broker stays silent. Its client then looks for a better broker, and
            // keeps this stream meanwhile. If the store is away for all, one heartbeat is enough to go on here.
            if valid_for.is_zero() || now + valid_for <= session.told_until {
                return false;
            }
        }
        session.promise = session.promise.max(now + valid_for);
        session.renewal = Some(Renewal { stamp, is_acknowledged: true });
        if session.handshake.unanswered() > 0 {
            if !is_acknowledged {
                effects.notify(Notice::Session(id, Reply::Renewed { stamp, valid_for: Duration::ZERO }));
            }
            return false;
        }
        (session.handshake, session.told_until) = (Handshake::Done, now + valid_for);
        session.renewal.take_if(|_| is_full);
        effects.notify(Notice::Session(id, Reply::Renewed { stamp, valid_for }));
        is_full
    }

    /// Tells a client news of one of its candidacies, if it still listens.
    pub fn tell(&mut self, Key { session: id, number }: Key, news: News, effects: &mut Effects) {
        let Some(session) = self.get_mut(id).filter(|session| session.is_listening()) else { return };
        if let News::Refused(refusal) | News::RefusedForNow(refusal) = &news {
            session.last_refusal = Some(refusal.clone());
        }
        let reply = match news {
            News::RefusedForNow(refusal) => {
                // Each session's pause is shortened by a different share, so that clients which were refused together
                // do not all join again at once.
                let retry_after = session.defer(effects.now()) * (100 - (id % 16) as u32 * 3) / 100;
                Reply::Deferred { number, refusal, retry_after }
            }
            news => Reply::News { number, news },
        };
        effects.notify(Notice::Session(id, reply));
    }

    pub fn remove_candidacy(&mut self, id: SessionId, effects: &mut Effects) {
        if let Some(session) = self.get_mut(id) {
            session.candidacies -= 1;
            self.forget_if_done(id, effects);
        }
    }

    pub fn half_close(&mut self, id: SessionId, effects: &mut Effects) {
        if let Some(session) = self.get_mut(id).filter(|session| session.stream == Stream::Open) {
            session.stream = Stream::HalfClosed;
            self.forget_if_done(id, effects);
        }
    }

    /// Ends the stream. Its candidacies stay for as long as they were promised.
    pub fn close(&mut self, id: SessionId, status: Result<(), Refusal>, effects: &mut Effects) {
        if let Some(session) = self.get_mut(id).filter(|session| session.is_listening()) {
            session.stream = Stream::Closed;
            effects.notify(Notice::Session(id, Reply::Closed(status)));
            self.forget_if_done(id, effects);
        }
    }

    pub fn close_all(&mut self, refusal: &Refusal, effects: &mut Effects) {
        self.close_where(Session::is_listening, refusal, effects);
    }

    fn close_where(&mut self, which: impl Fn(&Session) -> bool, refusal: &Refusal, effects: &mut Effects) {
        let ids: Vec<_> = self.sessions.iter().filter(|(_, session)| which(session)).map(|(id, _)| *id).collect();
        ids.into_iter().for_each(|id| self.close(id, Err(refusal.clone()), effects));
    }

    /// Ends a stream whose lease has run out, or a half-closed stream that has no candidacy left.
    pub fn close_expired(&mut self, id: SessionId, effects: &mut Effects) {
        let status = match self.get_mut(id) {
            Some(Session { stream: Stream::HalfClosed, last_refusal, .. }) => last_refusal.take().map_or(Ok(()), Err),
            _ => Err(Code::Aborted.because("the lease ran out")),
        };
        self.close(id, status, effects);
    }

    /// Whether the promise to the session has run out. If it has been extended instead, the timer is set again.
    pub fn has_run_out(&self, id: SessionId, effects: &mut Effects) -> bool {
        let Some(&Session { promise, .. }) = self.get(id) else { return false };
        if promise > effects.now() {
            effects.set_timer(promise, Timer::Lease(id));
        }
        promise <= effects.now()
    }

    fn forget_if_done(&mut self, id: SessionId, effects: &mut Effects) {
        match self.get(id).filter(|session| session.candidacies == 0).map(|session| &session.stream) {
            None | Some(Stream::Open) => {}
            Some(Stream::HalfClosed) => self.close_expired(id, effects),
            Some(Stream::Closed) => {
                self.sessions.remove(&id);
                self.starved.remove(&id);
                effects.notify(Notice::SessionGone(id));
            }
        }
    }

    pub fn check(&self) -> Invariant {
        self.sessions.values().try_for_each(|session| {
            require(session.stream == Stream::Open || session.candidacies > 0, "a finished session is forgotten")?;
            require(session.handshake.unanswered() <= session.candidacies, "each awaited resume has a candidacy")?;
            require(!session.is_listening() || self.max_lease().is_some(), "no stream outlives the store's session")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = limits::DEFAULT_LEASE;

    #[test]
    fn g1_a_lease_is_extended_only_when_all_its_leaders_are_adopted() {
        let (mut leases, mut effects) = (Leases::default(), Effects::default());
        leases.store_is_ready(LEASE);
        leases.take_proof(Time::MAX);
        leases.take_cover(LEASE, Ok(()), &mut effects);
        leases.open(1, &Open::default(), 0, "c".into(), &mut effects);
        leases.get_mut(1).unwrap().await_resume(true);
        leases.renew(1, 7);
        leases.answer_renewals(&mut effects);
        assert!(leases.accept_resume(1).is_err());
        leases.resume_answered(1, true);
        leases.answer_renewals(&mut effects);

        let renewed = |valid_for| Notice::Session(1, Reply::Renewed { stamp: 7, valid_for });
        assert_eq!(effects.take_notices()[1..], [renewed(Duration::ZERO), renewed(LEASE)]);
    }
}
