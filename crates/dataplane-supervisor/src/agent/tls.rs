//! How the agent speaks TLS to a server, and what it asks of the server's certificate.

use std::sync::{Arc, LazyLock};

use holdfast_common::{
    model::{AltName, BackendTls, Certificate, TlsVersion},
    value::{HostMatch, Pem},
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature,
        verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use super::{
    CallError,
    curves::{self, P521Key},
};

/// The signatures that the agent can check.
pub(super) static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| curves::added_to(provider().signature_verification_algorithms));

/// `SSL_CERT_FILE` and `SSL_CERT_DIR` can name others.
pub(crate) fn system_roots() -> Arc<RootCertStore> {
    static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    });
    SYSTEM.clone()
}

pub(super) fn roots(pem: &Pem) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem));
    Arc::new(roots)
}

/// None if the backend's certificate is not checked.
pub(super) fn roots_of(backend: &BackendTls) -> Option<Arc<RootCertStore>> {
    let own = backend.trust.as_ref().map(|it| roots(&it.authorities));
    own.or_else(|| backend.verifies().then(system_roots))
}

pub(super) fn certificates(pem: &Pem) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_str().as_bytes()).flatten()
}

#[expect(deprecated, reason = "it lacks only post-quantum key exchange")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// With no roots, any certificate is taken. Of `backend`, the alternative names count, and what
/// [`client_with`] reads.
pub(crate) fn client(
    roots: Option<Arc<RootCertStore>>,
    backend: &BackendTls,
    is_http2: bool,
) -> Result<ClientConfig, CallError> {
    let verifier = Verifier {
        roots,
        alt_names: (backend.peer_check.clone().unwrap_or_default()).alt_names,
    };
    client_with(Arc::new(verifier), backend, is_http2)
}

/// A certificate to present, of any version of X.509.
fn identity(own: &Certificate) -> Result<SingleCertAndKey, CallError> {
    let key = PrivateKeyDer::from_pem_slice(own.key.expose().as_bytes()).map_err(CallError::new)?;
    let key = match P521Key::read(&key) {
        Some(key) => Arc::new(key),
        None => (provider().key_provider.load_private_key(key)).map_err(CallError::new)?,
    };
    Ok(CertifiedKey::new(certificates(&own.chain).collect(), key).into())
}

/// Of `backend`, the version and the client's certificate count.
pub(super) fn client_with(
    verifier: Arc<dyn ServerCertVerifier>,
    backend: &BackendTls,
    is_http2: bool,
) -> Result<ClientConfig, CallError> {
    let versions = match backend.only_version {
        Some(TlsVersion::V1_2) => vec![&TLS12],
        Some(TlsVersion::V1_3) => vec![&TLS13],
        None => vec![&TLS13, &TLS12],
    };
    let tls = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&versions);
    let tls = (tls.map_err(CallError::new)?.dangerous()).with_custom_certificate_verifier(verifier);
    let mut tls = match &backend.client {
        Some(own) => tls.with_client_cert_resolver(Arc::new(identity(own)?)),
        None => tls.with_no_client_auth(),
    };
    tls.alpn_protocols.extend(is_http2.then(|| b"h2".to_vec()));
    Ok(tls)
}

#[derive(Debug)]
struct Verifier {
    /// Manifests written for ingress-nginx count on some servers' certificates not being checked.
    roots: Option<Arc<RootCertStore>>,
    /// If there are any, they take the place of the name that was asked for.
    alt_names: Vec<AltName>,
}

fn has_alt_name(leaf: &[u8], wanted: &[AltName]) -> Option<bool> {
    let (_, leaf) = parse_x509_certificate(leaf).ok()?;
    let names = &leaf.subject_alternative_name().ok()??.value.general_names;
    let fits = |name: &GeneralName<'_>, wanted: &AltName| match (name, wanted) {
        (GeneralName::URI(uri), AltName::Uri(wanted)) => uri == wanted,
        (GeneralName::DNSName(name), AltName::Dns(wanted)) => {
            HostMatch::parse(name).is_ok_and(|name| {
                let is_named = matches!(name, HostMatch::Exact(_) | HostMatch::Wildcard(_));
                is_named && (name == *wanted || name.covers(wanted) || wanted.covers(&name))
            })
        }
        _ => false,
    };
    Some(
        names
            .iter()
            .any(|name| wanted.iter().any(|it| fits(name, it))),
    )
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(leaf)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                ALGORITHMS.all,
            )?;
            if self.alt_names.is_empty() {
                verify_server_name(&parsed, name)?;
            } else if has_alt_name(leaf, &self.alt_names) != Some(true) {
                return Err(CertificateError::NotValidForName.into());
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
