//! Says what a request would meet, and why. It follows the model as HAProxy's router does.

use std::cmp::Reverse;

use holdfast_common::{
    Config,
    model::{
        Backend, Condition, Endpoints, Filter, HttpsRedirect, PathMatch, Route, Rule, ServerName,
        Site, SiteId, Source, StandIn, TextMatch, ingress_table,
    },
    value::{HostMatch, Hostname, Name, RequestPath},
};
use serde::Serialize;

use crate::{Problem, Translation};

/// A request to explain.
#[derive(Clone, Debug)]
pub struct Request {
    /// Whether it comes over TLS.
    pub tls: bool,
    /// Its method.
    pub method: String,
    /// Its host, without a port.
    pub host: String,
    /// Its path and query.
    pub target: String,
    /// Its headers.
    pub headers: Vec<(String, String)>,
}

/// What a request would meet.
#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    /// The host rule that takes it.
    pub site: Option<HostMatch>,
    /// The Secret of its certificate, over TLS. None is the self-signed default.
    pub certificate: Option<String>,
    /// The answer, if it is settled before any policy runs.
    pub status: Option<u16>,
    /// Why it is that answer.
    pub cause: Option<String>,
    /// The rule that wins.
    pub winner: Option<Candidate>,
    /// The other rules of the site that take the path.
    pub losers: Vec<Candidate>,
    /// The site's and the winner's policies, in the order in which they run.
    pub policies: Vec<serde_json::Value>,
    /// Where the winner sends it.
    pub backends: Vec<Destination>,
    /// The problems of the objects that name its host.
    pub problems: Vec<Problem>,
}

/// A rule whose path takes the request.
#[derive(Debug, Serialize)]
pub struct Candidate {
    /// The object that it comes from.
    pub source: Source,
    /// Its path.
    pub path: PathMatch,
    /// Why it wins or loses.
    pub why: String,
}

/// One backend of a rule.
#[derive(Debug, Serialize)]
pub struct Destination {
    /// The Service, as `namespace/name:port`.
    pub service: String,
    /// Its share of the rule's requests.
    pub weight: u32,
    /// Its addresses, or its DNS name.
    pub endpoints: Vec<String>,
}

pub(crate) fn explain(translation: &Translation, request: &Request) -> Explanation {
    let config = &translation.config;
    let mut explanation = Explanation::default();
    let (raw, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    if request.tls {
        let name = most_specific::<ServerName>(config, &request.host);
        explanation.certificate = name.map(|it| it.certificate.as_str().replacen('_', "/", 1));
    }
    let Some(path) = RequestPath::parse(raw) else {
        return explanation.answered(400, "the path hides a dot segment");
    };
    let mut site = most_specific::<Site>(config, &request.host);
    match site.as_ref().and_then(|site| site.stand_in.clone()) {
        Some(StandIn::Alias(host)) => site = config.get(&id(host).to_string()).or(site),
        Some(StandIn::Redirect(host)) => {
            return explanation.answered(308, &format!("the host redirects to {host}"));
        }
        None => {}
    }
    explanation.site = site.as_ref().map(|site| site.id.host.clone());
    let winner = explanation.choose(config, &path, |condition| {
        holds(condition, request, &path, query)
    });

    let client_auth = site.as_ref().and_then(|site| site.client_auth.as_ref());
    let redirects = match winner
        .as_ref()
        .map(|rule| rule.https_redirect)
        .unwrap_or_default()
    {
        _ if client_auth.is_some() => true,
        HttpsRedirect::Always => true,
        HttpsRedirect::WithTls => site.as_ref().is_some_and(|site| site.tls),
        HttpsRedirect::Never => false,
    };
    let policies = client_auth.map(|auth| serde_json::json!({"client_certificate": {"mode": auth.mode, "subject": auth.subject}}));
    explanation.policies.extend(policies);
    if let Some(rule) = &winner {
        explanation
            .policies
            .extend(rule.filters.iter().map(|it| serde_json::json!(it)));
        let targets = rule.targets.iter();
        explanation.backends = targets
            .map(|it| destination(config, &it.backend, it.weight))
            .collect();
    }
    let answers_itself = |rule: &Rule| {
        rule.filters
            .iter()
            .any(|it| matches!(it, Filter::Redirect { .. } | Filter::Respond(_)))
    };
    match winner {
        _ if redirects
            && !request.tls
            && !path.as_str().starts_with("/.well-known/acme-challenge/") =>
        {
            explanation.answered(308, "plain HTTP is redirected to HTTPS")
        }
        None => explanation.answered(404, "no rule takes it"),
        Some(rule) if answers_itself(&rule) => explanation,
        Some(rule) if rule.targets.is_empty() => explanation.answered(503, "the route is closed"),
        Some(_)
            if explanation
                .backends
                .iter()
                .all(|it| it.endpoints.is_empty()) =>
        {
            explanation.answered(503, "there is no endpoint")
        }
        Some(_) => explanation,
    }
}

impl Explanation {
    fn answered(self, status: u16, cause: &str) -> Self {
        Self {
            status: Some(status),
            cause: Some(cause.to_owned()),
            ..self
        }
    }

    /// Sorts the rules that take the path into the winner and the losers.
    fn choose(
        &mut self,
        config: &Config,
        path: &RequestPath,
        holds: impl Fn(&Condition) -> bool,
    ) -> Option<Rule> {
        let of = |host: HostMatch| {
            let routes = config.entries::<Route>(&format!("{}/", id(host)));
            let mut routes: Vec<Route> = routes.filter(|route| takes(&route.path, path)).collect();
            routes.sort_by_key(|it| {
                (
                    !matches!(it.path, PathMatch::Exact(_)),
                    Reverse(it.path.text().len()),
                    it.path.clone(),
                )
            });
            routes
        };
        let routes = self
            .site
            .clone()
            .into_iter()
            .chain([HostMatch::Unrouted])
            .flat_map(of);
        let mut won: Option<Rule> = None;
        for (route, rule) in routes.flat_map(|route| {
            route
                .rules
                .clone()
                .into_iter()
                .map(move |rule| (route.path.clone(), rule))
        }) {
            let unmet = rule.conditions.iter().find(|condition| !holds(condition));
            let why = match (&self.winner, unmet, &route) {
                (Some(winner), ..) if winner.path == route => {
                    "an earlier rule for this path holds".to_owned()
                }
                (Some(_), _, PathMatch::Fallback) => "a default backend comes last".to_owned(),
                (Some(winner), ..) if matches!(winner.path, PathMatch::Exact(_)) => {
                    "an exact path wins".to_owned()
                }
                (Some(winner), ..) if winner.path.text().len() > route.text().len() => {
                    "a longer path wins".to_owned()
                }
                (Some(_), ..) => {
                    "of equal paths, a prefix beats plain text, which beats a regular expression"
                        .to_owned()
                }
                (None, Some(unmet), _) => {
                    format!("the request does not meet {}", serde_json::json!(unmet))
                }
                (None, None, PathMatch::Fallback) => "no path takes the request".to_owned(),
                (None, None, PathMatch::Exact(_)) => "it is the very path".to_owned(),
                (None, None, _) => "it is the longest path that takes the request".to_owned(),
            };
            let (source, path) = (rule.source.clone(), route);
            let candidate = Candidate { source, path, why };
            if won.is_none() && unmet.is_none() {
                (self.winner, won) = (Some(candidate), Some(rule));
            } else {
                self.losers.push(candidate);
            }
        }
        won
    }
}

fn id(host: HostMatch) -> SiteId {
    let table = ingress_table();
    SiteId { table, host }
}

/// The host rules that take a host, the most specific first.
fn host_rules(host: &str) -> impl Iterator<Item = HostMatch> {
    let name = Hostname::parse(host).ok();
    let wildcard = name
        .as_ref()
        .and_then(Hostname::parent)
        .map(HostMatch::Wildcard);
    name.map(HostMatch::Exact)
        .into_iter()
        .chain(wildcard)
        .chain([HostMatch::Any])
}

fn most_specific<E: holdfast_common::Entry>(config: &Config, host: &str) -> Option<E> {
    host_rules(host).find_map(|host| config.get(&id(host).to_string()))
}

fn takes(rule: &PathMatch, path: &RequestPath) -> bool {
    let rest = path.as_str().strip_prefix(rule.text());
    match rule {
        PathMatch::Exact(_) => rest == Some(""),
        PathMatch::Prefix(_) => {
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || rule.text() == "/")
        }
        PathMatch::StartsWith(_) | PathMatch::Fallback => rest.is_some(),
        PathMatch::Regex(pattern) => pattern.matches_start(&path.decoded()),
    }
}

fn holds(condition: &Condition, request: &Request, path: &RequestPath, query: &str) -> bool {
    let header = |name: &str| {
        let headers = request.headers.iter().rev();
        headers
            .into_iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    };
    let pair = |list: &str, joint: char, name: &str| {
        let mut pairs = list
            .split(joint)
            .filter_map(|pair| pair.trim().split_once('='));
        pairs
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.to_owned())
    };
    let (test, text) = match condition {
        Condition::Path(own) => return own.as_str() == path.as_str(),
        Condition::PathPattern(pattern) => return pattern.matches(&path.decoded()),
        Condition::Method(method) => return method.as_str() == request.method,
        Condition::Header(name, test) => (test, header(name.as_str()).map(str::to_owned)),
        Condition::Cookie(name, test) => (
            test,
            pair(header("cookie").unwrap_or_default(), ';', name.as_str()),
        ),
        Condition::Query(name, test) => (test, pair(query, '&', name.as_str())),
    };
    text.is_some_and(|text| match test {
        TextMatch::Equals(wanted) => wanted.as_str() == text,
        TextMatch::Regex(pattern) => pattern.matches(&text),
    })
}

fn destination(config: &Config, backend: &Name, weight: u32) -> Destination {
    let endpoints = match config
        .get::<Backend>(backend.as_str())
        .map(|it| it.endpoints)
        .unwrap_or_default()
    {
        Endpoints::Addresses(addresses) => addresses.iter().map(ToString::to_string).collect(),
        Endpoints::Dns { host, port, .. } => vec![format!("{host}:{port}")],
    };
    let service = match backend.as_str().split('_').collect::<Vec<_>>()[..] {
        [namespace, name, port, ..] => format!("{namespace}/{name}:{port}"),
        _ => backend.to_string(),
    };
    Destination {
        service,
        weight,
        endpoints,
    }
}
