use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::{
    Candidate, Client, Error, Reason, Result,
    clock::Time,
    connection::{Lead, Seat},
    session::Mode,
};

/// Stands for a group until it has had one [`Term`], and joins again after any loss before that. Dropping it leaves the
/// queue.
#[derive(Debug)]
#[must_use = "dropping a candidacy leaves the queue"]
pub struct Candidacy(pub(crate) Arc<Seat>);

/// One unbroken period of leading. The successor starts when it is released or its last clone is dropped, however
/// long that takes. Only the end of the lease, an eviction or a forced transfer cuts it short.
#[derive(Clone, Debug)]
#[must_use = "dropping a term releases it"]
pub struct Term {
    seat: Arc<Seat>,
    token: u64,
    /// The number of its slot, and that slot's group.
    slot: Option<(u32, Arc<str>)>,
    /// Set if this is one piece of work's hold on a latch's term, and true once that has been released.
    hold: Option<Arc<AtomicBool>>,
}

impl Client {
    /// Joins a group and waits for the lead. Dropping the future leaves the queue.
    pub async fn lead(&self, candidate: impl Into<Candidate>) -> Result<Term> {
        self.candidacy(candidate).term().await
    }

    /// The first half of [`Client::lead`]: joins a group in the background.
    pub fn candidacy(&self, candidate: impl Into<Candidate>) -> Candidacy {
        Candidacy(Seat::enter(self, candidate.into(), Mode::Term))
    }
}

impl Candidacy {
    /// Waits until it has its place: `true` if that is behind another, `false` if it has been elected.
    pub async fn waiting(&self) -> Result<bool> {
        self.0.until(|| self.outcome().map(|outcome| outcome.map(|_| false)).or(self.is_waiting())).await
    }

    /// Waits for the lead. It fails if the candidacy is refused or evicted, or the client is closed.
    pub async fn term(self) -> Result<Term> {
        let token = self.0.until(|| self.outcome()).await?;
        Ok(Term::new(self.0, token, None))
    }

    fn is_waiting(&self) -> Option<Result<bool>> {
        self.0.status().waiting.then_some(Ok(true))
    }

    pub(crate) fn outcome(&self) -> Option<Result<u64>> {
        let status = self.0.status();
        status.granted.map(Ok).or_else(|| status.dismissed.as_deref().cloned().map(Err))
    }
}

impl Term {
    fn new(seat: Arc<Seat>, token: u64, hold: Option<Arc<AtomicBool>>) -> Self {
        let slot = seat.status().slot.map(|number| (number, format!("{}/{number}", seat.group).into()));
        Self { seat, token, slot, hold }
    }

    /// Holds a latch's term until it is released, if the latch leads.
    pub(crate) fn of_latch(seat: &Arc<Seat>) -> Option<Self> {
        seat.latch_term()?;
        let token = seat.connection().with(|session, now| session.hold(now, seat.key))?;
        Some(Self::new(seat.clone(), token, Some(Arc::default())))
    }

    fn is_released(&self) -> bool {
        self.hold.as_ref().is_some_and(|released| released.load(SeqCst))
    }

    fn lead(&self) -> Option<Lead> {
        self.seat.term().filter(|lead| lead.token == self.token && !self.is_released())
    }

    pub(crate) fn client(&self) -> &Client {
        &self.seat.client
    }

    /// The group's name. That of a slot is `GROUP/SLOT`.
    pub fn group(&self) -> &str {
        self.slot.as_ref().map_or(&self.seat.group, |(_, group)| group)
    }

    /// The number of the term's slot, from 0, if its candidate asked for [`slots`](Candidate::slots).
    pub fn slot(&self) -> Option<u32> {
        self.slot.as_ref().map(|(number, _)| *number)
    }

    /// The fencing token: above that of every earlier term in the group.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Whether the term holds at this moment, by the clock: no I/O and no lock. A "no" is final.
    pub fn is_valid(&self) -> bool {
        self.lead().is_some()
    }

    /// When the term ends unless it is renewed, on the scale of [`clock::now`](crate::clock::now). `None` once it is
    /// over.
    pub fn deadline(&self) -> Option<Time> {
        self.lead().map(|lead| lead.deadline)
    }

    /// The time until the deadline. Zero once the term is over.
    pub fn time_left(&self) -> Duration {
        self.lead().map_or(Duration::ZERO, |lead| lead.time_left)
    }

    /// Waits until [`Term::deadline`] differs from `known`, and returns it. It is cancel safe.
    pub async fn deadline_changed(&self, known: Time) -> Option<Time> {
        loop {
            let renewed = self.seat.connection().renewed.notified();
            tokio::select! {
                changed = self.seat.until(|| Some(self.deadline()).filter(|&now| now != Some(known))) => return changed,
                () = renewed => {}
            }
        }
    }

    /// Why the work should stop, if the stop signal has fired. The term may still be valid.
    pub fn stop_reason(&self) -> Option<Reason> {
        let lapse = (!self.is_valid()).then_some(if self.is_released() { Reason::Resigned } else { Reason::Expired });
        let status = self.seat.status();
        status.stop.filter(|_| status.granted == Some(self.token)).or(lapse)
    }

    /// The stop signal: it fires when the broker asks, at the stop margin when renewals fail, or on a loss. Finish the
    /// work, then release. It is cancel safe.
    pub async fn stopped(&self) -> Reason {
        self.seat.until(|| self.stop_reason()).await
    }

    /// Waits until the term is no longer valid. It is cancel safe.
    pub async fn ended(&self) -> Reason {
        self.seat.until(|| if self.is_valid() { None } else { self.stop_reason() }).await
    }

    /// The eviction or refusal that stopped the term, if any. After one, do not join again.
    pub fn failure(&self) -> Option<Error> {
        self.seat.status().failure()
    }

    /// Replaces the value that observers see.
    pub fn publish(&self, value: impl Into<String>) -> Result<()> {
        self.seat.publish(value.into())
    }

    /// Ends the term at once, for all its clones. The future waits up to one lease for the broker to confirm.
    pub fn release(&self) -> impl Future<Output = ()> + Send + '_ {
        match &self.hold {
            None => self.seat.give_up(),
            Some(released) if released.swap(true, SeqCst) => {}
            Some(_) => self.seat.release(self.token),
        }
        async {
            if self.hold.is_none() {
                self.seat.confirmed().await;
            }
        }
    }
}
