//! Carries the `Session` and `Watch` streams, each on a connection of its own.

use std::{
    collections::HashMap,
    fs,
    sync::Arc,
    task::{Poll, Waker},
};

use futures::{Stream, StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;
use tonic::Streaming;

use super::{BACKGROUND, Connection, State, log};
use crate::{Error, Result, brokers::Place, clock::Time, link::Address, proto};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Call {
    Session,
    Watch,
}

struct Open {
    _task: AbortOnDropHandle<()>,
    /// Wakes the transport when it is waiting for a request.
    sender: Option<Waker>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.sender.take().into_iter().for_each(Waker::wake);
    }
}

#[derive(Default)]
pub(super) struct Streams(HashMap<(Call, u32), Open>);

impl Streams {
    pub fn open(&mut self, connection: &Arc<Connection>, call: Call, attempt: u32, address: Address) {
        let task = BACKGROUND.spawn(Carrier { connection: connection.clone(), call, attempt, address }.run());
        self.0.insert((call, attempt), Open { _task: AbortOnDropHandle::new(task), sender: None });
    }

    pub fn abandon(&mut self, call: Call, attempt: u32) {
        self.0.remove(&(call, attempt));
    }

    pub fn take_sender(&mut self, call: Call, attempt: Option<u32>) -> Option<Waker> {
        self.0.get_mut(&(call, attempt?))?.sender.take()
    }
}

struct Carrier {
    connection: Arc<Connection>,
    call: Call,
    attempt: u32,
    address: Address,
}

impl Carrier {
    async fn run(self) {
        let ended = || Error::unreachable(&self.connection.brokers.label(&self.address), "it ended the stream");
        let cause = self.converse().await.err().unwrap_or_else(ended);
        self.connection.with_state(|state, now| match self.call {
            Call::Session => state.session.handle_end(now, self.attempt, cause),
            Call::Watch => {
                state.session.note_answer(now, &self.address, Some(&cause));
                state.watch.handle_end(now, self.attempt, cause);
            }
        });
    }

    async fn converse(&self) -> Result<()> {
        let (mut stub, attempt) = (self.connection.connect(&self.address).await?, self.attempt);
        match self.call {
            Call::Session => {
                let requests = self.requests(move |state, now| {
                    (state.session.link().current() == Some(attempt)).then(|| state.session.poll_request(now))?
                });
                let responses = stub.session(stream::iter([self.opening()]).chain(requests)).await;
                self.read(responses, |state, now, response| {
                    if let Some(opened) = response.opened.as_ref().filter(|opened| !opened.tie_warning.is_empty()) {
                        self.connection.tie_warning.call_once(|| log(opened.tie_warning.clone()));
                    }
                    state.session.handle_response(now, attempt, response);
                })
                .await
            }
            Call::Watch => {
                let requests = self.requests(move |state, _| {
                    (state.watch.link.current() == Some(attempt)).then(|| state.watch.poll_request())?
                });
                self.read(stub.watch(requests).await, |state, now, response| {
                    if response.limits.is_some() {
                        state.session.note_answer(now, &self.address, None);
                    }
                    state.watch.handle_response(now, attempt, response);
                })
                .await
            }
        }
    }

    fn opening(&self) -> proto::SessionRequest {
        let mut request = self.connection.with(|session, now| session.open(now, self.attempt));
        let is_local = matches!(self.connection.brokers.place(self.address.entry), Place::Socket(_));
        if let Some(open) = request.open.as_mut().filter(|_| is_local && self.connection.tie_to_process) {
            open.process = Some(this_process());
        }
        request
    }

    /// The transport pulls each request when it has room, so none waits in a queue while its stamp grows old.
    fn requests<T, F: Fn(&mut State, Time) -> Option<T>>(&self, next: F) -> impl Stream<Item = T> + use<T, F> {
        let (connection, stream) = (self.connection.clone(), (self.call, self.attempt));
        stream::poll_fn(move |cx| {
            connection.with_state(|state, now| match (next(state, now), state.streams.0.get_mut(&stream)) {
                (None, Some(open)) => {
                    open.sender = Some(cx.waker().clone());
                    Poll::Pending
                }
                (request, _) => Poll::Ready(request),
            })
        })
    }

    async fn read<T: prost::Message>(
        &self,
        responses: tonic::Result<tonic::Response<Streaming<T>>>,
        apply: impl Fn(&mut State, Time, T),
    ) -> Result<()> {
        let explain = |status| self.connection.explain(&self.address, &status);
        let mut responses = responses.map_err(explain)?.into_inner();
        while let Some(response) = responses.message().await.map_err(explain)? {
            let is_large = response.encoded_len() > 1000;
            self.connection.with_state(|state, now| apply(state, now, response));
            // Timers, the other stream and other clients get a turn.
            if is_large {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

/// Without Linux's `/proc` it has only the pid, and the broker answers with a warning.
fn this_process() -> proto::Process {
    proto::Process {
        pid: std::process::id(),
        pid_namespace: fs::read_link("/proc/self/ns/pid").unwrap_or_default().to_string_lossy().into(),
        boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim_end().to_owned(),
    }
}
