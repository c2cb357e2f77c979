//! Finds a server that answers, without waiting out an attempt to connect that hangs.
//!
//! An attempt that began during an outage may never be answered, and the heartbeats have less than a second to spare
//! after it. Several attempts to resume one session would take that session from each other. So an attempt races against
//! *scouts*: new sessions that are thrown away. If a scout that began later gets through first, the attempt is repeated
//! on the scout's server.

use std::{collections::VecDeque, future::poll_fn, task::Poll, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, MissedTickBehavior},
};
use zookeeper_client::{Error, SessionInfo};

use super::{connect::Connection, context::Context, directory::Server, timing::USUAL_TICK};

const PERIOD: Duration = Duration::from_millis(250);
/// A new scout takes the place of the oldest one, since each counts towards the servers' `maxClientCnxns`.
const MOST_AT_ONCE: usize = 3;
/// A server that wakes up answers all who have waited at once. This lets the attempt itself arrive too.
const GRACE: Duration = Duration::from_millis(30);

/// All sessions of a broker share the scouts.
#[derive(Default)]
pub struct Scouts {
    /// Held by the one who sends them.
    sending: Mutex<()>,
    /// When the last scout that got through began, and its server.
    sighting: watch::Sender<Option<(Instant, Server)>>,
}

impl Scouts {
    /// Waits until a scout that begins after this call has got a session.
    async fn sight(&self, context: &Context) -> Server {
        let (asked, mut sightings) = (Instant::now(), self.sighting.subscribe());
        let mut sending = std::pin::pin!(self.send(context));
        loop {
            tokio::select! {
                biased;
                _ = sightings.changed() => {}
                () = &mut sending => unreachable!("scouts are sent for as long as anyone waits"),
            }
            if let Some((_, server)) = sightings.borrow_and_update().as_ref().filter(|(began, _)| *began >= asked) {
                return server.clone();
            }
        }
    }

    async fn send(&self, context: &Context) {
        let _sending = self.sending.lock().await;
        let mut turns = tokio::time::interval(PERIOD);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut scouts, mut servers) = (VecDeque::<BoxFuture<'_, ()>>::new(), Vec::new());
        loop {
            let advance_all = poll_fn(|task| {
                scouts.retain_mut(|scout| scout.poll_unpin(task).is_pending());
                Poll::<()>::Pending
            });
            tokio::select! {
                _ = turns.tick() => {}
                () = advance_all => {}
            }
            if servers.is_empty() {
                servers = context.members_to_try();
                servers.reverse();
            }
            scouts.truncate(MOST_AT_ONCE - 1);
            if let Some(server) = servers.pop() {
                scouts.push_front(self.scout(context, server).boxed());
            }
        }
    }

    async fn scout(&self, context: &Context, server: Server) {
        let began = Instant::now();
        // The session is left to expire, so it is a short one.
        if context.config.dial(&server, USUAL_TICK * 2, context.timing().patience(), None).await.is_ok() {
            self.sighting.send_replace(Some((began, server)));
        }
    }
}

/// Tries each of some servers, in their order, except that one which a scout has reached goes first.
pub struct Trials<'a> {
    context: &'a Context,
    servers: VecDeque<Server>,
    /// How long an attempt runs alone. It doubles whenever scouts win, so that a slow handshake gets its time at last.
    head_start: Duration,
}

impl<'a> Trials<'a> {
    pub fn new(context: &'a Context, servers: Vec<Server>) -> Self {
        Self { context, servers: servers.into(), head_start: PERIOD }
    }

    /// Starts a session with this `timeout` on the next server, or continues one.
    pub async fn next(
        &mut self,
        timeout: Duration,
        session: Option<&SessionInfo>,
    ) -> Option<(Server, Result<Connection, Error>)> {
        let context = self.context;
        loop {
            let (server, head_start) = (self.servers.pop_front()?, self.head_start);
            let overtaken = async {
                tokio::time::sleep(head_start).await;
                let sighted = context.scouts.sight(context).await;
                tokio::time::sleep(GRACE).await;
                sighted
            };
            let sighted = tokio::select! {
                biased;
                outcome = context.connect(&server, timeout, session.cloned()) => return Some((server.clone(), outcome)),
                sighted = overtaken => sighted,
            };
            if sighted != server {
                server.note_failure();
                self.servers.retain(|other| *other != sighted);
                self.servers.push_back(server);
            }
            self.servers.push_front(sighted);
            self.head_start *= 2;
        }
    }
}
