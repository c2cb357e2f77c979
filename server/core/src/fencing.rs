//! Sends this broker's heartbeats, and clears away the nodes of brokers whose heartbeats have stopped.
//!
//! Invariant: a node is cleared only when its horizon has passed since its owner sent the last heartbeat that
//! succeeded, and a fence keeps any later heartbeat from succeeding.
//!
//! Each broker looks after the next one in the ring, so the store's load grows with the number of brokers and not with
//! its square. If the next one seems dead, or is new, the broker looks further. That costs no time, since a broker dates any
//! heartbeat by its own: a heartbeat with a lower stamp was sent before this broker's was answered.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use crate::{
    Time,
    effects::Effects,
    owner::{Clearance, Horizons, Op, OwnerName, Record, Stamp},
    store,
};

/// The heartbeats that are kept for dating. They reach back further than a horizon, or else cost only time.
const BEATS_KEPT: usize = 256;
const LONGEST_READ_PERIOD: Duration = Duration::from_secs(1);
/// For how long a broker goes on with heartbeats that succeed, while it has no mirror. That is enough to rebuild one.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);

/// An operation that is repeated, one at a time.
#[derive(Clone, Copy)]
enum Turn {
    Due(Time),
    Sent(Time),
}

impl Turn {
    fn due(self) -> Option<Time> {
        if let Self::Due(at) = self { Some(at) } else { None }
    }

    /// Sends the operation if it is due.
    fn take(&mut self, op: Op, effects: &mut Effects) {
        if self.due().is_some_and(|at| at <= effects.now()) {
            *self = Self::Sent(effects.now());
            effects.submit(store::Op::Owner(op));
        }
    }
}

/// An owner that this broker looks after.
struct Ward {
    stamp: Stamp,
    /// The heartbeat with that stamp was sent no later than this.
    beaten_by: Time,
    /// The horizon of the nodes that are to be cleared next.
    horizon: Duration,
    clearing: Turn,
}

impl Ward {
    fn wait_for(&mut self, horizon: Duration) {
        // The owner's clock may be 1% slower than this one.
        (self.horizon, self.clearing) = (horizon, Turn::Due(self.beaten_by + horizon * 100 / 99));
    }
}

/// What lasts for as long as this broker's record does.
struct Registration {
    horizons: Horizons,
    beating: Turn,
    reading: Turn,
    reads_all: bool,
    /// Brokers come back from an outage one after another. So one that is just back fences nobody before this time.
    /// It is `None` until the first heartbeat has been answered.
    courteous_until: Option<Time>,
    wards: BTreeMap<OwnerName, Ward>,
    has_peer: bool,
}

/// A broker without a mirror deletes no node of a dead client. If that lasts, it must let itself be fenced.
#[derive(Clone, Copy, Default)]
enum Sight {
    Seeing,
    #[default]
    Blind,
    /// Heartbeats have succeeded since this time, so the store is not simply away.
    BlindAlone(Time),
}

#[derive(Default)]
pub struct Fencing {
    sight: Sight,
    registration: Option<Registration>,
    /// This broker's latest heartbeats: their stamps, and when they were answered.
    beats: VecDeque<(Stamp, Time)>,
}

impl Fencing {
    /// Whether another broker was alive when this one last looked.
    pub fn has_peer(&self) -> bool {
        self.registration.as_ref().is_some_and(|registration| registration.has_peer)
    }

    pub fn register(&mut self, now: Time, horizons: Horizons) {
        self.registration = Some(Registration {
            horizons,
            beating: Turn::Due(now),
            reading: Turn::Due(now),
            reads_all: false,
            courteous_until: None,
            wards: BTreeMap::new(),
            has_peer: false,
        });
    }

    pub fn store_is_lost(&mut self) {
        self.registration = None;
    }

    pub fn lose_view(&mut self) {
        if matches!(self.sight, Sight::Seeing) {
            self.sight = Sight::Blind;
        }
    }

    pub fn regain_view(&mut self, now: Time) {
        self.sight = Sight::Seeing;
        if let Some(Registration { beating: Turn::Due(at), .. }) = &mut self.registration {
            *at = now.min(*at);
        }
    }

    /// The stamps of a store that has lost data say nothing about those from before.
    pub fn store_has_forgotten(&mut self) {
        self.beats.clear();
        self.registration.iter_mut().for_each(|registration| registration.wards.clear());
    }

    /// Takes the answer to a heartbeat. Returns when that was sent, unless it is not the awaited one.
    pub fn beaten(&mut self, now: Time, sent: Time, stamp: Stamp) -> Option<Time> {
        let Registration { horizons, beating, courteous_until, .. } = self.registration.as_mut()?;
        if !matches!(*beating, Turn::Sent(awaited) if awaited == sent) {
            return None;
        }
        *beating = Turn::Due(sent + horizons.period);
        match self.sight {
            Sight::Blind => self.sight = Sight::BlindAlone(now),
            Sight::BlindAlone(since) if since + LONGEST_BLINDNESS < now => *beating = Turn::Due(Time::MAX),
            Sight::Seeing | Sight::BlindAlone(_) => {}
        }
        let courtesy = (horizons.base / 4).min(Duration::from_secs(1));
        if courteous_until.is_none() || self.beats.back().is_none_or(|(_, last)| *last + horizons.base / 2 < now) {
            *courteous_until = Some(now + courtesy);
        }
        if self.beats.len() == BEATS_KEPT {
            self.beats.pop_front();
        }
        self.beats.push_back((stamp, now));
        Some(sent)
    }

    /// Takes the records that follow this broker's in the ring. It leaves a record to a live broker that comes before
    /// it, unless that broker is too new to date the record's last heartbeat.
    pub fn read(&mut self, now: Time, records: Vec<Record>) {
        let Some(registration) = &mut self.registration else { return };
        let date =
            |stamp| self.beats.get(self.beats.partition_point(|(own, _)| *own < stamp)).map_or(now, |beat| beat.1);
        let mut earlier = std::mem::take(&mut registration.wards);
        let (mut oldest_alive, mut period, mut is_covered) = (None, LONGEST_READ_PERIOD, true);
        for (index, Record { name, horizon, registered, stamp, is_fenced }) in records.into_iter().enumerate() {
            if oldest_alive.is_some_and(|oldest| oldest < stamp) {
                continue;
            }
            let ward = earlier.remove(&name).filter(|ward| ward.stamp == stamp).unwrap_or_else(|| {
                let mut ward = Ward { stamp, beaten_by: date(stamp), horizon, clearing: Turn::Due(now) };
                ward.wait_for(horizon);
                ward
            });
            let is_alive = !is_fenced && now < ward.beaten_by + horizon / 3;
            if is_alive {
                oldest_alive = Some(oldest_alive.map_or(registered, |oldest: Stamp| oldest.min(registered)));
            }
            is_covered &= index == 0 && is_alive && date(registered) + horizon / 3 <= now;
            period = period.min(horizon / 4);
            registration.wards.insert(name, ward);
        }
        registration.has_peer = oldest_alive.is_some();
        registration.reading = Turn::Due(if is_covered || registration.reads_all { now + period } else { now });
        registration.reads_all = !is_covered;
    }

    pub fn cleared(&mut self, now: Time, name: OwnerName, clearance: Clearance) {
        let Some(Registration { wards, .. }) = &mut self.registration else { return };
        let Some(ward) = wards.get_mut(&name).filter(|ward| ward.clearing.due().is_none()) else { return };
        match clearance {
            Clearance::Done => _ = wards.remove(&name),
            Clearance::Until(horizon) => ward.wait_for(horizon),
            Clearance::Failed => ward.clearing = Turn::Due(now + RETRY),
        }
    }

    /// Sends the operations that are due.
    pub fn act(&mut self, effects: &mut Effects) {
        let Some(registration) = &mut self.registration else { return };
        let may_fence =
            registration.fences_from(self.beats.back(), effects.now()).is_some_and(|at| at <= effects.now());
        registration.beating.take(Op::Beat(effects.now()), effects);
        registration.reading.take(Op::Read { all: registration.reads_all }, effects);
        for (&name, ward) in registration.wards.iter_mut().filter(|_| may_fence) {
            ward.clearing.take(Op::Clear { name, stamp: ward.stamp, up_to: ward.horizon }, effects);
        }
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let registration = self.registration.as_ref()?;
        let clearing = registration.wards.values().filter_map(|ward| ward.clearing.due()).min();
        let clearing = clearing.zip(registration.fences_from(self.beats.back(), now)).map(|(due, from)| due.max(from));
        [registration.beating.due(), registration.reading.due(), clearing].into_iter().flatten().min()
    }
}

impl Registration {
    /// The time from which this broker may fence. It is `None` while its own heartbeats fail, because the others' may
    /// be failing for the same reason.
    fn fences_from(&self, last_beat: Option<&(Stamp, Time)>, now: Time) -> Option<Time> {
        self.courteous_until
            .filter(|_| last_beat.is_some_and(|(_, answered)| now <= *answered + self.horizons.base / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::owner::DEFAULT_OUTAGE;

    /// Answers each heartbeat at once for a minute, and returns when the last was sent.
    fn last_beat(fencing: &mut Fencing, effects: &mut Effects) -> Time {
        let (mut last, start) = (Time::ZERO, effects.now());
        for now in (0..600).map(|step| start + step * Duration::from_millis(100)) {
            effects.set_now(now);
            fencing.act(effects);
            for op in effects.take_ops() {
                if let store::Op::Owner(Op::Beat(sent)) = op {
                    last = fencing.beaten(now, sent, now.as_millis() as Stamp).unwrap();
                }
            }
        }
        last
    }

    /// G5
    #[test]
    fn a_broker_without_a_mirror_stops_its_heartbeats_until_it_has_one_again() {
        let (mut fencing, mut effects) = (Fencing::default(), Effects::default());
        fencing.register(Time::ZERO, Horizons::for_outage(DEFAULT_OUTAGE));
        assert_eq!(last_beat(&mut fencing, &mut effects).as_secs(), LONGEST_BLINDNESS.as_secs());
        fencing.regain_view(effects.now());
        assert_eq!(last_beat(&mut fencing, &mut effects).as_secs(), 119);
    }
}
