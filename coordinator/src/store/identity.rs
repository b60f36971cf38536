//! The coordinator's certificate and key, and the address that its tokens name.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use farm_files::TemporaryFolder;
use farm_model::{Credential, Digest};
use farm_proto::{crypto_provider, pin_of};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{StoreError, TLS_FOLDER, at, sync, write_durably};

const CHAIN: &str = "cert.pem";
const KEY: &str = "key.pem";
const ADDRESS: &str = "address";
/// New files wait in this folder until all are whole, and then count in place of the old ones.
const NEXT_FOLDER: &str = "tls-next";
const OWN_NAME: &str = "farm coordinator";

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the certificate is unusable: {0}")]
    Certificate(String),
    #[error("the private key is unusable; it must be PEM, with no passphrase: {0}")]
    Key(String),
    #[error("cannot make a certificate: {0}")]
    Making(#[from] rcgen::Error),
}

pub struct Identity {
    /// `HOST:PORT`.
    pub address: String,
    /// Of the chain's last certificate, so that an issuer's renewals need no new tokens.
    pub pin: Digest,
    pub chain: Vec<CertificateDer<'static>>,
    tls: ServerConfig,
    chain_pem: String,
    key_pem: String,
}

impl Identity {
    /// `chain_pem` starts with the coordinator's own certificate.
    pub fn new(address: String, chain_pem: String, key_pem: String) -> Result<Self, IdentityError> {
        let unusable = |error: &dyn ToString| IdentityError::Certificate(error.to_string());
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(chain_pem.as_bytes()).collect();
        let chain = chain.map_err(|error| unusable(&error))?;
        let last = chain.last().ok_or_else(|| unusable(&"it holds no PEM certificate"))?;
        let pin = pin_of(last).map_err(|error| unusable(&error))?.into();
        let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())
            .map_err(|error| IdentityError::Key(error.to_string()))?;
        let tls = ServerConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|tls| tls.with_no_client_auth().with_single_cert(chain.clone(), key));
        let tls = tls.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => unusable(&"it does not go with the private key"),
            other => unusable(&other),
        })?;
        Ok(Self { address, pin, chain, tls, chain_pem, key_pem })
    }

    pub fn generate(address: String) -> Result<Self, IdentityError> {
        Self::self_signed(address, &rcgen::KeyPair::generate()?)
    }

    /// The same key at another address, so that tokens go on working.
    pub fn moved(self, address: String) -> Result<Self, IdentityError> {
        let is_own = self.chain[0].windows(OWN_NAME.len()).any(|part| part == OWN_NAME.as_bytes());
        if !is_own || self.chain.len() > 1 || address == self.address {
            return Ok(Self { address, ..self });
        }
        Self::self_signed(address, &rcgen::KeyPair::from_pem(&self.key_pem)?)
    }

    fn self_signed(address: String, key: &rcgen::KeyPair) -> Result<Self, IdentityError> {
        let names = [host_of(&address), "localhost", "127.0.0.1"].map(String::from);
        let mut request = rcgen::CertificateParams::new(names)?;
        request.distinguished_name.push(rcgen::DnType::CommonName, OWN_NAME);
        let certificate = request.self_signed(key)?.pem();
        Self::new(address, certificate, key.serialize_pem())
    }

    /// `None` where `farm init` has not been run.
    pub fn load(data_dir: &Path) -> Result<Option<Self>, IdentityError> {
        let folder = data_dir.join(TLS_FOLDER);
        let next = data_dir.join(NEXT_FOLDER);
        if !folder.try_exists().map_err(at(&folder))? && !next.exists() {
            return Ok(None);
        }
        let read = |path: &Path| {
            let newer = next.join(path.file_name().unwrap_or_default());
            fs::read_to_string(if newer.exists() { &newer } else { path })
        };
        Self::from_files(&folder, read).map(Some)
    }

    pub(super) fn from_files(
        folder: &Path,
        read: impl Fn(&Path) -> io::Result<String>,
    ) -> Result<Self, IdentityError> {
        let read = |name| read(&folder.join(name)).map_err(at(&folder.join(name)));
        Self::new(read(ADDRESS)?.trim().into(), read(CHAIN)?, read(KEY)?)
    }

    /// Returns the certificate's file.
    pub fn save(&self, data_dir: &Path) -> Result<PathBuf, StoreError> {
        let draft = TemporaryFolder::new_in(data_dir).map_err(at(data_dir))?;
        write_durably(&draft.path().join(KEY), &self.key_pem)?;
        write_durably(&draft.path().join(CHAIN), &self.chain_pem)?;
        write_durably(&draft.path().join(ADDRESS), &self.address)?;
        draft.persist(&data_dir.join(NEXT_FOLDER)).map_err(at(data_dir))?;
        finish_saving(data_dir)?;
        Ok(data_dir.join(TLS_FOLDER).join(CHAIN))
    }

    pub fn host(&self) -> &str {
        host_of(&self.address)
    }

    pub(crate) fn new_credential(&self) -> Credential {
        Credential::new(rand::random(), self.pin.clone(), self.address.clone())
    }

    pub(crate) fn acceptor(&self, protocol: &str) -> tokio_rustls::TlsAcceptor {
        let mut tls = self.tls.clone();
        tls.alpn_protocols = vec![protocol.into()];
        Arc::new(tls).into()
    }
}

/// Moves a saved identity's files to their places. It may be cut short and repeated.
pub(super) fn finish_saving(data_dir: &Path) -> Result<(), StoreError> {
    let folder = data_dir.join(TLS_FOLDER);
    let next = data_dir.join(NEXT_FOLDER);
    if !next.exists() {
        return Ok(());
    }
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    for name in [KEY, CHAIN, ADDRESS].into_iter().filter(|name| next.join(name).exists()) {
        fs::rename(next.join(name), folder.join(name)).map_err(at(&folder))?;
    }
    sync(&folder)?;
    fs::remove_dir(&next).map_err(at(&next))?;
    sync(data_dir)
}

fn host_of(address: &str) -> &str {
    address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']'])
}
