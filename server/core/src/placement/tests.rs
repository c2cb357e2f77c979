use super::*;
use crate::{
    api::Join,
    effects::Effects,
    mirror::Mirror,
    names::{GroupName, Handle, Shares},
    store::Event,
    tree::Tree,
};

/// A store and a mirror that follows it at once.
struct Site {
    tree: Tree,
    mirror: Mirror,
}

fn entry(attempt: u32) -> Entry {
    let group = GroupName::new("g").unwrap();
    let (handle, id, value) = (Handle::new(&group, b"secret"), "a".into(), String::new());
    Entry::new(
        Join { group, id, handle, priority: 0, preempt: false, value, part: crate::api::Part::Plain },
        crate::names::Role::Plain,
        attempt,
    )
}

impl Site {
    fn new() -> Self {
        Self { tree: Tree::default(), mirror: Mirror::new(Shares(Vec::new())) }
    }

    fn advance(&self, placement: &mut Placement, want: Want, entry: &Entry) -> Next {
        placement.advance(want, entry, self.mirror.group(&entry.group))
    }

    fn commit(&mut self, next: Next) -> Outcome {
        let (Next::Write(steps), mut changes) = (next, Vec::new()) else { panic!("this is no write") };
        let outcome = self.tree.commit(0, steps, &mut changes);
        for change in changes {
            let exists = matches!(change, Event::Created(_));
            let (Event::Created(path) | Event::Deleted(path)) = change else { panic!("this is no change") };
            self.mirror.apply_change(path, exists, &mut Effects::default());
        }
        outcome
    }
}

#[test]
fn g8_a_lost_reply_leads_to_the_node_that_was_made_and_not_to_a_second() {
    let (mut site, mut placement, entry, want) = (Site::new(), Placement::default(), entry(1), Want::NewNode(Some(10)));
    site.commit(site.advance(&mut placement, want, &entry));
    assert_eq!((placement.written(Outcome::Unsure), placement.wake()), (Next::Sync, Next::Advance));
    let Next::Read(path) = site.advance(&mut placement, want, &entry) else { panic!("the token is unknown") };
    assert_eq!(placement.read(&site.tree.read(&path)), Next::Advance);
    assert_eq!(site.advance(&mut placement, want, &entry), Next::Placed(Sequence(0), 11));
}

#[test]
fn g6_only_a_later_attempt_takes_a_node_over() {
    let mut site = Site::new();
    site.commit(site.advance(&mut Placement::default(), Want::NewNode(Some(0)), &entry(2)));
    for attempt in [1, 2] {
        assert_eq!(site.advance(&mut Placement::default(), Want::EarlierNode, &entry(attempt)), Next::Missing(None));
    }
    assert!(matches!(site.advance(&mut Placement::default(), Want::EarlierNode, &entry(3)), Next::Read(_)));
}

#[test]
fn g1_an_earlier_attempts_node_is_removed_only_when_its_client_has_stopped() {
    let mut site = Site::new();
    site.commit(site.advance(&mut Placement::default(), Want::NewNode(Some(0)), &entry(1)));
    let remove = |stopped| site.advance(&mut Placement::default(), Want::NoNode { stopped }, &entry(2));
    assert!(matches!([remove(false), remove(true)], [Next::Gone, Next::Write(_)]));
}
