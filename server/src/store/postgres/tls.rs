//! How the connection is encrypted, and how far the server's certificate is checked.

use std::{path::PathBuf, sync::Arc};

use anyhow::{bail, ensure};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::SingleCertAndKey,
};

use super::url::Server;
use crate::access::{
    files::Files,
    tls::{Identity, authorities, provider},
};

/// libpq's `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub struct Settings {
    pub mode: Option<Mode>,
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Settings {
    pub fn mode_for(&self, server: &Server) -> Mode {
        match (self.mode, &self.authority) {
            _ if server.is_socket() => Mode::Disable,
            (None, None) if server.is_local() => Mode::Prefer,
            (None, _) => Mode::VerifyFull,
            (Some(Mode::Prefer | Mode::Require), Some(_)) => Mode::VerifyCa,
            (Some(mode), _) => mode,
        }
    }

    /// Reads the files afresh, so that renewed ones need no restart.
    pub fn load(&self, server: &Server) -> anyhow::Result<(SslMode, MakeRustlsConnect)> {
        let (mode, files) = (self.mode_for(server), &mut Files::default());
        let (roots, pinned) = match &self.authority {
            _ if mode < Mode::VerifyCa => (RootCertStore::empty(), Vec::new()),
            Some(path) => files.parse("PostgreSQL CA file", path, |_, text| {
                Ok((authorities(text)?, CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect()))
            })?,
            None => {
                // Anyone can get a certificate from a public authority, so without the name it would prove nothing.
                ensure!(mode == Mode::VerifyFull, "sslmode=verify-ca needs sslrootcert=FILE in the URL");
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                (roots, Vec::new())
            }
        };
        let verifier = Verifier { mode, roots, pinned, algorithms: provider().signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let identity = Identity::load(files, certificate, key)?.certified;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            _ => bail!("sslcert and sslkey must be given together"),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        let negotiation = match mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        };
        Ok((negotiation, MakeRustlsConnect::new(config)))
    }
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    /// The certificates of the CA file. A server may show one of these itself, as in PostgreSQL's manual.
    pinned: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        if self.mode >= Mode::VerifyCa && !self.pinned.contains(leaf) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        }
        if self.mode == Mode::VerifyFull {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::url::Url, *};

    #[test]
    fn beyond_loopback_the_certificate_is_verified_unless_the_url_says_otherwise() {
        for (text, mode) in [
            ("db.example/x", Mode::VerifyFull),
            ("192.0.2.1/x", Mode::VerifyFull),
            ("db.example/x?sslmode=require", Mode::Require),
            ("db.example/x?sslmode=require&sslrootcert=ca.pem", Mode::VerifyCa),
            ("db.example/x?sslmode=require&sslrootcert=system", Mode::VerifyFull),
            ("localhost/x", Mode::Prefer),
            ("[::1]/x?sslrootcert=ca.pem", Mode::VerifyFull),
        ] {
            let url = Url::parse(&format!("postgres://{text}")).unwrap();
            assert_eq!(url.tls.mode_for(&url.servers[0]), mode, "{text}");
        }
    }
}
