//! Keeps HAProxy's keys for TLS session tickets equal to the replica's.

use std::{io::Write, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use holdfast_common::TicketKeys;
use tokio::sync::watch;

use crate::{
    command::Command,
    folder::{Folder, TICKET_KEYS},
    haproxy::Socket,
};

/// A name, a key for AES-256 and one for HMAC.
const KEY_BYTES: usize = 80;

/// The last key, the one that tickets are made with, and the next, in Base64.
type Lines = [String; 3];

pub(crate) struct Tickets {
    keys: watch::Receiver<TicketKeys>,
    path: PathBuf,
    /// What HAProxy has, if that is known.
    loaded: Option<Lines>,
}

impl Tickets {
    pub(crate) fn new(keys: watch::Receiver<TicketKeys>, folder: &Folder) -> Self {
        Self {
            keys,
            path: folder.home().join(TICKET_KEYS),
            loaded: None,
        }
    }

    fn lines(&self) -> Lines {
        let keys = self.keys.borrow();
        let parts = [0, 1, 2].map(|part| keys.for_use(&[part]));
        [0, 1, 2].map(|key| STANDARD.encode(&parts.map(|it| it[key]).concat()[..KEY_BYTES]))
    }

    /// The text of the file.
    pub(crate) fn file(&self) -> String {
        self.lines().join("\n") + "\n"
    }

    /// To be called when a worker has loaded the file, which may be older than the keys.
    pub(crate) fn note_load(&mut self) {
        let text = std::fs::read_to_string(&self.path).unwrap_or_default();
        self.loaded = Vec::from_iter(text.lines().map(str::to_owned))
            .try_into()
            .ok();
    }

    /// Gives HAProxy the keys that it lacks, and leaves no older one in its file.
    pub(crate) async fn update(&mut self, socket: &Socket) {
        let wanted = self.lines();
        // Each command pushes the oldest key out.
        let known = match self.loaded.take() {
            Some(loaded) if loaded == wanted => return self.loaded = Some(loaded),
            Some(loaded) if loaded[1..] == wanted[..2] => 2,
            _ => 0,
        };
        let set = |key| Command::new(format!("set ssl tls-key {TICKET_KEYS} {key}"));
        let commands = Vec::from_iter(wanted[known..].iter().map(set));
        let replies = socket.run(&commands).await;
        // In place, so that a full disk does not matter.
        let file = std::fs::OpenOptions::new().write(true).open(&self.path);
        _ = file.and_then(|mut it| it.write_all((wanted.join("\n") + "\n").as_bytes()));
        if replies.is_ok_and(|all| {
            commands
                .iter()
                .zip(all)
                .all(|(it, reply)| it.succeeded(&reply))
        }) {
            self.loaded = Some(wanted);
        }
    }
}
