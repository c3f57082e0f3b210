//! The rules that say why a request has failed. A response below 400 has left before them.

use crate::{
    contract::{
        key,
        reason::{self, EMPTY_KEY, HEADER, Reason},
        tunnel::Alert,
        var::REASON,
    },
    folder::REASONS,
};

pub(super) const IS_ERROR: &str = "{ status ge 400 }";
/// What OpenSSL 3 and 1.1 call a certificate that fails its check.
const VERIFY_FAILED: &str = "167772294 337047686";

/// The action that answers a request here.
pub(crate) fn refuse(status: u16, reason: &Reason, body: &str) -> String {
    format!(
        "return status {status} content-type text/plain string \"{body}\\n\" hdr {HEADER} {}",
        reason.key()
    )
}

/// They set the variable, unless the Lua has, or the error is the backend's own.
pub(super) fn finding() -> Vec<String> {
    let set = |value: &str, condition: &str| {
        format!("set-var({REASON},ifnotset) {value} if {IS_ERROR} {condition}")
    };
    let is = |reason: &Reason, condition: &str| set(&format!("str({})", reason.details), condition);
    let (unconnected, serverless) = (
        "{ txn.sess_term_state -m str SC }",
        "!{ srv_name -m found }",
    );
    vec![
        set(
            &format!("res.fhdr({HEADER}),map_str({REASONS})"),
            "{ txn.sess_term_state -m beg L }",
        ),
        format!("del-header {HEADER} if {IS_ERROR}"),
        set(
            &format!("{},map_str({REASONS})", key::of_backend(EMPTY_KEY)),
            &format!("{unconnected} {serverless}"),
        ),
        is(
            reason::BACKEND_CERTIFICATE,
            &format!(
                "{unconnected} {{ ssl_bc_err {VERIFY_FAILED} {} }}",
                Alert::Certificate.errors()
            ),
        ),
        is(
            reason::REFUSED,
            &format!(
                "{unconnected} {{ ssl_bc_err {} }}",
                Alert::Unreachable.errors()
            ),
        ),
        is(
            reason::BACKEND_TLS,
            &format!("{unconnected} {{ bc_err_str -m sub SSL }}"),
        ),
        is(
            reason::EJECTED,
            &format!("{unconnected} {serverless} !{{ txn.conn_retries gt 0 }}"),
        ),
        // The failure that ejected the last endpoint has left no trace but the time that it took.
        is(
            reason::CONNECT_TIMEOUT,
            &format!(
                "{unconnected} {serverless} {{ request_date(ms),set-var(txn.begun) -m found }} {{ date(0,ms),sub(txn.begun) ge 950 }}"
            ),
        ),
        set(&format!("txn.sess_term_state,map_str({REASONS})"), ""),
    ]
}

/// The last rules for a response that goes to a client.
pub(super) fn telling() -> Vec<String> {
    let header = format!(
        "set-header proxy-status %[var({REASON}),map_str({REASONS})] if {{ var({REASON}) -m found }}"
    );
    [
        vec![format!("allow unless {IS_ERROR}")],
        finding(),
        vec![header],
    ]
    .concat()
}
