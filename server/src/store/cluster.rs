//! The cluster's record as all stores keep it, in JSON.

use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tenure_core::{
    cluster::{Amendment, Cluster, HIGHEST_OFFSET, Wait, WallTime},
    store::Sighting,
};

const FORMAT: u32 = 1;
/// Far above any lease or ZooKeeper session that a wait could be for.
pub const LONGEST_WAIT_MS: u64 = 24 * 3600 * 1000;
/// Leaves room for later waits, each of which is named by a higher time.
const LATEST_TIME: WallTime = 1 << 62;

/// The fields with a default may be missing in format 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    format: u32,
    cluster_id: String,
    token_offset: u64,
    #[serde(default)]
    created_us: WallTime,
    #[serde(default)]
    wait_began_us: WallTime,
    #[serde(default)]
    wait_ms: u64,
}

impl From<Cluster> for Stored {
    fn from(Cluster { id, token_offset, created, wait }: Cluster) -> Self {
        let wait_ms = wait.length.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX);
        Self { format: FORMAT, cluster_id: id, token_offset, created_us: created, wait_began_us: wait.began, wait_ms }
    }
}

impl Stored {
    /// The record of a store that is made now, and that elects nobody for the length of `wait`.
    pub fn new(wait: Duration) -> Self {
        Cluster::new(format!("{:016x}", rand::random::<u64>()), wall_time(), wait).into()
    }

    pub fn cluster(&self) -> Cluster {
        let wait = Wait { began: self.wait_began_us, length: Duration::from_millis(self.wait_ms) };
        Cluster { id: self.cluster_id.clone(), token_offset: self.token_offset, created: self.created_us, wait }
    }

    pub fn sighting(&self, forgotten: Option<Duration>) -> Sighting {
        Sighting { cluster: self.cluster(), at: wall_time(), forgotten }
    }

    pub fn amended(&self, position: u64, amendment: &Amendment) -> Self {
        self.cluster().amended(position, amendment).into()
    }

    fn check(&self) -> anyhow::Result<()> {
        // The id travels in a header.
        let is_word = self.cluster_id.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_word && (1..=255).contains(&self.cluster_id.len()), "cluster_id must be one word of ASCII");
        check_range("token_offset", self.token_offset, HIGHEST_OFFSET)?;
        check_range("created_us", self.created_us, LATEST_TIME)?;
        check_range("wait_began_us", self.wait_began_us, LATEST_TIME)?;
        check_range("wait_ms", self.wait_ms, LONGEST_WAIT_MS)
    }

    /// Makes all later tokens higher than `token`. The offset never falls.
    pub fn raise_above(&mut self, token: u64) -> anyhow::Result<()> {
        ensure!(token <= HIGHEST_OFFSET, "tokens can be raised above {HIGHEST_OFFSET} at most");
        self.token_offset = self.token_offset.max(token);
        Ok(())
    }
}

pub fn check_range(field: &str, value: u64, most: u64) -> anyhow::Result<()> {
    ensure!(value <= most, "{field} is {value}, and can be at most {most}");
    Ok(())
}

fn wall_time() -> WallTime {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros().try_into().unwrap_or(u64::MAX))
}

/// Reads a record that holds a [`Stored`], refusing any other format before it looks further, and values out of range.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(bytes).context("it is not Tenure's record")?;
    ensure!(format == FORMAT, "it has the format {format}, and this version of Tenure reads {FORMAT}");
    let read = || {
        serde_json::from_slice::<Stored>(bytes)?.check()?;
        anyhow::Ok(serde_json::from_slice(bytes)?)
    };
    read().context("it is damaged")
}
