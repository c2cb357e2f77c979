//! Adds times and reasons to the JSON lines of `tenure observe`.
//!
//! Only a leader's own broker knows why its term ended, and the others learn that from history a moment later. Each
//! line therefore waits briefly for its reason, and the lines keep their order.

use std::{collections::HashMap, time::Duration};

use futures::{FutureExt, StreamExt, channel::mpsc, future::LocalBoxFuture};
use serde_json::Value;
use tenure_client::{Client, Observation, Participant, proto::RecordedTerm};
use tokio::time::{Instant, sleep, timeout_at};

use super::{console::Console, history, lines, output::Line, times};

const LOOKUPS_AT_ONCE: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Takes the lines to print, in order.
pub struct Narrator {
    client: Client,
    /// How long a line waits for its reason. There is none for plain text.
    patience: Option<Duration>,
    /// The last leader shown of each group that has not been shown vacant since.
    leaders: HashMap<String, Participant>,
    lines: mpsc::UnboundedSender<LocalBoxFuture<'static, Line>>,
}

impl Narrator {
    /// The future prints the lines, and ends when the narrator is dropped.
    pub fn new(client: &Client, console: &Console, patience: Option<Duration>) -> (Self, impl Future<Output = ()>) {
        let (lines, unprinted) = mpsc::unbounded();
        let printing = unprinted.buffered(LOOKUPS_AT_ONCE).for_each(async |line| console.event(line));
        (Self { client: client.clone(), patience, leaders: HashMap::new(), lines }, printing)
    }

    pub fn say(&self, mut line: Line) {
        line.json["time"] = times::utc(times::now()).into();
        _ = self.lines.unbounded_send(std::future::ready(line).boxed_local());
    }

    pub fn state(&mut self, group: &str, observation: &Observation) {
        let mut line = lines::state(group, observation);
        let Some(patience) = self.patience else { return self.say(line) };
        let is_new = |old: &Participant, new: &Participant| (old.token, &old.id) != (new.token, &new.id);
        let predecessor = match observation {
            Observation::Led(new) => self.leaders.insert(group.into(), new.clone()).filter(|old| is_new(old, new)),
            Observation::Vacant => self.leaders.remove(group),
            Observation::Unknown => None,
        };
        (line.json["reason"], line.json["previous"]) = (Value::Null, Value::Null);
        let Some(predecessor) = predecessor.filter(|_| !patience.is_zero()) else { return self.say(line) };
        line.json["time"] = times::utc(times::now()).into();
        let (client, group, deadline) = (self.client.clone(), group.to_owned(), Instant::now() + patience);
        let explained = async move {
            // Lines that have used up their time in the queue cost the broker nothing.
            if Instant::now() < deadline
                && let Ok(Some(term)) = timeout_at(deadline, ending_of(&client, &group, &predecessor)).await
            {
                (line.json["reason"], line.json["previous"]) = (term.reason.as_str().into(), history::term_json(&term));
            }
            line
        };
        _ = self.lines.unbounded_send(explained.boxed_local());
    }
}

/// Asks until history has the end of the leader's term. A broker that keeps no history is not asked again.
async fn ending_of(client: &Client, group: &str, leader: &Participant) -> Option<RecordedTerm> {
    let mut pause = FIRST_PAUSE;
    loop {
        let terms = history::terms(client, group).await.ok()?.terms;
        let term = terms.into_iter().rfind(|term| (term.token, &term.id) == (leader.token, &leader.id));
        let is_explained =
            |term: &RecordedTerm| !term.reason.is_empty() && (leader.foreign || term.reason != "unknown");
        if let Some(term) = term.filter(is_explained) {
            return Some(term);
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}
