use std::path::PathBuf;

use super::{Settings, files::Files, policy::Policy, tls::Tls};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct AccessOptions {
    /// Serve TLS with this PEM certificate, followed by its intermediates. These files are reloaded when they change
    #[arg(long, env = "TENURE_SERVE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "TENURE_SERVE_TLS_KEY", value_name = "FILE", requires = "tls_cert", hide_env_values = true)]
    tls_key: Option<PathBuf>,

    /// Identify clients by certificates from these PEM authorities. Without --policy, any such client may do anything
    #[arg(long, env = "TENURE_SERVE_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// The TOML file that gives bearer tokens and certificate names their rights
    #[arg(long, env = "TENURE_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Answer plain HTTP on loopback under this host name too, besides localhost and IP addresses. May be repeated
    #[arg(long, env = "TENURE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',', value_parser = super::browser::host_name)]
    pub(super) allow_host: Vec<String>,
}

impl AccessOptions {
    /// Whether traffic is encrypted and callers are identified.
    pub fn is_secured(&self) -> bool {
        self.tls_cert.is_some() && (self.tls_client_ca.is_some() || self.policy.is_some())
    }

    pub(super) fn load(&self, files: &mut Files) -> anyhow::Result<Settings> {
        let client_ca = self.tls_client_ca.as_deref();
        let identity = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        Ok(Settings {
            tls: identity.map(|(cert, key)| Tls::load(files, cert, key, client_ca)).transpose()?,
            policy: self.policy.as_deref().map(|path| Policy::load(files, path, client_ca.is_some())).transpose()?,
        })
    }
}
