//! Carries HAProxy's access log to standard output.
//!
//! HAProxy sends each line as a datagram and drops it if there is no room. So a reader of the
//! output that stalls costs log lines, never requests.

use std::{
    io::{self, Write},
    os::unix::net::UnixDatagram,
    sync::mpsc,
    thread,
};

use crate::{
    AccessLog,
    folder::{Folder, LOG_SOCKET},
};

const LONGEST_LINE: usize = 8192;
/// The lines that may wait for a slow reader. The kernel itself keeps as few as ten.
const BACKLOG: usize = 4096;

/// Each field's name, its type in JSON, and what HAProxy fills in. The query is left out, as it
/// often holds tokens.
const FIELDS: [(&str, &str, &str); 15] = [
    ("time", "str", "[request_date(ms),ms_utime(%FT%T.%3NZ)]"),
    ("client", "str", "[src]"),
    ("method", "str", "HM"),
    ("host", "str", "[var(txn.host)]"),
    ("path", "str", "[var(txn.path),bytes(0,1024)]"),
    ("status", "sint", "ST"),
    ("bytes", "sint", "B"),
    ("route", "str", "[var(txn.route),field(3,|)]"),
    ("backend", "str", "b"),
    ("endpoint", "str", "s"),
    ("connect_ms", "sint", "Tc"),
    ("response_ms", "sint", "Tr"),
    ("total_ms", "sint", "Ta"),
    ("termination", "str", "ts"),
    ("request_id", "str", "[var(txn.request_id)]"),
];

/// The lines of a frontend that log its requests. They come after the forwarding headers are set.
pub(crate) fn rules(form: AccessLog) -> Vec<String> {
    let fields = FIELDS
        .iter()
        .map(|(name, kind, source)| match (form, *kind) {
            (AccessLog::Json, kind) => format!("%({name}:{kind}){source}"),
            (_, "str") => format!("{name}=%{{+Q,+E}}{source}"),
            _ => format!("{name}=%{source}"),
        });
    let encoding = match form {
        AccessLog::Off => return Vec::new(),
        AccessLog::Json => "%{+json}o ",
        AccessLog::Text => "",
    };
    vec![
        format!("log unix@{LOG_SOCKET} len {LONGEST_LINE} format raw local0"),
        format!(
            "log-format '{encoding}{}'",
            fields.collect::<Vec<_>>().join(" ")
        ),
        // Probes that connect and say nothing are no requests.
        "option dontlognull".to_owned(),
        // Cut short, so that no line is.
        "http-request set-var(txn.host) req.fhdr(host),bytes(0,256)".to_owned(),
        "http-request set-var(txn.request_id) req.fhdr(x-request-id),bytes(0,128)".to_owned(),
    ]
}

/// Starts the threads that copy the lines, which live as long as the process.
pub(crate) fn start(folder: &Folder) -> io::Result<()> {
    let path = folder.socket(LOG_SOCKET);
    _ = std::fs::remove_file(&path);
    let socket = UnixDatagram::bind(path)?;
    let (sender, lines) = mpsc::sync_channel::<Vec<u8>>(BACKLOG);
    thread::Builder::new()
        .name("log-reader".to_owned())
        .spawn(move || {
            let mut line = [0; LONGEST_LINE + 1];
            while let Ok(length) = socket.recv(&mut line) {
                // A frontend also logs failed handshakes and its own end, in forms of their own.
                if line.starts_with(b"{") || line.starts_with(b"time=") {
                    _ = sender.try_send(line[..length].to_vec());
                }
            }
        })?;
    thread::Builder::new()
        .name("log-writer".to_owned())
        .spawn(move || {
            while let Ok(mut batch) = lines.recv() {
                batch.extend(lines.try_iter().take(64).flatten());
                _ = io::stdout().write_all(&batch);
            }
        })?;
    Ok(())
}
