//! The stored format is pinned, and its parsers take any text. The seeds are fixed, so a failure repeats.

use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};
use tenure_core::{
    api::Reason,
    names::{
        Ask, Claim, GroupName, Handle, Home, Intent, Membership, Node, Note, Origin, Request, Role, Sequence, Share,
        Stake, Style, Topic, Urgency, Who,
    },
};

const ASKS: [Ask; 5] = [
    Ask::Lead(Urgency::Patient),
    Ask::Yield(Urgency::Patient),
    Ask::Lead(Urgency::Forced),
    Ask::Yield(Urgency::Forced),
    Ask::Evict,
];
const HANDLE: &str = "00112233445566778899aabb";
const STYLES: [Style; 3] = [Style::Latch, Style::Lock, Style::Kazoo];

fn plain_claim() -> Claim {
    let (handle, origin) = (HANDLE.parse().unwrap(), Origin::Created { offset: 0 });
    Claim { handle, attempt: 1, priority: 0, preempt: false, role: Role::Plain, joined_at: None, origin }
}

#[test]
fn node_names_keep_their_format() {
    let (plain, joined_at) = (plain_claim(), Some(Sequence(4)));
    let ranked = Claim { priority: -2, preempt: true, joined_at, origin: Origin::Created { offset: 9 }, ..plain };
    let adopted = Claim { attempt: 3, role: Role::Spread, origin: Origin::Adopted { token: 70 }, ..plain };
    let (home, member) = (Home { host: 1, id: 0xabcd }, plain.handle.into());
    let on_roster = |slots| Claim { role: Role::Member(Membership { count: 64, slots }, home), ..plain };
    let in_shard = |intent| Claim { role: Role::Shard(Stake { member, intent }), ..plain };
    for (claim, style, rest) in [
        (plain, Style::Latch, "1.latch-0000000007"),
        (on_roster(false), Style::Latch, "1.m64-0001abcd.latch-0000000007"),
        (on_roster(true), Style::Latch, "1.l64-0001abcd.latch-0000000007"),
        (in_shard(Intent::Fill), Style::Latch, "1.f001122334455.latch-0000000007"),
        (in_shard(Intent::Relieve), Style::Latch, "1.r001122334455.latch-0000000007"),
        (in_shard(Intent::Pinned { lender: member }), Style::Latch, "1.n001122334455-001122334455.latch-0000000007"),
        (ranked, Style::Lock, "1.p-2.x.j4.o9.lock-0000000007"),
        (adopted, Style::Kazoo, "3.s.t70.__lock__0000000007"),
    ] {
        let (node, name) = (Node { sequence: Sequence(7), who: Who::Tenure(claim) }, format!("tn1.{HANDLE}.{rest}"));
        assert_eq!(node.name(style), name);
        assert_eq!(Node::parse(&name, style), Some(node));
    }
}

#[test]
fn g1_a_parked_node_has_an_overflowed_number_and_no_token() {
    let claim = Claim { joined_at: Some(Sequence(4)), origin: Origin::Parked, ..plain_claim() };
    let node = Node { sequence: Sequence(7).parked(), who: Who::Tenure(claim) };
    let name = format!("tn1.{HANDLE}.1.j4.k.latch--2147483641");
    assert_eq!(node.name(Style::Latch), name);
    assert!(node.sequence.has_overflowed());
    assert_eq!(Node::parse_own(&name), Some(node));
    assert_eq!(Node::parse_own(&format!("tn1.{HANDLE}.1.j4.k.latch-0000000007")).unwrap().claim(), None);
}

#[test]
fn notes_groups_and_handles_keep_their_format() {
    let handle = HANDLE.parse().unwrap();
    for (ask, word) in ASKS.into_iter().zip(["lead", "yield", "force-lead", "force-yield", "evict"]) {
        assert_eq!(Note::Request(Request { ask, handle, nonce: 5 }).to_string(), format!("tn1.{word}.{HANDLE}.5"));
    }
    let own = |topic| Note::Own { handle, attempt: 2, topic }.to_string();
    assert_eq!(own(Topic::Value(3)), format!("tn1.value.{HANDLE}.2.3"));
    assert_eq!(own(Topic::Drained), format!("tn1.drained.{HANDLE}.2"));
    assert_eq!(own(Topic::Stopping(Reason::Preempted)), format!("tn1.stopping.{HANDLE}.2.preempted"));
    let group = GroupName::new("eu/a.b_c-é").unwrap();
    assert_eq!(group.escaped(), "eu%2Fa%2Eb_c-%C3%A9");
    // printf 'g\0secret' | sha256sum
    assert_eq!(Handle::new(&GroupName::new("g").unwrap(), b"secret").to_string(), "9b7a105f3dba521566adc71d");
}

#[test]
fn g1_a_node_of_another_format_is_a_rival() {
    for name in [
        "_c_0f1e-latch-0000000007".to_owned(),
        "anything0000000007".to_owned(),
        format!("tn2.{HANDLE}.1.latch-0000000007"),
        format!("tn1.{HANDLE}.1.q5.latch-0000000007"),
        format!("tn1.{HANDLE}.01.latch-0000000007"),
    ] {
        assert_eq!(Node::parse_own(&name), Some(Node { sequence: Sequence(7), who: Who::Foreign(name.into()) }));
    }
}

#[test]
fn g2_an_overflowed_sequence_number_sorts_last() {
    let [last, limit, negative] =
        ["2147483646", "2147483647", "-2147483648"].map(|digits| Sequence::parse(digits).unwrap());
    assert!(last < limit && limit < negative);
    assert_eq!([last, limit, negative].map(Sequence::has_overflowed), [false, true, true]);
}

fn roles() -> impl Strategy<Value = Role> {
    let [member, lender] = [HANDLE, "ffeeddccbbaa998877665544"].map(|text| text.parse::<Handle>().unwrap().into());
    let shards =
        [Intent::Fill, Intent::Relieve, Intent::Pinned { lender }].map(|intent| Role::Shard(Stake { member, intent }));
    let members = (1..=100_000u32, any::<(bool, u16, u16)>())
        .prop_map(|(count, (slots, host, id))| Role::Member(Membership { count, slots }, Home { host, id }));
    prop_oneof![proptest::sample::select([&[Role::Plain, Role::Spread], &shards[..]].concat()), members]
}

fn nodes() -> impl Strategy<Value = Node> {
    let origin = prop_oneof![
        any::<u64>().prop_map(|offset| Origin::Created { offset }),
        any::<u64>().prop_map(|token| Origin::Adopted { token }),
    ];
    let fields = ((any::<(u32, u32, i32, bool)>(), roles()), option::of(any::<u32>().prop_map(Sequence)), origin);
    fields.prop_map(|(((place, attempt, priority, preempt), role), joined_at, origin)| Node {
        sequence: Sequence(place),
        who: Who::Tenure(Claim { attempt, priority, preempt, role, joined_at, origin, ..plain_claim() }),
    })
}

fn notes() -> impl Strategy<Value = Note> {
    let (handle, asks) = (plain_claim().handle, select(ASKS.to_vec()));
    prop_oneof![
        (asks, any::<u64>()).prop_map(move |(ask, nonce)| Note::Request(Request { ask, handle, nonce })),
        any::<(u32, u32)>().prop_map(move |(attempt, version)| Note::Own {
            handle,
            attempt,
            topic: Topic::Value(version)
        }),
    ]
}

/// Any text, and texts that are a slip away from valid ones.
fn texts() -> impl Strategy<Value = String> {
    let valid = prop_oneof![
        (nodes(), select(STYLES.to_vec())).prop_map(|(node, style)| node.name(style)),
        notes().prop_map(|note| note.to_string()),
        "(/[a-z.%]{0,3}){1,3}(=lock)?",
    ];
    let slip = (valid, any::<prop::sample::Index>(), 0..3usize, "[-+.0-9A-Fpxsjot %/é\u{0}]{0,2}");
    let slipped = slip.prop_map(|(mut text, at, length, insert)| {
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + length), &insert);
        text
    });
    prop_oneof![1 => "(?s).{0,80}", 1 => "(%[0-9A-Fa-f]{2}|[a-z.]){1,4}", 4 => slipped]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read_back(node in nodes(), style in select(STYLES.to_vec()), note in notes()) {
        prop_assert_eq!(Node::parse(&node.name(style), style), Some(node));
        prop_assert_eq!(Note::parse(&note.to_string()), Some(note));
    }

    /// Nodes are deleted by writing their names out again, so a second spelling would leave one behind (G8).
    #[test]
    fn what_is_read_has_one_spelling(text in texts()) {
        let nodes = STYLES.map(|style| Node::parse(&text, style).map(|node| node.name(style)));
        let own = Node::parse_own(&text).map(|node| node.name(Style::Latch));
        let note = Note::parse(&text).map(|note| note.to_string());
        let group = GroupName::from_escaped(&text).map(|group| group.escaped().into_owned());
        for spelling in nodes.into_iter().chain([own, note, group]).flatten() {
            prop_assert_eq!(&spelling, &text);
        }
    }

    #[test]
    fn a_group_name_is_refused_with_a_cause_or_is_one_safe_path_segment(text in texts()) {
        match GroupName::new(&text) {
            Ok(group) => {
                let segment = group.escaped().into_owned();
                prop_assert!(segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_%".contains(&byte)));
                prop_assert_eq!(GroupName::from_escaped(&segment), Some(group));
            }
            Err(refusal) => prop_assert!(!refusal.message.is_empty() && !refusal.message.contains(char::is_control)),
        }
        if let Err(refusal) = text.parse::<Share>() {
            prop_assert!(!refusal.message.contains(char::is_control));
        }
    }
}
