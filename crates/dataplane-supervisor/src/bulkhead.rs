//! Keeps one backend from taking all of a replica.
//!
//! Each may hold fifteen times what is still free. So one alone can have nearly everything, and
//! yet always leaves something for the next.

use crate::{
    contract::{
        key::{HTTP2_KEY, has_mark},
        reason,
        var::SHED,
    },
    render::reasons::refuse,
};

const RATIO: u32 = 15;
/// The stick table that counts the requests of busy backends.
pub(crate) const TABLE: &str = "holdfast.requests";
pub(crate) const STICK_TABLE: &str = "stick-table type integer size 8 expire 1m store conn_cur";

/// What a replica has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capacity {
    /// Clients' connections, and so WebSockets and TCP streams too.
    pub(crate) connections: u32,
    /// Other requests that are with a backend.
    pub(crate) requests: u32,
    /// Whether one to an HTTP/2 backend counts as two, as it can hold twice the memory.
    pub(crate) doubles_http2: bool,
}

impl Capacity {
    /// Up to this many requests, a backend is neither counted nor refused.
    fn floor(self) -> u32 {
        (self.requests / 64).max(2)
    }

    /// From this many connections on, none is kept open after its response.
    pub(crate) fn crowded(self) -> u32 {
        self.connections - self.connections / 16
    }

    /// The named tests of a backend, for its rules below. `is_busy` holds above its floor.
    pub(crate) fn tests(self, speaks_http: bool) -> Vec<String> {
        let mut tests = vec![format!("acl is_busy be_conn gt {}", self.floor())];
        tests.extend(speaks_http.then(|| "acl is_upgrade req.hdr(upgrade) -m found".to_owned()));
        tests
    }

    /// The rules of a backend that speaks HTTP.
    pub(crate) fn http_rules(self) -> Vec<String> {
        let mut rules = vec!["allow unless is_busy".to_owned()];
        rules.extend(
            self.doubles_http2
                .then(|| count_http2_again(0, "!is_upgrade")),
        );
        // It may pass through HAProxy a second time, which takes another connection.
        rules.push(count_http2_again(1, "is_upgrade"));
        rules.extend(self.test(0, self.requests, "!is_upgrade"));
        rules.extend(self.test(1, self.connections, "is_upgrade"));
        let refusal = refuse(
            503,
            reason::BACKEND_SHARE,
            "This route has too many open requests.",
        );
        rules.push(format!("{refusal} if {{ var({SHED}) -m found }}"));
        Vec::from_iter(rules.iter().map(|rule| format!("http-request {rule}")))
    }

    /// The rules of one that takes TCP streams.
    pub(crate) fn tcp_rules(self) -> Vec<String> {
        let rules = self.test(1, self.connections, "is_busy").into_iter();
        let rules = rules.chain([format!("reject if {{ var({SHED}) -m found }}")]);
        Vec::from_iter(rules.map(|rule| format!("tcp-request content {rule}")))
    }

    /// Counts a request under `key`, and marks it if its backend has had its share of `room`.
    fn test(self, key: u8, room: u32, condition: &str) -> [String; 2] {
        // Left for the backends that are below their floor.
        let room = room - room / 16;
        [
            format!("track-sc2 int({key}) table {TABLE} if {condition}"),
            format!(
                "set-var({SHED}) int(1) if {condition} {{ be_conn,set-var(txn.open) -m found }} \
                 {{ sc2_conn_cur,neg,add({room}),mul({RATIO}),sub(txn.open) lt 0 }}"
            ),
        ]
    }
}

fn count_http2_again(key: u8, condition: &str) -> String {
    let is_http2 = has_mark(HTTP2_KEY);
    format!("track-sc1 int({key}) table {TABLE} if {condition} {is_http2}")
}
