//! Trusts the one coordinator that a token names, and no certificate authority of the system.

use farm_model::Digest;
use farm_proto::{crypto_provider, pin_of};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub(crate) struct Pinned(pub Digest);

fn algorithms() -> WebPkiSupportedAlgorithms {
    crypto_provider().signature_verification_algorithms
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = |certificate: &&CertificateDer<'_>| {
            pin_of(certificate).is_ok_and(|pin| Digest::from(pin) == self.0)
        };
        // The handshake proves that it holds this very key, so its name and dates add nothing.
        if is_pinned(&own) {
            return Ok(ServerCertVerified::assertion());
        }
        let issuer = issuers.iter().find(is_pinned).ok_or_else(|| {
            Error::General("its certificate is not the one that the token pins".into())
        })?;
        let own = ParsedCertificate::try_from(own)?;
        let mut roots = RootCertStore::empty();
        roots.add(issuer.clone())?;
        verify_server_cert_signed_by_trust_anchor(&own, &roots, issuers, now, algorithms().all)?;
        verify_server_name(&own, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

/// Whether holders of tokens with this pin would accept the chain from `host`.
pub fn check(host: &str, chain: &[CertificateDer<'_>], pin: &Digest) -> Result<(), Error> {
    let name = ServerName::try_from(host).map_err(|e| Error::General(e.to_string()))?;
    let (own, issuers) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
    Pinned(pin.clone()).verify_server_cert(own, issuers, &name, &[], UnixTime::now()).map(drop)
}
