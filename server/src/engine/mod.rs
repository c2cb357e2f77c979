//! The one task that owns the election logic. It never waits for a client or for ZooKeeper. It does wait for the
//! embedded store, which writes its file on this task at a start, for a longer lease and once in a million changes.

mod handle;
mod mailbox;
mod outbox;
mod subscribers;

use std::{collections::HashMap, sync::Arc, time::Duration};

use tenure_core::{
    Broker, Refusal, Settings,
    api::{Answer, Input, Notice, Open, QueryId, Reply, SessionId},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use self::{
    handle::{Asker, Health, Message},
    outbox::Outbox,
    subscribers::Subscribers,
};
pub use self::{
    handle::{Engine, Opening, Subscription},
    mailbox::Mailbox,
    outbox::reply_size,
    subscribers::Subscriber,
};
use crate::{
    clock,
    store::{Events, Store},
    telemetry::{self, StoreTimer, Telemetry},
};

/// How many messages, and how many events, are taken before decisions go out, so that bulk work delays no renewal for long.
const BATCH: usize = 2000;

pub struct Task {
    broker: Broker,
    store: Box<dyn Store>,
    events: Events,
    inbox: mpsc::UnboundedReceiver<Message>,
    engine: Engine,
    health: watch::Sender<Health>,
    sessions: HashMap<SessionId, Outbox>,
    askers: HashMap<QueryId, Asker>,
    subscribers: Subscribers,
    telemetry: Arc<Telemetry>,
    store_timer: StoreTimer,
    stopping: bool,
}

pub fn new(settings: Settings, store: Box<dyn Store>, events: Events, telemetry: Arc<Telemetry>) -> (Engine, Task) {
    let broker = Broker::new(settings);
    let (messages, inbox) = mpsc::unbounded_channel();
    let health = watch::Sender::new(Health::of(&broker));
    let engine = Engine::new(messages, health.subscribe());
    let task = Task {
        broker,
        store,
        events,
        inbox,
        engine: engine.clone(),
        health,
        sessions: HashMap::new(),
        askers: HashMap::new(),
        subscribers: Subscribers::default(),
        store_timer: StoreTimer::new(&telemetry.metrics),
        telemetry,
        stopping: false,
    };
    (engine, task)
}

impl Task {
    /// Runs until [`Engine::stop`], or until the store fails for good.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut timer = std::pin::pin!(sleep_until(Instant::now()));
        let mut armed_for = None;
        while !self.stopping {
            let mut taken = tokio::select! {
                Some(message) = self.inbox.recv() => self.take_message(message),
                Some(events) = self.events.recv() => self.take_events(events?),
                () = &mut timer, if armed_for.is_some() => {
                    armed_for = None;
                    0
                }
            };
            while taken < BATCH
                && let Ok(message) = self.inbox.try_recv()
            {
                taken += self.take_message(message);
            }
            // The store's events get a batch of their own, so that a flood of clients' messages delays no proof and no
            // resume.
            let enough = taken + BATCH;
            while taken < enough
                && let Ok(events) = self.events.try_recv()
            {
                taken += self.take_events(events?);
            }
            self.settle()?;
            if let Some(wake) = self.broker.next_wake().filter(|wake| armed_for.is_none_or(|armed| *wake < armed)) {
                // tokio's clock stops during suspend, so no sleep is long.
                let wait = wake.saturating_sub(clock::now()).min(Duration::from_secs(1));
                timer.as_mut().reset(Instant::now() + wait);
                armed_for = Some(clock::now() + wait);
            }
            if taken >= BATCH {
                tokio::task::yield_now().await;
            }
        }
        self.store.close(self.broker.stats().candidacies > 0)
    }

    fn take_events(&mut self, events: Vec<tenure_core::store::Event>) -> usize {
        let (now, count) = (clock::now(), events.len());
        self.store_timer.stop(&events);
        events.into_iter().for_each(|event| self.broker.handle_store(now, event));
        count
    }

    fn take_message(&mut self, message: Message) -> usize {
        let now = clock::now();
        match message {
            Message::Input(input) => self.broker.handle(now, input),
            Message::Commands(session, commands, _room) => {
                let count = commands.len();
                commands.into_iter().for_each(|command| self.broker.handle(now, Input::Command(session, command)));
                return count.max(1);
            }
            Message::Open(session, opening, replies) => self.open(session, opening, replies),
            Message::Query(id, query, cluster_id, asker) => match self.check_cluster(cluster_id) {
                Ok(()) => {
                    self.askers.insert(id, asker);
                    self.broker.handle(now, Input::Query(id, query));
                }
                Err(refusal) => self.answer(id, asker, Err(refusal)),
            },
            Message::Unobserve(id, interest) => {
                self.subscribers.remove(id, &interest);
                self.broker.handle(now, Input::Unobserve(interest));
            }
            Message::Inspect(inspect) => {
                self.broker.settle(now);
                inspect(&self.broker);
            }
            Message::Stop => self.stopping = true,
        }
        1
    }

    fn open(&mut self, session: SessionId, opening: Opening, replies: mpsc::UnboundedSender<Reply>) {
        let Opening { open, exit, unread } = opening;
        self.broker.handle(clock::now(), Input::Open(session, Open { tied: exit.is_some(), ..open }));
        let engine = self.engine.clone();
        let watcher = exit.map(|exit| {
            let watch = async move {
                exit.await;
                engine.send(Input::ProcessExited(session));
            };
            tokio::spawn(watch).abort_handle()
        });
        self.sessions.insert(session, Outbox { replies: Some(replies), unread, watcher });
    }

    fn check_cluster(&self, pinned: Option<String>) -> Result<(), Refusal> {
        pinned.map_or(Ok(()), |pinned| self.broker.identity(Some(&pinned)).map(drop))
    }

    fn settle(&mut self) -> anyhow::Result<()> {
        self.broker.settle(clock::now());
        let ops = self.broker.take_ops();
        self.store_timer.start(&ops);
        self.store.submit(ops)?;
        // The health is published before the notices. Observers then leave a broker that cannot see its store before it
        // shows them "unknown".
        let health = Health::of(&self.broker);
        if self.health.borrow().for_sessions != health.for_sessions {
            telemetry::log_readiness(&health.for_sessions);
        }
        self.health.send_if_modified(|known| std::mem::replace(known, health.clone()) != health);
        self.broker.take_notices().into_iter().for_each(|notice| self.deliver(notice));
        Ok(())
    }

    /// A send fails only if the receiver is gone, and each receiver reports that by itself.
    fn deliver(&mut self, notice: Notice) {
        match notice {
            Notice::Session(session, reply) => {
                if let Reply::Deferred { refusal, .. } = &reply {
                    self.telemetry.record_refusal(refusal);
                }
                self.sessions.get_mut(&session).expect("the session is open").send(reply)
            }
            Notice::SessionGone(session) => {
                if let Some(watcher) = self.sessions.remove(&session).and_then(|outbox| outbox.watcher) {
                    watcher.abort();
                }
            }
            Notice::Answer(id, answer) => {
                let asker = self.askers.remove(&id).expect("each query is answered once");
                self.answer(id, asker, answer);
            }
            Notice::View(group, view) => self.subscribers.show(&group, &view),
            Notice::Term(record) => self.telemetry.record(record),
            Notice::History(report) => self.telemetry.report(report),
        }
    }

    fn answer(&mut self, id: QueryId, asker: Asker, answer: Result<Answer, Refusal>) {
        match (asker, answer) {
            (Asker::Caller(asker), answer) => drop(asker.send(answer)),
            (Asker::Observer(subscriber, asker), Ok(Answer::Observing(interest, views))) => {
                self.subscribers.add(id, subscriber, &interest, views);
                drop(asker.send(Ok(Subscription { engine: self.engine.clone(), id, interest })));
            }
            (Asker::Observer(_, asker), answer) => drop(answer.map_err(|refusal| asker.send(Err(refusal)))),
        }
    }
}
