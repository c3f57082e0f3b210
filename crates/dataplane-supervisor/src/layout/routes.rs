//! The map that routes a request within its site.
//!
//! It is searched for the longest key that starts `<site><path>?`, and gives
//! `<backend>|<redirect>|<source>|<rank>`. No path holds a `?`, so a key that ends in one is an
//! exact match, and one lookup ranks all kinds of path.
//!
//! A value that ends in `|@<program>` needs the Lua router. Until that has run the value names no
//! real backend, so an error in Lua closes the route.

use std::cmp::Reverse;

use holdfast_common::{
    Config, content_id,
    model::{HttpsRedirect, PathMatch, Route, Rule, SiteId, Source},
    value::UrlPath,
};
use serde::Serialize;

use super::{Layout, Text, program, put};

/// The backend that answers 404.
pub(crate) const NOT_FOUND: &str = "holdfast.not-found";
/// The backend that answers 503.
pub(crate) const UNAVAILABLE: &str = "holdfast.unavailable";
/// A route's value, but for the program's id, while it waits for the Lua router.
pub(crate) const SCRIPTED: &str = "holdfast.unavailable|never||0|@";

/// The program of a key in `routes`.
#[derive(Serialize)]
struct Choices<'a> {
    /// If no rule matches, the search goes on among keys shorter than this.
    key_length: usize,
    rules: Vec<RankedRule<'a>>,
}

#[derive(Serialize)]
struct RankedRule<'a> {
    rank: usize,
    origin: String,
    #[serde(flatten)]
    rule: &'a Rule,
}

/// Redoes the keys that a route has a part in. Gives its site if that must be redone too.
pub(super) fn lower_route(config: &Config, route: &Route, layout: &mut Layout) -> Option<SiteId> {
    for (key, paths) in keys(&route.site, &route.path) {
        let routes: Vec<Route> = (paths.iter())
            .filter_map(|path| config.get(&Route::id_of(&route.site, path)))
            .collect();
        let key = Text::from(key);
        program::release(layout.routes.get(&key).cloned(), layout);
        let value = route_value(&key, &routes, layout);
        put(&mut layout.routes, key, value.as_deref());
    }
    matches!(route.path, PathMatch::Regex(_)).then(|| route.site.clone())
}

/// The keys that a path has a part in, each with all the paths that share it, best first.
fn keys(site: &SiteId, path: &PathMatch) -> Vec<(String, Vec<PathMatch>)> {
    let whole = |path: &UrlPath| {
        let mut paths = vec![PathMatch::Exact(path.clone())];
        paths.extend((!path.as_str().ends_with('/')).then(|| PathMatch::Prefix(path.clone())));
        (format!("{site}:{path}?"), paths)
    };
    let start = |path: &UrlPath| {
        let mut paths = vec![PathMatch::StartsWith(path.clone())];
        if path.as_str().ends_with('/') {
            paths.push(PathMatch::Prefix(path.without_final_slash()));
        }
        paths.sort_by_key(|path| (Reverse(rank(path)), path.clone()));
        (format!("{site}:{path}"), paths)
    };
    match path {
        PathMatch::Exact(path) => vec![whole(path)],
        PathMatch::StartsWith(path) => vec![start(path)],
        PathMatch::Prefix(path) if path.as_str() == "/" => vec![start(path)],
        PathMatch::Prefix(path) => vec![whole(path), start(&path.with_final_slash())],
        PathMatch::Regex(_) => vec![(regex_key(site, path), vec![path.clone()])],
        PathMatch::Fallback => vec![(format!("{site}:"), vec![path.clone()])],
    }
}

/// No request's lookup starts with this key. Only the site's program leads to it.
pub(super) fn regex_key(site: &SiteId, path: &PathMatch) -> String {
    format!("{site}~{}", content_id(&[path.text().as_bytes()]))
}

pub(super) fn rank(path: &PathMatch) -> usize {
    match path {
        PathMatch::Exact(_) => 99_999,
        path => path.text().len(),
    }
}

/// How logs and metrics name the object behind a rule.
fn origin(source: &Source) -> String {
    match source.kind.as_str() {
        "Ingress" => format!("{}/{}", source.namespace, source.name),
        kind => format!("{kind}/{}/{}", source.namespace, source.name),
    }
}

fn route_value(key: &str, routes: &[Route], layout: &mut Layout) -> Option<String> {
    let rules = routes.iter().flat_map(|route| {
        route.rules.iter().map(|rule| RankedRule {
            rank: rank(&route.path),
            origin: origin(&rule.source),
            rule,
        })
    });
    let rules: Vec<RankedRule<'_>> = rules.collect();
    let RankedRule { rank, origin, rule } = rules.first()?;
    let redirect = match rule.https_redirect {
        HttpsRedirect::WithTls => Some("with_tls"),
        HttpsRedirect::Never => Some("never"),
        HttpsRedirect::Always => None,
    };
    if let ([target], Some(redirect)) = (&rule.targets[..], redirect)
        && target.weight > 0
        && target.affinity.is_none()
        && target.filters.is_empty()
        && rule.conditions.is_empty()
        && rule.filters.is_empty()
    {
        return Some(format!("{}|{redirect}|{origin}|{rank}", target.backend));
    }
    let key_length = key.len();
    let program = program::store(key, &Choices { key_length, rules }, layout);
    Some(format!("{SCRIPTED}{program}"))
}
