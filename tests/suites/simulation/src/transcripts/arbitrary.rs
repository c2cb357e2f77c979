//! Scripts of users and brokers that do anything: refusals, foreign clusters, false stamps, and names that change.

use std::{iter, time::Duration};

use tenure_client::{
    clock::Time,
    proto::{self, Reason, State, event::Kind},
    session::{Address, Config, Mode, Notice, Salt},
    watch::Watch,
};

use super::{
    Scribe,
    player::parse_error,
    scribe::{address, encode, heading},
};
use crate::{
    agenda::{MILLI, SECOND},
    dice::Dice,
};

const STEPS: usize = 150;
const ERRORS: [&str; 8] = ["14", "14", "absent", "absent", "16", "8", "cluster:x", "cluster:y"];

/// What both kinds of script have in common.
struct Stage {
    dice: Dice,
    now: Time,
    config: Config,
    /// Most failures of one script are alike, or all addresses would never agree.
    usual_error: &'static str,
    /// How often in ten a trial is accepted.
    health: usize,
    has_sets: bool,
}

impl Stage {
    fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let lease = Duration::from_millis(dice.pick(&[250, 1000, 5000, 12_000]));
        let config = Config {
            entries: dice.pick(&[1, 1, 2]),
            cluster_id: dice.one_in(3).then(|| "c".into()),
            id: format!("id{seed}"),
            lease,
            stop_margin: lease / dice.pick(&[2, 5, 100]),
            salt: Salt([dice.below(256) as u8; 16]),
        };
        let (usual_error, health) = (dice.pick(&ERRORS), dice.pick(&[1, 5, 9]));
        Self { now: Time::from_secs(100), config, usual_error, health, has_sets: seed % 2 == 1, dice }
    }

    fn addresses(&mut self) -> Vec<Address> {
        let hosts = ["10.0.0.1:7470", "10.0.0.2:7470", "[::1]:7470"];
        let all = (0..self.config.entries).flat_map(|entry| hosts.map(|text| Address { entry, text: text.into() }));
        all.enumerate().filter(|(index, _)| *index == 0 || self.dice.one_in(2)).map(|(_, address)| address).collect()
    }

    fn error(&mut self) -> &'static str {
        if self.dice.one_in(4) { self.dice.pick(&ERRORS) } else { self.usual_error }
    }

    /// As a rule the timer fires on time. Now and then the process is held up.
    fn pass_time(&mut self, timeout: Option<Time>) {
        let late = if self.dice.one_in(8) { self.dice.span(MILLI, 6 * SECOND) } else { 0 };
        self.now = timeout.map_or(self.now, |timeout| timeout.max(self.now)) + Duration::from_nanos(late);
    }

    fn limits(&mut self, period: Duration) -> Option<proto::Limits> {
        let (batch, [renew_every, patience]) =
            (self.dice.pick(&[1, 2, 500]), [period, period * 3 / 2].map(|it| it.try_into().ok()));
        Some(proto::Limits { renew_every, patience, batch, window: 2 * batch, name_bytes: 8, value_bytes: 4 })
    }

    fn name(&mut self) -> String {
        self.dice.pick(&["a", "b", "c", "set", "set/0", "ééééé"]).into()
    }

    fn reason(&mut self) -> i32 {
        use Reason::*;
        self.dice.pick(&[Expired, Removed, Transferred, Evicted, Preempted, Rebalanced, Refused, Refused]).into()
    }

    fn event(&mut self, candidacy: u64, token: u64) -> proto::Event {
        let pause = Duration::from_millis(self.dice.pick(&[0, 100, 2000])).try_into().ok();
        let kind = match self.dice.below(if self.has_sets { 9 } else { 6 }) {
            6.. => Kind::Offer(proto::Offer { shard: self.dice.pick(&[0, 1, 99_999]) }),
            0 => Kind::Waiting(proto::Waiting {}),
            1 => Kind::Stop(proto::Stop { reason: self.reason(), grace: pause }),
            2 => Kind::Lost(proto::Lost {
                reason: self.reason(),
                code: self.dice.pick(&[7, 8]),
                retry_after: pause.filter(|_| self.dice.one_in(2)),
                ..proto::Lost::default()
            }),
            _ => Kind::Elected(proto::Elected { token }),
        };
        proto::Event { candidacy, kind: Some(kind) }
    }

    fn renewed(&mut self, stamp: u64) -> proto::Renewed {
        let stamp = if self.dice.one_in(12) { stamp + self.config.lease.as_nanos() as u64 } else { stamp };
        let valid_for = self.config.lease * self.dice.pick(&[0, 1, 2, 2, 2, 2, 2, 2, 9]) / 2;
        proto::Renewed { stamp, valid_for: valid_for.try_into().ok() }
    }
}

pub fn session(seed: u64) -> Vec<String> {
    let mut stage = Stage::new(seed);
    let mut session = Scribe::new(stage.config.clone(), true);
    let (mut attempt, mut key, mut number, mut stamp) = (0, 1, 1, None);
    session.set_addresses(stage.now, stage.addresses());
    for _ in 0..STEPS {
        stage.now += Duration::from_nanos(stage.dice.span(1000, 5 * MILLI));
        let (now, seat) = (stage.now, stage.dice.between(key.max(3) - 2, key.max(3)));
        let stream = if stage.dice.one_in(4) {
            stage.dice.below(attempt as usize + 1) as u32
        } else {
            session.link().current().unwrap_or(attempt)
        };
        // Each candidacy's token is its number above 2^53, where a double would lose it.
        let (candidacy, base) = (stage.dice.between(number.max(3) - 2, number.max(3)), (1 << 53) + 1);
        match stage.dice.below(100) {
            0..8 => {
                let membership = (stage.has_sets && !stage.dice.one_in(4))
                    .then(|| proto::Membership { count: 2, slots: stage.dice.one_in(2) });
                let join = proto::Join { group: stage.name(), id: "me".into(), membership, ..proto::Join::default() };
                key = session.enter(now, join, stage.dice.pick(&[Mode::Latch, Mode::Term]));
            }
            8..10 => session.publish(now, seat, stage.dice.pick(&["", "v", "ééé"]).into()),
            10..12 => session.resign(now, seat),
            12..17 => _ = session.hold(now, seat),
            17 if stage.has_sets => {
                session.fail(now, seat);
                session.resign(now, seat);
                session.release(now, seat, base + candidacy);
            }
            17..21 => session.release(now, seat, base + candidacy),
            21..24 => session.listeners_returned(now, seat, base + candidacy),
            24 if stage.dice.one_in(2) => session.close(now),
            25 => session.set_addresses(now, stage.addresses()),
            26..28 => session.start(now),
            28 => session.learn_cluster(now, "c"),
            29 => {
                let (from, cause) =
                    (stage.addresses().remove(0), stage.dice.one_in(2).then(|| parse_error(stage.error())));
                session.note_answer(now, &from, cause.as_ref());
            }
            30..50 => {
                stage.pass_time(session.poll_timeout());
                session.handle_timeout(stage.now);
            }
            _ if session.link().current() == Some(stream) && !stage.dice.one_in(12) => {
                let events = (0..stage.dice.below(3)).map(|_| stage.event(candidacy, base + candidacy)).collect();
                let renewed = stamp.take().map(|stamp| stage.renewed(stamp));
                session.handle_response(now, stream, proto::SessionResponse { opened: None, events, renewed });
            }
            _ if session.link().address_of(stream).is_none() && !stage.dice.one_in(8) => {}
            _ if session.link().current() != Some(stream) && stage.dice.below(10) < stage.health => {
                let cluster_id = if stage.dice.one_in(10) { "x" } else { session.cluster_id().unwrap_or("c") }.into();
                let opened =
                    proto::Opened { cluster_id, limits: stage.limits(stage.config.lease / 4), ..Default::default() };
                session.handle_response(
                    now,
                    stream,
                    proto::SessionResponse { opened: Some(opened), ..Default::default() },
                );
            }
            _ => session.handle_end(now, stream, parse_error(stage.error())),
        }
        while let Some((_, notice)) = session.poll_notice() {
            if let Notice::Offered { key: offered, .. } = notice {
                key = offered;
            }
        }
        while session.link().address_of(attempt + 1).is_some() {
            attempt += 1;
            session.open(stage.now, attempt);
        }
        // A transport with no room takes nothing.
        while session.has_request() && !stage.dice.one_in(6) {
            let request = session.poll_request(stage.now).unwrap_or_default();
            number = request.join.last().map_or(number, |join| join.candidacy);
            stamp = request.renew.map(|renew| renew.stamp).or(stamp);
        }
    }
    session.into_script()
}

pub fn watch(seed: u64) -> Vec<String> {
    let mut stage = Stage::new(seed);
    let (mut watch, mut script) = (Watch::new(&stage.config), vec![heading("watch", &stage.config)]);
    let (mut attempt, mut key) = (0, 1);
    for step in 0..STEPS {
        stage.now += Duration::from_nanos(stage.dice.span(1000, 5 * MILLI));
        attempt += u32::from(watch.link.address_of(attempt + 1).is_some());
        let (now, subscription) = (stage.now, stage.dice.between(key.max(3) - 2, key.max(3)));
        let stream =
            if stage.dice.one_in(6) { attempt.saturating_sub(1) } else { watch.link.current().unwrap_or(attempt) };
        let input = match if step == 1 { 0 } else { stage.dice.below(100) } {
            0 => {
                let addresses = stage.addresses();
                watch.link.set_addresses(addresses.clone());
                iter::once("addresses".into()).chain(addresses.iter().map(address)).collect::<Vec<_>>().join(" ")
            }
            1..9 => {
                let (name, is_prefix) = (stage.name(), stage.dice.one_in(2));
                key = watch.subscribe(now, name.clone(), is_prefix);
                format!("subscribe {} {name}", if is_prefix { "prefix" } else { "group" })
            }
            9..13 => {
                watch.unsubscribe(subscription);
                format!("unsubscribe {subscription}")
            }
            13..33 => {
                stage.pass_time(watch.poll_timeout());
                watch.handle_timeout(stage.now);
                "timeout".into()
            }
            _ if watch.has_request() => {
                watch.poll_request();
                "poll".into()
            }
            _ if stage.dice.below(10) < stage.health.max(if watch.link.current().is_some() { 9 } else { 0 }) => {
                let response = match watch.link.current() == Some(stream) {
                    true => proto::WatchResponse {
                        limits: None,
                        changes: (0..stage.dice.below(4)).map(|_| change(&mut stage, subscription)).collect(),
                    },
                    false => proto::WatchResponse { limits: stage.limits(Duration::from_secs(2)), changes: Vec::new() },
                };
                watch.handle_response(now, stream, response.clone());
                format!("response {stream} {}", encode(&response))
            }
            _ => {
                let cause = stage.error();
                watch.handle_end(now, stream, parse_error(cause));
                format!("end {stream} {cause}")
            }
        };
        script.push(format!("> {} {input}", stage.now.as_nanos()));
    }
    script
}

fn change(stage: &mut Stage, subscription: u64) -> proto::Change {
    let state = stage.dice.pick(&[State::Led, State::Led, State::Vacant, State::Unknown]);
    let leader =
        (state == State::Led).then(|| proto::Participant { token: stage.dice.between(1, 2), ..Default::default() });
    match stage.dice.below(30) {
        0 => proto::Change { subscription, code: 7, ..Default::default() },
        1..6 => proto::Change { subscription, complete: true, ..Default::default() },
        6 => proto::Change { subscription, state: State::Unknown.into(), ..Default::default() },
        _ => proto::Change {
            subscription,
            group: stage.dice.pick(&["a", "b"]).into(),
            state: state.into(),
            leader,
            ..Default::default()
        },
    }
}
