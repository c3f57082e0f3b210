//! The kinds of ECDSA that OpenSSL has and ring lacks: the curve P-521, and SHA-512 on the others.

use p521::{
    SecretKey,
    ecdsa::signature::{Signer as _, hazmat::PrehashVerifier},
    pkcs8::DecodePrivateKey,
};
use ring::digest::{self, SHA256, SHA384, SHA512};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
        alg_id::{ECDSA_P256, ECDSA_P384, ECDSA_P521, ECDSA_SHA256, ECDSA_SHA384, ECDSA_SHA512},
    },
    sign::{Signer, SigningKey},
};

const P521_SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

#[derive(Debug)]
struct Ecdsa {
    curve: AlgorithmIdentifier,
    signature: AlgorithmIdentifier,
    hash: &'static digest::Algorithm,
    /// In TLS 1.2, a scheme names only the hash.
    scheme: SignatureScheme,
}

/// TLS 1.3 takes the first of each scheme.
static FURTHER: [Ecdsa; 5] = [
    Ecdsa::with_sha512(ECDSA_P521),
    Ecdsa::with_sha512(ECDSA_P384),
    Ecdsa::with_sha512(ECDSA_P256),
    Ecdsa {
        curve: ECDSA_P521,
        signature: ECDSA_SHA384,
        hash: &SHA384,
        scheme: SignatureScheme::ECDSA_NISTP384_SHA384,
    },
    Ecdsa {
        curve: ECDSA_P521,
        signature: ECDSA_SHA256,
        hash: &SHA256,
        scheme: SignatureScheme::ECDSA_NISTP256_SHA256,
    },
];

/// These algorithms, and the further ones. The lists are never freed.
pub(super) fn added_to(usual: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    type List = &'static [&'static dyn SignatureVerificationAlgorithm];
    let extend = |list: List, scheme: Option<SignatureScheme>| -> List {
        let further = FURTHER
            .iter()
            .filter(|it| scheme.is_none_or(|scheme| it.scheme == scheme));
        Vec::from_iter(list.iter().copied().chain(further.map(|it| it as _))).leak()
    };
    let schemes = usual
        .mapping
        .iter()
        .copied()
        .chain([(P521_SCHEME, List::default())]);
    let mapping = schemes.map(|(scheme, list)| (scheme, extend(list, Some(scheme))));
    WebPkiSupportedAlgorithms {
        all: extend(usual.all, None),
        mapping: Vec::from_iter(mapping).leak(),
    }
}

impl Ecdsa {
    const fn with_sha512(curve: AlgorithmIdentifier) -> Self {
        Self {
            curve,
            signature: ECDSA_SHA512,
            hash: &SHA512,
            scheme: P521_SCHEME,
        }
    }
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let hash = digest::digest(self.hash, message);
        macro_rules! verify {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(
                        hash.as_ref(),
                        &$curve::ecdsa::Signature::from_der(signature)?,
                    )
                })
            };
        }
        let verdict = match self.curve {
            curve if curve == ECDSA_P256 => verify!(p256),
            curve if curve == ECDSA_P384 => verify!(p384),
            _ => verify!(p521),
        };
        verdict.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.curve
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature
    }
}

#[derive(Clone, Debug)]
pub(super) struct P521Key(p521::ecdsa::SigningKey);

impl P521Key {
    pub(super) fn read(key: &PrivateKeyDer<'_>) -> Option<Self> {
        let secret = match key {
            PrivateKeyDer::Sec1(_) => SecretKey::from_sec1_der(key.secret_der()).ok(),
            _ => SecretKey::from_pkcs8_der(key.secret_der()).ok(),
        };
        secret.map(|it| Self(it.into()))
    }
}

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&P521_SCHEME)
            .then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: Result<p521::ecdsa::DerSignature, _> = self.0.try_sign(message);
        let signature = signature.map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        P521_SCHEME
    }
}
