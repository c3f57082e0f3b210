//! Who counts as a peer, with certificates that something else issued.

use anyhow::Result;
use holdfast_certs::{Credentials, CredentialsError};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use rustls::pki_types::ServerName;
use tokio_rustls::{TlsAcceptor, TlsConnector};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "company CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(
            params,
            KeyPair::generate()?,
        )?))
    }

    /// The PEM of a certificate for servers only, and of its key.
    fn issue(&self, name: &str) -> Result<(String, String)> {
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &self.0)?.pem(), key.serialize_pem()))
    }

    fn load(&self, chain: &str, key: &str) -> Result<Credentials, CredentialsError> {
        Credentials::from_pem(self.0.pem().as_bytes(), chain.as_bytes(), key.as_bytes())
    }

    fn credentials(&self, name: &str) -> Result<Credentials> {
        let (chain, key) = self.issue(name)?;
        Ok(self.load(&chain, &key)?)
    }
}

async fn handshake(client: &Credentials, server: &Credentials) -> std::io::Result<()> {
    let (near, far) = tokio::io::duplex(64 * 1024);
    let name = ServerName::from(std::net::Ipv4Addr::LOCALHOST);
    tokio::try_join!(
        TlsConnector::from(client.peer_client()).connect(name, near),
        TlsAcceptor::from(server.peer_server()).accept(far),
    )?;
    Ok(())
}

#[tokio::test]
async fn peers_need_the_same_authority_and_a_name_in_common() -> Result<()> {
    let authority = Authority::new()?;
    let ours = authority.credentials("edge.example")?;
    handshake(&authority.credentials("edge.example")?, &ours).await?;

    let other_workload = authority.credentials("shop.example")?;
    let other_authority = Authority::new()?.credentials("edge.example")?;
    for stranger in [other_workload, other_authority] {
        assert!(handshake(&stranger, &ours).await.is_err());
        assert!(handshake(&ours, &stranger).await.is_err());
    }
    Ok(())
}

#[test]
fn parts_that_do_not_belong_together_are_refused() -> Result<()> {
    use CredentialsError::{Key, Unreadable, Untrusted};

    let authority = Authority::new()?;
    let (chain, key) = authority.issue("edge.example")?;
    let (_, other_key) = authority.issue("edge.example")?;
    assert!(matches!(authority.load(&chain, &other_key), Err(Key(_))));
    assert!(matches!(
        authority.load("", &key),
        Err(Unreadable("tls.crt"))
    ));
    assert!(matches!(
        authority.load(&chain, &key[..60]),
        Err(Unreadable("tls.key"))
    ));
    assert!(matches!(
        Authority::new()?.load(&chain, &key),
        Err(Untrusted(_))
    ));
    authority.load(chain.replace('\n', "\r\n").trim_end(), key.trim_end())?;
    Ok(())
}
