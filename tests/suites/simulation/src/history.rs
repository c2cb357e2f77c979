//! What history must say once all has healed, in the runs that keep it.

use tenure_core::{
    api::{Answer, Query},
    history::{Action, Edit, Finding, Question, Target},
};

use crate::{
    agenda::{MILLI, Nanos, SECOND},
    world::World,
};

/// Enough for a broker to try again after a failed write, and for another to check on it.
const CATCHING_UP: Nanos = 10 * SECOND;

impl World<'_> {
    /// Each leader's term must be the last of its group, and must not have been ended.
    pub fn audit_history(&mut self) -> Result<(), String> {
        for group in (0..self.plan.groups.len()).filter(|_| self.plan.keeps_history).collect::<Vec<_>>() {
            self.catch_up_on(|world| {
                let name = world.plan.groups[group].name.clone();
                let Some((token, _)) = world.leaders(group).next().and_then(|(_, seat)| seat.term) else {
                    return Ok(());
                };
                match world.consult(Query::History(Question::Terms(name.clone())))? {
                    Answer::History(Finding::Terms(chronicle))
                        if chronicle.alarm.is_none()
                            && chronicle
                                .terms
                                .last()
                                .is_some_and(|it| (it.token(), it.ended) == (Some(token), None)) =>
                    {
                        Ok(())
                    }
                    other => Err(format!("token {token} leads {name} in the end, yet its history is {other:?}")),
                }
            })?;
        }
        Ok(())
    }

    /// Deletes all history, after which no broker may hold an alarm, or a group for the sake of one (G8).
    pub fn delete_history(&mut self) -> Result<(), String> {
        if !self.plan.keeps_history {
            return Ok(());
        }
        let count = |world: &Self, what: fn(tenure_core::Stats) -> usize| match world
            .addresses
            .iter()
            .map(|&broker| what(world.brokers[broker].core.stats()))
            .sum()
        {
            0usize => Ok(()),
            count => Err(format!("history still holds {count} terms or groups in the brokers")),
        };
        self.catch_up_on(|world| count(world, |stats| stats.history.unwritten))?;
        let deletion = Edit { target: Target::Prefix(String::new()), action: Action::Delete };
        self.consult(Query::History(Question::Edit(deletion)))?;
        self.catch_up_on(|world| count(world, |stats| stats.leaderless_groups + stats.groups))
    }

    fn catch_up_on(&mut self, check: impl Fn(&mut Self) -> Result<(), String>) -> Result<(), String> {
        let deadline = self.now + CATCHING_UP;
        loop {
            let outcome = check(self);
            if outcome.is_ok() || self.now >= deadline {
                return outcome;
            }
            self.run_until(self.now + 250 * MILLI)?;
        }
    }
}
