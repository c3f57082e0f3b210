//! What the Secret holds, read leniently: whatever is damaged counts as missing.

use std::{collections::BTreeMap, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::ByteString;
use rcgen::KeyPair;
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};

use crate::certificate::Certificate;

pub(crate) const BUNDLE: &str = "ca.crt";
pub(crate) const AUTHORITY_KEYS: &str = "ca.key";
pub(crate) const LEAF: &str = "tls.crt";
pub(crate) const LEAF_KEY: &str = "tls.key";

/// The `data` of a Secret.
pub(crate) type Data = BTreeMap<String, ByteString>;

/// One value of a Secret, empty if it is missing.
pub(crate) fn field<'a>(data: &'a Data, key: &str) -> &'a [u8] {
    data.get(key).map_or(&[], |value| &value.0)
}

/// The usable part of a Secret.
#[derive(Default)]
pub(crate) struct Contents {
    /// The trust bundle, oldest first.
    pub(crate) authorities: Vec<Authority>,
    pub(crate) leaf: Option<Leaf>,
}

/// A trusted CA. Without its key it can vouch for the present leaf but sign no other.
pub(crate) struct Authority {
    pub(crate) certificate: Certificate,
    pub(crate) key: Option<KeyPair>,
}

/// A certificate with the key that matches it.
pub(crate) struct Leaf {
    pub(crate) certificate: Certificate,
    pub(crate) key: KeyPair,
}

impl Authority {
    pub(crate) fn can_sign_at(&self, now: SystemTime) -> bool {
        self.key.is_some() && self.certificate.is_valid_at(now)
    }
}

impl Contents {
    pub(crate) fn parse(data: &Data) -> Self {
        let authorities = Certificate::parse_all(field(data, BUNDLE))
            .into_iter()
            .filter(|certificate| certificate.is_authority)
            .map(|certificate| Authority {
                key: key_for(&certificate, field(data, AUTHORITY_KEYS)),
                certificate,
            })
            .collect();
        let leaf = Certificate::parse_all(field(data, LEAF))
            .into_iter()
            .next()
            .filter(|certificate| !certificate.is_authority)
            .and_then(|certificate| {
                let key = key_for(&certificate, field(data, LEAF_KEY))?;
                Some(Leaf { certificate, key })
            });
        Self { authorities, leaf }
    }

    pub(crate) fn to_data(&self) -> Data {
        let certificate = |certificate: &Certificate| pem("CERTIFICATE", &certificate.der);
        let key = |key: &KeyPair| pem("PRIVATE KEY", key.serialized_der());
        let authorities = || self.authorities.iter();
        let leaf = || self.leaf.iter();
        let fields: [(&str, String); 4] = [
            (
                BUNDLE,
                authorities()
                    .map(|each| certificate(&each.certificate))
                    .collect(),
            ),
            (
                AUTHORITY_KEYS,
                authorities().flat_map(|each| &each.key).map(key).collect(),
            ),
            (
                LEAF,
                leaf().map(|leaf| certificate(&leaf.certificate)).collect(),
            ),
            (LEAF_KEY, leaf().map(|leaf| key(&leaf.key)).collect()),
        ];
        fields
            .into_iter()
            .map(|(name, text)| (name.to_owned(), ByteString(text.into_bytes())))
            .collect()
    }
}

fn key_for(certificate: &Certificate, pem: &[u8]) -> Option<KeyPair> {
    PrivatePkcs8KeyDer::pem_slice_iter(pem)
        .filter_map(|der| KeyPair::try_from(&der.ok()?).ok())
        .find(|key| key.public_key_raw() == certificate.public_key)
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der
        .chunks(48)
        .map(|chunk| STANDARD.encode(chunk) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
