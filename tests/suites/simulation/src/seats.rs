//! The applications: latches, and selectors whose work takes time to stop. G1 is checked here.
//!
//! An answer to "do I lead?" can turn to yes only through an election or a later deadline. Both are checked as they
//! happen, so no instant is missed.

use std::time::Duration;

use tenure_checker::{Event as Record, Violation};
use tenure_client::{
    Error, Reason, proto,
    session::{Key, Mode, Notice},
};

use crate::{
    agenda::Nanos,
    plan::Kind,
    transcripts::Scribe,
    world::{Scope, World},
};

#[derive(Clone, Debug)]
pub struct Wish {
    pub group: usize,
    pub mode: Mode,
    pub priority: i32,
    pub preempt: bool,
    pub value: String,
    /// The count of a set's member, and otherwise zero.
    pub count: u32,
}

pub struct Seat {
    pub wish: Wish,
    pub key: Key,
    /// It queues again after a term.
    pub is_wanted: bool,
    /// Its token, and since when.
    pub term: Option<(u64, Nanos)>,
    /// A selector's work is running.
    is_held: bool,
    /// When its term began, the store still had an earlier node ahead of its own.
    pub is_early: bool,
    /// Why its term was told to stop.
    reason: Reason,
}

impl Seat {
    pub fn new(wish: Wish, key: Key, is_wanted: bool) -> Self {
        Self { wish, key, is_wanted, term: None, is_held: false, is_early: false, reason: Reason::Unspecified }
    }
}

impl World<'_> {
    pub fn enter(&mut self, client: usize, mut wish: Wish) {
        if wish.count > 0 {
            wish.group = self.roster();
        }
        let join = proto::Join {
            group: self.plan.groups[wish.group].name.to_string(),
            id: self.clients[client].name.clone(),
            priority: wish.priority,
            preempt: wish.preempt,
            value: wish.value.clone(),
            membership: (wish.count > 0).then_some(proto::Membership { count: wish.count, slots: self.plan.has_slots }),
            ..proto::Join::default()
        };
        self.record_join(client, &wish);
        let now = self.clients[client].clock.read(self.now);
        let key = self.clients[client].session.enter(now, join, wish.mode);
        self.clients[client].seats.push(Seat::new(wish, key, true));
    }

    pub fn record_join(&mut self, client: usize, &Wish { group, mode, priority, count, .. }: &Wish) {
        let (selector, spread) = (mode == Mode::Term, self.is_in_set(group));
        let margin = if selector { 0 } else { self.clients[client].margin };
        let joined = Record::Join { priority, selector, spread, single: true, margin };
        match self.plan.groups[group].kind {
            Kind::Roster => self.record_membership(client, count, &joined),
            _ => self.record(Some(client), Some(group), joined),
        }
    }

    /// Records each candidacy of a seat as it is sent, so that G4 can be judged in the midst of faults too.
    pub fn record_candidacy(&mut self, client: usize, join: &proto::Join) {
        if join.membership.is_some() || join.member != 0 {
            return;
        }
        let is_its_seat = |seat: &&Seat| self.plan.groups[seat.wish.group].name.as_str() == join.group;
        let wish = self.clients[client].seats.iter().find(is_its_seat).expect("a join has a seat").wish.clone();
        self.record_join(client, &wish);
    }

    /// Closes a latch or a selector.
    pub fn resign(&mut self, client: usize, key: Key) {
        let Some(seat) = self.seat_of(client, key) else { return };
        self.clients[client].seats[seat].is_wanted = false;
        self.end_listeners(client, Some(key));
        let now = self.clients[client].clock.read(self.now);
        self.clients[client].session.resign(now, key);
    }

    /// Work that held the seat's term has returned. A selector then takes a new seat, unless it was closed.
    pub fn release(&mut self, client: usize, key: Key, token: u64) {
        self.end_work(client, key, token);
        let is_selector = self.seat_of(client, key).is_some_and(|seat| self.clients[client].seats[seat].is_held);
        if is_selector {
            self.replace(client, key, |session, now| session.release(now, key, token));
        } else {
            self.with_session(client, |session, now| session.release(now, key, token));
        }
    }

    /// A selector's task returns, or a latch is closed and another takes its place.
    pub fn make_way(&mut self, client: usize, key: Key, token: u64) {
        if self.seat_of(client, key).is_some_and(|seat| self.clients[client].seats[seat].is_held) {
            return self.release(client, key, token);
        }
        self.replace(client, key, |session, now| session.resign(now, key));
    }

    fn replace(&mut self, client: usize, key: Key, give_up: impl FnOnce(&mut Scribe, Duration)) {
        let Some(seat) = self.seat_of(client, key) else { return };
        let Seat { ref wish, is_wanted, .. } = self.clients[client].seats[seat];
        let wish = wish.clone();
        self.with_session(client, give_up);
        self.clients[client].seats.retain(|seat| seat.key != key);
        if is_wanted {
            self.enter(client, wish);
            self.with_session(client, |_, _| {});
        }
    }

    fn seat_of(&self, client: usize, key: Key) -> Option<usize> {
        self.clients[client].seats.iter().position(|seat| seat.key == key)
    }

    pub fn take_notice(&mut self, client: usize, key: Key, notice: Notice) {
        let Some(index) = self.seat_of(client, key) else { return };
        let seat = &mut self.clients[client].seats[index];
        let (group, count, is_held) = (seat.wish.group, seat.wish.count, seat.is_held);
        match notice {
            Notice::Waiting if count > 0 => {}
            Notice::Offered { key, shard } => self.take_offer(client, index, key, shard),
            Notice::Slot(slot) => self.take_slot(client, index, slot),
            Notice::Waiting => self.record(Some(client), Some(group), Record::Waiting),
            Notice::Elected { token } => {
                (seat.term, seat.is_held) = (Some((token, self.now)), seat.wish.mode == Mode::Term);
                self.clients[client].seats[index].is_early = self.head_token(group) != Some(token);
                self.record(Some(client), Some(group), Record::Elected { token });
                self.check_sole_leader(client, group);
                self.maybe_restore(client, group, token);
                if self.clients[client].seats[index].is_held {
                    self.begin_work(client, key, group, token);
                }
                if self.was_transferred_to(client, group) || self.has_had_drained_candidates(group) {
                    self.excuse(Scope::Group(group), self.now);
                }
            }
            Notice::Stop { token, reason } => {
                seat.reason = reason;
                if is_held { self.wind_down(client, key, group, token) } else { self.lose(client, index, token) }
            }
            Notice::Lost => {
                if let Some((token, _)) = seat.term {
                    self.lose(client, index, token);
                }
                if count > 0 {
                    self.clients[client].seats[index].wish.group = self.roster();
                    self.record(Some(client), Some(group), Record::Left);
                }
            }
            Notice::Warn(_) => self.count("temporary refusals"),
            Notice::Dismissed(cause) if matches!(cause, Error::Closed | Error::Evicted { .. }) => {
                seat.is_wanted &= cause == Error::Closed;
                if !is_held {
                    self.clients[client].seats.remove(index);
                }
                match self.plan.groups[group].kind {
                    Kind::Roster => self.record_membership(client, count, &Record::Left),
                    // The member still wants the shard.
                    Kind::Shard if count == 0 => {}
                    _ => self.record(Some(client), Some(group), Record::Left),
                }
            }
            Notice::Dismissed(cause) => self.fail(Violation::Stalled(format!("c{client} is out for good: {cause}"))),
            Notice::Gone => {}
        }
    }

    /// A latch has lost when it is told to stop, and a selector when its term is no longer valid.
    fn lose(&mut self, client: usize, seat: usize, token: u64) {
        let Seat { key, is_held, is_early, reason, wish: Wish { group, .. }, .. } = self.clients[client].seats[seat];
        let was_hidden = self.ensemble.hidden.contains_key(&self.plan.groups[group].name);
        if reason == Reason::Removed && !is_early && !was_hidden && self.ensemble.losses == 0 {
            self.fail(Violation::TermDisturbed(format!("c{client} was deposed after a finished handover")));
        }
        self.end_term(client, seat);
        self.count(ending(reason));
        if !is_held && reason != Reason::Resigned {
            self.excuse(Scope::Group(group), self.now + self.clients[client].margin);
            if matches!(reason, Reason::Transferred | Reason::Preempted | Reason::Evicted) {
                self.run_listener(client, key, group, token);
            }
        }
        self.record(Some(client), Some(group), Record::Lost { token, reason: reason.to_string() });
    }

    /// Records the last instant at which the seat would have answered "I lead".
    pub fn end_term(&mut self, client: usize, seat: usize) {
        let holder = &mut self.clients[client];
        let Some((token, since)) = holder.seats[seat].term.take() else { return };
        let (who, group) = (holder.name.clone(), holder.seats[seat].wish.group);
        let limit = if holder.seats[seat].wish.mode == Mode::Latch { holder.margin_at } else { holder.deadline };
        let last = self.now.min(limit - 1);
        self.maybe_save_last(client, group, token);
        // A latch that is elected within its stop margin never says "yes".
        if last < since {
            return;
        }
        self.record_at(last, Some(who), Some(group), Record::Acts { token });
    }

    /// Who would answer "I lead" now.
    pub fn leaders(&self, group: usize) -> impl Iterator<Item = (usize, &Seat)> {
        self.clients.iter().enumerate().flat_map(move |(index, client)| {
            let leads = move |seat: &&Seat| seat.wish.group == group && client.token(self.now, seat).is_some();
            client.seats.iter().filter(leads).map(move |seat| (index, seat))
        })
    }

    fn check_sole_leader(&mut self, client: usize, group: usize) {
        let rival = self.leaders(group).map(|(rival, _)| rival).find(|rival| *rival != client);
        if let Some(rival) = rival {
            let name = &self.plan.groups[group].name;
            self.fail(Violation::TwoLeaders(format!("in {name}, c{client} was elected while c{rival} led")));
        }
        self.check_foreign_leader(group);
    }

    pub fn check_no_revival(&mut self, client: usize) {
        let holder = &self.clients[client];
        if holder.deadline <= self.now && holder.seats.iter().any(|seat| seat.term.is_some()) {
            self.fail(Violation::TokenDidNotRise(format!("a term of c{client} went on after its deadline")));
        }
        let has_said_no = |seat: &Seat| seat.wish.mode == Mode::Latch && seat.term.is_some();
        if self.clients[client].margin_at <= self.now && self.clients[client].seats.iter().any(has_said_no) {
            self.fail(Violation::TokenDidNotRise(format!("a latch of c{client} said no, and then yes again")));
        }
    }
}

fn ending(reason: Reason) -> &'static str {
    match reason {
        Reason::Resigned => "terms resigned",
        Reason::Expired => "terms expired",
        Reason::Removed => "terms removed",
        Reason::Transferred => "terms transferred",
        Reason::Evicted => "terms evicted",
        Reason::Preempted => "terms preempted",
        Reason::Rebalanced => "terms rebalanced",
        Reason::Refused => "terms refused",
        Reason::Unspecified => "terms ended without a reason",
    }
}
