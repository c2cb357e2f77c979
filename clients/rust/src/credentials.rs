use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Identity},
};

use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Credentials {
    pub tls: bool,
    pub ca: Option<PathBuf>,
    pub identity: Option<(PathBuf, PathBuf)>,
    pub bearer_token: Option<Secret>,
}

#[derive(Clone)]
pub(crate) struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Credentials {
    pub fn tls_config(&self) -> Result<Option<ClientTlsConfig>> {
        if !self.tls && self.ca.is_none() && self.identity.is_none() {
            return Ok(None);
        }
        let mut config = match &self.ca {
            Some(ca) => {
                let pem = read_pem::<CertificateDer>(ca, "CA certificate")?;
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = &self.identity {
            let certificate = read_pem::<CertificateDer>(certificate, "certificate")?;
            config = config.identity(Identity::from_pem(certificate, read_pem::<PrivateKeyDer>(key, "private key")?));
        }
        Ok(Some(config))
    }

    /// The error for files that are well-formed one by one, but that TLS cannot use.
    pub fn unusable(&self, cause: &dyn std::error::Error) -> Error {
        let identity = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        let files: String = self.ca.iter().chain(identity).map(|path| format!(" {}", path.display())).collect();
        let with = if files.is_empty() { "" } else { " with" };
        Error::Invalid(format!("cannot set up TLS{with}{files}: {}", cause.source().unwrap_or(cause)))
    }

    /// The value of the `authorization` header.
    pub fn authorization(&self) -> Result<Option<AsciiMetadataValue>> {
        let Some(Secret(token)) = &self.bearer_token else { return Ok(None) };
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Invalid("a bearer token must be printable ASCII without spaces, and not empty".into()));
        }
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {token}")).expect("it is printable ASCII");
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<Vec<u8>> {
    let path_name = path.display();
    let pem = fs::read(path).map_err(|cause| Error::Invalid(format!("cannot read the {what} {path_name}: {cause}")))?;
    // The parser's own message can quote the file, which may be a key.
    T::from_pem_slice(&pem)
        .map_err(|_| Error::Invalid(format!("{path_name} holds no unencrypted {what} in PEM form")))?;
    Ok(pem)
}
