//! How a broker that is about to stop hands its clients over, at the pace at which the others adopt them.

use std::collections::BTreeMap;

use super::Session;
use crate::{api::SessionId, limits};

/// How many candidacies may be on their way to other brokers, for each second of the shortest lease. Adopting them
/// takes about a tenth of that lease.
const MOVING_PER_SECOND: f64 = 2000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    AsAdopted,
    AtOnce,
}

/// The sessions to send away now. While there are too many for one go, a session goes just after it has been
/// `renewed`, when it has the most time for its move.
pub fn next_to_go(sessions: &BTreeMap<SessionId, Session>, renewed: &[SessionId], pace: Pace) -> Vec<SessionId> {
    let occupied = || sessions.values().filter(|session| session.candidacies > 0);
    let shortest = occupied().map(|session| session.lease).min().unwrap_or(limits::DEFAULT_LEASE);
    let room = (shortest.as_secs_f64() * MOVING_PER_SECOND) as usize;
    let all_fit = pace == Pace::AtOnce || occupied().map(Session::candidacies).sum::<usize>() <= room;
    let listening = sessions.iter().filter(|(_, session)| session.is_listening());
    let mut going: Vec<_> = listening.filter(|(_, it)| all_fit || it.candidacies == 0).map(|(id, _)| *id).collect();
    // A candidacy stays here until another broker has adopted it, or its promise has run out.
    let mut moving: usize = occupied().filter(|session| !session.is_listening()).map(Session::candidacies).sum();
    for (id, session) in renewed.iter().filter_map(|id| sessions.get_key_value(id)).filter(|_| !all_fit) {
        if moving == 0 || moving + session.candidacies <= room {
            moving += session.candidacies;
            going.push(*id);
        }
    }
    going
}
