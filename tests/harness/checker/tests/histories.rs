//! Good histories pass, and each bad one fails with the error of its guarantee.

use serde_json::{Value, json};
use tenure_checker::{Error, History, Summary, judge};

/// Judges records written as `AT WHO EVENT [FIELD=VALUE…]` and separated by semicolons. `-` is nobody.
/// They concern one group, with a `prompt` of 10, a `stale` of 50 and the end at 200.
fn verdict(story: &str) -> Result<Summary, Error> {
    let mut lines = String::new();
    for line in format!("0 - start prompt=10 stale=50; 200 - end leftovers=[]; {story}").split(';') {
        let words: Vec<_> = line.split_whitespace().collect();
        let mut record = json!({"at": words[0].parse::<u64>().unwrap(), "group": "g", "event": words[2]});
        record["who"] = json!(Some(words[1]).filter(|who| *who != "-"));
        for (field, value) in words[3..].iter().map(|word| word.split_once('=').unwrap()) {
            record[field] = serde_json::from_str(value).unwrap_or(Value::from(value));
        }
        lines += &format!("{record}\r\n\n");
    }
    judge(History::read(lines.as_bytes())?)
}

const A_LEADS: &str = "1 a join; 2 a elected token=5; 3 a acts token=5";

/// Each story goes on from `A_LEADS`.
#[track_caller]
fn expect(outcome: &str, stories: &[&str]) {
    for story in stories {
        let verdict = verdict(&format!("{A_LEADS}; {story}")).map_or_else(|error| error.to_string(), |_| "pass".into());
        assert!(verdict.starts_with(outcome), "{story}\nexpected {outcome}, got {verdict}");
    }
}

#[test]
fn g1_overlapping_terms() {
    expect(
        "G1 TwoLeaders",
        &[
            "10 b elected token=6; 11 b acts token=6; 12 a acts token=5",
            "10 b acts token=6; 11 b acts token=6; 12 a acts token=5; 0 - fault until=200",
            "12 a acts token=5; 11 b acts token=4; 10 b acts token=4",
        ],
    );
    // b read the clock, was frozen, and asked after its election.
    expect("pass", &["4 b acts token=6; 9 a acts token=5; 10 a exit; 11 b elected token=6; 12 b acts token=6"]);
}

#[test]
fn g2_tokens_that_fall_repeat_or_resume() {
    expect(
        "G2 TokenDidNotRise",
        &[
            "4 a exit; 10 b elected token=4; 11 b acts token=4",
            "4 a exit; 10 b elected token=5",
            "4 a lost token=5 reason=resigned; 5 a elected token=5",
            "4 a lost token=5 reason=resigned; 5 a acts token=5",
        ],
    );
    expect("pass", &["1 a join selector=true; 4 a left; 4 a lost token=5 reason=resigned; 5 a acts token=5"]);
}

#[test]
fn g3_events_out_of_order() {
    expect(
        "G3 ToldOutOfOrder",
        &[
            "4 a elected token=6",
            "4 a waiting",
            "4 a lost token=5 reason=resigned; 5 a lost token=5 reason=resigned",
            "4 a lost token=5 reason=unspecified",
            "10 b elected token=6",
        ],
    );
}

#[test]
fn g4_a_waiter_is_overtaken() {
    let story = |c: &str, then: &str| {
        format!("4 b join; 5 b waiting; {c}; 7 a left; 8 a lost token=5 reason=resigned; 9 c elected token=7; {then}")
    };
    expect(
        "G4 Overtaken",
        &[
            &story("6 c join", "10 c exit; 11 b elected token=8"),
            &story("6 c join", "6 - fault until=20 kind=broker"),
            &story("6 c join", "6 c fault until=20; 30 b waiting"),
            &story("4 b join single=true; 6 c join", "6 b fault until=20 group=null; 10 c exit; 11 b elected token=8"),
        ],
    );
    expect(
        "pass",
        &[
            &story("4 c join", "100 b left"),
            &story("6 c join priority=1", "100 b left"),
            &story("6 c join", "6 b fault until=20"),
            &story("6 c join", "6 b fault until=20 group=null; 10 c exit; 11 b elected token=8"),
            &story("6 c join", "11 b elected token=6; 12 b lost token=6 reason=resigned"),
        ],
    );
}

#[test]
fn g5_a_group_stays_leaderless() {
    expect(
        "G5 Stalled",
        &[
            "4 b join; 5 a exit",
            "4 b join; 5 a exit; 5 a fault until=30; 41 b elected token=6",
            "4 b join; 5 a exit; 20 - fault until=40; 41 b elected token=6",
            "4 b join; 5 a exit; 5 stranger fault until=40; 41 b elected token=6",
            "4 b join; 5 a exit; 5 - fault until=40 group=other; 41 b elected token=6",
        ],
    );
    expect("pass", &["4 b join; 5 a exit; 5 a fault until=30; 40 b elected token=6", "5 a exit"]);
}

#[test]
fn g6_losing_a_broker_ends_a_term() {
    expect(
        "G6 TermDisturbed",
        &[
            "50 - fault until=70 kind=broker; 60 a lost token=5 reason=removed; 61 a left",
            "4 - fault until=70 kind=broker; 60 a lost token=5 reason=expired; 61 a left",
        ],
    );
    expect(
        "pass",
        &[
            "4 - fault until=70 kind=broker; 60 a lost token=5 reason=removed; 61 a left",
            "50 a fault until=70; 60 a lost token=5 reason=expired; 61 a left",
        ],
    );
}

#[test]
fn g7_an_observer_is_misled() {
    let handover = "4 o observe; 5 o observed state=led token=5; 20 a exit; 21 b elected token=6";
    expect(
        "G7 ObserverMisled",
        &[
            "4 o observe",
            "4 o observed state=led token=5; 20 a exit",
            "4 o observed state=led token=5; 5 o observed state=led token=4; 6 o observed state=led token=5",
            handover,
            &format!("{handover}; 10 o fault until=200"),
        ],
    );
    expect(
        "pass",
        &[
            &format!("{handover}; 25 o observed state=led token=6"),
            &format!("{handover}; 10 o fault until=200; 60 o observed state=unknown"),
            &format!("{handover}; 10 o fault until=200 kind=pause"),
            "4 o observed state=led token=5; 20 a exit; 21 o observed state=vacant",
        ],
    );
}

#[test]
fn g8_something_is_left() {
    expect("G8 LeftBehind: node", &[r#"200 - end leftovers=["node"]"#]);
}

#[test]
fn a_history_that_shows_nothing_does_not_pass() {
    assert!(matches!(judge(History::default()), Err(Error::Unjudgeable(_))));
    assert_eq!(verdict("1 a join; 2 a elected token=5"), Err(Error::Unjudgeable("it has no `acts`".into())));
    let unfinished = History::read(&br#"{"event":"start","at":0,"prompt":1}"#[..]).unwrap();
    assert_eq!(judge(unfinished), Err(Error::Unjudgeable("it has no `end`".into())));
    expect("cannot judge the history: line 11", &["4 a dances", "4 a acts", "4 - waiting"]);
}

#[test]
fn g9_successors_that_start_too_soon() {
    let handover = "4 a lost token=5 reason=transferred; 4 b join; 8 b elected token=6; 9 b acts token=6";
    let [working, vouched] = ["9 a works token=5", "1 a join margin=6"].map(|story| format!("{handover}; {story}"));
    expect("G9 WorkCutShort", &[&working, &vouched, &format!("{working}; 5 a left; 0 - fault until=200")]);
    expect(
        "pass",
        &[
            &format!("{handover}; 8 a works token=5"),
            &format!("{handover}; 1 a join margin=5"),
            &format!("{vouched}; 7 a left"),
            &format!("{vouched}; 7 a exit"),
        ],
    );
}

#[test]
fn g10_saves_that_a_leader_misses() {
    let saved = "4 a saved token=5 sequence=1 since=3; 5 a exit; 6 b join; 7 b elected token=6; 8 b acts token=6";
    let read = format!("{saved}; 10 b restored token=6 since=9 found=[5,1]");
    let nothing = format!("{saved}; 10 b restored token=6 since=9");
    expect(
        "G10 SaveMissed",
        &[
            &format!("{nothing}; 0 - fault until=200"),
            &format!("{read}; 12 a saved token=5 sequence=2 since=4"),
            &format!("{read}; 12 b restored token=6 since=11 found=[5,2]"),
            &format!("{read}; 12 b saved token=6 sequence=1 since=11; 14 b restored token=6 since=13 found=[5,1]"),
        ],
    );
    let overlapping = "12 b saved token=6 sequence=1 since=11; 14 b restored token=6 since=11 found=[5,1]";
    expect("pass", &[&read, &format!("{nothing}; 6 - forgot"), &format!("{read}; {overlapping}")]);
}
