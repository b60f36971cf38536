//! What both ends of a secured connection must agree on.

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;

#[allow(deprecated, reason = "ring has no post-quantum key exchange; docs/access.md says so")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Names a certificate's key, which outlives the certificate's names and dates.
pub fn pin_of(certificate: &CertificateDer<'_>) -> Result<blake3::Hash, rustls::Error> {
    Ok(blake3::hash(&ParsedCertificate::try_from(certificate)?.subject_public_key_info()))
}
