use std::{
    fmt,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Builder, Error, Result, engine::Engine, session::Session};

/// One session with the brokers, which carries any number of candidacies under one lease.
///
/// Clones share the session. It closes in the background when the last clone, latch and term are dropped; call
/// [`Client::close`] before the process exits, so that successors need not wait for the lease.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    engine: Arc<Engine>,
    pub closing: CancellationToken,
    /// Each running selector holds a receiver.
    pub selectors: watch::Sender<()>,
    /// The broker that answered the latest lookup.
    pub preferred: AtomicUsize,
}

impl Client {
    /// The options, at their defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        let (closing, selectors, preferred) = Default::default();
        Self(Arc::new(Inner { engine, closing, selectors, preferred }))
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    /// The label of this client's candidacies.
    pub fn id(&self) -> &str {
        &self.engine().config.id
    }

    /// The lease of this client's session.
    pub fn lease(&self) -> Duration {
        self.engine().config.lease
    }

    /// The id of the cluster, once it is known.
    pub fn cluster_id(&self) -> Option<String> {
        self.engine().brokers.cluster_id()
    }

    /// Waits for the first lease. It fails if every broker refuses the client, but waits for one that is not there.
    pub async fn ready(&self) -> Result<()> {
        self.engine().start();
        self.engine().until(|health| health.finished.clone().map(Err).or(health.has_had_lease.then_some(Ok(())))).await
    }

    /// Like [`Client::ready`], but after `timeout` it fails with the latest obstacle. The client keeps trying.
    pub async fn ready_timeout(&self, timeout: Duration) -> Result<()> {
        tokio::time::timeout(timeout, self.ready()).await.unwrap_or_else(|_| {
            let silence =
                || Error::unreachable(self.engine().brokers.address(0), format!("no lease within {timeout:?}"));
            Err(self.connection_error().unwrap_or_else(silence))
        })
    }

    /// Why the latest connection failed, unless the lease has been renewed since.
    pub fn connection_error(&self) -> Option<Error> {
        self.engine().health.borrow().trouble.clone()
    }

    /// Ends all terms and leaves all groups, then waits up to one lease for the broker to confirm. Closing twice is
    /// harmless.
    ///
    /// Selectors' tasks are signalled and awaited first. In such a task this only signals them, and the rest follows
    /// when they have returned.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.engine().with(Session::resign_all);
        if self.is_in_own_task() {
            let client = self.clone();
            tokio::spawn(async move { client.shut_down().await });
        } else {
            self.shut_down().await;
        }
    }

    async fn shut_down(&self) {
        self.0.selectors.closed().await;
        self.engine().with(Session::close);
        self.engine().finished().await;
        let brokers = &self.engine().brokers;
        (0..brokers.count()).for_each(|broker| brokers.disconnect(broker));
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("id", &self.id()).field("lease", &self.lease()).finish_non_exhaustive()
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.engine.with(Session::close);
    }
}
