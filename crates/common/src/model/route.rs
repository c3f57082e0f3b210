//! Routes, and the rules that a route tries.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Filter, SiteId, Template, is_default};
use crate::{
    Entry,
    value::{HeaderName, HeaderValue, Name, Pattern, UrlPath},
};

/// The rules for one path of one site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The site that it belongs to.
    pub site: SiteId,
    /// The paths that it takes.
    pub path: PathMatch,
    /// Tried in order. If none matches, the next best route is tried.
    pub rules: Vec<Rule>,
}

/// The paths that a route takes. An exact match wins, then the longest text, and among texts of
/// one length the variant that is declared first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PathMatch {
    /// This path alone.
    Exact(UrlPath),
    /// This path and all below it, by whole segments. It has no final slash, unless it is `/`.
    Prefix(UrlPath),
    /// Every path that starts with this text.
    StartsWith(UrlPath),
    /// Every path whose start matches, without regard to case.
    Regex(Pattern),
    /// Whatever no other route of the site takes.
    Fallback,
}

/// What happens to a request that meets some conditions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The object that asked for it.
    pub source: Source,
    /// All must hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// When a plain request is sent to HTTPS, which happens before any filter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub https_redirect: HttpsRedirect,
    /// Run in order. One may answer the request itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filters: Vec<Filter>,
    /// One is picked by weight. With none the answer is 503.
    pub targets: Vec<Target>,
}

/// An object in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    /// Its kind, such as `Ingress`.
    pub kind: Name,
    /// Its namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

/// Something that a request must have, beside its host and path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// This very path.
    Path(UrlPath),
    /// A path that this matches, anywhere.
    PathPattern(Pattern),
    /// This method.
    Method(Name),
    /// A header whose value matches.
    Header(HeaderName, TextMatch),
    /// A query parameter whose first value matches.
    Query(HeaderValue, TextMatch),
    /// A cookie whose value matches.
    Cookie(HeaderValue, TextMatch),
}

/// A test of some text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextMatch {
    /// The whole text.
    Equals(HeaderValue),
    /// A match anywhere in the text.
    Regex(Pattern),
}

/// When plain HTTP is answered with 308 to HTTPS. ACME challenges never are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HttpsRedirect {
    /// If the site has TLS.
    #[default]
    WithTls,
    /// Always, for TLS that ends in front of Holdfast.
    Always,
    /// Never.
    Never,
}

/// A backend and its share of a rule's requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The backend's name.
    pub backend: Name,
    /// Its share, out of the sum over the rule's targets.
    pub weight: u32,
    /// What ties requests to one endpoint. The backend must balance accordingly.
    #[serde(default, skip_serializing_if = "is_default")]
    pub affinity: Option<Box<Affinity>>,
    /// Run after the rule's own, for this share alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filters: Vec<Filter>,
}

/// What ties requests to one endpoint, alike on every replica.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affinity {
    /// A consistent hash of this text.
    Hash(Template),
    /// A cookie that names the endpoint.
    Cookie {
        /// The cookie's name.
        name: HeaderValue,
        /// Its value starts with this and a dot, which tells the backends of one route apart.
        tag: Name,
        /// All that follows the value in `Set-Cookie`, apart from `Expires`.
        attributes: HeaderValue,
        /// The seconds until `Expires`.
        expires: Option<u32>,
    },
}

impl Target {
    /// A backend with no affinity.
    pub fn new(backend: Name, weight: u32) -> Self {
        Self {
            backend,
            weight,
            affinity: None,
            filters: Vec::new(),
        }
    }

    /// Its Service, as `namespace/name:port`, or else the backend's name.
    pub fn service(&self) -> String {
        // A Service's backends are called `<namespace>_<name>_<port>`, and variants have a fourth part.
        match self.backend.as_str().split('_').collect::<Vec<_>>()[..] {
            [namespace, name, port, ..] => format!("{namespace}/{name}:{port}"),
            _ => self.backend.to_string(),
        }
    }

    /// A share that reaches no backend. Requests get this status, and connections are closed.
    pub fn refusing(status: u16, weight: u32) -> Self {
        Self {
            filters: vec![Filter::Respond(status)],
            ..Self::new(Name::fixed("none"), weight)
        }
    }
}

impl Rule {
    /// A rule that answers 503.
    pub fn closed(source: Source) -> Self {
        Self {
            source,
            conditions: Vec::new(),
            https_redirect: HttpsRedirect::default(),
            filters: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// A rule that sends everything to one backend.
    pub fn forward(source: Source, backend: Name) -> Self {
        Self {
            targets: vec![Target::new(backend, 1)],
            ..Self::closed(source)
        }
    }
}

impl PathMatch {
    /// The path or pattern, whose length ranks it.
    pub fn text(&self) -> &str {
        match self {
            Self::Exact(path) | Self::Prefix(path) | Self::StartsWith(path) => path.as_str(),
            Self::Regex(pattern) => pattern.as_str(),
            Self::Fallback => "",
        }
    }
}

impl Route {
    /// The id of the route for a path of a site.
    pub fn id_of(site: &SiteId, path: &PathMatch) -> String {
        format!("{site}/{path}")
    }

    /// The regex routes of a site have ids that start with this.
    pub fn regex_ids(site: &SiteId) -> String {
        format!("{site}/regex:")
    }
}

impl Entry for Route {
    const KIND: &'static str = "route";

    fn id(&self) -> String {
        Self::id_of(&self.site, &self.path)
    }
}

impl fmt::Display for PathMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Exact(_) => "exact:",
            Self::Prefix(_) => "prefix:",
            Self::StartsWith(_) => "starts-with:",
            Self::Regex(_) => "regex:",
            Self::Fallback => "fallback",
        };
        write!(f, "{kind}{}", self.text())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
