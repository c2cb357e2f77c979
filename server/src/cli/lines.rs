//! How events and leaders read, for people and as JSON.

use serde_json::{Value, json};
use tenure_client::{Event, Observation, Participant, Reason, Term};

use super::output::Line;

pub fn event(group: &str, event: Event) -> Line {
    let (text, json) = match event {
        Event::Waiting => (format!("{group}: waiting"), json!({ "event": "waiting", "group": group })),
        Event::Elected { token } => {
            (format!("{group}: elected, token {token}"), json!({ "event": "elected", "group": group, "token": token }))
        }
        Event::Lost { token, reason } => (
            format!("{group}: lost ({reason}), token {token}"),
            json!({ "event": "lost", "group": group, "token": token, "reason": reason.to_string() }),
        ),
    };
    Line { text, json }
}

pub fn of_term(term: &Term, happening: Event) -> Line {
    with_slot(event(term.group(), happening), term.slot())
}

pub fn with_slot(mut line: Line, slot: Option<u32>) -> Line {
    slot.into_iter().for_each(|slot| line.json["slot"] = slot.into());
    line
}

pub fn state(group: &str, observation: &Observation) -> Line {
    let (state, text, mut json) = match observation {
        Observation::Led(leader) => ("led", led_by(leader), participant(leader)),
        Observation::Vacant => ("vacant", "vacant".into(), json!({})),
        Observation::Unknown => ("unknown", "unknown".into(), json!({})),
    };
    json["group"] = group.into();
    json["state"] = state.into();
    Line { text: format!("{group}: {text}"), json }
}

/// The state of a group whose leader has been looked up.
pub fn looked_up(group: &str, leader: Option<&Participant>) -> Line {
    state(group, &leader.cloned().map_or(Observation::Vacant, Observation::Led))
}

pub fn participant(it: &Participant) -> Value {
    json!({
        "id": it.id,
        "handle": it.handle,
        "token": token(it),
        "priority": it.priority,
        "value": it.value,
        "foreign": it.foreign,
        "drained": it.drained,
        "stopping": stopping(it).map(|reason| reason.to_string()),
    })
}

/// Why a leader has been asked to stop, if it is being waited for.
fn stopping(participant: &Participant) -> Option<Reason> {
    Some(participant.stopping()).filter(|&reason| reason != Reason::Unspecified)
}

/// The participant's token. Only a leader has one, and only if it is not foreign.
pub fn token(participant: &Participant) -> Option<u64> {
    Some(participant.token).filter(|&token| token != 0)
}

fn led_by(leader: &Participant) -> String {
    let details = [
        leader.foreign.then(|| "foreign".to_owned()),
        token(leader).map(|token| format!("token {token}")),
        (!leader.value.is_empty()).then(|| format!("value {}", leader.value)),
        leader.drained.then(|| "drained".to_owned()),
        stopping(leader).map(|reason| format!("being waited for to stop ({reason})")),
    ];
    details.iter().flatten().fold(format!("led by {}", leader.id), |text, detail| text + ", " + detail)
}
