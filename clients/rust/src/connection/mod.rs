//! Does the I/O for [`Session`] and [`Watch`]: their clock, their timer and their streams. It runs on a thread where no
//! user code runs.

mod deadline;
mod discovery;
mod seat;
mod streams;

use std::{
    collections::{BTreeMap, HashMap},
    future, mem,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, LazyLock, Mutex, Once},
    thread,
    time::Duration,
};

use tokio::{
    runtime,
    sync::{Notify, watch},
};

pub(crate) use self::seat::{Lead, Receipt, Seat};
use self::{
    deadline::Deadline,
    discovery::Discovery,
    seat::Slot,
    streams::{Call, Streams},
};
use crate::{
    Error, Reason,
    brokers::Brokers,
    channel::{ClusterId, Credentials},
    clock::{self, Time},
    observer::Inbox,
    session::{Config, Key, Notice, Order, Session},
    watch::Watch,
};

/// Runs the connections of all clients in this process.
pub(crate) static BACKGROUND: LazyLock<runtime::Handle> = LazyLock::new(|| {
    let runtime = runtime::Builder::new_current_thread().enable_all().build().expect("cannot create Tenure's runtime");
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(future::pending::<()>());
    thread::Builder::new().name("tenure-client".into()).spawn(run).expect("cannot start Tenure's thread");
    handle
});

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub has_had_lease: bool,
    /// Why the session is over.
    pub outcome: Option<Error>,
}

pub(crate) struct Connection {
    pub config: Config,
    pub brokers: Brokers,
    pub health: watch::Sender<Health>,
    /// Fires whenever the deadline has been extended.
    pub renewed: Notify,
    credentials: Credentials,
    cluster_id: ClusterId,
    discovery: Discovery,
    deadline: Deadline,
    /// When latches say "no": the stop margin before the deadline.
    latch_deadline: Deadline,
    tie_to_process: bool,
    tie_warning: Once,
    state: Mutex<State>,
    timer_changed: Notify,
    started: Once,
}

pub(crate) struct State {
    pub session: Session,
    pub watch: Watch,
    pub inboxes: HashMap<u64, Arc<Inbox>>,
    slots: BTreeMap<Key, Arc<Slot>>,
    streams: Streams,
    /// What was last stored in [`Connection::deadline`].
    deadline: Option<Time>,
    /// When the timer task will wake by itself.
    timer: Option<Time>,
}

impl Connection {
    pub fn new(config: Config, brokers: Brokers, credentials: Credentials, tie_to_process: bool) -> Arc<Self> {
        let (session, watch) = (Session::new(config.clone()), Watch::new(&config));
        let (inboxes, slots, streams) = Default::default();
        Arc::new(Self {
            cluster_id: Arc::new(config.cluster_id.as_deref().and_then(|id| id.parse().ok()).into()),
            config,
            brokers,
            health: watch::Sender::default(),
            renewed: Notify::new(),
            credentials,
            discovery: Discovery::default(),
            deadline: Deadline::default(),
            latch_deadline: Deadline::default(),
            tie_to_process,
            state: Mutex::new(State { session, watch, inboxes, slots, streams, deadline: None, timer: None }),
            timer_changed: Notify::new(),
            started: Once::new(),
            tie_warning: Once::new(),
        })
    }

    /// Begins to find the brokers and to keep time, unless that has been done. Lookups need neither.
    pub fn start(self: &Arc<Self>) {
        self.started.call_once(|| drop(BACKGROUND.spawn(self.clone().run())));
    }

    pub fn cluster_id(&self) -> Option<String> {
        let header = self.cluster_id.read().expect("no user code runs under this lock");
        Some(header.as_ref()?.to_str().ok()?.to_owned())
    }

    /// Why no broker serves the session or the observers, until one does again.
    pub fn trouble(self: &Arc<Self>) -> Option<Error> {
        self.with_state(|state, _| state.session.link().trouble().or(state.watch.link.trouble()).cloned())
            .or_else(|| self.discovery.trouble())
    }

    /// Waits until the session is over, and says why.
    pub async fn finished(&self) -> Error {
        self.until(|health| health.outcome.clone()).await
    }

    pub async fn until<T>(&self, mut check: impl FnMut(&Health) -> Option<T>) -> T {
        let mut found = None;
        let passes = |health: &Health| {
            found = check(health);
            found.is_some()
        };
        drop(self.health.subscribe().wait_for(passes).await);
        found.expect("the sender lives as long as the connection")
    }

    /// Gives the session an input and carries out what follows from it, on the caller's thread.
    pub fn with<T>(self: &Arc<Self>, input: impl FnOnce(&mut Session, Time) -> T) -> T {
        self.with_state(|state, now| input(&mut state.session, now))
    }

    pub fn with_state<T>(self: &Arc<Self>, input: impl FnOnce(&mut State, Time) -> T) -> T {
        let mut state = self.state.lock().expect("no user code runs under this lock");
        let step = || {
            let result = input(&mut state, clock::now());
            self.carry_out(&mut state);
            result
        };
        let result = match panic::catch_unwind(AssertUnwindSafe(step)) {
            Ok(result) => result,
            Err(panic) => {
                self.give_up(&mut state);
                drop(state);
                panic::resume_unwind(panic);
            }
        };
        let State { session, watch, streams, timer, .. } = &mut *state;
        let senders = [
            streams.take_sender(Call::Session, session.link().current().filter(|_| session.has_request())),
            streams.take_sender(Call::Watch, watch.link.current().filter(|_| watch.has_request())),
        ];
        let timeout = session.poll_timeout().into_iter().chain(watch.poll_timeout()).min();
        if timeout.is_some_and(|timeout| timer.is_none_or(|timer| timeout < timer)) {
            *timer = timeout;
            self.timer_changed.notify_one();
        }
        drop(state);
        senders.into_iter().flatten().for_each(std::task::Waker::wake);
        result
    }

    /// Ends every term after a panic. It does not use the session, which the panic may have left half changed.
    #[cold]
    fn give_up(self: &Arc<Self>, state: &mut State) {
        self.deadline.clear();
        self.latch_deadline.clear();
        mem::take(&mut state.slots).into_values().for_each(|slot| slot.abandon());
        state.streams = Streams::default();
        state.session = Session::new(self.config.clone());
        state.session.finish(clock::now(), Error::Internal);
        self.carry_out(state);
    }

    fn carry_out(self: &Arc<Self>, state: &mut State) {
        self.deliver_notices(state);
        if state.session.deadline() != state.deadline {
            self.move_deadline(state);
        }
        if let Some(outcome) = state.session.outcome() {
            state.watch.refuse_all(outcome);
            self.discovery.disconnect_all();
            self.health.send_if_modified(|health| health.outcome.replace(outcome.clone()).is_none());
        }
        if state.session.cluster_id().map(str::as_bytes)
            != self.cluster_id.read().expect("no user code runs under this lock").as_ref().map(|id| id.as_bytes())
        {
            *self.cluster_id.write().expect("no user code runs under this lock") =
                state.session.cluster_id().and_then(|id| id.parse().ok());
        }
        while let Some(order) = state.session.poll_order() {
            self.obey(state, Call::Session, order);
        }
        while let Some(order) = state.watch.link.orders.pop_front() {
            self.obey(state, Call::Watch, order);
        }
        while let Some((number, news)) = state.watch.news.pop_front() {
            state.inboxes.get(&number).inspect(|inbox| inbox.post(news));
        }
    }

    fn deliver_notices(self: &Arc<Self>, state: &mut State) {
        while let Some((key, notice)) = state.session.poll_notice() {
            match notice {
                Notice::Warn(refusal) => warn(refusal),
                Notice::Offered { key: offered, shard } => {
                    let slot = state.slots.entry(offered).or_default().clone();
                    state.slots[&key].add_offer(shard, offered, slot);
                }
                Notice::Gone => state.slots.remove(&key).expect("each seat has a slot").apply(notice, None),
                Notice::Stop { token, reason } => {
                    state.slots[&key].apply(notice.clone(), Receipt::of(self, key, &notice));
                    // Readers take no lock, so a latch has said "yes" until this very moment.
                    if reason != Reason::Resigned {
                        state.session.restart_margin(clock::now(), key, token);
                    }
                }
                _ => state.slots[&key].apply(notice, None),
            }
        }
    }

    fn obey(self: &Arc<Self>, state: &mut State, call: Call, order: Order) {
        match order {
            Order::Connect { attempt, address } => {
                drop(self.refresh());
                state.streams.open(self, call, attempt, address);
            }
            Order::Abandon { attempt } => state.streams.abandon(call, attempt),
            Order::Warn(cause) => warn(cause),
        }
    }

    /// Copies the session's deadline to where other threads read it. They take no lock, so one may have seen the
    /// deadline pass, or the stop margin begin, just before a renewal that came in time. That reader's "no" must stay
    /// true, so those terms end before the deadlines move.
    fn move_deadline(self: &Arc<Self>, state: &mut State) {
        let margin_at = |deadline: Time| deadline.saturating_sub(self.config.stop_margin);
        let from = state.deadline;
        state.deadline = state.session.deadline().filter(|to| self.deadline.extend(from, *to));
        let Some(to) = state.deadline else {
            self.deadline.clear();
            self.latch_deadline.clear();
            state.session.expire(clock::now());
            return self.deliver_notices(state);
        };
        if !self.latch_deadline.extend(from.map(margin_at), margin_at(to)) {
            state.session.stop_all(clock::now());
            self.deliver_notices(state);
            _ = self.latch_deadline.extend(None, margin_at(to));
        }
        self.renewed.notify_waiters();
        self.health.send_if_modified(|health| !mem::replace(&mut health.has_had_lease, true));
    }

    async fn run(self: Arc<Self>) {
        tokio::select! {
            _ = self.finished() => {}
            _ = futures::future::join(self.keep_discovering(), self.keep_time()) => {}
        }
    }

    async fn keep_time(self: &Arc<Self>) {
        loop {
            let sleep = self.with_state(|state, now| {
                state.timer = state.session.poll_timeout().into_iter().chain(state.watch.poll_timeout()).min();
                state.timer.map_or(Duration::MAX, |timer| timer.saturating_sub(now))
            });
            if sleep.is_zero() || tokio::time::timeout(sleep, self.timer_changed.notified()).await.is_err() {
                // If this thread was held up, answers may be waiting. Reading them first saves a needless search.
                tokio::task::yield_now().await;
                self.with_state(|state, now| {
                    state.session.handle_timeout(now);
                    state.watch.handle_timeout(now);
                });
            }
        }
    }
}

/// A log subscriber is user code and may block, so it gets another thread.
fn warn(cause: Error) {
    log(format!("{cause} (still trying)"));
}

fn log(warning: String) {
    if tracing::enabled!(tracing::Level::WARN) {
        // If no thread can be started, the line is lost. The client's methods still report the cause.
        drop(thread::Builder::new().spawn(move || tracing::warn!("{warning}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Client, Event};

    #[tokio::test]
    async fn g3_a_panic_in_the_session_ends_every_term_and_fails_the_client() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let client = Client::builder().brokers(silent.local_addr().unwrap().to_string()).build().unwrap();
        let latch = client.latch("g");
        let mut events = latch.events();
        let broken = || {
            client.connection().with_state(|state, _| {
                state.slots.values().for_each(|slot| slot.apply(Notice::Elected { token: 7 }, None));
                panic!("broken");
            })
        };
        panic::catch_unwind(AssertUnwindSafe(broken)).unwrap_err();

        assert_eq!(events.recv().await, Some(Ok(Event::Elected { token: 7 })));
        assert_eq!(events.recv().await, Some(Ok(Event::Lost { token: 7, reason: Reason::Expired })));
        assert_eq!(events.recv().await, Some(Err(Error::Internal)));
        assert_eq!(client.lead("g").await.err(), Some(Error::Internal));
        client.close().await;
    }
}
