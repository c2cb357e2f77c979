//! The brokers' records, through which they fence each other. `tenure_core::owner` says what they promise.
//!
//! A record is a persistent node with these children:
//!
//! - `pulse`, which each heartbeat writes. Its `mzxid` is the record's stamp. A fence deletes it, and each transaction that
//!   creates nodes checks that it exists.
//! - One *enrolment* for each of the broker's owner sessions, whose name begins with the horizon of that session's nodes.
//!   It is an ephemeral node of that session, so it goes when the nodes go, and nobody can enrol another's session.

use std::{sync::Once, time::Duration};

use anyhow::{Context as _, anyhow};
use serde::{Deserialize, Serialize};
use tenure_core::owner::{OwnerName, Record, Stamp};
use tokio::sync::watch;
use tracing::warn;
use zookeeper_client::{Client, CreateMode, Error, MultiReadResult, MultiReader, Stat};

use super::{context::Context, deadline::in_time, results::unexpected, visibility};

#[derive(Serialize, Deserialize)]
pub struct Data {
    horizon_ms: u64,
    /// The last stamp, which outlasts the pulse here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fenced_at: Option<Stamp>,
}

impl Data {
    fn bytes(horizon: Duration, fenced_at: Option<Stamp>) -> Vec<u8> {
        serde_json::to_vec(&Self { horizon_ms: horizon.as_millis() as u64, fenced_at }).expect("these are two numbers")
    }
}

/// Where one record is.
#[derive(Clone)]
pub struct Place {
    pub name: OwnerName,
    pub path: String,
}

/// A record as it was read.
pub struct Found {
    pub record: Record,
    pulse: Option<Stat>,
    is_stamp_kept: bool,
}

impl Place {
    pub fn new(dir: &str, name: OwnerName) -> Self {
        Self { name, path: format!("{dir}/{name:016x}") }
    }

    pub fn parse_name(segment: &str) -> Option<OwnerName> {
        OwnerName::from_str_radix(segment, 16).ok().filter(|name| format!("{name:016x}") == segment)
    }

    pub fn pulse(&self) -> String {
        format!("{}/pulse", self.path)
    }

    fn enrolment(&self, horizon: Duration, client: &Client) -> String {
        format!("{}/{}ms-{}", self.path, horizon.as_millis(), client.session_id())
    }

    /// The horizon that a child's name gives, if it is an enrolment.
    pub fn parse_enrolment(child: &str) -> Option<Duration> {
        child.split_once("ms-")?.0.parse().ok().map(Duration::from_millis)
    }

    /// Adds the two reads whose results [`Self::parse`] takes.
    pub fn add_reads(&self, multi: &mut MultiReader<'_>) -> Result<(), Error> {
        multi.add_get_data(&self.pulse())?;
        multi.add_get_data(&self.path)
    }

    /// Returns nothing for a record that is gone, hidden or unintelligible. Its owner's nodes are left to expire.
    pub fn parse(&self, results: &mut impl Iterator<Item = MultiReadResult>) -> Result<Option<Found>, Error> {
        let (Some(pulse), Some(node)) = (results.next(), results.next()) else { return Ok(None) };
        let pulse = match pulse {
            MultiReadResult::Error { err: Error::NoAuth } => return Ok(None),
            pulse => visible(pulse)?.map(|(_, stat)| stat),
        };
        let Some((data, stat)) = visible(node)? else { return Ok(None) };
        let Ok(Data { horizon_ms, fenced_at }) = serde_json::from_slice(&data) else { return Ok(None) };
        // If somebody has deleted the pulse by hand, no heartbeat is later than the last change of the children.
        let stamp = pulse.map(|it| it.mzxid.cast_unsigned()).or(fenced_at).unwrap_or(stat.pzxid.cast_unsigned());
        let horizon = Duration::from_millis(horizon_ms.min(u32::MAX.into()));
        let registered = stat.czxid.cast_unsigned();
        let record = Record { name: self.name, horizon, registered, stamp, is_fenced: pulse.is_none() };
        Ok(Some(Found { record, pulse, is_stamp_kept: fenced_at.is_some() }))
    }

    pub async fn read(&self, client: &Client) -> Result<Option<Found>, Error> {
        let mut multi = client.new_multi_reader();
        self.add_reads(&mut multi)?;
        self.parse(&mut in_time(client, "a read of a broker's record", multi.commit()).await?.into_iter())
    }

    /// Fences the owner. It fails if a heartbeat has come since the record was read.
    pub async fn fence(&self, client: &Client, Found { record, pulse, is_stamp_kept }: &Found) -> Result<(), Error> {
        if pulse.is_none() && *is_stamp_kept {
            return Ok(());
        }
        let mut multi = client.new_multi_writer();
        if let Some(pulse) = pulse {
            multi.add_delete(&self.pulse(), Some(pulse.version))?;
        }
        multi.add_set_data(&self.path, &Data::bytes(record.horizon, Some(record.stamp)), None)?;
        Ok(in_time(client, "a fence", multi.commit()).await.map(drop)?)
    }
}

/// A node's data, unless the node is gone or an ACL hides it.
pub fn visible(result: MultiReadResult) -> Result<Option<(Vec<u8>, Stat)>, Error> {
    match result {
        MultiReadResult::Data { data, stat } => Ok(Some((data, stat))),
        MultiReadResult::Error { err: Error::NoNode | Error::NoAuth } => Ok(None),
        other => Err(unexpected(other)),
    }
}

/// This broker's own record.
pub struct Registration {
    /// The directory of all records.
    pub dir: String,
    pub place: Place,
    pub pulse: String,
    /// How ZooKeeper has refused a use of the pulse.
    refusal: watch::Sender<Option<Error>>,
}

impl Registration {
    /// Makes a new record, and enrols the client's session in it with the base horizon.
    pub async fn create(context: &Context, client: &Client) -> anyhow::Result<Self> {
        static WARNING: Once = Once::new();
        let (outer, inner) = (context.layout.brokers(), context.layout.brokers_under_root());
        match Self::create_in(&outer, context, client).await {
            Err(Error::NoAuth) => WARNING.call_once(|| {
                warn!(
                    "an ACL keeps this broker from writing {outer}, so its heartbeats go to {inner}, where each of them \
                     wakes all brokers; create {outer}, give the brokers all rights on it, and restart them"
                );
            }),
            created => return created.with_context(|| format!("cannot create a node in {outer}")),
        }
        Self::create_in(&inner, context, client).await.with_context(|| format!("cannot create a node in {inner}"))
    }

    async fn create_in(dir: &str, context: &Context, client: &Client) -> Result<Self, Error> {
        let Context { config, .. } = context;
        let (place, horizon) = (Place::new(dir, rand::random()), context.timing().horizons().base);
        let persistent = config.creation(CreateMode::Persistent, false);
        let create = || async {
            let mut multi = client.new_multi_writer();
            multi.add_create(&place.path, &Data::bytes(horizon, None), &persistent)?;
            multi.add_create(&place.pulse(), &[], &persistent)?;
            multi.add_create(&place.enrolment(horizon, client), &[], &config.creation(CreateMode::Ephemeral, false))?;
            Ok(multi.commit().await.map(drop)?)
        };
        // Creating a directory that exists would need a right on its parent that a broker may lack.
        match create().await {
            Err(Error::NoNode) => match client.create(dir, &[], &persistent).await {
                Ok(_) | Err(Error::NodeExists) => create().await?,
                Err(error) => return Err(error),
            },
            created => created?,
        }
        visibility::warn_if_open(client, dir, config).await.ok();
        Ok(Self { dir: dir.into(), pulse: place.pulse(), place, refusal: watch::Sender::new(None) })
    }

    /// Enrols a further session. Whoever fences the record afterwards finds it.
    pub async fn enrol(&self, context: &Context, client: &Client, horizon: Duration) -> Result<(), Error> {
        let (mut multi, path) = (client.new_multi_writer(), self.place.enrolment(horizon, client));
        multi.add_check_version(&self.pulse, -1)?;
        multi.add_create(&path, &[], &context.config.creation(CreateMode::Ephemeral, false))?;
        let enrolled = multi.commit().await.map(drop).map_err(Error::from);
        enrolled.inspect_err(|error| _ = self.take_error(error))
    }

    pub async fn beat(&self, context: &Context, client: &Client) -> Result<Stamp, Error> {
        let stat = in_time(client, "a heartbeat", client.set_data(&self.pulse, &[], None)).await?;
        context.history.note_stamp(&self.pulse, stat.mzxid);
        Ok(stat.mzxid.cast_unsigned())
    }

    /// Takes the error of a request that needs the pulse. Returns whether that ends the registration.
    pub fn take_error(&self, error: &Error) -> bool {
        let is_final = matches!(error, Error::NoNode | Error::NoAuth);
        if is_final {
            self.refusal.send_replace(Some(error.clone()));
        }
        is_final
    }

    /// Waits until the record is of no more use. Returns why.
    pub async fn ended(&self) -> anyhow::Error {
        let refusal = self.refusal.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        match refusal {
            Some(Error::NoAuth) => anyhow!("an ACL keeps this broker from using {}", self.pulse),
            _ => anyhow!(
                "this broker has been fenced, because another saw no heartbeat from it in time ({} is gone); if it was \
                 only slow or cut off, raise --store-outage",
                self.pulse
            ),
        }
    }
}
