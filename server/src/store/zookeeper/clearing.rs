//! Carries out `Op::Clear`: fences a broker, and deletes its nodes, its enrolments and at last its record.
//!
//! Each step can be repeated, by this broker or by another.

use std::{collections::HashSet, time::Duration};

use futures::future::try_join_all;
use tenure_core::owner::{Clearance, OwnerName, Stamp};
use tracing::{info, warn};
use zookeeper_client::{Client, Error, SessionId};

use super::{
    deadline::in_time,
    layout::Layout,
    registry::{Place, visible},
    sweep::{Sweep, Tally},
};

#[derive(Clone, Copy)]
pub struct Clear {
    pub name: OwnerName,
    pub stamp: Stamp,
    pub up_to: Duration,
}

struct Enrolment {
    path: String,
    session: i64,
}

/// A fenced broker.
struct Fenced {
    place: Place,
    /// The sessions whose nodes are to go now.
    due: Vec<Enrolment>,
    /// The shortest horizon of the others.
    next: Option<Duration>,
}

pub struct Clearing<'a> {
    pub client: &'a Client,
    pub layout: &'a Layout,
    /// The directory of all records.
    pub dir: &'a str,
}

impl Clearing<'_> {
    /// Clears several brokers in one sweep. It fails only with the connection.
    pub async fn run(&self, clears: &[Clear]) -> Result<Vec<Clearance>, Error> {
        let fences = clears.iter().map(|clear| async { or_failed(self.fence(*clear).await, Err(Clearance::Failed)) });
        let fences = try_join_all(fences).await?;
        let sessions: HashSet<_> = fences.iter().flatten().flat_map(|it| &it.due).map(|it| it.session).collect();
        let tally = match sessions.is_empty() {
            true => Some(Tally::default()),
            false => or_failed(Sweep::run(self.client, self.layout, &sessions).await.map(Some), None)?,
        };
        let clearances = fences.iter().map(|fence| async {
            match (&*fence, &tally) {
                (Ok(fenced), Some(tally)) => or_failed(self.finish(fenced, tally).await, Clearance::Failed),
                (Ok(_), None) => Ok(Clearance::Failed),
                (Err(clearance), _) => Ok(*clearance),
            }
        });
        try_join_all(clearances).await
    }

    /// Returns the answer instead if there is nothing to delete.
    async fn fence(&self, Clear { name, stamp, up_to }: Clear) -> Result<Result<Fenced, Clearance>, Error> {
        let (client, place) = (self.client, Place::new(self.dir, name));
        let Some(found) = place.read(client).await? else { return Ok(Err(Clearance::Done)) };
        if found.record.stamp != stamp {
            return Ok(Err(Clearance::Failed));
        }
        place.fence(client, &found).await?;
        if !found.record.is_fenced {
            info!(record = place.path, horizon = ?found.record.horizon, "fenced a broker whose heartbeats have stopped");
        }
        // No session can enrol after the fence, and this server has applied that.
        let children = in_time(client, "a listing", client.list_children(&place.path)).await?;
        let enrolments = children.iter().filter_map(|child| Some((Place::parse_enrolment(child)?, child)));
        let (due, later): (Vec<_>, Vec<_>) = enrolments.partition(|(horizon, _)| *horizon <= up_to);
        let paths: Vec<_> = due.iter().map(|(_, child)| format!("{}/{child}", place.path)).collect();
        let mut multi = client.new_multi_reader();
        paths.iter().try_for_each(|path| multi.add_get_data(path))?;
        let mut due = Vec::new();
        for (path, result) in paths.into_iter().zip(in_time(client, "a read", multi.commit()).await?) {
            // A persistent node has the owner 0, as do the persistent nodes of others in a shared group.
            let session = visible(result)?.map(|(_, stat)| stat.ephemeral_owner).filter(|session| *session != 0);
            due.extend(session.map(|session| Enrolment { path, session }));
        }
        Ok(Ok(Fenced { place, due, next: later.into_iter().map(|(horizon, _)| horizon).min() }))
    }

    async fn finish(&self, Fenced { place, due, next }: &Fenced, tally: &Tally) -> Result<Clearance, Error> {
        let nodes: usize = due.iter().filter_map(|it| tally.deleted.get(&it.session)).sum();
        if due.iter().any(|it| tally.refused.contains(&it.session)) {
            // Only the first attempt deletes anything, so this is not repeated with each retry.
            if nodes > 0 {
                warn!(record = place.path, nodes, "an ACL protects some nodes of a fenced broker; they must expire");
            }
            return Ok(Clearance::Failed);
        }
        let paths = due.iter().flat_map(|it| [self.layout.session(SessionId(it.session)), it.path.clone()]);
        for path in paths.chain(next.is_none().then(|| place.path.clone())).collect::<Vec<_>>() {
            match in_time(self.client, "a write", self.client.delete(&path, None)).await {
                Ok(()) | Err(Error::NoNode) => {}
                Err(error) => return Err(error),
            }
        }
        info!(
            record = place.path,
            sessions = due.len(),
            nodes,
            is_complete = next.is_none(),
            "cleared a fenced broker"
        );
        Ok(next.map_or(Clearance::Done, Clearance::Until))
    }
}

/// Tells a refusal, which is an answer, from the loss of the connection.
fn or_failed<T>(outcome: Result<T, Error>, failed: T) -> Result<T, Error> {
    match outcome {
        Err(
            Error::NoNode
            | Error::BadVersion
            | Error::NotEmpty
            | Error::NoAuth
            | Error::QuotaExceeded
            | Error::BadArguments(_),
        ) => Ok(failed),
        outcome => outcome,
    }
}
