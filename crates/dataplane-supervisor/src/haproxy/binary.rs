//! Finds HAProxy and learns what it can do.

use std::{
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

#[derive(Clone, Debug)]
pub(crate) struct Binary {
    pub(crate) path: PathBuf,
    /// As in `3.4.7`.
    pub(crate) version: String,
    pub(crate) release: Release,
    pub(crate) quic: Option<Quic>,
}

/// How a build speaks QUIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quic {
    Native,
    /// Through its own layer over an OpenSSL that has no interface for it, which must be asked for.
    Limited,
}

/// The major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(pub(crate) u32, pub(crate) u32);

/// An HAProxy that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{path} {fault}; install HAProxy 3.0 or newer (3.4 is best), or name it with --haproxy")]
pub struct BinaryError {
    path: PathBuf,
    fault: String,
}

impl Release {
    pub(crate) fn adds_backends(self) -> bool {
        self >= Self(3, 4)
    }

    /// Whether it has `set-headers-bin` and its kin.
    pub(crate) fn edits_headers_from_data(self) -> bool {
        self >= Self(3, 4)
    }
}

impl Binary {
    pub(crate) fn inspect(path: &Path) -> Result<Self, BinaryError> {
        let refuse = |fault: String| BinaryError {
            path: path.to_owned(),
            fault,
        };
        // HAProxy runs in another folder. A bare name is left for the search of `PATH`.
        let path = match path.components().count() {
            1 => path.to_owned(),
            _ => std::path::absolute(path).map_err(|error| refuse(error.to_string()))?,
        };
        let output = Command::new(&path).arg("-vv").stdin(Stdio::null()).output();
        let output = output.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => refuse("was not found".to_owned()),
            _ => refuse(format!("cannot be run: {error}")),
        })?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (version, release) =
            read_version(&text).ok_or_else(|| refuse("does not answer as HAProxy".to_owned()))?;
        if release < Release(3, 0) {
            return Err(refuse(format!("is HAProxy {version}, which is too old")));
        }
        for feature in ["LUA", "OPENSSL", "PCRE2"] {
            if text
                .split_whitespace()
                .any(|word| word.strip_prefix('-') == Some(feature))
            {
                return Err(refuse(format!("was built without USE_{feature}")));
            }
        }
        let has = |feature: &str| text.split_whitespace().any(|word| word == feature);
        let quic = if has("+QUIC_OPENSSL_COMPAT") {
            Quic::Limited
        } else {
            Quic::Native
        };
        Ok(Self {
            quic: has("+QUIC").then_some(quic),
            path,
            version,
            release,
        })
    }

    /// Whether it is known to resume a TLS session only on the crt-list line that it began on.
    pub(crate) fn binds_sessions(&self) -> bool {
        let patch = self
            .version
            .split('.')
            .nth(2)
            .and_then(|it| it.parse().ok());
        match (self.release, patch.unwrap_or(0_u32)) {
            (Release(3, 2), patch) => patch >= 23,
            version => version >= (Release(3, 4), 4),
        }
    }
}

fn read_version(text: &str) -> Option<(String, Release)> {
    let (_, rest) = text.split_once("Proxy version ")?;
    let version = rest.split([' ', '-', '\n']).next()?;
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    let release = Release(numbers.next()??, numbers.next()??);
    Some((version.to_owned(), release))
}
