//! What the path of a rule matches.

use holdfast_common::{
    model::PathMatch,
    value::{Invalid, Pattern, UrlPath},
};

use super::view::View;
use crate::{
    annotation::Annotations,
    resource::{Ingress, IngressPath},
};

/// Whether a path is a regular expression.
pub(super) fn is_regex(
    ingress: &Ingress,
    annotations: &Annotations<'_>,
    host: &str,
    entry: &IngressPath,
    view: &View<'_>,
) -> bool {
    if view.settings.nginx_compat {
        let mut all = view.regex_ingresses(host).into_iter().chain([ingress]);
        return all.any(|it| has_regexes(it, &Annotations::parse(&it.metadata, view.settings)));
    }
    if !annotations.is_on("canary") {
        return has_regexes(ingress, annotations);
    }
    // A canary's path is read as its main Ingress reads it.
    view.regex_ingresses(host).into_iter().any(|main| {
        let mut paths = main
            .spec
            .rules
            .iter()
            .filter(|it| it.host == host)
            .flat_map(|it| &it.http.paths);
        paths.any(|it| it.path == entry.path)
            && has_regexes(main, &Annotations::parse(&main.metadata, view.settings))
    })
}

/// A rewrite to the very path does nothing, and so asks for no regular expression.
fn has_regexes(ingress: &Ingress, annotations: &Annotations<'_>) -> bool {
    let mut paths = ingress.spec.rules.iter().flat_map(|rule| &rule.http.paths);
    let target = annotations
        .template("rewrite-target")
        .map(|it| it.outline());
    let rewrites = target.is_some_and(|target| paths.any(|entry| entry.path != target));
    (annotations.is_on("use-regex") || rewrites) && !annotations.is_on("canary")
}

pub(super) fn parse(
    entry: &IngressPath,
    is_regex: bool,
    nginx_compat: bool,
) -> Result<PathMatch, Invalid> {
    let kind = entry
        .path_type
        .as_deref()
        .unwrap_or("ImplementationSpecific");
    let text = match (kind, entry.path.as_str()) {
        ("ImplementationSpecific", "") => "/",
        ("ImplementationSpecific" | "Exact" | "Prefix", text) => text,
        _ => {
            let cause = "is not a pathType: use Exact, Prefix or ImplementationSpecific";
            return Err(Invalid::new(kind, cause));
        }
    };
    if is_regex {
        return Pattern::parse(text).map(PathMatch::Regex);
    }
    let path = UrlPath::parse(text)?;
    Ok(match kind {
        "Exact" => PathMatch::Exact(path),
        // Both kinds take the same requests here, so they must compete by age.
        _ if path == UrlPath::root() => PathMatch::Prefix(path),
        "Prefix" if !(nginx_compat && text.ends_with('/')) => {
            PathMatch::Prefix(path.without_final_slash())
        }
        _ => PathMatch::StartsWith(path),
    })
}
