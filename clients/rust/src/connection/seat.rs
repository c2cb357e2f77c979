//! One of the session's seats, as latches, terms and selectors use it.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::sync::Notify;

use super::{BACKGROUND, Connection, Deadline};
use crate::{
    Candidate, Client, Error, Event, Events, Reason, Result,
    clock::{self, Time},
    event::Delivery,
    session::{Key, Mode, Notice},
};

/// What the session has said of a seat so far.
#[derive(Debug, Default)]
pub(crate) struct Status {
    pub waiting: bool,
    /// The token of the latest term, even if that is over.
    pub granted: Option<u64>,
    /// The number of that term's slot, if the seat wants one.
    pub slot: Option<u32>,
    pub stop: Option<Reason>,
    pub dismissed: Option<Box<Error>>,
    pub gone: bool,
    listeners: Vec<UnboundedSender<Delivery>>,
    /// The shards that this member has been offered, with their seats, until [`Seat::next_offer`] takes them.
    offers: VecDeque<(u32, Key, Arc<Slot>)>,
}

impl Status {
    fn tell(&mut self, event: Result<Event>, receipt: Option<Arc<Receipt>>) {
        self.listeners.retain(|listener| listener.unbounded_send((event.clone(), receipt.clone())).is_ok());
    }

    /// Why the seat will not join again, unless it was simply closed.
    pub fn failure(&self) -> Option<Error> {
        self.dismissed.as_deref().filter(|&cause| *cause != Error::Closed).cloned()
    }
}

/// Goes to each of a latch's listeners with the `Lost` event of a planned move. The move waits until all have dropped
/// it, or the broker's stop grace has passed.
#[derive(Debug)]
pub(crate) struct Receipt {
    connection: Weak<Connection>,
    key: Key,
    token: u64,
}

impl Receipt {
    pub(super) fn of(connection: &Arc<Connection>, key: Key, notice: &Notice) -> Option<Arc<Self>> {
        use Reason::{Evicted, Preempted, Rebalanced, Transferred};
        let &Notice::Stop { token, reason: Transferred | Preempted | Rebalanced | Evicted } = notice else {
            return None;
        };
        Some(Arc::new(Self { connection: Arc::downgrade(connection), key, token }))
    }
}

impl Drop for Receipt {
    /// A receipt may be dropped under the connection's lock, so the session is told from another task.
    fn drop(&mut self) {
        let (Some(connection), key, token) = (self.connection.upgrade(), self.key, self.token) else { return };
        BACKGROUND.spawn(async move { connection.with(|session, now| session.listeners_returned(now, key, token)) });
    }
}

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// The token of the seat's term while that term is valid, and otherwise zero.
    valid: AtomicU64,
    /// Like `valid`, but zero as soon as the term is told to stop. A latch answers from this.
    unstopped: AtomicU64,
    status: Mutex<Status>,
    changed: Notify,
}

impl Slot {
    pub fn apply(&self, notice: Notice, receipt: Option<Arc<Receipt>>) {
        let mut status = self.status();
        match notice {
            Notice::Waiting => {
                status.waiting = true;
                status.tell(Ok(Event::Waiting), None);
            }
            Notice::Elected { token } => {
                [&self.valid, &self.unstopped].into_iter().for_each(|stored| stored.store(token, SeqCst));
                (status.waiting, status.granted, status.stop) = (false, Some(token), None);
                status.tell(Ok(Event::Elected { token }), None);
            }
            Notice::Stop { token, reason } => {
                self.unstopped.store(0, SeqCst);
                status.stop = Some(reason);
                status.tell(Ok(Event::Lost { token, reason }), receipt);
            }
            Notice::Lost => self.valid.store(0, SeqCst),
            Notice::Slot(number) => status.slot = Some(number),
            Notice::Warn(_) | Notice::Offered { .. } => {}
            Notice::Dismissed(cause) => {
                (status.waiting, status.dismissed) = (false, Some(Box::new(cause)));
                if let Some(failure) = status.failure() {
                    status.tell(Err(failure), None);
                }
                status.listeners = Vec::new();
            }
            Notice::Gone => status.gone = true,
        }
        drop(status);
        self.changed.notify_waiters();
    }

    pub fn add_offer(&self, shard: u32, key: Key, slot: Arc<Self>) {
        self.status().offers.push_back((shard, key, slot));
        self.changed.notify_waiters();
    }

    /// Ends the seat after a panic, with the notices that the session would have given.
    pub fn abandon(&self) {
        self.status.clear_poison();
        let token = self.unstopped.load(SeqCst);
        let stop = (token != 0).then_some(Notice::Stop { token, reason: Reason::Expired });
        let notices = stop.into_iter().chain([Notice::Lost, Notice::Dismissed(Error::Internal), Notice::Gone]);
        notices.for_each(|notice| self.apply(notice, None));
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().expect("no user code runs under this lock")
    }
}

/// A term that is valid at this moment.
pub(crate) struct Lead {
    pub token: u64,
    pub deadline: Time,
    pub time_left: Duration,
}

fn lead(stored: &AtomicU64, deadline: &Deadline) -> Option<Lead> {
    let token = Some(stored.load(SeqCst)).filter(|&token| token != 0)?;
    let (deadline, time_left) = deadline.check(clock::now)?;
    // The token is read again, because the term may have ended meanwhile, and that deadline may then belong to a later
    // term.
    (stored.load(SeqCst) == token).then_some(Lead { token, deadline, time_left })
}

/// Dropping it gives the seat up.
#[derive(Debug)]
pub(crate) struct Seat {
    pub client: Client,
    pub group: Box<str>,
    pub key: Key,
    mode: Mode,
    slot: Arc<Slot>,
}

impl Seat {
    pub fn enter(client: &Client, candidate: Candidate, mode: Mode) -> Arc<Self> {
        let (group, slot) = (candidate.group.clone(), Arc::<Slot>::default());
        let key = client.connection().with_state(|state, now| {
            let key = state.session.enter(now, candidate.into_join(client.id()), mode);
            state.slots.insert(key, slot.clone());
            key
        });
        client.connection().start();
        Arc::new(Self { client: client.clone(), group, key, mode, slot })
    }

    /// Waits for the next shard that this member is offered, and gives its seat. It gives nothing once the member is
    /// dismissed. It is cancel safe.
    pub async fn next_offer(&self) -> Option<(u32, Arc<Self>)> {
        let next = || {
            let mut status = self.status();
            status.offers.pop_front().map(Some).or(status.dismissed.as_ref().map(|_| None))
        };
        let (shard, key, slot) = self.until(next).await?;
        let group = format!("{}/{shard}", self.group).into();
        Some((shard, Arc::new(Self { client: self.client.clone(), group, key, mode: Mode::Term, slot })))
    }

    pub fn connection(&self) -> &Arc<Connection> {
        self.client.connection()
    }

    /// The present term, as work that holds it sees it.
    pub fn term(&self) -> Option<Lead> {
        lead(&self.slot.valid, &self.connection().deadline)
    }

    /// The present term, as a latch tells it.
    pub fn latch_term(&self) -> Option<Lead> {
        lead(&self.slot.unstopped, &self.connection().latch_deadline)
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.slot.status()
    }

    /// Waits until `check` gives something, asking it again after each notice.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = self.slot.changed.notified();
            if let Some(found) = check() {
                return found;
            }
            changed.await;
        }
    }

    pub fn events(&self) -> Events {
        let (listener, events) = unbounded();
        let mut status = self.status();
        let present = match self.slot.unstopped.load(SeqCst) {
            0 if status.waiting => Some(Ok(Event::Waiting)),
            0 => status.failure().map(Err),
            token => Some(Ok(Event::Elected { token })),
        };
        if let Some(present) = present {
            listener.unbounded_send((present, None)).expect("the receiver is right here");
        }
        if status.dismissed.is_none() {
            status.listeners.retain(|listener| !listener.is_closed());
            status.listeners.push(listener);
        }
        Events::new(events)
    }

    pub fn publish(&self, value: String) -> Result<()> {
        self.connection().with(|session, now| session.publish(now, self.key, value))
    }

    /// Ends one hold on a latch's term.
    pub fn release(&self, token: u64) {
        self.connection().with(|session, now| session.release(now, self.key, token));
        self.slot.changed.notify_waiters();
    }

    /// Gives the seat up. Unless the seat is a latch's, this also releases its term.
    pub fn give_up(&self) {
        self.connection().with(|session, now| {
            if let Some(token) = self.status().granted.filter(|_| self.mode == Mode::Term) {
                session.release(now, self.key, token);
            }
            session.resign(now, self.key);
        });
    }

    /// Waits for the broker to confirm a release, for at most one lease.
    pub async fn confirmed(&self) {
        let gone = self.until(|| self.status().gone.then_some(()));
        // After that time the broker frees the place by itself, or is told as soon as it can be reached.
        let _ = tokio::time::timeout(self.connection().config.lease, gone).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.give_up();
    }
}
