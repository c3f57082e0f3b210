//! Checks a user name and password against the snapshot's hashes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use holdfast_common::{
    Snapshot, content_id,
    model::Passwords,
    value::{HashScheme, Name, PasswordHash},
};
use http::{HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION};
use md5::{Digest, Md5};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use sha_crypt::{PasswordVerifier, ShaCrypt};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

/// The cost of some schemes grows with the password's length.
const LONGEST_PASSWORD: usize = 256;
/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Checker {
    snapshots: watch::Receiver<Option<Snapshot>>,
    /// Hashing is slow on purpose, and guessing must not take every core from the traffic.
    hashing: Arc<Semaphore>,
    /// One turn for each set of passwords in use, so that guessing at one holds up no other.
    turns: Mutex<HashMap<Name, Arc<Semaphore>>>,
}

impl Checker {
    pub(super) fn new(snapshots: watch::Receiver<Option<Snapshot>>) -> Self {
        Self {
            snapshots,
            hashing: Arc::new(Semaphore::new(2)),
            turns: Mutex::default(),
        }
    }

    async fn turn(&self, name: Name) -> Option<[OwnedSemaphorePermit; 2]> {
        let own = {
            let mut turns = self.turns.lock().await;
            turns.retain(|_, turn| Arc::strong_count(turn) > 1);
            turns
                .entry(name)
                .or_insert_with(|| Arc::new(Semaphore::new(1)))
                .clone()
        };
        Some([
            own.acquire_owned().await.ok()?,
            self.hashing.clone().acquire_owned().await.ok()?,
        ])
    }

    pub(super) async fn check(&self, name: &HeaderValue, headers: &HeaderMap) -> StatusCode {
        let config = self.snapshots.borrow().as_ref().map(|it| it.config.clone());
        let passwords = config.and_then(|config| config.get::<Passwords>(name.to_str().ok()?));
        let Some(mut passwords) = passwords else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        let found = credentials(headers)
            .and_then(|(user, password)| Some((passwords.users.remove(&user)?, password)));
        let Some((hash, password)) = found else {
            return StatusCode::UNAUTHORIZED;
        };
        let Ok(turn) = timeout(PATIENCE, self.turn(passwords.name)).await else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        // The turn lasts as long as the work, even if the client has left.
        match tokio::task::spawn_blocking(move || (matches(&hash, &password), turn)).await {
            Ok((true, _)) => StatusCode::OK,
            _ => StatusCode::UNAUTHORIZED,
        }
    }
}

fn credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = STANDARD.decode(encoded.trim()).ok()?;
    let (user, password) = decoded.split_at(decoded.iter().position(|byte| *byte == b':')?);
    let is_usable = scheme.eq_ignore_ascii_case("basic") && password.len() <= LONGEST_PASSWORD;
    is_usable.then(|| {
        (
            String::from_utf8_lossy(user).into_owned(),
            password[1..].to_vec(),
        )
    })
}

fn matches(hash: &PasswordHash, password: &[u8]) -> bool {
    let text = hash.expose();
    let rest = text.split_once('}').map_or("", |(_, rest)| rest);
    match hash.scheme() {
        HashScheme::Bcrypt => bcrypt::verify(password, text).unwrap_or(false),
        HashScheme::ShaCrypt => ShaCrypt::default().verify_password(password, text).is_ok(),
        HashScheme::Plain => same(rest.as_bytes(), password),
        HashScheme::Sha1 => {
            let decoded = STANDARD.decode(rest).unwrap_or_default();
            decoded.split_at_checked(20).is_some_and(|(sum, salt)| {
                same(
                    digest(&SHA1_FOR_LEGACY_USE_ONLY, &[password, salt].concat()).as_ref(),
                    sum,
                )
            })
        }
        HashScheme::Md5Crypt => match text.split('$').collect::<Vec<_>>()[..] {
            [_, variant, salt, sum] => {
                let salt = &salt.as_bytes()[..salt.len().min(8)];
                same(
                    md5_crypt(password, &format!("${variant}$"), salt).as_bytes(),
                    sum.as_bytes(),
                )
            }
            _ => false,
        },
    }
}

/// Comparing hashes of both sides leaves nothing to learn from the time that it takes.
fn same(one: &[u8], other: &[u8]) -> bool {
    content_id(&[one]) == content_id(&[other])
}

/// The MD5-based `crypt`, which is htpasswd's default under the name apr1. No kept crate has it.
fn md5_crypt(password: &[u8], magic: &str, salt: &[u8]) -> String {
    let md5 = |parts: &[&[u8]]| -> [u8; 16] { Md5::digest(parts.concat()).into() };
    let mixed = md5(&[password, salt, password]);
    let filler: Vec<u8> = mixed.into_iter().cycle().take(password.len()).collect();
    let length_bits = (0..usize::BITS - password.len().leading_zeros()).map(|bit| {
        if password.len() >> bit & 1 == 1 {
            0
        } else {
            password[0]
        }
    });
    let mut sum = md5(&[
        password,
        magic.as_bytes(),
        salt,
        &filler,
        &length_bits.collect::<Vec<u8>>(),
    ]);
    for round in 0..1000 {
        let (first, last) = if round % 2 == 1 {
            (password, &sum[..])
        } else {
            (&sum[..], password)
        };
        let salt = if round % 3 == 0 { &[] } else { salt };
        let again = if round % 7 == 0 { &[] } else { password };
        sum = md5(&[first, salt, again, last]);
    }
    const ALPHABET: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let groups: [&[usize]; 6] = [
        &[0, 6, 12],
        &[1, 7, 13],
        &[2, 8, 14],
        &[3, 9, 15],
        &[4, 10, 5],
        &[11],
    ];
    let encode = |group: &[usize]| {
        let bits = group
            .iter()
            .fold(0, |bits, index| bits << 8 | usize::from(sum[*index]));
        (0..=group.len()).map(move |digit| char::from(ALPHABET[bits >> (6 * digit) & 63]))
    };
    groups.into_iter().flat_map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made with `openssl passwd`, `htpasswd -B` and `htpasswd -s`.
    #[test]
    fn each_scheme_takes_its_password_alone() {
        for text in [
            "$apr1$VHMhN6DN$x4qJnnb1dDPgR2oby/jnG.",
            "$1$5OkhVvuP$4OuF6ozCww47bMhCDDIaO.",
            "$5$IEZoBBr5lv3XaQOw$znzwSEHb49bh.9.MwReAfDG6ttvE2rXpJWyIa.qq/Z2",
            "$6$ihWBQSWIbYUMV679$3O.PqaSzDVr32AQH53zsMIMMmwy.NTkvYr9usXUinYar8mP/AAzZQj5ZWyLFXO4Rtlw/9O9QBwUJLb0mAOR9k/",
            "$2y$05$LUBHIpYaxH1t.OXyiLeadOjg3j7NcuejhGF.eLiOjYoEAiamVoLFe",
            "{SHA}klNahj8Qplm2x1utJGMvhOsA5V4=",
            "{PLAIN}a rather long open sesame",
        ] {
            let hash = PasswordHash::parse(text).unwrap();
            assert!(matches(&hash, b"a rather long open sesame"), "{text}");
            assert!(!matches(&hash, b"a rather long open sesamE"), "{text}");
            assert!(!matches(&hash, b""), "{text}");
        }
    }
}
