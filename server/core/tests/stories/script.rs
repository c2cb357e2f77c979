//! The words of the stories. Unless a story says otherwise, a stream carries one candidacy, in the group `g`.

use std::time::Duration;

use tenure_core::{
    api::{Answer, Command, Input, Interest, Join, News, Notice, Part, Query, Reply, Standing, View},
    names::{GroupName, Handle, Node},
    store::{Event, Path, Reading, Shelf},
};

use crate::stage::{LEASE, Stage, Stream};

pub const MOMENT: Duration = Duration::from_millis(1);

pub fn group(name: &str) -> GroupName {
    GroupName::new(name).unwrap()
}

/// Its id is its secret too.
pub fn candidate_in(name: &str, id: &str) -> Join {
    let (group, value) = (group(name), String::new());
    let handle = Handle::new(&group, id.as_bytes());
    Join { group, id: id.into(), handle, priority: 0, preempt: false, value, part: Part::Plain }
}

pub fn candidate(id: &str) -> Join {
    candidate_in("g", id)
}

pub fn transfer(to: &str) -> Query {
    Query::Transfer { group: group("g"), to: Some(to.into()), force: false, timeout: LEASE / 2 }
}

pub fn force(to: &str) -> Query {
    Query::Transfer { group: group("g"), to: Some(to.into()), force: true, timeout: LEASE / 2 }
}

pub fn evict(id: &str) -> Query {
    Query::Evict { group: group("g"), candidate: id.into(), timeout: LEASE / 2 }
}

fn words(view: &View) -> String {
    match view {
        View::Led(leader) => format!("led by {} {}", leader.id, leader.value).trim_end().into(),
        other => format!("{other:?}"),
    }
}

impl Stage {
    pub fn send(&mut self, stream: Stream, command: Command) {
        self.input(stream.broker, Input::Command(stream.session, command));
    }

    pub fn join(&mut self, broker: usize, join: Join) -> Stream {
        let stream = self.open(broker, 1);
        self.send(stream, Command::Join { number: 1, join: Ok(join), standing: None });
        stream
    }

    pub fn resume(&mut self, broker: usize, attempt: u32, id: &str, standing: Standing) -> Stream {
        let stream = self.open(broker, attempt);
        self.send(stream, Command::Join { number: 1, join: Ok(candidate(id)), standing: Some(standing) });
        stream
    }

    pub fn leave(&mut self, stream: Stream) {
        self.send(stream, Command::Leave { number: 1 });
    }

    pub fn renew(&mut self, stream: Stream) {
        self.send(stream, Command::Renew { stamp: 0 });
    }

    pub fn ask(&mut self, broker: usize, query: Query) {
        let id = self.next_id();
        self.input(broker, Input::Query(id, query));
    }

    pub fn observe(&mut self, broker: usize) {
        self.subscribe(broker, Interest::Group(group("g")));
    }

    pub fn subscribe(&mut self, broker: usize, interest: Interest) {
        self.ask(broker, Query::Observe(interest));
        // These came before the answer that began the subscription.
        self.notices.retain(|notice| !matches!(notice, Notice::View(..)));
    }

    /// What a stream was told since the last call.
    pub fn heard(&mut self, stream: Stream) -> String {
        self.take(|notice| match notice {
            Notice::Session(session, reply) if *session == stream.session => Some(match reply {
                Reply::Opened { .. } => return None,
                Reply::News { news: News::Waiting, .. } => "waiting".into(),
                Reply::News { news: News::Offer { shard }, .. } => format!("offer {shard}"),
                Reply::News { news: News::Elected { token }, .. } => format!("elected {token}"),
                Reply::News { news: News::Stop { reason, .. }, .. } => format!("stop {}", reason.name()),
                Reply::News { news: News::Lost(reason), .. } => format!("lost {}", reason.name()),
                Reply::News { news: News::Refused(refusal), .. } => format!("refused {:?}", refusal.code),
                Reply::News { news: News::RefusedForNow(refusal), .. } | Reply::Deferred { refusal, .. } => {
                    format!("refused for now {:?}", refusal.code)
                }
                Reply::Renewed { valid_for, .. } => format!("renewed {valid_for:?}"),
                Reply::Closed(Ok(())) => "closed".into(),
                Reply::Closed(Err(refusal)) => format!("closed {:?}", refusal.code),
            }),
            _ => None,
        })
    }

    /// What operators and observers were told since the last call.
    pub fn answers(&mut self) -> String {
        self.take(|notice| match notice {
            Notice::Answer(_, Ok(Answer::Observing(_, views))) => {
                Some(views.iter().map(|(_, view)| words(view)).collect::<Vec<_>>().join(" and "))
            }
            Notice::View(_, view) => Some(words(view)),
            Notice::Answer(_, Ok(Answer::Transferred(Some(leader)))) => Some(format!("transferred to {}", leader.id)),
            Notice::Answer(_, Ok(answer)) => Some(format!("{answer:?}")),
            Notice::Answer(_, Err(refusal)) => Some(format!("{:?}", refusal.code)),
            _ => None,
        })
    }

    fn take(&mut self, word: impl Fn(&Notice) -> Option<String>) -> String {
        let mut words = Vec::new();
        self.notices.retain(|notice| word(notice).map(|word| words.push(word)).is_none());
        words.join(", ")
    }

    /// The nodes of `g`, in order.
    pub fn nodes(&self) -> Vec<Path> {
        let Event::Listing { dir, mut names } = self.tree.listing(&Shelf::Queue.of(&group("g"))) else { panic!() };
        names.sort_by_key(|name| Node::parse_own(name).unwrap().sequence);
        names.into_iter().map(|name| dir.clone().child(name)).collect()
    }

    /// The ids in the store's queue of `g`.
    pub fn queue(&self) -> String {
        let id = |path| match self.tree.read(path) {
            Reading::Found { data, .. } => data,
            other => panic!("a listed node is {other:?}"),
        };
        self.nodes().iter().map(id).collect::<Vec<_>>().join(" ")
    }
}

/// Two brokers. `a` leads on broker 0 with token 1, and `b` waits on the given broker for token 2.
pub fn a_leads_and_b_waits_on(broker: usize) -> (Stage, Stream, Stream) {
    let mut stage = Stage::new(2);
    let (a, b) = (stage.join(0, candidate("a")), stage.join(broker, candidate("b")));
    assert_eq!([stage.heard(a), stage.heard(b)], ["elected 1", "waiting"]);
    (stage, a, b)
}
