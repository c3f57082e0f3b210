//! The frontend that serves HTTP. A plain route takes two map lookups and no Lua.

use holdfast_common::{
    model::{Defaults, ingress_table},
    value::Name,
};

use super::{Environment, compression, quic, request_log, tracing};
use crate::{
    AccessLog, Settings,
    contract::{
        RouteValue, UNAVAILABLE,
        var::{ISSUER, NONCE, ROUTE, SUBJECT},
    },
    folder::{self, TICKET_KEYS, TRUSTED},
    haproxy::Release,
    spans::Tracer,
};

/// The keywords of a bind whose handshake takes any certificate, and leaves the verdict to others.
pub(super) const ANY_CLIENT: &str = " ca-ignore-err all crt-ignore-err all";

/// Turns `::ffff:192.0.2.1` into `192.0.2.1`. Without the test, 6to4 addresses would follow it.
pub(super) const UNWRAP_IPV4: &str =
    "set-src src,ipmask(32) if { src,hex -m beg 00000000000000000000FFFF }";

pub(super) struct Frontend<'a> {
    pub(super) binds: &'a [String],
    /// Its binds for HTTP/3.
    pub(super) quic: &'a [String],
    /// Whether it tells its clients of HTTP/3.
    pub(super) offers_quic: bool,
    pub(super) table: &'a Name,
    pub(super) tls: bool,
    /// The bind's keywords about clients' certificates.
    pub(super) client_check: &'a str,
    /// Whether clients connect to it, and not another frontend.
    pub(super) is_outermost: bool,
    pub(super) settings: &'a Settings,
    pub(super) defaults: &'a Defaults,
    pub(super) release: Release,
    pub(super) environment: &'a Environment,
}

/// The rules that take the client's address from a PROXY header, if one is expected.
pub(super) fn proxy_protocol(settings: &Settings, is_outermost: bool) -> Vec<String> {
    let expect = "tcp-request connection expect-proxy layer4";
    let expect = is_outermost.then(|| match settings.trusted_proxies[..] {
        [] => expect.to_owned(),
        _ => format!("{expect} if {{ src -f {TRUSTED} }}"),
    });
    let rules = expect
        .into_iter()
        .chain([format!("tcp-request session {UNWRAP_IPV4}")]);
    rules.filter(|_| settings.proxy_protocol).collect()
}

/// The rule that gives a connection its [`NONCE`]. With 31 bits, a product with 32 does not overflow.
pub(super) fn draw_nonce() -> String {
    format!("set-var({NONCE}) rand({}),add(1)", i32::MAX)
}

/// The keywords of a bind that ends TLS. One that checks clients by itself shares no key with others.
pub(super) fn ending_tls(table: &Name, checks_clients: bool) -> String {
    let tickets = match checks_clients {
        true => "no-tls-tickets".to_owned(),
        false => format!("tls-ticket-keys {TICKET_KEYS}"),
    };
    format!(" ssl crt-list {} {tickets}", folder::crt_list(table))
}

/// The option with which a frontend takes bytes beyond ASCII in a URL.
pub(super) fn lenient_parsing(release: Release) -> &'static str {
    match release < Release(3, 1) {
        true => "option accept-invalid-http-request",
        false => "option accept-unsafe-violations-in-http-request",
    }
}

impl Frontend<'_> {
    pub(super) fn lines(&self) -> Vec<String> {
        let at = |phase: &str, rules: Vec<String>| {
            Vec::from_iter(rules.iter().map(|rule| format!("{phase} {rule}")))
        };
        let [port, alt_svc] =
            quic::advertising().map(|it| Vec::from_iter(self.offers_quic.then_some(it)));
        let (tracer, gzip) = (self.tracer(), &self.defaults.clients.compression);
        let session = [
            vec![draw_nonce()],
            Vec::from_iter(tracer.as_ref().map(|_| tracing::SEED.to_owned())),
            self.session_source(),
            self.session_address(),
            self.client_certificates(),
        ];
        let traces = tracer.as_ref().map(|it| tracing::first(it, self.logs()));
        let traces = traces.unwrap_or_default();
        let filter = gzip
            .is_everywhere
            .then(|| compression::lines(gzip, self.release));
        [
            self.binds(),
            filter.unwrap_or_default(),
            at("acl", self.conditions()),
            at("tcp-request session", session.concat()),
            self.unescaped_urls(),
            at("http-request", [self.forwarding(), port, traces].concat()),
            request_log::rules(self.settings, tracer.is_some(), self.release),
            at("http-request", [self.routing(), self.policies()].concat()),
            at("http-after-response", [alt_svc, self.response()].concat()),
            vec![
                format!("use_backend %[var({ROUTE}),{}]", RouteValue::backend()),
                format!("default_backend {UNAVAILABLE}"),
            ],
        ]
        .concat()
    }

    pub(super) fn tracer(&self) -> Option<Tracer> {
        Tracer::of(self.settings, &self.defaults.clients.tracing)
    }

    pub(super) fn logs(&self) -> bool {
        self.settings.access_log != AccessLog::Off
    }

    pub(super) fn is_ingress(&self) -> bool {
        *self.table == ingress_table()
    }

    pub(super) fn trusts(&self) -> bool {
        !self.settings.trusted_proxies.is_empty()
    }

    fn binds(&self) -> Vec<String> {
        let checks_by_port = !self.is_ingress() && !self.client_check.is_empty();
        let tls = |protocols: &str| match self.tls {
            true => format!(
                "{} alpn {protocols}{}",
                ending_tls(self.table, checks_by_port),
                self.client_check
            ),
            false => String::new(),
        };
        let binds = self.binds.iter().map(|bind| (bind, "h2,http/1.1"));
        let binds = binds.chain(self.quic.iter().map(|bind| (bind, "h3")));
        let mut lines =
            Vec::from_iter(binds.map(|(bind, protocols)| format!("bind {bind}{}", tls(protocols))));
        lines.extend((!self.quic.is_empty()).then(quic::pausing));
        lines.extend(proxy_protocol(self.settings, self.is_outermost));
        lines
    }

    /// The option that lets them in also lets in much else, which the rules then keep out.
    fn unescaped_urls(&self) -> Vec<String> {
        let odd_name = match self.release < Release(3, 4) {
            true => r" || { req.hdr_names -m reg '[^\w,!#$%&\x27*+.^`|~-]' }",
            false => "",
        };
        let lines = [
            lenient_parsing(self.release).to_owned(),
            format!(
                r"http-request deny deny_status 400 if {{ url -m sub '#' }} || {{ method -m reg [a-z] }} || {{ fc_http_major 1 }} {{ req.hdrs -m reg '\x00' }} || !{{ req.ver -m str 1.1 2.0 3.0 1.0 }}{odd_name}"
            ),
            // Routing goes by Host, so the backend must not be named another in the request line.
            "http-request set-uri %[pathq] if { fc_http_major 1 } !{ url -m beg / * }".to_owned(),
        ];
        let lines = lines.into_iter();
        (lines.filter(|_| self.defaults.takes_unescaped_urls)).collect()
    }

    /// What `lua/client_auth.lua` needs to know of a connection.
    fn client_certificates(&self) -> Vec<String> {
        let rules = [
            "accept unless { ssl_c_used }".to_owned(),
            format!("set-var({SUBJECT}) ssl_c_s_dn(,0,rfc2253)"),
            format!("set-var({ISSUER}) ssl_c_i_dn(,0,rfc2253)"),
        ];
        let rules = rules.into_iter();
        rules.filter(|_| self.tls && self.is_ingress()).collect()
    }
}
