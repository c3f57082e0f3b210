//! Making keys and certificates: carries out what `plan` decided.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SanType,
};

use crate::{
    Name, Validity,
    certificate::Certificate,
    contents::{Authority, Contents, Leaf},
    plan::Change,
};

/// A replica whose clock is an hour behind must still accept a certificate made just now.
const BACKDATING: Duration = Duration::from_secs(2 * 60 * 60);
/// How many names of the previous leaf are carried over, newest first.
const CARRIED_NAMES: usize = 100;
/// In every leaf, so that replicas know each other whatever else they are called.
const PEER_NAME: &str = "peer.holdfast.internal";

/// A certificate could not be made.
#[derive(Debug, thiserror::Error)]
pub enum IssueError {
    /// A name is not ASCII, or signing failed.
    #[error("cannot make a certificate: {0}")]
    Generate(#[from] rcgen::Error),
    /// The chosen CA has no key.
    #[error("the CA has no key to sign with")]
    NoSigner,
    /// What was made cannot be read back.
    #[error("a new certificate cannot be read back")]
    Unreadable,
}

pub(crate) fn apply(
    change: Change,
    mut contents: Contents,
    names: &[Name],
    validity: &Validity,
    now: SystemTime,
) -> Result<Contents, IssueError> {
    let names = leaf_names(names, contents.leaf.as_ref());
    match change {
        Change::StartAfresh => {
            let authority = authority(validity, now)?;
            contents.leaf = Some(leaf(&authority, &names, validity, now)?);
            contents.authorities = vec![authority];
        }
        Change::AddAuthority => {
            let authorities = &mut contents.authorities;
            authorities.retain(|authority| now < authority.certificate.not_after);
            authorities.push(authority(validity, now)?);
        }
        Change::IssueLeaf { signer } => {
            let signer = contents
                .authorities
                .get(signer)
                .ok_or(IssueError::NoSigner)?;
            contents.leaf = Some(leaf(signer, &names, validity, now)?);
        }
        Change::KeepOnly { authority } => {
            let authorities = contents.authorities.into_iter();
            contents.authorities = authorities.skip(authority).take(1).collect();
        }
    }
    Ok(contents)
}

/// Replicas with different settings meet in every upgrade. If each dropped the other's names, they
/// would take turns to reissue for as long as both ran.
fn leaf_names(wanted: &[Name], previous: Option<&Leaf>) -> Vec<Name> {
    let carried = previous.iter().flat_map(|leaf| &leaf.certificate.names);
    let mut names = vec![Name::from(PEER_NAME)];
    for name in wanted.iter().chain(carried.take(CARRIED_NAMES)) {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

fn authority(validity: &Validity, now: SystemTime) -> Result<Authority, IssueError> {
    let key = KeyPair::generate()?;
    // Two CAs share the bundle during a rotation, and some verifiers pick one by its name alone.
    let tag = key.public_key_raw().iter().rev().take(6);
    let tag: String = tag.map(|byte| format!("{byte:02x}")).collect();
    let mut params = params(&format!("holdfast-ca-{tag}"), validity.authority, now);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(Authority {
        certificate: read_back(&params.self_signed(&key)?)?,
        key: Some(key),
    })
}

fn leaf(
    signer: &Authority,
    names: &[Name],
    validity: &Validity,
    now: SystemTime,
) -> Result<Leaf, IssueError> {
    let signing_key = signer.key.as_ref().ok_or(IssueError::NoSigner)?;
    let issuer = Issuer::from_ca_cert_der(&signer.certificate.der, signing_key)?;
    let mut params = params("holdfast", validity.leaf, now);
    for name in names {
        params.subject_alt_names.push(match name {
            Name::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
            Name::Ip(address) => SanType::IpAddress(*address),
        });
    }
    params.use_authority_key_identifier_extension = true;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![
        ExtendedKeyUsagePurpose::ServerAuth,
        ExtendedKeyUsagePurpose::ClientAuth,
    ];
    let key = KeyPair::generate()?;
    Ok(Leaf {
        certificate: read_back(&params.signed_by(&key, &issuer)?)?,
        key,
    })
}

fn params(common_name: &str, lifetime: Duration, now: SystemTime) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.not_before = time::OffsetDateTime::from(now - BACKDATING);
    params.not_after = time::OffsetDateTime::from(now + lifetime);
    params
}

fn read_back(made: &rcgen::Certificate) -> Result<Certificate, IssueError> {
    Certificate::parse(made.der()).ok_or(IssueError::Unreadable)
}
