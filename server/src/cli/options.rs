//! The options that several commands share.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use tenure::duration;
use tenure_client::{Builder, Candidate, Client};
use tenure_core::limits;

use super::exit::Failure;
use crate::arguments::trim;

const BEARER_TOKEN_VARIABLE: &str = "TENURE_BEARER_TOKEN";

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// HOST, HOST:PORT or unix:PATH, separated by commas [env: TENURE_BROKER] [default: 127.0.0.1:7470]
    #[arg(long, value_name = "ADDRESSES")]
    broker: Option<String>,
    /// Print one JSON object a line
    #[arg(long, env = "TENURE_JSON")]
    pub json: bool,
    /// Refuse brokers of any other cluster
    #[arg(long, env = "TENURE_CLUSTER_ID", value_name = "ID")]
    cluster_id: Option<String>,
    /// Use TLS, with the system's roots unless a CA is given
    #[arg(long, env = "TENURE_TLS")]
    tls: bool,
    /// Use TLS, and trust only the certificates in this PEM file
    #[arg(long, env = "TENURE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and present the certificate in this PEM file
    #[arg(long, env = "TENURE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file with that certificate's private key
    #[arg(long, env = "TENURE_TLS_KEY", value_name = "FILE", requires = "tls_cert", hide_env_values = true)]
    tls_key: Option<PathBuf>,
    /// Present the bearer token in this file, rather than the one in TENURE_BEARER_TOKEN
    #[arg(long, env = "TENURE_BEARER_TOKEN_FILE", value_name = "FILE", hide_env_values = true)]
    bearer_token_file: Option<PathBuf>,
}

impl Common {
    pub fn client(&self) -> anyhow::Result<Client> {
        Ok(self.builder()?.build()?)
    }

    pub fn builder(&self) -> Result<Builder, Failure> {
        let mut builder = Client::builder().tls(self.tls);
        if let Some(brokers) = &self.broker {
            builder = builder.brokers(brokers);
        }
        if let Some(cluster_id) = &self.cluster_id {
            builder = builder.cluster_id(cluster_id);
        }
        if let Some(ca) = &self.tls_ca {
            builder = builder.tls_ca(ca);
        }
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            builder = builder.tls_identity(certificate, key);
        }
        match (&self.bearer_token_file, env::var_os(BEARER_TOKEN_VARIABLE)) {
            (Some(file), _) => Ok(builder.bearer_token_file(file)),
            (None, Some(text)) => Ok(builder.bearer_token(bearer_token(&text.to_string_lossy())?)),
            (None, None) => Ok(builder),
        }
    }
}

fn bearer_token(text: &str) -> Result<&str, Failure> {
    let token = Some(trim(text)).filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
    token.ok_or_else(|| {
        Failure::usage(format!("{BEARER_TOKEN_VARIABLE} must hold just the token: one word of printable ASCII"))
    })
}

/// How to stand for election.
#[derive(clap::Args)]
pub struct Candidacy {
    /// The label that others see [default: HOSTNAME:PID]
    #[arg(long, env = "TENURE_ID")]
    id: Option<String>,
    /// How long a dead leader holds up its group; at least 250ms
    #[arg(long, env = "TENURE_LEASE", value_name = "DURATION", default_value = "5s", value_parser = duration::any)]
    lease: Duration,
    /// How long work gets to stop when renewals fail, and how long an answer of --http is good for; at most half the
    /// lease [default: a fifth of the lease]
    #[arg(long, env = "TENURE_STOP_MARGIN", value_name = "DURATION", value_parser = duration::any)]
    stop_margin: Option<Duration>,
    /// When the lead is free, the highest priority takes it
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Ask a sitting leader of lower priority to stop
    #[arg(long)]
    preempt: bool,
    /// Let up to N lead at once, in the order of their arrival. Each leads one of the groups GROUP/0 to GROUP/N-1
    #[arg(long, value_name = "N", conflicts_with_all = ["priority", "preempt"], value_parser = slots)]
    slots: Option<u32>,
    /// Up to 1,024 bytes for observers to read, such as an address
    #[arg(long, value_name = "TEXT")]
    value: Option<String>,
}

impl Candidacy {
    pub fn stop_margin(&self) -> Duration {
        self.stop_margin.unwrap_or(self.lease / 5)
    }

    pub fn builder(&self, common: &Common) -> Result<Builder, Failure> {
        let builder = common.builder()?.lease(self.lease).stop_margin(self.stop_margin());
        Ok(match self.id.as_deref() {
            None | Some("") => builder,
            Some(id) => builder.id(id),
        })
    }

    pub fn candidate(&self, group: &str) -> Candidate {
        let value = self.value.clone().unwrap_or_default();
        let candidate = Candidate::new(group).priority(self.priority).preempt(self.preempt).value(value);
        self.slots.into_iter().fold(candidate, Candidate::slots)
    }
}

fn slots(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=limits::SHARDS).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {}", limits::SHARDS))
}
