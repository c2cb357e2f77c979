//! Curator's latches in shared groups. Each leads from the instant at which its node is the lowest.

use tenure_checker::Violation;
use tenure_core::{
    names::{Node, Who},
    store::{Shelf, Step},
};

use super::StoreEvent;
use crate::{
    agenda::MILLI,
    plan::{Kind, LEASE},
    world::{Event, Scope, World},
};

/// Beyond the owners of all brokers.
const FIRST_OWNER: u64 = 1 << 32;

impl World<'_> {
    pub fn join_foreign(&mut self, group: usize) {
        if self.plan.groups[group].kind != Kind::Shared {
            return;
        }
        let owner = FIRST_OWNER + self.ensemble.tree.zxid();
        let path = Shelf::Queue.of(&self.plan.groups[group].name).child(format!("_c_{owner}-latch-"));
        self.commit(owner, vec![Step::Append { path, data: "curator".into(), token_offset: 0 }]);
        let until = self.now + self.dice.span(MILLI, 2 * LEASE);
        self.agenda.add(until, Event::Store(StoreEvent::LeaveForeign { owner }));
        self.excuse(Scope::Group(group), until);
        self.count("foreign participants");
    }

    /// G1, between Tenure's candidates and Curator's.
    pub fn check_foreign_leader(&mut self, group: usize) {
        let name = &self.plan.groups[group].name;
        let Some((leader, _)) = name.is_shared().then(|| self.leaders(group).next()).flatten() else { return };
        if let Some((Node { who: Who::Foreign(foreign), .. }, _)) = self.head(group) {
            self.fail(Violation::TwoLeaders(format!("in {name}, c{leader} led beside {foreign}")));
        }
    }
}
