//! The few facts about an X.509 certificate that rotation needs.

use std::{
    net::IpAddr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::{extensions::GeneralName, parse_x509_certificate, time::ASN1Time};

use crate::Name;

/// A certificate that parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    pub(crate) not_before: SystemTime,
    pub(crate) not_after: SystemTime,
    pub(crate) names: Vec<Name>,
    pub(crate) subject: Vec<u8>,
    pub(crate) public_key: Vec<u8>,
    pub(crate) is_authority: bool,
}

impl Certificate {
    pub(crate) fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(der).ok()?;
        let names = parsed.subject_alternative_name().ok()?;
        Some(Self {
            der: der.clone().into_owned(),
            not_before: system_time(parsed.validity().not_before),
            not_after: system_time(parsed.validity().not_after),
            names: names
                .iter()
                .flat_map(|extension| &extension.value.general_names)
                .filter_map(name)
                .collect(),
            subject: parsed.subject().as_raw().to_vec(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            is_authority: parsed.is_ca(),
        })
    }

    /// Every certificate in a PEM text that can be read.
    pub(crate) fn parse_all(pem: &[u8]) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem)
            .filter_map(|der| Self::parse(&der.ok()?))
            .collect()
    }

    pub(crate) fn is_valid_at(&self, now: SystemTime) -> bool {
        self.not_before <= now && now < self.not_after
    }

    pub(crate) fn is_signed_by(&self, authority: &Self) -> bool {
        match (
            parse_x509_certificate(&self.der),
            parse_x509_certificate(&authority.der),
        ) {
            (Ok((_, leaf)), Ok((_, authority))) => {
                leaf.issuer() == authority.subject()
                    && leaf.verify_signature(Some(authority.public_key())).is_ok()
            }
            _ => false,
        }
    }
}

fn system_time(time: ASN1Time) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(u64::try_from(time.timestamp()).unwrap_or(0))
}

fn name(general: &GeneralName<'_>) -> Option<Name> {
    match *general {
        GeneralName::DNSName(name) => Some(Name::Dns(name.to_owned())),
        GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(bytes)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
            .ok()
            .map(Name::Ip),
        _ => None,
    }
}
