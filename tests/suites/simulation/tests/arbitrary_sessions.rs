//! Whatever other streams send, a leader keeps its term (G1), and nothing of theirs stays (G8).

#[path = "../../../../server/core/tests/stories/stage.rs"]
mod stage;

use std::time::Duration;

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use stage::{LEASE, Stage, Stream};
use tenure_client::proto;
use tenure_core::api::{Input, News, Notice, Reply};
use tenure_simulation::wire;

/// The bystander's group.
const GROUP: &str = "kept";
const BROKERS: usize = 2;

#[derive(Clone, Debug)]
enum Move {
    Open {
        broker: usize,
        open: proto::Open,
    },
    /// On the stream that was opened so many before the last, as are the next two.
    Send(usize, proto::SessionRequest),
    HalfClose(usize),
    Disconnect(usize),
    /// The next move finds this broker's writes, or else its view, held back.
    Hold {
        broker: usize,
        writes: bool,
    },
    Wait(Duration),
}

/// Few values of each kind, so that they collide, and now and then anything.
fn mostly<T: Arbitrary + Clone + 'static>(usual: &[T]) -> impl Strategy<Value = T> + use<T> {
    prop_oneof![15 => select(usual.to_vec()), 1 => any::<T>()]
}

fn texts(usual: &[&str]) -> impl Strategy<Value = String> + use<> {
    mostly(&usual.iter().map(ToString::to_string).collect::<Vec<_>>())
}

fn joins() -> impl Strategy<Value = proto::Join> {
    let groups = || texts(&[GROUP, GROUP, "other", "other", "set", "set", "set/0", "/shared/g", "/private"]);
    let membership = (mostly(&[1, 2]), any::<bool>()).prop_map(|(count, slots)| proto::Membership { count, slots });
    let part = (option::weighted(0.3, membership), option::weighted(0.2, numbers()));
    let secrets = mostly(&[vec![1; 16], vec![1; 16], vec![2; 16], vec![3; 64]]);
    let rank = option::weighted(0.2, (mostly(&[1, i32::MIN, i32::MAX]), any::<bool>()));
    let fields = (numbers(), groups(), texts(&["x"]), secrets, rank, values(), part);
    fields.prop_map(|(candidacy, group, id, secret, rank, value, (membership, member))| {
        let (priority, preempt) = rank.unwrap_or_default();
        proto::Join { candidacy, group, id, secret, priority, preempt, value, membership, member: member.unwrap_or(0) }
    })
}

fn numbers() -> impl Strategy<Value = u64> {
    mostly(&[0, 1, 2, 3, 4, u64::MAX])
}

fn values() -> impl Strategy<Value = String> {
    prop_oneof![30 => texts(&["", "v"]), 1 => Just("v".repeat(1025))]
}

fn opens() -> impl Strategy<Value = proto::Open> {
    let lease = (mostly(&[1, 5]), mostly(&[0])).prop_map(|(seconds, nanos)| prost_types::Duration { seconds, nanos });
    let testimony = (mostly(&[0, 0, 5, 1000]), option::of(mostly(&[1, 5])));
    (option::of(lease), mostly(&[0, 1, 1, 2, u32::MAX]), testimony).prop_map(
        |(lease, attempt, (highest_token, left))| {
            let time_left = left.map(|seconds| prost_types::Duration { seconds, nanos: 0 });
            proto::Open { lease, attempt, process: None, highest_token, time_left }
        },
    )
}

fn requests() -> impl Strategy<Value = proto::SessionRequest> {
    fn few<T: std::fmt::Debug>(entries: impl Strategy<Value = T>) -> impl Strategy<Value = Vec<T>> {
        option::weighted(0.4, vec(entries, 1..3)).prop_map(Option::unwrap_or_default)
    }
    let resumes = (option::weighted(0.98, joins()), mostly(&[1, 2, 3]));
    let resumes = few(resumes.prop_map(|(join, standing)| proto::Resume { join, standing }));
    let leaves = few(numbers().prop_map(|candidacy| proto::Leave { candidacy, failed: candidacy % 2 == 0 }));
    let publishes = few((numbers(), values()).prop_map(|(candidacy, value)| proto::Publish { candidacy, value }));
    let renewal = option::weighted(0.2, any::<u64>().prop_map(|stamp| proto::Renew { stamp }));
    (option::weighted(0.02, opens()), resumes, leaves, few(joins()), publishes, renewal).prop_map(
        |(open, resume, leave, join, publish, renew)| proto::SessionRequest {
            open,
            resume,
            leave,
            join,
            publish,
            renew,
        },
    )
}

fn moves() -> impl Strategy<Value = Move> {
    prop_oneof![
        6 => (0..BROKERS, opens()).prop_map(|(broker, open)| Move::Open { broker, open }),
        16 => (0..3usize, requests()).prop_map(|(stream, request)| Move::Send(stream, request)),
        1 => (0..3usize).prop_map(Move::HalfClose),
        1 => (0..3usize).prop_map(Move::Disconnect),
        4 => (0..BROKERS, any::<bool>()).prop_map(|(broker, writes)| Move::Hold { broker, writes }),
        2 => (0..2000u64).prop_map(|millis| Move::Wait(Duration::from_millis(millis))),
    ]
}

fn send(stage: &mut Stage, Stream { broker, session }: Stream, request: proto::SessionRequest) {
    match wire::commands(request) {
        Ok(commands) => {
            for command in commands {
                stage.brokers[broker].core.handle(stage.now, Input::Command(session, command));
            }
            stage.settle();
        }
        Err(refusal) => stage.input(broker, Input::Abort(session, refusal)),
    }
}

fn make(stage: &mut Stage, streams: &mut Vec<Stream>, next: Move) -> Option<()> {
    let recent = |back| streams.iter().nth_back(back).copied();
    match next {
        Move::Open { broker, open } => streams.push(stage.open_with(broker, wire::open(&open, None).ok()?)),
        Move::Send(back, request) => send(stage, recent(back)?, request),
        Move::HalfClose(back) => stage.input(recent(back)?.broker, Input::HalfClosed(recent(back)?.session)),
        Move::Disconnect(back) => stage.input(recent(back)?.broker, Input::Disconnected(recent(back)?.session)),
        Move::Hold { broker, writes: true } => stage.brokers[broker].holds_writes = true,
        Move::Hold { broker, writes: false } => stage.brokers[broker].holds_view = true,
        Move::Wait(length) => stage.wait(length),
    }
    Some(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn g1_g8_a_bystander_is_undisturbed(moves in vec(moves(), 0..60)) {
        let mut stage = Stage::new(BROKERS);
        let bystander = stage.open(0, 1);
        // At the highest priority, nobody may preempt it.
        let join = proto::Join { group: GROUP.into(), priority: i32::MAX, secret: vec![0; 16], ..Default::default() };
        send(&mut stage, bystander, proto::SessionRequest { join: vec![join], ..Default::default() });
        stage.notices.clear();

        let mut streams = Vec::new();
        for next in moves.into_iter().chain(vec![Move::Wait(LEASE / 2); 3]) {
            let is_hold = matches!(next, Move::Hold { .. });
            make(&mut stage, &mut streams, next);
            if !is_hold {
                (0..BROKERS).for_each(|broker| stage.release(broker));
            }
            send(&mut stage, bystander, proto::SessionRequest { renew: Some(proto::Renew::default()), ..Default::default() });
        }

        for notice in &stage.notices {
            match notice {
                Notice::Term(record) => prop_assert_ne!(record.group.as_str(), GROUP),
                Notice::Session(session, reply) if *session == bystander.session => {
                    prop_assert_eq!(reply, &Reply::Renewed { stamp: 0, valid_for: LEASE });
                }
                Notice::Session(_, Reply::News { news: News::Refused(why), .. } | Reply::Closed(Err(why))) => {
                    prop_assert!(!why.message.contains(char::is_control), "{why:?}");
                }
                _ => {}
            }
        }
        prop_assert_eq!(stage.brokers.iter().map(|broker| broker.core.stats().sessions).sum::<usize>(), 1);
        stage.wait(LEASE);
        stage.assert_empty();
    }
}
