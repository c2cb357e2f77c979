//! The user's view of one of the session's seats.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::sync::Notify;

use super::Engine;
use crate::{
    Candidate, Client, Error, Event, Events, Reason, Result,
    clock::{self, Time},
    session::{Key, Mode, Notice},
};

/// What the session has said of a seat so far.
#[derive(Debug, Default)]
pub(crate) struct Status {
    pub waiting: bool,
    /// The token of the latest term, even if that is over.
    pub granted: Option<u64>,
    pub stop: Option<Reason>,
    pub dismissed: Option<Box<Error>>,
    pub gone: bool,
    listeners: Vec<UnboundedSender<Result<Event>>>,
}

impl Status {
    fn tell(&mut self, event: Result<Event>) {
        self.listeners.retain(|listener| listener.unbounded_send(event.clone()).is_ok());
    }

    /// The dismissal, unless it was in good order.
    pub fn failure(&self) -> Option<Error> {
        self.dismissed.as_deref().filter(|&cause| *cause != Error::Closed).cloned()
    }
}

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// Zero outside a term.
    token: AtomicU64,
    status: Mutex<Status>,
    changed: Notify,
}

impl Slot {
    pub fn apply(&self, notice: Notice) {
        let mut status = self.status();
        match notice {
            Notice::Waiting => {
                status.waiting = true;
                status.tell(Ok(Event::Waiting));
            }
            Notice::Elected { token } => {
                self.token.store(token, SeqCst);
                (status.waiting, status.granted, status.stop) = (false, Some(token), None);
                status.tell(Ok(Event::Elected { token }));
            }
            Notice::Stop { reason } => status.stop = Some(reason),
            Notice::Lost { token, reason } => {
                self.token.store(0, SeqCst);
                status.stop = Some(reason);
                status.tell(Ok(Event::Lost { token, reason }));
            }
            Notice::Dismissed(cause) => {
                (status.waiting, status.dismissed) = (false, Some(Box::new(cause)));
                if let Some(failure) = status.failure() {
                    status.tell(Err(failure));
                }
                status.listeners = Vec::new();
            }
            Notice::Gone => status.gone = true,
        }
        drop(status);
        self.changed.notify_waiters();
    }

    /// Gives the last notices in place of a session that has failed.
    pub fn abandon(&self) {
        self.status.clear_poison();
        let token = self.token.load(SeqCst);
        if token != 0 {
            let reason = self.status().stop.unwrap_or(Reason::Expired);
            self.apply(Notice::Lost { token, reason });
        }
        self.apply(Notice::Dismissed(Error::Internal));
        self.apply(Notice::Gone);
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

/// Dropping it releases the seat.
#[derive(Debug)]
pub(crate) struct Seat {
    pub client: Client,
    pub group: Box<str>,
    pub key: Key,
    slot: Arc<Slot>,
}

impl Seat {
    pub fn enter(client: &Client, candidate: Candidate, mode: Mode) -> Self {
        let (group, slot) = (candidate.group.clone(), Arc::<Slot>::default());
        let key = client.engine().with_state(|state, _| {
            let key = state.session.enter(candidate, mode);
            state.slots.insert(key, slot.clone());
            key
        });
        client.engine().start();
        Self { client: client.clone(), group, key, slot }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        self.client.engine()
    }

    pub fn lead(&self) -> Option<Lead> {
        let token = Some(self.slot.token.load(SeqCst)).filter(|&token| token != 0)?;
        let (deadline, time_left) = self.engine().deadline.check(clock::now)?;
        // The term may have ended meanwhile, and then that deadline was never its own.
        (self.slot.token.load(SeqCst) == token).then_some(Lead { token, deadline, time_left })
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
        let present = match self.slot.token.load(SeqCst) {
            0 if status.waiting => Some(Ok(Event::Waiting)),
            0 => status.failure().map(Err),
            token => Some(Ok(Event::Elected { token })),
        };
        if let Some(present) = present {
            listener.unbounded_send(present).expect("the receiver is right here");
        }
        if status.dismissed.is_none() {
            status.listeners.push(listener);
        }
        Events(events)
    }

    pub fn publish(&self, value: String) -> Result<()> {
        self.engine().with(|session, _| session.publish(self.key, value))
    }

    pub fn release(&self) {
        self.engine().with(|session, now| session.release(now, self.key));
    }

    /// Waits for the broker to confirm a release, for at most one lease.
    pub async fn confirmed(&self) {
        let gone = self.until(|| self.status().gone.then_some(()));
        // After that time the broker frees the place by itself, or is told as soon as it can be reached.
        let _ = tokio::time::timeout(self.engine().config.lease, gone).await;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.release();
    }
}
