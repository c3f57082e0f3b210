//! The `defaults` sections that backends inherit.
//!
//! A backend that is added at run time can only name a section that is already loaded. So every
//! combination is declared up front, as [`Retry::as_run`] rounds it.

use holdfast_common::model::{Backend, BackendProtocol, Balance, Retry};

use crate::{
    bulkhead::Capacity,
    contract::{
        ENDPOINT_COOKIE, Field, UpstreamValue,
        key::{HTTP2_KEY, ONCE_KEY, has_mark},
        var::{HASH, POOL, UNREPEATABLE, UPSTREAM},
    },
    haproxy::Release,
    resource::Resource,
};

const BALANCES: [Balance; 4] = [
    Balance::RoundRobin,
    Balance::LeastRequests,
    Balance::Hash,
    Balance::Cookie,
];
/// HAProxy keeps a test once if it has a name, which counts with hundreds of sections.
const TESTS: [&str; 4] = [
    "acl is_read method GET HEAD",
    "acl is_first http_first_req",
    "acl has_body req.hdr(content-length) -m found",
    "acl has_body req.hdr(transfer-encoding) -m found",
];
const TCP: &str = "tcp";
const TCP_BY_CLIENT: &str = "tcp-source";
/// The section of a hop from one of our frontends to another, which carries all backends' traffic.
pub(crate) const HOP: &str = "hop";

/// The name of the section for a backend.
pub(super) fn of(backend: &Backend) -> String {
    match backend.protocol {
        BackendProtocol::Tcp | BackendProtocol::TcpWithProxyHeader => match backend.balance {
            Balance::Hash => TCP_BY_CLIENT.to_owned(),
            _ => TCP.to_owned(),
        },
        _ => name(backend.balance, &backend.retry.as_run(backend.balance)),
    }
}

/// The entries of `programs` for a backend that has `send-once`, or speaks HTTP/2. As a profile,
/// each would double their number.
pub(super) fn marks(backend: &Backend) -> impl Iterator<Item = (Resource, String)> {
    let is_http2 = backend.protocol == BackendProtocol::Http2;
    let keys = [
        backend.send_once.then_some(ONCE_KEY),
        is_http2.then_some(HTTP2_KEY),
    ];
    let entry = |key: &str| {
        (
            Resource::Program(format!("{}{key}", backend.name).into()),
            key.to_owned(),
        )
    };
    keys.into_iter().flatten().map(entry)
}

/// Every section, with its lines.
pub(crate) fn profiles(release: Release, capacity: Capacity) -> Vec<(String, Vec<String>)> {
    let tcp = [
        "mode tcp",
        "balance leastconn",
        "retries 2",
        "srvtcpka-idle 15s",
        "srvtcpka-intvl 5s",
    ];
    let tcp = tcp.map(str::to_owned).to_vec();
    let bounded = [tcp.clone(), capacity.tests(false), capacity.tcp_rules()].concat();
    let by_client = ["balance source", "hash-type consistent"].map(str::to_owned);
    let by_client = [&bounded[..], &by_client].concat();
    let mut all = vec![
        (HOP.to_owned(), tcp),
        (TCP.to_owned(), bounded),
        (TCP_BY_CLIENT.to_owned(), by_client),
    ];
    for (balance, tries) in BALANCES
        .into_iter()
        .flat_map(|it| (1..=Retry::MOST_TRIES).map(move |tries| (it, tries)))
    {
        for bits in 0..1 << (Retry::STATUSES.len() + 1) {
            let chosen = Retry::STATUSES
                .into_iter()
                .enumerate()
                .filter(|(bit, _)| bits & (2 << bit) != 0);
            let retry = Retry {
                tries,
                on_timeout: bits & 1 != 0,
                on_status: chosen.map(|(_, status)| status).collect(),
            };
            if retry.as_run(balance) == retry {
                all.push((
                    name(balance, &retry),
                    lines(balance, &retry, release, capacity),
                ));
            }
        }
    }
    all
}

fn name(balance: Balance, retry: &Retry) -> String {
    let mut name = match balance {
        Balance::RoundRobin => "http",
        Balance::LeastRequests => "least",
        Balance::Hash => "hash",
        Balance::Cookie => "cookie",
    }
    .to_owned();
    if *retry != Retry::default() {
        name += &format!(
            "-{}{}",
            retry.tries,
            if retry.on_timeout { "t" } else { "" }
        );
        name.extend(retry.on_status.iter().map(|status| format!("-{status}")));
    }
    name
}

/// The frontends set the variables, from the route's policy.
fn lines(balance: Balance, retry: &Retry, release: Release, capacity: Capacity) -> Vec<String> {
    let mut lines = vec!["mode http".to_owned()];
    lines.extend(match balance {
        Balance::RoundRobin => vec!["balance roundrobin".to_owned()],
        Balance::LeastRequests => vec!["balance leastconn".to_owned()],
        Balance::Hash => vec![
            format!("balance hash var({HASH})"),
            "hash-type consistent".to_owned(),
        ],
        Balance::Cookie => vec![
            "balance roundrobin".to_owned(),
            format!("cookie {ENDPOINT_COOKIE} insert indirect"),
        ],
    });
    let timeout = |name: &str, field: Field| {
        format!("http-request set-timeout {name} var({UPSTREAM}),{field}")
    };
    lines.extend(TESTS.map(str::to_owned));
    lines.extend(capacity.tests(true));
    lines.extend([
        // A plain request is spared even the tests of the other rules.
        format!("http-request allow if is_read !{{ var({UPSTREAM}) -m found }} !is_first !is_busy"),
        format!(
            "http-request disable-l7-retry if {{ method POST PATCH LOCK }} !{{ var({UPSTREAM}),{} -m str 1 }} \
             || !is_read {}",
            UpstreamValue::replay(), has_mark(ONCE_KEY)
        ),
        // HAProxy can send again only what it has whole, which a body need not be.
        format!("http-request set-var-fmt({UNREPEATABLE}) %rt if !is_read || is_first has_body"),
        format!("http-request set-var({POOL}) var({UNREPEATABLE}) if is_first"),
        timeout("server", UpstreamValue::server()),
        timeout("tunnel", UpstreamValue::tunnel()),
    ]);
    if release >= Release(3, 4) {
        lines.push(timeout("connect", UpstreamValue::connect()));
        // The copy that is kept for a retry is otherwise of a whole buffer, however short the request.
        lines.push("option use-small-buffers l7-retries".to_owned());
    }
    lines.extend(capacity.http_rules());
    if retry.tries > 1 {
        // A request that cannot be tried again is kept off old connections by its pool's name.
        lines.push("http-reuse always".to_owned());
    }
    if release < Release(3, 3) {
        lines.push("option abortonclose".to_owned());
    }
    let mut causes = "retry-on conn-failure empty-response".to_owned();
    causes.extend(retry.on_timeout.then_some(" response-timeout"));
    causes.extend(retry.on_status.iter().map(|status| format!(" {status}")));
    let retries = format!("retries {}", retry.tries - 1);
    lines.extend([retries, causes]);
    lines
}

#[cfg(test)]
mod tests {
    use holdfast_common::{model::Endpoints, value::Name};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn every_backend_has_a_declared_profile(
            balance in prop::sample::select(&BALANCES[..]),
            tries in 0..9_u8,
            on_timeout: bool,
            on_status in prop::collection::btree_set(498..506_u16, 0..5),
        ) {
            let retry = Retry { tries, on_timeout, on_status };
            let backend = Backend { balance, retry, ..Backend::new(Name::fixed("b"), Endpoints::default()) };
            let declared = profiles(Release(3, 4), Capacity { connections: 64, requests: 64, doubles_http2: true });
            prop_assert_eq!(declared.iter().filter(|(name, _)| *name == of(&backend)).count(), 1);
        }
    }
}
