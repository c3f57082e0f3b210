//! Checks an endpoint's certificate as HAProxy would have.
//!
//! rustls checks the chain. HAProxy also takes a name from the subject, a leaf that calls itself an
//! authority, and one of X.509 version 1. Simple uses of the `openssl` command make all three.

use holdfast_common::{model::Trust, value::HostMatch};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    pki_types::{
        CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
        UnixTime, pem::PemObject,
    },
    server::ParsedCertificate,
};
use x509_parser::{
    extensions::GeneralName,
    parse_x509_certificate, parse_x509_crl,
    prelude::{ASN1Time, X509Certificate, X509Version},
};

use crate::agent::tls::{self, ALGORITHMS};

#[derive(Debug)]
pub(super) struct AsHaproxy {
    /// With none, any certificate is taken.
    trust: Option<Trust>,
    /// Its authorities, decoded once for all handshakes.
    authorities: Vec<CertificateDer<'static>>,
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
        let authorities = Vec::from_iter(
            trust
                .iter()
                .flat_map(|it| tls::certificates(&it.authorities)),
        );
        Self { trust, authorities }
    }

    /// Only an authority that has signed itself ends a chain. The others may be part of one.
    fn check_chain(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (mut roots, mut between) = (RootCertStore::empty(), intermediates.to_vec());
        for der in &self.authorities {
            match parse(der)? {
                it if it.issuer() != it.subject() => between.push(der.clone()),
                it if may_sign(&it, time(now)?) => _ = roots.add(der.clone()),
                _ => {}
            }
        }
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &between, now, ALGORITHMS.all)
    }

    /// Whether a leaf is listed itself or, if rustls does not read it, signed by one that is. Unlike
    /// HAProxy, this does not ask that the root above that one be listed too.
    fn is_vouched_for(
        leaf: &X509Certificate<'_>,
        listed: &[X509Certificate<'_>],
        now: ASN1Time,
    ) -> bool {
        let (signed, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
        let has_signed = |issuer: &X509Certificate<'_>| {
            let verifies = |it: &&dyn SignatureVerificationAlgorithm| {
                it.verify_signature(key(issuer), signed, signature).is_ok()
            };
            leaf.issuer() == issuer.subject()
                && may_sign(issuer, now)
                && ALGORITHMS.all.iter().any(verifies)
        };
        let is_odd = leaf.version == X509Version::V1 || leaf.is_ca();
        let is_for_servers =
            (leaf.extended_key_usage()).is_ok_and(|it| it.is_none_or(|it| it.value.server_auth));
        leaf.validity().is_valid_at(now)
            && is_for_servers
            && listed
                .iter()
                .any(|it| it == leaf || (is_odd && has_signed(it)))
    }

    fn check_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trust.is_some() {
            let leaf = parse(leaf)?;
            let mapped = ALGORITHMS.mapping.iter().filter(|it| it.0 == signed.scheme);
            mapped
                .flat_map(|it| it.1)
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

fn may_sign(it: &X509Certificate<'_>, now: ASN1Time) -> bool {
    let has_usage = (it.key_usage()).is_ok_and(|it| it.is_none_or(|it| it.value.key_cert_sign()));
    (it.is_ca() || it.version == X509Version::V1) && has_usage && it.validity().is_valid_at(now)
}

/// The leaf, and each of `others` that its names make an issuer of it, at any remove.
fn lineage<'a>(
    leaf: &'a X509Certificate<'a>,
    others: impl Iterator<Item = &'a X509Certificate<'a>>,
) -> Vec<&'a X509Certificate<'a>> {
    let (mut found, mut others, mut next) = (vec![leaf], Vec::from_iter(others), 0);
    while let Some(issuer) = found.get(next).map(|it| it.issuer()) {
        found.extend(others.extract_if(.., |it| it.subject() == issuer));
        next += 1;
    }
    found
}

/// The issuer of each must have a current list, and that must not have it.
fn check_revocations(
    pem: &str,
    chain: &[&X509Certificate<'_>],
    now: ASN1Time,
) -> Result<(), CertificateError> {
    let ders =
        Vec::from_iter(CertificateRevocationListDer::pem_slice_iter(pem.as_bytes()).flatten());
    let lists = Vec::from_iter(ders.iter().flat_map(|it| parse_x509_crl(it)).map(|it| it.1));
    for certificate in chain {
        let mut own = lists
            .iter()
            .filter(|it| it.issuer() == certificate.issuer());
        if (own.clone().flat_map(|it| it.iter_revoked_certificates()))
            .any(|it| *it.serial() == certificate.serial)
        {
            return Err(CertificateError::Revoked);
        }
        if !own.any(|it| it.last_update() <= now && it.next_update().is_none_or(|it| it >= now)) {
            return Err(CertificateError::UnknownRevocationStatus);
        }
    }
    Ok(())
}

fn has_name(leaf: &X509Certificate<'_>, wanted: &str, takes_subject: bool) -> bool {
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let alternatives = alternatives.iter().flat_map(|it| &it.value.general_names);
    let alternatives = alternatives.filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(*name),
        _ => None,
    });
    let common = leaf.subject().iter_common_name().flat_map(|it| it.as_str());
    let common = common.filter(|_| takes_subject);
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
        let listed = self
            .authorities
            .iter()
            .map(|it| parse(it))
            .collect::<Result<Vec<_>, _>>()?;
        let sent = Vec::from_iter(intermediates.iter().flat_map(|it| parse(it)));
        let parsed = parse(leaf)?;
        let chain = lineage(&parsed, listed.iter().chain(&sent));
        // Only rustls checks those, and only on alternative names.
        let is_free = (chain.iter()).all(|it| it.name_constraints().is_ok_and(|it| it.is_none()));
        if !(is_free && Self::is_vouched_for(&parsed, &listed, time(now)?)) {
            self.check_chain(leaf, intermediates, now)?;
        }
        if let Some(lists) = &trust.revocations {
            check_revocations(lists.as_str(), &chain, time(now)?)?;
        }
        match name {
            ServerName::DnsName(name) if !has_name(&parsed, name.as_ref(), is_free) => {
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
        let mut schemes = ALGORITHMS.supported_schemes();
        schemes.extend(self.trust.is_none().then_some(SignatureScheme::ED448));
        schemes
    }
}
