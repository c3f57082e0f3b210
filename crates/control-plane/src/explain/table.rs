//! Explains a request that arrives at one table.

use holdfast_common::{
    Config, Entry,
    model::{
        Backend, Filter, Handling, HttpsRedirect, Passthrough, Rule, ServerName, Site, SiteId,
        StandIn, Stream, Target, ingress_table,
    },
    value::{HostMatch, Hostname, Name, RequestPath},
};
use serde_json::json;

use super::{Destination, Explanation, Request};

pub(super) struct Table<'a> {
    pub(super) config: &'a Config,
    pub(super) name: Name,
}

impl Table<'_> {
    pub(super) fn explain(&self, request: &Request) -> Explanation {
        let mut explanation = Explanation::default();
        let stream = self
            .stream(&request.host)
            .filter(|it| request.tls && it.handling != Handling::Http);
        if request.tls
            && stream
                .as_ref()
                .is_none_or(|it| it.handling == Handling::Terminate)
        {
            let name = self.matches::<ServerName>(&request.host, false).next();
            explanation.certificate = name.map(|it| it.certificate.as_str().replacen('_', "/", 1));
        }
        if let Some(stream) = stream {
            explanation.site = Some(stream.id.host);
            explanation.backends = self.destinations(&stream.targets);
            explanation.cause = Some(match stream.targets.is_empty() {
                true => "no route takes the server name, so the connection is closed".to_owned(),
                false => "the connection goes to a backend, whatever is in it".to_owned(),
            });
            return explanation;
        }
        let raw = request.target.split('?').next().unwrap_or_default();
        let Some(path) = RequestPath::parse(raw) else {
            return explanation.answered(400, "the path hides a dot segment");
        };
        let mut sites: Vec<Site> = self.matches(&request.host, !self.is_ingress()).collect();
        sites.truncate(1 + sites.iter().take_while(|it| it.falls_through).count());
        match sites.first().and_then(|site| site.stand_in.clone()) {
            Some(StandIn::Alias(host)) => sites = self.get(host).map_or(sites, |site| vec![site]),
            Some(StandIn::Redirect(host)) => {
                return explanation.answered(308, &format!("the host redirects to {host}"));
            }
            None => {}
        }
        let site = sites.first();
        explanation.site = site.map(|site| site.id.host.clone());
        let ids = sites
            .iter()
            .map(|it| it.id.clone())
            .chain([self.id(HostMatch::Unrouted)]);
        let winner = explanation.choose(self.config, &Vec::from_iter(ids), &path, request);

        let client_auth = site.and_then(|site| site.client_auth.as_ref());
        let policy = client_auth
            .map(|it| json!({"client_certificate": {"mode": it.mode, "subject": it.subject}}));
        explanation.policies.extend(policy);
        if let Some(rule) = &winner {
            explanation
                .policies
                .extend(rule.filters.iter().map(|it| json!(it)));
            explanation.backends = self.destinations(&rule.targets);
        }
        let redirects = match winner
            .as_ref()
            .map(|rule| rule.https_redirect)
            .unwrap_or_default()
        {
            _ if client_auth.is_some() => true,
            HttpsRedirect::Always => true,
            HttpsRedirect::WithTls => site.is_some_and(|site| site.tls),
            HttpsRedirect::Never => false,
        };
        if redirects && !request.tls && !path.as_str().starts_with("/.well-known/acme-challenge/") {
            return explanation.answered(308, "plain HTTP is redirected to HTTPS");
        }
        match answer(winner.as_ref(), &explanation.backends, request) {
            Some((status, cause)) => explanation.answered(status, cause),
            None => explanation,
        }
    }

    fn is_ingress(&self) -> bool {
        self.name == ingress_table()
    }

    fn id(&self, host: HostMatch) -> SiteId {
        let table = self.name.clone();
        SiteId { table, host }
    }

    fn get<E: Entry>(&self, host: HostMatch) -> Option<E> {
        self.config.get(&self.id(host).to_string())
    }

    /// The entries that take a host, the most specific first.
    fn matches<E: Entry>(&self, host: &str, spans_labels: bool) -> impl Iterator<Item = E> {
        let own = Hostname::parse(host).map_or(HostMatch::Any, HostMatch::Exact);
        let hosts = own.widening();
        let hosts =
            hosts.filter(move |it| spans_labels || *it == HostMatch::Any || it.covers(&own));
        hosts.filter_map(|host| self.get(host))
    }

    fn stream(&self, host: &str) -> Option<Stream> {
        if !self.is_ingress() {
            return self.matches(host, true).next();
        }
        // A host that is served here beats a wildcard that is passed through.
        let (passed, site): (Passthrough, Site) = (
            self.matches(host, false).next()?,
            self.matches(host, false).next()?,
        );
        (passed.id == site.id).then(|| Stream {
            id: passed.id,
            handling: Handling::Pass,
            targets: vec![Target::new(passed.backend, 1)],
        })
    }

    fn destinations(&self, targets: &[Target]) -> Vec<Destination> {
        let destination = |target: &Target| {
            let backend = self.config.get::<Backend>(target.backend.as_str());
            let tls = backend.as_ref().and_then(|it| it.tls.as_ref());
            let tls = tls.map(
                |it| json!({"backend_tls": {"name": it.name, "verified": it.trust.is_some()}}),
            );
            Destination {
                service: target.service(),
                weight: target.weight,
                endpoints: backend.map(|it| it.endpoints.texts()).unwrap_or_default(),
                policies: target
                    .filters
                    .iter()
                    .map(|it| json!(it))
                    .chain(tls)
                    .collect(),
            }
        };
        targets.iter().map(destination).collect()
    }
}

/// The answer, if every request that passes the rule's policies gets it.
fn answer(
    winner: Option<&Rule>,
    backends: &[Destination],
    request: &Request,
) -> Option<(u16, &'static str)> {
    let Some(rule) = winner else {
        return Some((404, "no rule takes it"));
    };
    let has = |name: &str| {
        request
            .headers
            .iter()
            .any(|it| it.0.eq_ignore_ascii_case(name))
    };
    let is_preflight =
        request.method == "OPTIONS" && has("origin") && has("access-control-request-method");
    let own = |filters: &[Filter]| {
        filters.iter().find_map(|filter| match filter {
            Filter::Redirect { status, .. } => Some((*status, "the rule redirects")),
            Filter::CrossOrigin(_) if is_preflight => Some((204, "it is a CORS preflight")),
            Filter::Respond(status) => Some((*status, "the rule or its backend cannot be served")),
            _ => None,
        })
    };
    let shares = rule.targets.iter().zip(backends).map(|(target, backend)| {
        own(&target.filters).or(backend
            .endpoints
            .is_empty()
            .then_some((503, "there is no endpoint")))
    });
    let mut shares: Vec<_> = shares.collect();
    shares.dedup();
    own(&rule.filters).or(match shares[..] {
        [] => Some((503, "the route is closed")),
        [only] => only,
        _ => None,
    })
}
