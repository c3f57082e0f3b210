//! The rules that every request passes. A plain route takes two map lookups and no Lua.

use holdfast_common::{
    model::{Defaults, ingress_table},
    value::{Name, UrlPath},
};

use crate::{
    Settings,
    folder::{self, ROUTES, SITES, TRUSTED},
    layout::{NOT_FOUND, SCRIPTED, UNAVAILABLE},
};

/// The most trusted proxies that the client's address is looked for behind.
const TRUSTED_HOPS: usize = 5;

/// The stick table of open requests, by limit and client.
pub(super) const CONNECTIONS: &str = "holdfast.connections";
/// The stick table of client certificates that a host has seen in a full handshake.
pub(super) const CLIENTS: &str = "holdfast.clients";

/// The keywords of a bind whose handshake takes any certificate, and leaves the verdict to others.
pub(super) const ANY_CLIENT: &str = " ca-ignore-err all crt-ignore-err all";
/// The most labels of a host whose wildcards are looked up without Lua, outside the ingress table.
const LABELS: usize = 5;

pub(super) struct Frontend<'a> {
    pub(super) binds: &'a [String],
    pub(super) table: &'a Name,
    pub(super) tls: bool,
    /// The bind's keywords about clients' certificates.
    pub(super) client_check: &'a str,
    /// Whether clients connect to it, and not another frontend.
    pub(super) is_outermost: bool,
    pub(super) settings: &'a Settings,
    pub(super) defaults: Defaults,
}

/// The rule that reads a PROXY header, if one is expected.
pub(super) fn proxy_protocol(settings: &Settings) -> Option<String> {
    let rule = "tcp-request connection expect-proxy layer4";
    settings
        .proxy_protocol
        .then(|| match settings.trusted_proxies[..] {
            [] => rule.to_owned(),
            _ => format!("{rule} if {{ src -f {TRUSTED} }}"),
        })
}

impl Frontend<'_> {
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = self.binds();
        lines.extend(self.client_certificates());
        let on_request =
            |rules: Vec<String>| rules.into_iter().map(|rule| format!("http-request {rule}"));
        lines.extend(on_request(self.forwarding()));
        lines.extend(super::request_log::rules(self.settings));
        lines.extend(on_request(
            [self.routing(), self.https_redirect(), self.policies()].concat(),
        ));
        if let Some(seconds) = self.defaults.hsts_seconds {
            lines.push(format!(
                "http-after-response set-header strict-transport-security \"max-age={seconds}; includeSubDomains\"{}",
                if self.tls { "" } else { " if { var(txn.secure) -m found }" }
            ));
        }
        lines.extend([
            "http-after-response lua.respond if { var(txn.respond) -m found }".to_owned(),
            "http-after-response add-header server holdfast unless { res.fhdr(server) -m found }"
                .to_owned(),
            "use_backend %[var(txn.route),field(1,|)]".to_owned(),
            format!("default_backend {UNAVAILABLE}"),
        ]);
        lines
    }

    fn is_ingress(&self) -> bool {
        *self.table == ingress_table()
    }

    fn trusts(&self) -> bool {
        !self.settings.trusted_proxies.is_empty()
    }

    fn binds(&self) -> Vec<String> {
        let tls = match self.tls {
            true => format!(
                " ssl crt-list {} alpn h2,http/1.1{}",
                folder::crt_list(self.table),
                self.client_check
            ),
            false => String::new(),
        };
        let binds = self.binds.iter();
        let mut lines: Vec<String> = binds.map(|bind| format!("bind {bind}{tls}")).collect();
        lines.extend(proxy_protocol(self.settings).filter(|_| self.is_outermost));
        lines
    }

    /// What `lua/client_auth.lua` needs to know of a connection.
    fn client_certificates(&self) -> Vec<String> {
        let rules = [
            "accept unless { ssl_c_used }".to_owned(),
            "set-var(sess.subject) ssl_c_s_dn(,0,rfc2253)".to_owned(),
            "set-var(sess.issuer) ssl_c_i_dn(,0,rfc2253)".to_owned(),
            "accept unless { ssl_c_verify 0 } { ssl_c_err 0 } { ssl_c_ca_err 0 }".to_owned(),
            "set-var-fmt(sess.client) %[ssl_c_der,sha2,base64]%[ssl_fc_sni,lower]".to_owned(),
            format!(
                "track-sc1 var(sess.client) table {CLIENTS} \
                 if !{{ ssl_fc_is_resumed }} || {{ var(sess.client),in_table({CLIENTS}) }}"
            ),
        ];
        let rules = rules.iter().filter(|_| self.tls && self.is_ingress());
        rules
            .map(|rule| format!("tcp-request session {rule}"))
            .collect()
    }

    /// The Lua router, what its filters leave to the frontend, and what holds where they say nothing.
    fn policies(&self) -> Vec<String> {
        let scripted = "{ var(txn.route) -m sub @ }";
        let mut rules = Vec::new();
        if self.defaults == Defaults::default() {
            // A plain route is spared even the tests of the rules below.
            rules.push(format!("allow unless {scripted}"));
        }
        rules.extend([
            format!("lua.route if {scripted}"),
            format!("track-sc0 var(txn.client) table {CONNECTIONS}"),
            "lua.count if { var(txn.buckets) -m found }".to_owned(),
            "lua.resume if { var(txn.buckets) -m found }".to_owned(),
            "set-timeout client var(txn.client_silence)".to_owned(),
        ]);
        if let Some(limit) = self.defaults.body_limit {
            rules.push(format!(
                "return status 413 content-type text/plain string \"The body is too large.\\n\" \
                 if {{ req.hdr_val(content-length) gt {limit} }} !{{ var(txn.own_body_limit) -m found }}"
            ));
        }
        if self.defaults.hsts_seconds.is_some() && !self.tls {
            rules.push(
                "set-var(txn.secure) bool(1) if { req.hdr(x-forwarded-proto,1) -i https }"
                    .to_owned(),
            );
        }
        rules
    }

    /// Replaces the forwarding headers, or completes those of a trusted proxy.
    fn forwarding(&self) -> Vec<String> {
        let (scheme, port) = if self.tls {
            ("https", 443)
        } else {
            ("http", 80)
        };
        let mut rules = Vec::new();
        let (mut stranger, mut absent) = ("", false);
        if self.trusts() {
            (stranger, absent) = (" unless { var(txn.peer) -m found }", true);
            rules.push(format!("set-var(txn.peer) src if {{ src -f {TRUSTED} }}"));
            rules.extend((1..=TRUSTED_HOPS).map(|hop| {
                format!("set-src req.hdr_ip(x-forwarded-for,-{hop}) if {{ src -f {TRUSTED} }}")
            }));
        }
        rules.push(format!("del-header x-forwarded- -m beg{stranger}"));
        rules.push(format!("del-header forwarded{stranger}"));
        rules.push("del-header proxy".to_owned());
        let add = |name: &str, value: &str, condition: &str| {
            let absent = if absent {
                format!(" !{{ req.fhdr({name}) -m found }}")
            } else {
                String::new()
            };
            let keyword = if absent.is_empty() && condition.is_empty() {
                ""
            } else {
                " if"
            };
            format!("add-header {name} {value}{keyword}{condition}{absent}")
        };
        if self.trusts() {
            let chain =
                "set-header x-forwarded-for \"%[req.fhdr(x-forwarded-for)], %[var(txn.peer)]\"";
            rules.push(format!(
                "{chain} if {{ req.fhdr_cnt(x-forwarded-for) eq 1 }}"
            ));
            rules.push(
                "add-header x-forwarded-for %[var(txn.peer)] if { req.fhdr_cnt(x-forwarded-for) gt 1 }"
                    .to_owned(),
            );
        }
        // The port that the client used is in Host: the one bound here is hidden behind a Service.
        let named_port = " { req.fhdr(host),port_only gt 0 }";
        rules.extend([
            add("x-forwarded-for", "%[src]", ""),
            add("x-forwarded-host", "%[req.fhdr(host)]", ""),
            add("x-forwarded-proto", scheme, ""),
            add(
                "x-forwarded-port",
                "%[req.fhdr(host),port_only]",
                named_port,
            ),
        ]);
        let no_port = "!{ req.fhdr(x-forwarded-port) -m found }";
        if self.trusts() {
            rules.push(format!("add-header x-forwarded-port 443 if {no_port} {{ req.hdr(x-forwarded-proto,1) -i https }}"));
        }
        rules.extend([
            format!("add-header x-forwarded-port {port} if {no_port}"),
            "set-header x-real-ip %[src]".to_owned(),
            "add-header x-request-id %[uuid] unless { req.fhdr(x-request-id) -m found }".to_owned(),
        ]);
        rules
    }

    /// Sets `txn.site` and `txn.route`, in the forms that `layout::sites` and `layout::routes` describe.
    fn routing(&self) -> Vec<String> {
        let table = self.table;
        let no_route = "unless { var(txn.route) -m found }";
        let plain = UrlPath::PLAIN;
        let mut rules = self.site();
        rules.extend([
            "set-var(txn.path) path".to_owned(),
            format!(
                "set-var(txn.route) var(txn.site),field(1,|),concat(,txn.path,?),map_beg({ROUTES})"
            ),
            match self.is_ingress() {
                true => format!(
                    "set-var(txn.route) str({table}/!:),map_beg({ROUTES},{NOT_FOUND}|with_tls||0) {no_route}"
                ),
                // Its site may fall through.
                false => format!("set-var(txn.route) str({SCRIPTED}) {no_route}"),
            },
            // A path that is not in its normal spelling is looked up again once it is.
            format!(
                "set-var(txn.route) str({SCRIPTED}) \
                 if {{ path -m reg '[^a-zA-Z0-9{plain}]|/[./]' }} || {{ var(txn.site) -m sub @ }}"
            ),
        ]);
        if self.tls && !self.is_ingress() {
            // The connection may have been made for another listener.
            rules.push(format!(
                "set-var(txn.route) str({SCRIPTED}) if !{{ ssl_fc_sni,lower,strcmp(txn.name) eq 0 }} {{ ssl_fc_has_sni }}"
            ));
        }
        rules
    }

    /// Sets `txn.site` to the most specific site of the host.
    fn site(&self) -> Vec<String> {
        let table = self.table;
        let no_site = "unless { var(txn.site) -m found }";
        let mut host = "req.fhdr(host),host_only,rtrim(.)";
        let (mut rules, mut labels) = (Vec::new(), 2);
        if !self.is_ingress() {
            rules.push(format!("set-var(txn.table) str({table})"));
            rules.push(format!("set-var(txn.name) {host}"));
            (host, labels) = ("var(txn.name)", LABELS);
        }
        rules.push(format!(
            "set-var(txn.site) {host},concat(/{table}),map_str({SITES})"
        ));
        rules.extend((2..=labels).map(|first| {
            format!(
                "set-var(txn.site) {host},field({first},.,0),concat(/*{table}),map_str({SITES}) {no_site}"
            )
        }));
        if !self.is_ingress() {
            rules.push(format!(
                "set-var(txn.site) str(@) if !{{ var(txn.site) -m found }} {{ {host},field({},.) -m len ge 1 }}",
                LABELS + 1
            ));
        }
        rules.push(format!(
            "set-var(txn.site) str(/{table}),map_str({SITES},{table}/!:|plain) {no_site}"
        ));
        rules
    }

    /// An ACME challenge is exempt: its path has `/.`, so it is left to the Lua router.
    fn https_redirect(&self) -> Vec<String> {
        if self.tls || !self.is_ingress() {
            return Vec::new();
        }
        vec![
            "redirect location https://%[req.fhdr(host),host_only]%[pathq] code 308 if \
             { var(txn.site),field(2,|) -m str tls } { var(txn.route),field(2,|) -m str with_tls } \
             !{ req.hdr(x-forwarded-proto,1) -i https }"
                .to_owned(),
        ]
    }
}
