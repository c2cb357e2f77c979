//! The record that both stores keep of their cluster, as JSON.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const FORMAT: u32 = 1;
/// Leaves room for any `czxid` that ZooKeeper reaches in practice, below 2^63.
const HIGHEST_OFFSET: u64 = 1 << 62;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    format: u32,
    pub cluster_id: String,
    pub token_offset: u64,
}

impl Cluster {
    pub fn new() -> Self {
        Self { format: FORMAT, cluster_id: format!("{:016x}", rand::random::<u64>()), token_offset: 0 }
    }

    /// Makes all later tokens higher than `token`. The offset never falls.
    pub fn raise_above(&mut self, token: u64) -> anyhow::Result<()> {
        ensure!(token <= HIGHEST_OFFSET, "tokens can be raised above {HIGHEST_OFFSET} at most");
        self.token_offset = self.token_offset.max(token);
        Ok(())
    }
}

/// Reads a record that holds a [`Cluster`], refusing any other format before it looks further.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(bytes).context("it is not Tenure's record")?;
    ensure!(format == FORMAT, "it has the format {format}, and this version of Tenure reads {FORMAT}");
    serde_json::from_slice(bytes).context("it is damaged")
}
