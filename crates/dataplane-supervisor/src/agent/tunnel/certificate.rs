//! Checks an endpoint's certificate as HAProxy would have.
//!
//! rustls checks the chain. HAProxy also takes a name from the subject, a certificate that is its
//! own authority, and one of X.509 version 1, which `openssl x509 -req` long made by default.

use holdfast_common::{
    model::{BackendTls, Trust},
    value::HostMatch,
};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{
        CertificateDer, CertificateRevocationListDer, ServerName, UnixTime, pem::PemObject,
    },
    server::ParsedCertificate,
};
use x509_parser::{
    extensions::GeneralName,
    oid_registry::{OID_PKCS1_RSAENCRYPTION, OID_SIG_ED25519},
    parse_x509_certificate, parse_x509_crl,
    prelude::{ASN1Time, X509Certificate, X509Version},
    public_key::PublicKey,
};

use crate::agent::tls;

/// Whether rustls has the kinds of key that a backend's authorities and its own certificate use.
pub(crate) fn has_algorithms_for(backend: &BackendTls) -> bool {
    let is_known = |it: &X509Certificate<'_>| match it.public_key().parsed() {
        Ok(PublicKey::EC(point)) => matches!(point.key_size(), 256 | 384),
        _ => [OID_PKCS1_RSAENCRYPTION, OID_SIG_ED25519]
            .contains(&it.public_key().algorithm.algorithm),
    };
    let mut authorities = (backend.trust.iter()).flat_map(|it| tls::certificates(&it.authorities));
    authorities.all(|it| parse(&it).is_ok_and(|it| is_known(&it)))
        && backend.client.iter().all(|it| tls::identity(it).is_ok())
}

#[derive(Debug)]
pub(super) struct AsHaproxy {
    /// With none, any certificate is taken.
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    let parsed = parse_x509_certificate(der).map(|(_, certificate)| certificate);
    parsed.map_err(|_| CertificateError::BadEncoding)
}

fn key<'a>(certificate: &'a X509Certificate<'_>) -> &'a [u8] {
    &certificate.public_key().subject_public_key.data
}

impl AsHaproxy {
    pub(super) fn new(trust: Option<Trust>) -> Self {
        let algorithms = tls::provider().signature_verification_algorithms;
        Self { trust, algorithms }
    }

    fn check_chain(
        &self,
        trust: &Trust,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (leaf, mut roots) = (parse(der)?, RootCertStore::empty());
        if !leaf.validity().is_valid_at(time(now)?) {
            return Err(CertificateError::Expired.into());
        }
        for listed in tls::certificates(&trust.authorities) {
            let authority = parse(&listed)?;
            let may_sign = (authority.is_ca() || authority.version == X509Version::V1)
                && authority.validity().is_valid_at(time(now)?);
            if listed == *der || (may_sign && self.has_signed_version_1(&authority, &leaf)) {
                return Ok(());
            }
            roots.add_parsable_certificates(may_sign.then(|| listed.clone()));
        }
        let (leaf, algorithms) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, intermediates, now, algorithms)
    }

    /// Such a certificate has no extensions, so there is nothing more to check.
    fn has_signed_version_1(
        &self,
        issuer: &X509Certificate<'_>,
        leaf: &X509Certificate<'_>,
    ) -> bool {
        let (signed, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
        leaf.version == X509Version::V1
            && leaf.issuer() == issuer.subject()
            && (self.algorithms.all.iter())
                .any(|it| it.verify_signature(key(issuer), signed, signature).is_ok())
    }

    fn check_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trust.is_some() {
            let leaf = parse(leaf)?;
            let of_scheme = self
                .algorithms
                .mapping
                .iter()
                .filter(|it| it.0 == signed.scheme);
            (of_scheme.flat_map(|it| it.1))
                .find_map(|it| {
                    it.verify_signature(key(&leaf), message, signed.signature())
                        .ok()
                })
                .ok_or(CertificateError::BadSignature)?;
        }
        Ok(HandshakeSignatureValid::assertion())
    }
}

fn time(now: UnixTime) -> Result<ASN1Time, Error> {
    ASN1Time::from_timestamp(now.as_secs().cast_signed()).map_err(|_| Error::FailedToGetCurrentTime)
}

/// The leaf's issuer must have a current list, and no list may have any of the chain.
fn check_revocations(
    pem: &str,
    chain: &[X509Certificate<'_>],
    now: ASN1Time,
) -> Result<(), CertificateError> {
    let mut is_covered = false;
    for der in CertificateRevocationListDer::pem_slice_iter(pem.as_bytes()).flatten() {
        let (_, list) = parse_x509_crl(&der).map_err(|_| CertificateError::BadEncoding)?;
        let is_current = list.next_update().is_none_or(|it| it >= now);
        let issued = chain
            .iter()
            .enumerate()
            .filter(|it| it.1.issuer() == list.issuer());
        for (depth, certificate) in issued {
            if (list.iter_revoked_certificates()).any(|it| *it.serial() == certificate.serial) {
                return Err(CertificateError::Revoked);
            }
            is_covered |= depth == 0 && is_current;
        }
    }
    (is_covered.then_some(())).ok_or(CertificateError::UnknownRevocationStatus)
}

fn has_name(leaf: &X509Certificate<'_>, wanted: &str) -> bool {
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.iter().flat_map(|it| &it.value.general_names);
    let alternatives = alternatives.filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(*name),
        _ => None,
    });
    let common = leaf.subject().iter_common_name().flat_map(|it| it.as_str());
    let names = alternatives.chain(common).flat_map(HostMatch::parse);
    let mut names = names.filter(|it| matches!(it, HostMatch::Exact(_) | HostMatch::Wildcard(_)));
    HostMatch::parse(wanted).is_ok_and(|wanted| names.any(|it| it.covers(&wanted)))
}

impl ServerCertVerifier for AsHaproxy {
    /// An address in place of a name means that any name will do.
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        self.check_chain(trust, leaf, intermediates, now)?;
        if let Some(lists) = &trust.revocations {
            let chain = [leaf].into_iter().chain(intermediates).map(|it| parse(it));
            let chain = chain.collect::<Result<Vec<_>, _>>()?;
            check_revocations(lists.as_str(), &chain, time(now)?)?;
        }
        match name {
            ServerName::DnsName(name) if !has_name(&parse(leaf)?, name.as_ref()) => {
                Err(CertificateError::NotValidForName.into())
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.check_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let unchecked = [
            SignatureScheme::ECDSA_NISTP521_SHA512,
            SignatureScheme::ED448,
        ];
        let mut schemes = self.algorithms.supported_schemes();
        schemes.extend(unchecked.iter().filter(|_| self.trust.is_none()));
        schemes
    }
}
