//! A certificate authority that issues and revokes.

use anyhow::Result;
use holdfast_testkit::Certificate;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

fn authority_named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Authority {
    pub(crate) fn new(name: &str) -> Result<Self> {
        Ok(Self(CertifiedIssuer::self_signed(
            authority_named(name),
            KeyPair::generate()?,
        )?))
    }

    /// An intermediate authority.
    pub(crate) fn delegate(&self, name: &str, serial: u64) -> Result<Self> {
        let mut params = authority_named(name);
        params.serial_number = Some(serial.into());
        Ok(Self(CertifiedIssuer::signed_by(
            params,
            KeyPair::generate()?,
            &self.0,
        )?))
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn issue(&self, name: &str, serial: u64) -> Result<Certificate> {
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.serial_number = Some(serial.into());
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &self.0)?;
        Ok(Certificate {
            chain_pem: leaf.pem(),
            key_pem: key.serialize_pem(),
            root_pem: self.pem(),
            chain: vec![leaf.der().clone()],
        })
    }

    /// A revocation list that holds one serial number.
    pub(crate) fn revoke(&self, serial: u64) -> Result<String> {
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(2999, 1, 1),
            // As a list with no number at all, it does not tell HAProxy that it is new.
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: date_time_ymd(2020, 1, 1),
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        Ok(list.signed_by(&self.0)?.pem()?)
    }
}
