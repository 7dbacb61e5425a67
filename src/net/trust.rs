//! Whose certificates a connection accepts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, crypto};

use crate::model::digest::Digest;
use crate::model::source::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// The authorities that the operating system trusts.
    #[default]
    System,
    /// These and no others: each as an authority, or as the server's own certificate.
    Only(Certificates),
    /// The certificate that the home's server last put in this file, under whatever name.
    OwnServer(PathBuf),
}

/// One or more certificates, which travel as PEM.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Certificates(Vec<CertificateDer<'static>>);

impl Certificates {
    pub fn read(file: &Path) -> Result<Self, String> {
        Self::try_from(read_pem(file)?).map_err(|cause| format!("{} {cause}", file.display()))
    }

    /// The same for the same certificates, however their file was saved.
    pub fn digest(&self) -> Digest {
        Digest::of_bytes(&self.0.iter().flat_map(|it| it.iter().copied()).collect::<Vec<_>>())
    }

    pub fn into_chain(self) -> Vec<CertificateDer<'static>> {
        self.0
    }

    /// The server's own, without the authorities that follow it.
    pub fn leaf(&self) -> Self {
        Self(self.0.iter().take(1).cloned().collect())
    }

    fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.iter().cloned());
        roots
    }
}

impl TryFrom<String> for Certificates {
    type Error = String;
    fn try_from(pem: String) -> Result<Self, String> {
        let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>();
        let all = Self(all.map_err(|_| "is damaged PEM")?);
        if all.0.is_empty() {
            return Err("holds no certificate; one starts with -----BEGIN CERTIFICATE-----".into());
        }
        if all.roots().len() < all.0.len() {
            return Err("holds a damaged certificate".into());
        }
        Ok(all)
    }
}

impl From<Certificates> for String {
    fn from(all: Certificates) -> Self {
        let mut pem = String::new();
        for der in &all.0 {
            // 48 bytes make one line of 64 characters.
            let lines: Vec<_> = der.chunks(48).map(|bytes| STANDARD.encode(bytes)).collect();
            let body = lines.join("\n");
            pem.push_str(&format!(
                "-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
            ));
        }
        pem
    }
}

/// The text of a PEM file, however an editor saved it.
pub fn read_pem(file: &Path) -> Result<String, String> {
    let name = file.display();
    let bytes = std::fs::read(file).map_err(|error| format!("{name} cannot be read: {error}"))?;
    let source = Source::decode("", &bytes);
    Ok(source.map_err(|_| format!("{name} is not PEM text; convert it from DER or PKCS #12"))?.text)
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
pub fn tls_provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Makes ring the process's TLS provider, unless it has one already.
pub fn install_tls_provider() {
    let _ = tls_provider().install_default();
}

impl Trust {
    /// `None` leaves the checking to the platform.
    pub(super) fn config(&self) -> Result<Option<ClientConfig>, rustls::Error> {
        if *self == Self::System {
            return Ok(None);
        }
        let provider = Arc::new(tls_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(Verifier { trust: self.clone(), algorithms });
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous();
        Ok(Some(builder.with_custom_certificate_verifier(verifier).with_no_client_auth()))
    }
}

impl From<Option<Certificates>> for Trust {
    fn from(certificates: Option<Certificates>) -> Self {
        certificates.map_or(Self::System, Self::Only)
    }
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // The very certificate needs no chain and no name: the handshake proves its key.
        let is_among = |known: &Certificates| known.0.iter().any(|it| it[..] == presented[..]);
        match &self.trust {
            Trust::OwnServer(file) if Certificates::read(file).is_ok_and(|it| is_among(&it)) => {}
            Trust::Only(known) if is_among(known) => {}
            Trust::Only(known) => {
                let (parsed, roots) = (ParsedCertificate::try_from(presented)?, known.roots());
                let all = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    now,
                    all,
                )?;
                verify_server_name(&parsed, name)?;
            }
            _ => return Err(CertificateError::UnknownIssuer.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
