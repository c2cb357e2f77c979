use std::time::Duration;

use tenure_contract::proto::{self, event::Kind};
use tenure_core::{
    Refusal,
    api::{News, Participant, Reason, Reply, SetSummary, Share, Summary, View},
    limits,
};
use tonic::Status;

pub fn status(refusal: Refusal) -> Status {
    let mut status = Status::new(tonic::Code::from_i32(refusal.code as i32), refusal.message);
    if let Some(cluster_id) = refusal.cluster_id.and_then(|id| id.parse().ok()) {
        status.metadata_mut().insert(proto::CLUSTER_ID_HEADER, cluster_id);
    }
    status
}

pub fn proto_duration(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

/// Packs replies into one message, if there is anything to say, and gives the stream's status if they end it.
///
/// A renewal may thereby fall behind later events, but never gets ahead of an earlier one.
pub fn session_response(
    replies: impl IntoIterator<Item = Reply>,
) -> (Option<proto::SessionResponse>, Option<Result<(), Refusal>>) {
    let (mut response, mut end) = (None::<proto::SessionResponse>, None);
    for reply in replies {
        match reply {
            Reply::Opened { cluster_id, lease, tied } => {
                let period = lease / limits::RENEWALS_PER_LEASE;
                let limits = Some(proto::Limits { renew_every: proto_duration(period), ..client_limits(period) });
                response.get_or_insert_default().opened = Some(proto::Opened {
                    cluster_id,
                    lease: proto_duration(lease),
                    tied,
                    limits,
                    ..Default::default()
                });
            }
            Reply::Deferred { number, refusal, retry_after } => {
                let event = proto::Event { candidacy: number, kind: Some(refused(refusal, Some(retry_after))) };
                response.get_or_insert_default().events.push(event);
            }
            Reply::News { number, news } => {
                response
                    .get_or_insert_default()
                    .events
                    .push(proto::Event { candidacy: number, kind: Some(kind(news)) });
            }
            Reply::Renewed { stamp, valid_for } => {
                response.get_or_insert_default().renewed =
                    Some(proto::Renewed { stamp, valid_for: proto_duration(valid_for) });
            }
            Reply::Closed(status) => end = Some(status),
        }
    }
    (response, end)
}

fn kind(news: News) -> Kind {
    match news {
        News::Waiting => Kind::Waiting(proto::Waiting {}),
        News::Offer { shard } => Kind::Offer(proto::Offer { shard }),
        News::Elected { token } => Kind::Elected(proto::Elected { token }),
        News::Stop { reason: why, grace } => {
            Kind::Stop(proto::Stop { reason: reason(why).into(), grace: proto_duration(grace) })
        }
        News::Lost(why) => Kind::Lost(proto::Lost { reason: reason(why).into(), ..proto::Lost::default() }),
        News::Refused(refusal) => refused(refusal, None),
        News::RefusedForNow(refusal) => refused(refusal, Some(*limits::RETRY_AFTER.end())),
    }
}

fn refused(Refusal { code, message, .. }: Refusal, retry_after: Option<Duration>) -> Kind {
    let (reason, retry_after) = (proto::Reason::Refused.into(), retry_after.and_then(proto_duration));
    Kind::Lost(proto::Lost { reason, message, code: code as i32, retry_after })
}

pub fn client_limits(patience: Duration) -> proto::Limits {
    proto::Limits {
        renew_every: None,
        patience: proto_duration(patience),
        batch: limits::BATCH,
        window: limits::WINDOW,
        name_bytes: limits::GROUP_BYTES.min(limits::ID_BYTES) as u32,
        value_bytes: limits::VALUE_BYTES as u32,
    }
}

fn reason(reason: Reason) -> proto::Reason {
    match reason {
        Reason::Resigned => proto::Reason::Resigned,
        Reason::Expired => proto::Reason::Expired,
        Reason::Removed => proto::Reason::Removed,
        Reason::Transferred | Reason::Drained => proto::Reason::Transferred,
        Reason::Evicted => proto::Reason::Evicted,
        Reason::Preempted => proto::Reason::Preempted,
        Reason::Rebalanced => proto::Reason::Rebalanced,
        Reason::Refused => proto::Reason::Refused,
    }
}

pub fn participant(
    Participant { id, handle, token, priority, value, stopping, drained }: Participant,
) -> proto::Participant {
    let foreign = handle.is_none();
    proto::Participant {
        id,
        handle: handle.map(|handle| handle.to_string()).unwrap_or_default(),
        token,
        priority,
        value,
        foreign,
        drained,
        stopping: stopping.map_or(proto::Reason::Unspecified, reason).into(),
    }
}

pub fn group(summary: Summary) -> proto::Group {
    proto::Group {
        name: summary.name.to_string(),
        leader: summary.set.is_none().then(|| participant(summary.leader)),
        candidates: summary.candidates.try_into().unwrap_or(u32::MAX),
        set: summary.set.map(set),
    }
}

fn set(SetSummary { count, slots, led, shares }: SetSummary) -> proto::Set {
    let share = |Share { id, handle, count, led }| proto::Share { id, handle: handle.to_string(), count, led };
    proto::Set { count, slots, led, shares: shares.into_iter().map(share).collect() }
}

pub fn change(subscription: u64, group: String, view: View) -> proto::Change {
    let proto::ObserveResponse { state, leader } = observe_response(view);
    proto::Change { subscription, group, state, leader, ..proto::Change::default() }
}

pub fn observe_response(view: View) -> proto::ObserveResponse {
    let (state, leader) = match view {
        View::Led(leader) => (proto::State::Led, Some(participant(leader))),
        View::Vacant => (proto::State::Vacant, None),
        View::Unknown => (proto::State::Unknown, None),
    };
    proto::ObserveResponse { state: state.into(), leader }
}
