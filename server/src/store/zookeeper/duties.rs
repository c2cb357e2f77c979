//! Sends heartbeats, reads records and clears brokers, on the first owner's connection and beside its writes.
//!
//! The three kinds never wait for each other. An operation stays in its queue until it is answered, so the next
//! connection repeats it.

use std::{convert::Infallible, future::pending};

use tenure_core::{Time, owner::Event, store};
use tokio::sync::watch;
use zookeeper_client::{Client, Error};

use super::{
    clearing::{Clear, Clearing},
    context::Context,
    registry::Registration,
    ring::Ring,
};

pub struct Queue<T>(watch::Sender<Vec<T>>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<T: Clone> Queue<T> {
    pub fn push(&self, op: T) {
        self.0.send_modify(|ops| ops.push(op));
    }

    /// Waits for at least one operation, and leaves them all in the queue.
    async fn waiting(&self) -> Vec<T> {
        self.0.subscribe().wait_for(|ops| !ops.is_empty()).await.expect("this is the sender").clone()
    }

    /// Answers the oldest operations.
    fn answer(&self, context: &Context, events: Vec<Event>) {
        self.0.send_modify(|ops| drop(ops.drain(..events.len())));
        context.reporter.report(events.into_iter().map(store::Event::Owner).collect());
    }
}

#[derive(Default)]
pub struct Duties {
    pub beats: Queue<Time>,
    /// Whether each is for all records.
    pub reads: Queue<bool>,
    pub clears: Queue<Clear>,
}

impl Duties {
    /// Works for as long as the connection lasts.
    pub async fn run(&self, context: &Context, client: &Client, own: &Registration) -> Result<Infallible, Error> {
        let beating = async {
            loop {
                let sent = self.beats.waiting().await[0];
                match own.beat(context, client).await {
                    Ok(stamp) => self.beats.answer(context, vec![Event::Beaten { sent, stamp }]),
                    Err(error) if own.take_error(&error) => pending().await,
                    Err(error) => return Err(error),
                }
            }
        };
        let reading = async {
            let mut ring = Ring::new(client, own);
            loop {
                let all = self.reads.waiting().await[0];
                self.reads.answer(context, vec![Event::Read(ring.read(all).await?)]);
            }
        };
        let clearing = async {
            loop {
                let clears = self.clears.waiting().await;
                let clearances = Clearing { client, layout: &context.layout, dir: &own.dir }.run(&clears).await?;
                let answers = clears.iter().zip(clearances).map(|(clear, it)| Event::Cleared(clear.name, it));
                self.clears.answer(context, answers.collect());
            }
        };
        tokio::select! {
            biased;
            ended = beating => ended,
            ended = reading => ended,
            ended = clearing => ended,
        }
    }
}
