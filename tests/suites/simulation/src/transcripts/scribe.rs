//! A session that writes its inputs down.

use std::{fmt::Arguments, ops::Deref};

use prost::Message;
use tenure_client::{
    Error,
    clock::Time,
    proto::{Join, SessionRequest, SessionResponse},
    session::{Address, Config, Key, Mode, Notice, Order, Session},
};

pub struct Scribe {
    session: Session,
    script: Option<Vec<String>>,
}

/// The first line of a transcript of this `kind`.
pub fn heading(kind: &str, Config { entries, cluster_id, id, lease, stop_margin, salt }: &Config) -> String {
    let (lease, margin, salt) = (lease.as_nanos(), stop_margin.as_nanos(), hex::encode(salt.0));
    format!("{kind} {entries} {id} {lease} {margin} {salt} {}", cluster_id.as_deref().unwrap_or("-"))
}

pub fn encode(message: &impl Message) -> String {
    Some(hex::encode(message.encode_to_vec())).filter(|text| !text.is_empty()).unwrap_or("-".into())
}

pub fn address(address: &Address) -> String {
    format!("{}={}", address.entry, address.text)
}

pub fn error(error: &Error) -> String {
    match error {
        Error::Closed => "closed".into(),
        Error::NoBroker { .. } => "absent".into(),
        Error::ClusterMismatch { found, .. } => format!("cluster:{found}"),
        _ => (error.code() as i32).to_string(),
    }
}

impl Deref for Scribe {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Scribe {
    pub fn new(config: Config, is_writing: bool) -> Self {
        Self { script: is_writing.then(|| vec![heading("session", &config)]), session: Session::new(config) }
    }

    pub fn into_script(self) -> Vec<String> {
        self.script.unwrap_or_default()
    }

    fn write(&mut self, now: Time, input: Arguments) -> &mut Session {
        self.write_with(now, |_| input.to_string())
    }

    fn write_with(&mut self, now: Time, input: impl FnOnce(&Session) -> String) -> &mut Session {
        if let Some(script) = &mut self.script {
            script.push(format!("> {} {}", now.as_nanos(), input(&self.session)));
        }
        &mut self.session
    }

    pub fn poll_order(&mut self) -> Option<Order> {
        self.session.poll_order()
    }

    pub fn poll_notice(&mut self) -> Option<(Key, Notice)> {
        self.session.poll_notice()
    }

    pub fn set_addresses(&mut self, now: Time, addresses: Vec<Address>) {
        let input = |_: &_| format!("addresses {}", addresses.iter().map(address).collect::<Vec<_>>().join(" "));
        self.write_with(now, input).set_addresses(addresses);
    }

    pub fn start(&mut self, now: Time) {
        self.write(now, format_args!("start")).start(now);
    }

    pub fn enter(&mut self, now: Time, join: Join, mode: Mode) -> Key {
        let word = if mode == Mode::Latch { "latch" } else { "term" };
        self.write_with(now, |_| format!("enter {word} {}", encode(&join))).enter(now, join, mode)
    }

    /// A term that is over takes no value, and its successor gets that from its own join.
    pub fn publish(&mut self, now: Time, key: Key, value: String) {
        let shown = if value.is_empty() { "-" } else { &value };
        _ = self.write(now, format_args!("publish {key} {shown}")).publish(now, key, value.clone());
    }

    pub fn resign(&mut self, now: Time, key: Key) {
        self.write(now, format_args!("resign {key}")).resign(now, key);
    }

    pub fn fail(&mut self, now: Time, key: Key) {
        self.write(now, format_args!("fail {key}")).fail(key);
    }

    pub fn hold(&mut self, now: Time, key: Key) -> Option<u64> {
        self.write(now, format_args!("hold {key}")).hold(now, key)
    }

    pub fn release(&mut self, now: Time, key: Key, token: u64) {
        self.write(now, format_args!("release {key} {token}")).release(now, key, token);
    }

    pub fn listeners_returned(&mut self, now: Time, key: Key, token: u64) {
        self.write(now, format_args!("listened {key} {token}")).listeners_returned(now, key, token);
    }

    pub fn close(&mut self, now: Time) {
        self.write(now, format_args!("close")).close(now);
    }

    pub fn learn_cluster(&mut self, now: Time, id: &str) {
        self.write(now, format_args!("learn {id}")).learn_cluster(id);
    }

    pub fn handle_timeout(&mut self, now: Time) {
        self.write(now, format_args!("timeout")).handle_timeout(now);
    }

    pub fn handle_response(&mut self, now: Time, attempt: u32, response: SessionResponse) {
        self.write_with(now, |_| format!("response {attempt} {}", encode(&response)))
            .handle_response(now, attempt, response);
    }

    pub fn handle_end(&mut self, now: Time, attempt: u32, cause: Error) {
        self.write_with(now, |_| format!("end {attempt} {}", error(&cause))).handle_end(now, attempt, cause);
    }

    pub fn note_answer(&mut self, now: Time, from: &Address, cause: Option<&Error>) {
        let input = |_: &_| format!("note {} {}", address(from), cause.map_or("-".into(), error));
        self.write_with(now, input).note_answer(now, from, cause);
    }

    pub fn open(&mut self, now: Time, attempt: u32) -> SessionRequest {
        self.write(now, format_args!("open {attempt}")).open(now, attempt)
    }

    pub fn poll_request(&mut self, now: Time) -> Option<SessionRequest> {
        self.write(now, format_args!("poll")).poll_request(now)
    }
}
