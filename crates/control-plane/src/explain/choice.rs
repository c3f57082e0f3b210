//! Which rule takes a request. It follows the model as HAProxy's router does.

use std::cmp::Reverse;

use holdfast_common::{
    Config,
    model::{Condition, PathMatch, Route, Rule, SiteId, TextMatch},
    value::RequestPath,
};
use percent_encoding::percent_decode_str;

use super::{Candidate, Explanation, Request};

impl Explanation {
    /// Sorts the rules that take the path into the winner and the losers. `sites` are tried in order.
    pub(super) fn choose(
        &mut self,
        config: &Config,
        sites: &[SiteId],
        path: &RequestPath,
        request: &Request,
    ) -> Option<Rule> {
        let mut won: Option<(&SiteId, Rule)> = None;
        for site in sites {
            let routes = config.entries::<Route>(&format!("{site}/"));
            let mut routes: Vec<Route> = routes.filter(|route| takes(&route.path, path)).collect();
            routes.sort_by_key(|Route { path, .. }| {
                (
                    !matches!(path, PathMatch::Exact(_)),
                    Reverse(path.text().len()),
                    path.clone(),
                )
            });
            for (route, rule) in routes
                .iter()
                .flat_map(|it| it.rules.iter().map(|rule| (&it.path, rule)))
            {
                let unmet = rule.conditions.iter().find(|it| !holds(it, request, path));
                let why = match (self.winner.as_ref().zip(won.as_ref()), unmet) {
                    (Some((winner, won)), _) => {
                        why_loses(&winner.path, route, won.0 == site).to_owned()
                    }
                    (None, Some(unmet)) => format!("the request does not have {}", describe(unmet)),
                    (None, None) => why_wins(route).to_owned(),
                };
                let (source, path) = (rule.source.clone(), route.clone());
                let candidate = Candidate { source, path, why };
                if won.is_none() && unmet.is_none() {
                    (self.winner, won) = (Some(candidate), Some((site, rule.clone())));
                } else {
                    self.losers.push(candidate);
                }
            }
        }
        won.map(|it| it.1)
    }
}

fn why_wins(path: &PathMatch) -> &'static str {
    match path {
        PathMatch::Fallback => "no path takes the request",
        PathMatch::Exact(_) => "it is the very path",
        _ => "it is the longest path that takes the request",
    }
}

fn why_loses(winner: &PathMatch, loser: &PathMatch, is_same_host: bool) -> &'static str {
    match (winner, loser) {
        _ if winner == loser && is_same_host => "an earlier rule for this path holds",
        (_, PathMatch::Fallback) => "a default backend comes last",
        _ if !is_same_host => "a more specific host wins",
        (PathMatch::Exact(_), _) => "an exact path wins",
        _ if winner.text().len() > loser.text().len() => "a longer path wins",
        _ => "of equal paths, a prefix beats plain text, which beats a regular expression",
    }
}

fn describe(condition: &Condition) -> String {
    let (what, name, test) = match condition {
        Condition::Path(path) => return format!("the path {path}"),
        Condition::PathPattern(pattern) => return format!("a path that matches {pattern}"),
        Condition::Method(method) => return format!("the method {method}"),
        Condition::Header(name, test) => ("header", name.as_str(), test),
        Condition::Cookie(name, test) => ("cookie", name.as_str(), test),
        Condition::Query(name, test) => ("query parameter", name.as_str(), test),
    };
    match test {
        TextMatch::Equals(value) => format!("the {what} {name} set to {:?}", value.as_str()),
        TextMatch::Regex(pattern) => format!("a {what} {name} that matches {pattern}"),
    }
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

fn holds(condition: &Condition, request: &Request, path: &RequestPath) -> bool {
    let query = request.target.split_once('?').map_or("", |it| it.1);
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
        Condition::Query(name, test) => {
            let decode = |text: String| {
                percent_decode_str(&text.replace('+', " "))
                    .decode_utf8_lossy()
                    .into_owned()
            };
            (test, pair(query, '&', name.as_str()).map(decode))
        }
    };
    text.is_some_and(|text| match test {
        TextMatch::Equals(wanted) => wanted.as_str() == text,
        TextMatch::Regex(pattern) => pattern.matches(&text),
    })
}
