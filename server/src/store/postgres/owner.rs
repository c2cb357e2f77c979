//! This broker's registration, which the worker makes and the pulse keeps alive.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tenure_core::{
    Time,
    owner::{self, Horizons, Record},
    store::Event,
};
use tokio::sync::{Notify, watch};

use crate::store::Reporter;

/// Names an owner, and the one connection on which it may write.
#[derive(Clone, Copy)]
pub struct Link {
    pub owner: i64,
    pub number: i64,
}

#[derive(Clone)]
pub struct Registration {
    pub name: i64,
    pub lineage: String,
    /// The stamp of the last heartbeat that was answered. A record with a lower one is in a store that has gone back.
    pub stamp: i64,
}

/// What the pulse has been asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    Beat(Time),
    Read { all: bool },
}

#[derive(Default)]
struct State {
    registration: Option<Registration>,
    beat: Option<Time>,
    read: Option<bool>,
}

/// All events about the registration are reported under one lock, so that no heartbeat is answered after `Lost`.
pub struct Owner {
    state: Mutex<State>,
    reporter: Reporter,
    /// Wakes the pulse.
    pub has_errand: Notify,
    /// The owner whose heartbeat was last refused, until the worker has heard of that.
    doubted: watch::Sender<Option<i64>>,
}

impl Owner {
    pub fn new(reporter: Reporter) -> Self {
        Self { state: Mutex::default(), reporter, has_errand: Notify::new(), doubted: watch::Sender::new(None) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }

    pub fn registration(&self) -> Option<Registration> {
        self.state().registration.clone()
    }

    pub fn register(&self, registration: Registration, horizons: Horizons, max_lease: Duration) {
        let mut state = self.state();
        state.registration = Some(registration);
        // No node expires by itself, so only the heartbeats limit what this broker may promise.
        let registered = Event::Owner(owner::Event::Registered(horizons));
        self.reporter.report(vec![registered, Event::Ready { max_lease }, Event::Proof(Time::MAX)]);
    }

    pub fn give_up(&self) {
        let mut state = self.state();
        (state.beat, state.read) = (None, None);
        if state.registration.take().is_some() {
            self.reporter.report(vec![Event::Lost]);
        }
    }

    /// Makes the worker connect again, and find out why this owner's heartbeat has been refused.
    pub fn raise_doubt(&self, name: i64) {
        self.doubted.send_replace(Some(name));
    }

    /// Waits for a doubt about this owner.
    pub async fn doubt(&self, name: i64) {
        drop(self.doubted.subscribe().wait_for(|doubted| *doubted == Some(name)).await);
        self.doubted.send_replace(None);
    }

    /// Takes an operation. It is dropped if there is no registration.
    pub fn ask(&self, op: owner::Op) {
        let mut state = self.state();
        match op {
            _ if state.registration.is_none() => return,
            owner::Op::Beat(sent) => state.beat = Some(sent),
            owner::Op::Read { all } => state.read = Some(all || state.read == Some(true)),
            owner::Op::Prepare(horizon) => {
                return self.reporter.report(vec![Event::Owner(owner::Event::Proof { horizon, until: Time::MAX })]);
            }
            owner::Op::Clear { .. } => unreachable!("the worker clears"),
        }
        self.has_errand.notify_one();
    }

    /// What the pulse has to do now, in order.
    pub fn errands(&self) -> Option<(Registration, Vec<Errand>)> {
        let state = self.state();
        let beat = state.beat.map(Errand::Beat);
        let errands = Vec::from_iter(beat.into_iter().chain(state.read.map(|all| Errand::Read { all })));
        state.registration.clone().filter(|_| !errands.is_empty()).map(|registration| (registration, errands))
    }

    pub fn beaten(&self, name: i64, sent: Time, stamp: i64) {
        let state = &mut *self.state();
        let Some(registration) = state.registration.as_mut().filter(|it| it.name == name) else { return };
        registration.stamp = stamp;
        state.beat.take_if(|latest| *latest == sent);
        self.reporter.report(vec![Event::Owner(owner::Event::Beaten { sent, stamp: stamp.cast_unsigned() })]);
    }

    pub fn read(&self, name: i64, records: Vec<Record>) {
        let mut state = self.state();
        if state.registration.as_ref().is_some_and(|it| it.name == name) && state.read.take().is_some() {
            self.reporter.report(vec![Event::Owner(owner::Event::Read(records))]);
        }
    }
}
