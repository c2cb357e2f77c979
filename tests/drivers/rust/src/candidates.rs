//! The user code of latches, selectors and spreads.

use std::{
    future, panic,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tenure_client::{Candidate, Event, Events, Latch, Reason, Result, Selector, Spread, Term};

use crate::{
    checkpoints,
    output::{self, print},
};

/// The words after a command's group: `NAME` or `NAME=VALUE`.
#[derive(Clone, Copy)]
pub struct Options<'a>(pub &'a [&'a str]);

impl<'a> Options<'a> {
    pub fn has(self, name: &str) -> bool {
        self.0.contains(&name)
    }

    fn value(self, prefix: &str) -> Option<&'a str> {
        self.0.iter().find_map(|option| option.strip_prefix(prefix))
    }

    pub fn millis(self, prefix: &str) -> Option<Duration> {
        self.value(prefix).map(millis)
    }

    pub fn candidate(self, group: &str) -> Candidate {
        let candidate = Candidate::new(group)
            .priority(self.value("priority=").map_or(0, |priority| priority.parse().expect("a priority")))
            .preempt(self.has("preempt"))
            .value(self.value("value=").unwrap_or_default());
        match self.value("slots=") {
            Some(count) => candidate.slots(count.parse().expect("a number of slots")),
            None => candidate,
        }
    }
}

pub fn millis(number: &str) -> Duration {
    Duration::from_millis(number.parse().expect("a number of milliseconds"))
}

pub fn listen(group: String, mut events: Events, options: Options) -> impl Future<Output = ()> + use<> {
    let (delay, throws) = (options.millis("callback=slow:"), options.has("callback=throw"));
    async move {
        while let Some(event) = events.recv().await {
            match output::check(&group, event) {
                Some(Event::Waiting) => print("waiting", &group, &[]),
                Some(Event::Elected { token }) => print("elected", &group, &[&token]),
                Some(Event::Lost { token, reason }) => print("lost", &group, &[&token, &reason]),
                None => {}
            }
            if let Some(delay) = delay {
                tokio::task::block_in_place(|| thread::sleep(delay));
            }
            if throws {
                // Events are a stream, so a handler's panic never passes through the client.
                drop(panic::catch_unwind(|| panic!("the listener was told to throw")));
            }
        }
    }
}

/// What the driver does with a held term.
#[derive(Clone)]
pub struct Task {
    hold: Option<Duration>,
    linger: Option<Duration>,
    fails: bool,
    restores: bool,
    last_value: Option<String>,
    term: Arc<Mutex<Option<Term>>>,
}

impl Task {
    pub fn new(options: Options) -> Self {
        let (hold, linger) = (options.millis("hold="), options.millis("linger="));
        let (restores, last_value) = (options.has("restore"), options.value("finally=").map(String::from));
        Self { hold, linger, fails: options.has("fail"), restores, last_value, term: Arc::default() }
    }

    pub async fn run(self, term: Term) -> std::result::Result<(), &'static str> {
        self.work(term, "elected", "lost").await;
        if self.fails { Err("the task was told to fail") } else { Ok(()) }
    }

    /// Prints the event `began`, works, and prints the event `ended`.
    pub async fn work(&self, term: Term, began: &str, ended: &str) {
        let (group, token) = (term.group(), term.token());
        term.slot().into_iter().for_each(|slot| print("slot", group, &[&slot]));
        *self.term.lock().unwrap() = Some(term.clone());
        print(began, group, &[&token]);
        if self.restores {
            checkpoints::restore(&term).await;
        }
        let held = async {
            match self.hold {
                Some(hold) => tokio::time::sleep(hold).await,
                None => future::pending().await,
            }
        };
        tokio::select! {
            reason = term.stopped() => print("stopping", group, &[&token, &reason]),
            () = held => {}
        }
        if let Some(linger) = self.linger {
            tokio::time::sleep(linger).await;
        }
        if let Some(value) = &self.last_value {
            checkpoints::save(&term, value).await;
        }
        print(ended, group, &[&token, &term.stop_reason().unwrap_or(Reason::Resigned)]);
    }
}

pub enum Entry {
    Latch(Latch),
    Selector(Selector, Task),
    Spread(Spread),
}

impl Entry {
    pub fn latch(&self) -> &Latch {
        let Self::Latch(latch) = self else { panic!("this command needs a latch") };
        latch
    }

    /// The latest term of a selector, even if it is over.
    pub fn term(&self) -> Term {
        let Self::Selector(_, task) = self else { panic!("this command needs a selector") };
        task.term.lock().unwrap().clone().expect("the selector has been elected")
    }

    /// The token, if the answer to "do I lead?" is yes.
    pub fn token(&self) -> Option<u64> {
        match self {
            Self::Selector(_, task) => {
                task.term.lock().unwrap().as_ref().filter(|term| term.is_valid()).map(Term::token)
            }
            _ => self.latch().token(),
        }
    }

    /// A latch reports its failure through its listener instead.
    pub async fn finished(&self) -> Result<()> {
        match self {
            Self::Latch(_) => Ok(()),
            Self::Selector(selector, _) => selector.finished().await,
            Self::Spread(spread) => spread.finished().await,
        }
    }

    /// Takes effect at once; the future waits for the outcome.
    pub fn close(&self) -> BoxFuture<'_, ()> {
        match self {
            Self::Latch(latch) => latch.close().boxed(),
            Self::Selector(selector, _) => selector.close().boxed(),
            Self::Spread(spread) => spread.close().boxed(),
        }
    }
}
