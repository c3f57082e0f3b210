//! TLS that trusts any chain, so that a test can look at the one it was given.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub(super) async fn connect(
    socket: TcpStream,
    name: &str,
    protocol: &str,
    identity: Option<&crate::Certificate>,
) -> Result<TlsStream<TcpStream>> {
    let builder = rustls::ClientConfig::builder_with_provider(crate::certificate::provider())
        .with_safe_default_protocol_versions()?;
    let verifier = Arc::new(AnyChain(
        builder.crypto_provider().signature_verification_algorithms,
    ));
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match identity {
        Some(identity) => {
            let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes())?;
            builder.with_client_auth_cert(identity.chain.clone(), key)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![protocol.into()];
    let stream = TlsConnector::from(Arc::new(config))
        .connect(ServerName::try_from(name.to_owned())?, socket)
        .await
        .with_context(|| format!("the TLS handshake for {name} failed"))?;
    let agreed = stream.get_ref().1.alpn_protocol().unwrap_or(b"http/1.1");
    ensure!(
        agreed == protocol.as_bytes(),
        "the server does not offer {protocol}"
    );
    Ok(stream)
}

/// Signatures are still checked: the server must hold the key of the leaf that it shows.
#[derive(Debug)]
struct AnyChain(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyChain {
    fn verify_server_cert(
        &self,
        _leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
