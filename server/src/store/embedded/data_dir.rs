//! The embedded store's one file.
//!
//! Invariant: the state in memory changes only after the disk has confirmed the change.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write as _},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use tenure_core::{cluster::HIGHEST_OFFSET, limits};

use crate::store::{
    NO_STORE,
    cluster::{self, Stored, check_range},
};

const FILE: &str = "state.json";
const DRAFT: &str = "state.json.new";
/// With the highest offset, this gives the highest token that is below 2^63.
const HIGHEST_TRANSACTION: u64 = i64::MAX.cast_unsigned() - HIGHEST_OFFSET;
const LONGEST_LEASE_MS: u64 = limits::LONGEST_LEASE.as_secs() * 1000;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    pub cluster: Stored,
    /// No token has come from a transaction with a higher number.
    pub reserved: u64,
    /// No promise outlasts the broker by more.
    pub longest_promise_ms: u64,
}

impl State {
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let state: Self = cluster::parse(bytes)?;
        state.check().context("it is damaged")?;
        Ok(state)
    }

    fn check(&self) -> anyhow::Result<()> {
        check_range("reserved", self.reserved, HIGHEST_TRANSACTION)?;
        check_range("longest_promise_ms", self.longest_promise_ms, LONGEST_LEASE_MS)?;
        check_range("wait_ms", self.cluster.cluster().wait.length.as_millis().try_into()?, LONGEST_LEASE_MS)
    }
}

pub struct DataDir {
    path: PathBuf,
    state: State,
    _lock: File,
}

impl DataDir {
    /// If the directory holds no store yet, the first [`Self::save`] makes one that elects nobody for `first_wait`.
    pub fn open(path: &Path, first_wait: Duration) -> anyhow::Result<Self> {
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.with_context(|| format!("cannot use the data directory {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "the data directory {} is in use by another broker; for several brokers, use --zookeeper",
                path.display()
            ),
            Err(TryLockError::Error(error)) => bail!("cannot lock the data directory {}: {error}", path.display()),
        }
        let file = path.join(FILE);
        let state = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(State { cluster: Stored::new(first_wait), reserved: 0, longest_promise_ms: 0 })
            }
            bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| State::parse(&bytes)),
        };
        let state = state.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self { path: path.into(), state, _lock: lock })
    }

    /// Fails unless the directory holds a store. It makes nothing, not even the lock.
    pub fn check_exists(path: &Path) -> anyhow::Result<()> {
        let file = path.join(FILE);
        let exists = file.try_exists().with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(exists, "{NO_STORE} in {}: check --data-dir", path.display());
        Ok(())
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// After a failure the disk holds the old state or the new one, so both must be safe to start from.
    pub fn save(&mut self, state: State) -> anyhow::Result<()> {
        let saved = state.check().and_then(|()| Ok(self.write(&state)?));
        saved.with_context(|| format!("cannot write {}", self.path.join(FILE).display()))?;
        self.state = state;
        Ok(())
    }

    fn write(&self, state: &State) -> io::Result<()> {
        let draft = self.path.join(DRAFT);
        let mut out = File::create(&draft)?;
        writeln!(out, "{}", serde_json::to_string(state)?)?;
        out.sync_all()?;
        fs::rename(&draft, self.path.join(FILE))?;
        File::open(&self.path)?.sync_all()
    }
}
