//! What the model's documentation says should happen, by plain search and with no HAProxy.

use std::cmp::Reverse;

use holdfast_common::{
    Config,
    model::{
        Backend, Certificate, Condition, Endpoints, Filter, HeaderEdits, HttpsRedirect, Part,
        PathMatch, Route, Rule, ServerName, Site, SiteId, TextMatch,
    },
    value::HostMatch,
};
use holdfast_testkit::{Echo, Request, Response};

use crate::entries::INGRESS;

/// A pattern, and the same test by hand, of a path in lower case.
type Pattern = (&'static str, fn(&str) -> bool);

pub(crate) const PATTERNS: [Pattern; 4] = [
    ("/a", |path| path.starts_with("/a")),
    ("/a/.", |path| path.starts_with("/a/") && path.len() > 3),
    ("/.*b$", |path| path.ends_with('b')),
    ("/(a|z)/b/c", |path| {
        path.starts_with("/a/b/c") || path.starts_with("/z/b/c")
    }),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub(crate) host: &'static str,
    pub(crate) path: &'static str,
    /// A POST with a cookie, or else a GET.
    pub(crate) posts: bool,
    /// With a header and a query parameter.
    pub(crate) flagged: bool,
}

/// The echo server's name or the status, and the `x-mark` of the request and of the response.
pub(crate) type Outcome = (String, [Option<String>; 2]);

pub(crate) struct Reference<'a> {
    config: &'a Config,
    routes: Vec<Route>,
    sites: Vec<Site>,
    echoes: &'a [Echo],
}

impl Probe {
    pub(crate) fn request(&self) -> Request {
        let query = if self.flagged { "?v=2" } else { "" };
        let path = format!("{}{query}", self.path);
        let request = match self.posts {
            true => Request::post(self.host, &path, "").header("cookie", "group=beta"),
            false => Request::get(self.host, &path),
        };
        request.header("x-canary", if self.flagged { "yes" } else { "no" })
    }

    fn meets(&self, condition: &Condition) -> bool {
        let equals = |test: &TextMatch, text: &str| matches!(test, TextMatch::Equals(wanted) if wanted.as_str() == text);
        match condition {
            Condition::Path(path) => path.as_str() == self.path,
            Condition::PathPattern(_) => self.path.ends_with('b'),
            Condition::Method(method) => (method.as_str() == "POST") == self.posts,
            Condition::Cookie(_, test) => self.posts && equals(test, "beta"),
            Condition::Header(_, test) => self.flagged && equals(test, "yes"),
            Condition::Query(_, test) => self.flagged && equals(test, "2"),
        }
    }

    fn takes(&self, path: &PathMatch) -> bool {
        let (own, text) = (self.path, path.text());
        match path {
            PathMatch::Exact(_) => own == text,
            PathMatch::Prefix(_) => {
                text == "/" || format!("{own}/").starts_with(&format!("{text}/"))
            }
            PathMatch::StartsWith(_) => own.starts_with(text),
            PathMatch::Regex(_) => (PATTERNS.iter())
                .any(|(pattern, test)| *pattern == text && test(&own.to_lowercase())),
            PathMatch::Fallback => true,
        }
    }
}

pub(crate) fn outcome(response: &Response) -> Outcome {
    let echoed = response.echoed().ok();
    let marks = [
        echoed.as_ref().and_then(|it| it.header("x-mark")),
        echoed.as_ref().and_then(|_| response.header("x-mark")),
    ];
    (response.outcome(), marks.map(|it| it.map(str::to_owned)))
}

impl<'a> Reference<'a> {
    pub(crate) fn new(config: &'a Config, echoes: &'a [Echo]) -> Self {
        let mut routes: Vec<Route> = config.entries("").collect();
        routes.sort_by_key(|Route { path, .. }| {
            let is_exact = matches!(path, PathMatch::Exact(_));
            (!is_exact, Reverse(path.text().len()), path.clone())
        });
        Self {
            config,
            routes,
            sites: config.entries("").collect(),
            echoes,
        }
    }

    /// Every outcome that a probe may have.
    pub(crate) fn outcomes(&self, table: &str, tls: bool, probe: &Probe) -> Vec<Outcome> {
        let status = |code: &str| vec![(code.to_owned(), [None, None])];
        let sites = self.sites_of(table, probe.host);
        let site = sites.first();
        let own = (sites.iter()).find_map(|site| self.rule(table, &site.id.host, probe));
        let rule = own.or_else(|| self.rule(table, &HostMatch::Unrouted, probe));
        let redirects = match rule.map(|rule| rule.https_redirect).unwrap_or_default() {
            HttpsRedirect::Always => true,
            HttpsRedirect::Never => false,
            HttpsRedirect::WithTls => site.is_some_and(|site| site.tls),
        };
        if redirects && !tls {
            return status("308");
        }
        let Some(rule) = rule else {
            return status("404");
        };
        let mut marks = [None, None];
        for filter in &rule.filters {
            match filter {
                Filter::RequestHeaders(edits) => marks[0] = Some(mark(edits)),
                Filter::ResponseHeaders(edits) => marks[1] = Some(mark(edits)),
                _ => unreachable!("no world has this filter"),
            }
        }
        let mut outcomes = Vec::new();
        for target in rule.targets.iter().filter(|target| target.weight > 0) {
            match &self.echoes_of(target.backend.as_str())[..] {
                [] => outcomes.extend(status("503")),
                names => outcomes.extend(names.iter().map(|it| (it.clone(), marks.clone()))),
            }
        }
        if outcomes.is_empty() {
            return status("503");
        }
        outcomes
    }

    /// The sites that are tried for a host, in order.
    fn sites_of(&self, table: &str, host: &str) -> Vec<&Site> {
        if table == INGRESS {
            return Vec::from_iter(most_specific(&self.sites, |site| &site.id, table, host));
        }
        let wildcards = host
            .match_indices('.')
            .map(|(dot, _)| format!("*{}", &host[dot..]));
        let hosts = [host.to_owned()]
            .into_iter()
            .chain(wildcards)
            .chain(["*".to_owned()]);
        let find = |host| {
            self.sites
                .iter()
                .find(|it| it.id.to_string() == format!("{table}/{host}"))
        };
        let mut sites: Vec<&Site> = hosts.filter_map(find).collect();
        let last = sites.iter().position(|site| !site.falls_through);
        sites.truncate(last.map_or(usize::MAX, |last| last + 1));
        sites
    }

    fn rule(&self, table: &str, host: &HostMatch, probe: &Probe) -> Option<&Rule> {
        (self.routes.iter())
            .filter(|route| route.site.table.as_str() == table && route.site.host == *host)
            .filter(|route| probe.takes(&route.path))
            .flat_map(|route| &route.rules)
            .find(|rule| rule.conditions.iter().all(|it| probe.meets(it)))
    }

    fn echoes_of(&self, backend: &str) -> Vec<String> {
        let endpoints = self.config.get::<Backend>(backend).map(|it| it.endpoints);
        let Some(Endpoints::Addresses(addresses)) = endpoints else {
            return Vec::new();
        };
        let echoes = self.echoes.iter();
        let echoes = echoes.filter(|echo| addresses.contains(&echo.address()));
        echoes.map(|echo| echo.name().to_owned()).collect()
    }

    /// The model's certificate for a server name, if it has one.
    pub(crate) fn certificate(&self, table: &str, host: &str) -> Option<Certificate> {
        let names: Vec<ServerName> = self.config.entries("").collect();
        let name = most_specific(&names, |name| &name.id, table, host)?;
        self.config.get(name.certificate.as_str())
    }
}

fn most_specific<'a, T>(
    candidates: &'a [T],
    id: fn(&T) -> &SiteId,
    table: &str,
    host: &str,
) -> Option<&'a T> {
    let parent = host.split_once('.').map_or("", |it| it.1);
    let hosts = [host.to_owned(), format!("*.{parent}"), "*".to_owned()];
    hosts.iter().find_map(|host| {
        let wanted = format!("{table}/{host}");
        candidates.iter().find(|it| id(it).to_string() == wanted)
    })
}

fn mark(edits: &HeaderEdits) -> String {
    match &edits.set[0].1.0[..] {
        [Part::Text(text)] => text.to_string(),
        _ => unreachable!("no world has a variable in a header"),
    }
}
