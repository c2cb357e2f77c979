use std::time::Duration;

use tenure_core::{
    api::{Answer, Command, Input, Notice, Query, Standing},
    history::{Action, Edit, Finding, Question, Report, Target},
    store::{Event, Shelf, Step},
};

use crate::{
    script::*,
    stage::{LEASE, Stage, Stream},
};

const SECOND: Duration = Duration::from_secs(1);
const AGE: Duration = Duration::from_secs(24 * 3600);

fn stage() -> Stage {
    Stage::with(2, 10_000, Some(AGE))
}

impl Stage {
    fn find(&mut self, broker: usize, question: Question) -> Finding {
        self.ask(broker, Query::History(question));
        loop {
            let is_answer = |notice: &Notice| matches!(notice, Notice::Answer(..));
            match self.notices.iter().position(is_answer).map(|place| self.notices.remove(place)) {
                Some(Notice::Answer(_, Ok(Answer::History(finding)))) => return finding,
                Some(other) => panic!("{other:?}"),
                None => self.wait(10 * MOMENT),
            }
        }
    }

    /// Each term as its id, its times in whole seconds, and its ending.
    fn terms(&mut self, broker: usize, name: &str) -> String {
        let Finding::Terms(chronicle) = self.find(broker, Question::Terms(group(name))) else { panic!() };
        let words = chronicle.terms.iter().map(|term| {
            let end = term.ended.map(|(at, ending)| format!("{} {}", at / 1000, ending.name()));
            format!("{} {}-{}", term.id, term.began / 1000, end.unwrap_or_default())
        });
        words.collect::<Vec<_>>().join(", ")
    }

    fn leaderless(&mut self, broker: usize) -> String {
        let question = Question::Leaderless { prefixes: vec![String::new()], after: String::new(), size: 100 };
        let Finding::Leaderless { groups, .. } = self.find(broker, question) else { panic!() };
        assert_eq!(groups.len(), self.brokers[broker].core.stats().leaderless_groups);
        groups.iter().map(|(name, alarm)| format!("{name} {}", alarm.cause.name())).collect::<Vec<_>>().join(", ")
    }

    fn live(&mut self, seconds: u32, streams: &[Stream]) {
        for _ in 0..seconds {
            streams.iter().for_each(|stream| self.renew(*stream));
            self.wait(SECOND);
        }
    }

    /// The broker gets no further answer, once it has used the one that it may have.
    fn cut_off(&mut self, broker: usize) {
        (self.brokers[broker].holds_view, self.brokers[broker].holds_writes) = (true, true);
    }

    fn remove_head(&mut self) {
        self.commit(vec![Step::Delete(self.nodes().remove(0))]);
        self.settle();
    }

    fn reports(&self) -> Vec<&Report> {
        self.notices
            .iter()
            .filter_map(|it| if let Notice::History(report) = it { Some(report) } else { None })
            .collect()
    }
}

#[test]
fn two_brokers_that_write_one_page_at_once_lose_nothing() {
    let mut stage = stage();
    let (a, b) = (stage.join(0, candidate("a")), stage.join(1, candidate("b")));
    stage.live(2, &[a, b]);
    stage.leave(a);
    stage.live(3, &[b]);
    assert!(stage.pages.conflicts > 0);
    assert_eq!([stage.terms(0, "g"), stage.terms(1, "g")], ["a 0-2 resigned, b 2-"; 2]);
    assert!(matches!(stage.reports()[..], [Report::Succeeded { ending, .. }] if ending.name() == "resigned"));

    stage.leave(b);
    stage.wait(10 * SECOND);
    assert_eq!([stage.leaderless(0), stage.leaderless(1)], ["", ""]);
    stage.assert_empty();
}

#[test]
fn a_term_that_dies_with_its_broker_is_ended_by_another_and_raises_an_alarm_until_the_next() {
    let mut stage = stage();
    let a = stage.join(0, candidate("a"));
    stage.live(1, &[a]);
    stage.cut_off(0);
    stage.wait(7 * SECOND);
    stage.remove_head();
    stage.wait(3 * SECOND);
    assert_eq!([stage.terms(1, "g"), stage.leaderless(1)], ["a 0-8 broker-lost", "g broker-lost"]);
    assert!(matches!(stage.reports()[..], [Report::Leaderless { .. }, Report::Lost { token: 1, .. }]));

    stage.join(1, candidate("b"));
    assert_eq!([stage.terms(1, "g"), stage.leaderless(1)], ["a 0-8 broker-lost, b 11-", ""]);
}

#[test]
fn a_term_that_has_moved_is_not_ended_by_the_broker_that_it_left() {
    let mut stage = stage();
    let a = stage.join(0, candidate("a"));
    stage.live(1, &[a]);
    stage.cut_off(0);
    let a = stage.resume(1, 2, "a", Standing::Leading);
    stage.live(8, &[a]);
    stage.release(0);
    stage.live(4, &[a]);
    assert_eq!([stage.terms(0, "g"), stage.leaderless(0)], ["a 0-", ""]);
}

#[test]
fn an_alarm_is_raised_on_every_broker_and_dismissed_on_every_broker() {
    let mut stage = stage();
    stage.join(0, candidate("a"));
    stage.wait(LEASE + 3 * SECOND);
    assert_eq!([stage.leaderless(0), stage.leaderless(1)], ["g expired"; 2]);
    let dismissal = Edit { target: Target::Prefix(String::new()), action: Action::Dismiss };
    assert_eq!(stage.find(0, Question::Edit(dismissal)), Finding::Edited(1));
    stage.wait(3 * SECOND);
    assert_eq!([stage.leaderless(0), stage.leaderless(1), stage.terms(1, "g")], ["", "", "a 0-5 expired"]);
}

#[test]
fn a_dead_head_is_an_alarm_although_the_last_leader_resigned() {
    let mut stage = stage();
    let (a, b) = (stage.join(0, candidate("a")), stage.join(1, candidate("b")));
    stage.live(2, &[a, b]);
    stage.input(1, Input::Disconnected(b.session));
    stage.leave(a);
    stage.wait(3 * SECOND);
    assert_eq!(stage.leaderless(1), "g stalled");
    stage.wait(5 * SECOND);
    assert_eq!([stage.leaderless(0), stage.leaderless(1)], ["g successor-lost"; 2]);
}

#[test]
fn history_gives_way_to_elections_and_then_writes_many_groups_at_once() {
    let mut stage = stage();
    let stream = stage.open(0, 1);
    for number in 0..1000 {
        let join = Command::Join { number, join: Ok(candidate_in(&number.to_string(), "a")), standing: None };
        stage.brokers[0].core.handle(stage.now, Input::Command(stream.session, join));
    }
    stage.brokers[0].holds_writes = true;
    stage.settle();
    while stage.brokers[0].writes.len() > 1 {
        let write = stage.brokers[0].writes.pop_front().unwrap();
        stage.perform(0, write);
    }
    stage.wait(900 * MOMENT);
    assert_eq!((stage.pages.commits, stage.brokers[0].core.stats().history.unwritten), (0, 999));
    stage.release(0);
    stage.wait(SECOND);
    assert_eq!(stage.brokers[0].core.stats().history.unwritten, 0);
    assert!(stage.pages.commits < 20, "{}", stage.pages.commits);
}

#[test]
fn a_write_whose_answer_is_lost_is_repeated_harmlessly() {
    let mut stage = stage();
    stage.pages.loses_replies = true;
    let a = stage.join(0, candidate("a"));
    stage.live(1, &[a]);
    assert!(stage.brokers[0].core.stats().history.is_failing);
    stage.pages.loses_replies = false;
    stage.leave(a);
    stage.wait(10 * SECOND);
    assert_eq!(stage.terms(1, "g"), "a 0-1 resigned");
    assert_eq!(stage.brokers[0].core.stats().history, Default::default());
}

#[test]
fn a_term_that_ended_while_no_broker_was_looking_is_found_and_old_terms_go() {
    let mut stage = stage();
    let a = stage.join(0, candidate("a"));
    stage.live(1, &[a]);
    let mut later = self::stage();
    later.pages.entries = stage.pages.entries;
    later.wait(9 * SECOND);
    later.report(1, Event::ViewLost);
    later.report(1, Event::ViewLive);
    later.wait(3 * SECOND);
    assert_eq!(later.leaderless(1), "g broker-lost");
    later.wait(AGE + 3600 * SECOND);
    assert_eq!((later.pages.entries.len(), later.leaderless(1)), (0, String::new()));
}

#[test]
fn a_foreign_leader_is_recorded_and_is_no_vacancy() {
    let mut stage = stage();
    stage.join(0, candidate_in("/shared/g", "a"));
    let path = Shelf::Queue.of(&group("/shared/g")).child("_c_1-latch-0000000007");
    stage.commit(vec![Step::Create { path: path.clone(), data: "curator".into() }]);
    stage.wait(LEASE + 6 * SECOND);
    assert_eq!([stage.terms(1, "/shared/g"), stage.leaderless(1)], ["a 0-5 expired, curator 5-", ""]);
    stage.commit(vec![Step::Delete(path)]);
    assert_eq!(stage.terms(1, "/shared/g"), "a 0-5 expired, curator 5-11 unknown");
    stage.wait(6 * SECOND);
    stage.assert_empty();
}
