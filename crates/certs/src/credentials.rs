//! One state of the Secret, turned into TLS configurations.

use std::{
    fmt,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    pki_types::{PrivateKeyDer, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};

use crate::{
    IssueError, Name, Validity,
    certificate::Certificate,
    contents::{BUNDLE, Contents, Data, LEAF, LEAF_KEY, field},
    issue,
    plan::Change,
    verifier::PeerVerifier,
};

/// A certificate, its key and a trust bundle that belong together.
pub struct Credentials {
    peer_server: Arc<ServerConfig>,
    peer_client: Arc<ClientConfig>,
    webhook_server: Arc<ServerConfig>,
    authorities: Vec<Certificate>,
    bundle: Vec<u8>,
    expiry: Expiry,
}

/// When the certificates in use run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The leaf's last moment.
    pub leaf: SystemTime,
    /// The last moment of the longest-lived CA in the bundle.
    pub authority: SystemTime,
}

/// Why certificates cannot be used. No message quotes a key.
#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    /// The named value is missing or is not the PEM it should be.
    #[error("{0} is missing or is not valid PEM")]
    Unreadable(&'static str),
    /// The key is of an unsupported kind, or belongs to another certificate.
    #[error("tls.key cannot be used with tls.crt: {0}")]
    Key(#[source] rustls::Error),
    /// Replicas would refuse each other.
    #[error("tls.crt is not a server certificate that ca.crt vouches for: {0}")]
    Untrusted(#[source] rustls::Error),
    /// The TLS library lacks a protocol version.
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
    /// Generating failed.
    #[error(transparent)]
    Issue(#[from] IssueError),
}

impl Credentials {
    /// Checks and loads the PEM texts of `ca.crt`, `tls.crt` and `tls.key`.
    pub fn from_pem(bundle: &[u8], chain: &[u8], key: &[u8]) -> Result<Self, CredentialsError> {
        use CredentialsError::{Key, Unreadable, Untrusted};

        #[allow(
            deprecated,
            reason = "ring is the provider that kube and rcgen already bring"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let authorities = Certificate::parse_all(bundle);
        let authority_expiry = authorities.iter().map(|each| each.not_after).max();
        let authority_expiry = authority_expiry.ok_or(Unreadable(BUNDLE))?;
        let chain = Certificate::parse_all(chain);
        let leaf = chain.first().ok_or(Unreadable(LEAF))?.clone();
        let chain: Vec<_> = chain.into_iter().map(|each| each.der).collect();
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Unreadable(LEAF_KEY))?;

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().map(|each| each.der.clone()));
        let verifier = Arc::new(PeerVerifier {
            roots,
            own: leaf.clone(),
            algorithms: provider.signature_verification_algorithms,
        });
        // This runs once for each state of the Secret, so a leaf from a clock that is ahead of ours
        // is judged as of when it begins. Handshakes check the real time.
        let moment = SystemTime::now().max(leaf.not_before);
        let moment = moment.duration_since(UNIX_EPOCH).unwrap_or_default();
        verifier
            .verify(&leaf.der, &chain[1..], UnixTime::since_unix_epoch(moment))
            .map_err(Untrusted)?;
        let certified = CertifiedKey::from_der(chain, key, &provider).map_err(Key)?;
        let resolver = Arc::new(SingleCertAndKey::from(certified));

        // A resumed session would skip the verifier.
        let mut peer_server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(resolver.clone());
        peer_server.send_tls13_tickets = 0;
        let mut peer_client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(resolver.clone());
        peer_client.resumption = Resumption::disabled();
        let webhook_server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(resolver);

        Ok(Self {
            peer_server: Arc::new(peer_server),
            peer_client: Arc::new(peer_client),
            webhook_server: Arc::new(webhook_server),
            authorities,
            bundle: bundle.to_vec(),
            expiry: Expiry {
                leaf: leaf.not_after,
                authority: authority_expiry,
            },
        })
    }

    /// Makes a new CA and leaf that live only in memory, for use without a cluster.
    pub fn generate(names: &[Name]) -> Result<Self, CredentialsError> {
        let (validity, now) = (Validity::default(), SystemTime::now());
        let contents = issue::apply(
            Change::StartAfresh,
            Contents::default(),
            names,
            &validity,
            now,
        )?;
        Self::from_data(&contents.to_data())
    }

    pub(crate) fn from_data(data: &Data) -> Result<Self, CredentialsError> {
        Self::from_pem(
            field(data, BUNDLE),
            field(data, LEAF),
            field(data, LEAF_KEY),
        )
    }

    /// For the peer port: TLS 1.3, and only for clients that are replicas.
    pub fn peer_server(&self) -> Arc<ServerConfig> {
        self.peer_server.clone()
    }

    /// For dialling a peer. The server name given to it is ignored.
    pub fn peer_client(&self) -> Arc<ClientConfig> {
        self.peer_client.clone()
    }

    /// For the webhook port: asks for no client certificate, and offers no ALPN protocol.
    pub fn webhook_server(&self) -> Arc<ServerConfig> {
        self.webhook_server.clone()
    }

    /// The trust bundle, as PEM.
    pub fn bundle(&self) -> &[u8] {
        &self.bundle
    }

    /// When the certificates run out.
    pub fn expiry(&self) -> Expiry {
        self.expiry
    }

    pub(crate) fn trusts_all_of(&self, earlier: &Self) -> bool {
        let mut earlier = earlier.authorities.iter();
        earlier.all(|authority| self.authorities.contains(authority))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Credentials")
            .field("expiry", &self.expiry)
            .finish_non_exhaustive()
    }
}
