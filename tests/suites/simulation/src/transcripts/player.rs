//! Replays a transcript's inputs on the Rust client, and writes down its outputs. The other clients' tests do the same.

use std::{collections::BTreeMap, fmt::Display, iter, str::FromStr};

use prost::Message;
use tenure_client::{
    Error, Observation, Overview,
    clock::Time,
    session::{Address, Config, Key, Mode, Notice, Order, Salt, Session},
    watch::{News, Watch},
};

use super::scribe::{address, encode};

/// Returns each line of the script, together with the lines of output that follow it.
pub fn play<'a>(mut script: impl Iterator<Item = &'a str>) -> Vec<String> {
    let heading = script.next().expect("a heading");
    let [kind, entries, id, lease, margin, salt, cluster] = heading.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{heading}")
    };
    let config = Config {
        entries: number(entries),
        cluster_id: given(cluster).map(String::from),
        id: id.into(),
        lease: Time::from_nanos(number(lease)),
        stop_margin: Time::from_nanos(number(margin)),
        salt: Salt(hex::FromHex::from_hex(salt).expect("a salt")),
    };
    let (mut watch, mut session, mut keys) = (Watch::new(&config), Session::new(config.clone()), Vec::new());
    let step = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let (now, input) = (Time::from_nanos(number(words[1])), &words[2..]);
        let outputs = if kind == "watch" {
            step_watch(&mut watch, now, input)
        } else {
            step_session(&mut session, &mut keys, &config, now, input)
        };
        outputs.iter().fold(format!("{line}\n"), |step, output| step + "< " + output + "\n")
    };
    iter::once(format!("{heading}\n")).chain(script.map(step)).collect()
}

fn step_session(session: &mut Session, keys: &mut Vec<Key>, config: &Config, now: Time, input: &[&str]) -> Vec<String> {
    let mut outputs = Vec::new();
    match *input {
        ["addresses", ref list @ ..] => session.set_addresses(list.iter().map(|it| parse_address(it)).collect()),
        ["start"] => session.start(now),
        ["enter", mode, join] => {
            let key = session.enter(now, decode(join), if mode == "latch" { Mode::Latch } else { Mode::Term });
            keys.push(key);
            outputs.push(format!("key {key}"));
        }
        ["publish", key, value] => {
            let failure = session.publish(now, number(key), given(value).unwrap_or_default().into()).err();
            outputs.extend(failure.map(|cause| format!("error {}", code(&cause))));
        }
        ["resign", key] => session.resign(now, number(key)),
        ["fail", key] => session.fail(number(key)),
        ["hold", key] => outputs.extend(session.hold(now, number(key)).map(|token| format!("held {token}"))),
        ["release", key, token] => session.release(now, number(key), number(token)),
        ["listened", key, token] => session.listeners_returned(now, number(key), number(token)),
        ["close"] => session.close(now),
        ["learn", id] => session.learn_cluster(id),
        ["timeout"] => session.handle_timeout(now),
        ["response", attempt, response] => session.handle_response(now, number(attempt), decode(response)),
        ["end", attempt, cause] => session.handle_end(now, number(attempt), parse_error(cause)),
        ["note", from, cause] => session.note_answer(now, &parse_address(from), given(cause).map(parse_error).as_ref()),
        ["open", attempt] => outputs.push(format!("request {}", encode(&session.open(now, number(attempt))))),
        ["poll"] => outputs.extend(session.poll_request(now).map(|request| format!("request {}", encode(&request)))),
        _ => panic!("unknown input {input:?}"),
    }
    outputs.extend(iter::from_fn(|| session.poll_order()).map(order));
    while let Some((key, told)) = session.poll_notice() {
        if let Notice::Offered { key, .. } = told {
            keys.push(key);
        }
        outputs.push(format!("{key} {}", notice(told)));
    }
    // Each answer is asked for just before and at each moment at which the clock alone can change it.
    let edges =
        session.deadline().into_iter().flat_map(|deadline| [deadline.saturating_sub(config.stop_margin), deadline]);
    let moments: Vec<_> =
        edges.flat_map(|edge| [edge.saturating_sub(Time::from_nanos(1)).max(now), edge.max(now)]).collect();
    let answers = keys.iter().filter_map(|&key| {
        let yeses = moments.iter().filter(|at| session.token(**at, key).is_some()).count();
        Some(format!(" {key}:{}:{yeses}", session.token(now, key)?))
    });
    let times =
        [session.poll_timeout(), session.deadline()].map(|time| shown(time.map(|time| time.as_nanos()))).join(" ");
    let errors = [session.link().trouble(), session.seats().refusal(), session.outcome()]
        .map(|it| shown(it.map(code)))
        .join(" ");
    outputs.push(format!("state {times} {} {errors}{}", shown(session.cluster_id()), answers.collect::<String>()));
    outputs
}

fn step_watch(watch: &mut Watch, now: Time, input: &[&str]) -> Vec<String> {
    let mut outputs = Vec::new();
    match *input {
        ["addresses", ref list @ ..] => watch.link.set_addresses(list.iter().map(|it| parse_address(it)).collect()),
        ["subscribe", kind, name] => {
            outputs.push(format!("key {}", watch.subscribe(now, name.into(), kind == "prefix")))
        }
        ["unsubscribe", key] => watch.unsubscribe(number(key)),
        ["timeout"] => watch.handle_timeout(now),
        ["response", attempt, response] => watch.handle_response(now, number(attempt), decode(response)),
        ["end", attempt, cause] => watch.handle_end(now, number(attempt), parse_error(cause)),
        ["poll"] => outputs.extend(watch.poll_request().map(|request| format!("request {}", encode(&request)))),
        _ => panic!("unknown input {input:?}"),
    }
    outputs.extend(watch.link.orders.drain(..).map(order));
    outputs.extend(watch.news.drain(..).map(|(key, told)| format!("{key} {}", news(told))));
    outputs.push(format!("state {}", shown(watch.poll_timeout().map(|time| time.as_nanos()))));
    outputs
}

fn order(order: Order) -> String {
    match order {
        Order::Connect { attempt, address: to } => format!("connect {attempt} {}", address(&to)),
        Order::Abandon { attempt } => format!("abandon {attempt}"),
        Order::Warn(cause) => format!("warn {}", code(&cause)),
    }
}

fn notice(notice: Notice) -> String {
    match notice {
        Notice::Waiting => "waiting".into(),
        Notice::Offered { key, shard } => format!("offered {key} {shard}"),
        Notice::Slot(slot) => format!("slot {slot}"),
        Notice::Elected { token } => format!("elected {token}"),
        Notice::Stop { token, reason } => format!("stop {token} {reason}"),
        Notice::Lost => "lost".into(),
        Notice::Warn(cause) => format!("warn {}", code(&cause)),
        Notice::Dismissed(cause) => format!("dismissed {}", code(&cause)),
        Notice::Gone => "gone".into(),
    }
}

fn news(news: News) -> String {
    let state = |observation| match observation {
        Observation::Led(leader) => format!("led:{}", leader.token),
        Observation::Vacant => "vacant".into(),
        Observation::Unknown => "unknown".into(),
    };
    let all = |groups: BTreeMap<_, _>| {
        groups.into_iter().map(|(name, it)| format!(" {name}={}", state(it))).collect::<String>()
    };
    match news {
        News::Group(observation) => state(observation),
        News::Prefix(Overview::Complete(groups)) => format!("complete{}", all(groups)),
        News::Prefix(Overview::Changed(groups)) => format!("changed{}", all(groups)),
        News::Prefix(Overview::Unknown) => "unknown".into(),
        News::Refused(cause) => format!("refused {}", code(&cause)),
    }
}

fn code(error: &Error) -> String {
    if *error == Error::Closed { "closed".into() } else { (error.code() as i32).to_string() }
}

fn shown(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn given(word: &str) -> Option<&str> {
    Some(word).filter(|word| *word != "-")
}

fn number<T: FromStr>(word: &str) -> T {
    word.parse().unwrap_or_else(|_| panic!("{word} is no number"))
}

pub(super) fn decode<T: Message + Default>(word: &str) -> T {
    T::decode(&*hex::decode(given(word).unwrap_or_default()).expect("hex")).expect("a message")
}

fn parse_address(word: &str) -> Address {
    let (entry, text) = word.split_once('=').expect("an address");
    Address { entry: number(entry), text: text.into() }
}

pub(super) fn parse_error(word: &str) -> Error {
    let (address, message, witness, expected) = Default::default();
    match word.strip_prefix("cluster:") {
        Some(found) => Error::ClusterMismatch { address, found: found.into(), witness, expected },
        None if word == "absent" => Error::NoBroker { address },
        None => Error::Status { address, code: number::<i32>(word).into(), message },
    }
}
