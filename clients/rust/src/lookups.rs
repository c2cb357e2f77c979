//! The calls that need no session.

use std::time::Duration;

use tokio::time::timeout;
use tonic::{Code, Response};

use crate::{Client, Error, Group, Participant, Result, Stub, proto, session::Address};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// The broker's default for a transfer or an eviction.
const STEERING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE: u32 = 1000;

impl Client {
    /// A group's leader, if it has one. This is for finding the leader, and entitles nobody to act as one.
    pub async fn leader(&self, group: &str) -> Result<Option<Participant>> {
        Ok(self.get_leader(group).await?.leader)
    }

    /// A group's leader, then the others in the order in which they are due to lead.
    pub async fn participants(&self, group: &str) -> Result<Vec<Participant>> {
        Ok(self.get_leader(group).await?.queue)
    }

    /// All groups that have candidates and whose names start with `prefix`, in byte order.
    pub async fn groups(&self, prefix: &str) -> Result<Vec<Group>> {
        self.list(prefix, false).await
    }

    /// Like [`Client::groups`], but a set is one entry with its members' shares. The prefix `SET/` lists its shards.
    pub async fn groups_and_sets(&self, prefix: &str) -> Result<Vec<Group>> {
        self.list(prefix, true).await
    }

    async fn list(&self, prefix: &str, fold_sets: bool) -> Result<Vec<Group>> {
        let (mut groups, mut page_token) = (Vec::new(), String::new());
        loop {
            let request =
                proto::ListGroupsRequest { prefix: prefix.into(), page_size: MAX_PAGE, page_token, fold_sets };
            let page = self.ask(None, request, |mut stub, it| async move { stub.list_groups(it).await }).await?;
            groups.extend(page.groups);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(groups);
            }
        }
    }

    /// Whether `token` is the group's present term. The answer can be outdated when it arrives.
    pub async fn check_token(&self, group: &str, token: u64) -> Result<bool> {
        let request = proto::CheckTokenRequest { group: group.into(), token };
        Ok(self.ask(None, request, |mut stub, it| async move { stub.check_token(it).await }).await?.current)
    }

    /// Hands the lead to the candidate with this id or handle, or else to the next, and returns the new leader. The old
    /// leader may take as long as its work needs. The default timeout is 30 s.
    pub async fn transfer(&self, group: &str, to: Option<&str>, timeout: Option<Duration>) -> Result<Participant> {
        let (to, limit) = (to.unwrap_or_default().into(), timeout.unwrap_or(STEERING_TIMEOUT));
        let request = proto::TransferRequest { group: group.into(), to, timeout: encode(timeout)?, force: false };
        Ok(self
            .call(limit, request, |mut stub, it| async move { stub.transfer(it).await })
            .await?
            .leader
            .unwrap_or_default())
    }

    /// Removes the candidate with this id or handle, and returns when it has left. The default timeout is 30 s.
    pub async fn evict(&self, group: &str, candidate: &str, timeout: Option<Duration>) -> Result<()> {
        let (candidate, limit) = (candidate.into(), timeout.unwrap_or(STEERING_TIMEOUT));
        let request = proto::EvictRequest { group: group.into(), candidate, timeout: encode(timeout)? };
        self.call(limit, request, |mut stub, it| async move { stub.evict(it).await }).await.map(drop)
    }

    /// Makes any call of the generated stub on this client's own connections, and gives the broker `limit` to do it.
    /// The call is repeated on another broker only if the last one was unavailable.
    ///
    /// ```no_run
    /// # async fn example(client: tenure_client::Client) -> tenure_client::Result<()> {
    /// let request = tenure_client::proto::TransferRequest { group: "billing".into(), force: true, ..Default::default() };
    /// let limit = std::time::Duration::from_secs(30);
    /// client.call(limit, request, |mut stub, request| async move { stub.transfer(request).await }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn call<Q: Clone, A, F>(&self, limit: Duration, request: Q, send: impl Fn(Stub, Q) -> F) -> Result<A>
    where
        F: Future<Output = tonic::Result<Response<A>>>,
    {
        self.ask(Some(limit), request, send).await
    }

    async fn get_leader(&self, group: &str) -> Result<proto::GetLeaderResponse> {
        let request = proto::GetLeaderRequest { group: group.into() };
        self.ask(None, request, |mut stub, it| async move { stub.get_leader(it).await }).await
    }

    /// Tries each address once, starting with the one that answered last. A call with a `limit` may change something,
    /// so it goes on to the next address only if the last one did not serve it.
    pub(crate) async fn ask<Q: Clone, A, F>(
        &self,
        limit: Option<Duration>,
        request: Q,
        send: impl Fn(Stub, Q) -> F,
    ) -> Result<A>
    where
        F: Future<Output = tonic::Result<Response<A>>>,
    {
        if self.connection().health.borrow().outcome == Some(Error::Closed) {
            return Err(Error::Closed);
        }
        self.connection().discover().await?;
        let (patience, mut errors) = (limit.unwrap_or_default().saturating_add(LOOKUP_TIMEOUT), Vec::new());
        let (mut tried, mut has_refreshed) = (Vec::new(), false);
        loop {
            let Some(address) = self.next_address(&tried) else {
                if std::mem::replace(&mut has_refreshed, true) {
                    return Err(errors.into_iter().rev().max_by_key(Error::weight).unwrap_or(Error::Closed));
                }
                // The names may have other addresses by now.
                _ = timeout(LOOKUP_TIMEOUT, futures::StreamExt::count(self.connection().refresh())).await;
                continue;
            };
            let answer = timeout(patience, self.ask_one(&address, |stub| send(stub, request.clone()))).await;
            let is_unserved = |error: &Error| error.code() == Code::Unavailable || error.other_cluster().is_some();
            match answer {
                Ok(Ok(response)) => {
                    *self.0.preferred.lock().expect("no user code runs under this lock") = Some(address);
                    return Ok(response.into_inner());
                }
                Ok(Err(error)) if limit.is_none() || is_unserved(&error) => errors.push(error),
                Ok(Err(error)) => return Err(error),
                Err(_) => {
                    self.connection().disconnect(&address);
                    errors.push(Error::silent(&self.connection().brokers.label(&address)));
                    if limit.is_some() {
                        return Err(errors.remove(errors.len() - 1));
                    }
                }
            }
            has_refreshed |= errors.iter().any(|error| !is_unserved(error));
            tried.push(address);
        }
    }

    fn next_address(&self, tried: &[Address]) -> Option<Address> {
        let preferred = self.0.preferred.lock().expect("no user code runs under this lock").clone();
        self.connection().with(|session, _| {
            let untried = session.link().addresses().iter().filter(|address| !tried.contains(address));
            untried.min_by_key(|address| Some(*address) != preferred.as_ref()).cloned()
        })
    }

    /// Calls one address, and tries a second time in two cases: the connection was an old one, which may be broken or
    /// have old credentials; or the answer has made the client follow another cluster.
    async fn ask_one<A, F>(&self, address: &Address, send: impl Fn(Stub) -> F) -> Result<Response<A>>
    where
        F: Future<Output = tonic::Result<Response<A>>>,
    {
        let (connection, mut may_repeat) = (self.connection(), true);
        loop {
            let (shared, cluster_id) = (connection.shared(address).await, connection.cluster_id());
            let is_new = !matches!(shared, Ok((_, false)));
            let answer = match shared {
                Ok((stub, _)) => send(stub).await.map_err(|status| connection.explain(address, &status)),
                Err(error) => Err(error),
            };
            connection.with(|session, now| session.note_answer(now, address, answer.as_ref().err()));
            let Err(error) = &answer else { return answer };
            let is_suspect = matches!(error.code(), Code::Unavailable | Code::Unauthenticated);
            if is_suspect {
                connection.disconnect(address);
            }
            let has_moved = error.other_cluster().is_some() && connection.cluster_id() != cluster_id;
            if !(std::mem::take(&mut may_repeat) && (has_moved || (is_suspect && !is_new))) {
                return answer;
            }
        }
    }
}

fn encode(timeout: Option<Duration>) -> Result<Option<prost_types::Duration>> {
    timeout.map(TryInto::try_into).transpose().map_err(|_| Error::Invalid("the timeout is too long".into()))
}
