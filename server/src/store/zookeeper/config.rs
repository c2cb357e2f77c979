//! Which ZooKeeper to use, and how.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{bail, ensure};
use tenure_core::{names::check_path, owner::DEFAULT_OUTAGE};
use zookeeper_client::{CreateMode, CreateOptions};

use super::credentials::Credentials;

const DEFAULT_PORT: u16 = 2181;
/// What a session needs besides an outage: the default lease, and the age of its proof.
const SESSION_BEYOND_OUTAGE: Duration = Duration::from_secs(10);

/// A connect string: `HOST[:PORT][,…][/CHROOT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    servers: String,
    /// Empty, or a path. Tenure prefixes it itself, so that it can create it too.
    pub(super) chroot: String,
}

impl Ensemble {
    /// Each server's name or address, without brackets, and its port.
    pub(super) fn hosts(&self) -> impl Iterator<Item = (&str, u16)> {
        self.servers.split(',').map(|server| {
            let (host, port) = server.rsplit_once(':').expect("each server has been given a port");
            (host.trim_matches(['[', ']']), port.parse().expect("each port has been checked"))
        })
    }
}

impl FromStr for Ensemble {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        ensure!(!text.contains("://"), "write HOST:PORT[,HOST:PORT…][/CHROOT], without a scheme");
        let text = text.trim();
        let (servers, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        let chroot = chroot.strip_suffix('/').unwrap_or(chroot);
        if !chroot.is_empty() {
            check_path(chroot)?;
            ensure!(!chroot.contains(','), "the chroot goes once, after the last server");
        }
        let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty()).map(server);
        let servers = servers.collect::<anyhow::Result<Vec<_>>>()?.join(",");
        ensure!(!servers.is_empty(), "it names no server");
        Ok(Self { servers, chroot: chroot.into() })
    }
}

fn server(text: &str) -> anyhow::Result<String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(DEFAULT_PORT)),
    };
    let is_host =
        !host.is_empty() && !host.contains(char::is_whitespace) && (host.starts_with('[') || !host.contains(':'));
    match port {
        Some(port @ 1..) if is_host => Ok(format!("{host}:{port}")),
        _ => bail!("{text:?} is not HOST:PORT"),
    }
}

impl fmt::Display for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.servers, self.chroot)
    }
}

#[derive(Clone)]
pub struct Config {
    pub ensemble: Ensemble,
    /// The session timeout to ask for, if the operator has chosen one.
    pub session: Option<Duration>,
    /// The servers' `tickTime`, if the operator has stated it.
    pub tick: Option<Duration>,
    /// The outage that must end no term, if the operator has chosen one.
    pub outage: Option<Duration>,
    pub credentials: Credentials,
}

impl Config {
    /// Whoever has chosen only a long session has done so to ride out long outages.
    pub(super) fn tolerated_outage(&self) -> Duration {
        let by_session = self.session.unwrap_or_default().saturating_sub(SESSION_BEYOND_OUTAGE);
        self.outage.unwrap_or(by_session.max(DEFAULT_OUTAGE))
    }

    /// How to create a node, under Tenure's own root or in a `shared` group.
    pub(super) fn creation(&self, mode: CreateMode, shared: bool) -> CreateOptions<'_> {
        mode.with_acls(self.credentials.acls(mode, shared))
    }
}
