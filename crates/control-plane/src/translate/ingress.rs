//! Translates one Ingress, without regard to any other.

use std::collections::BTreeSet;

use holdfast_common::{
    model::{PathMatch, Route, Rule, Site, SiteId, ingress_table},
    value::{HostMatch, Invalid, UrlPath},
};

use super::{
    backend::BackendWish,
    claim::{Field, Tier, Wish},
    outcome::{Draft, Outcome},
    tls,
    view::View,
};
use crate::resource::{Ingress, IngressBackend, IngressPath, Kind};

pub(super) fn translate(ingress: &Ingress, view: &View<'_>) -> Outcome {
    let meta = &ingress.metadata;
    let source = meta.object_name().source(Ingress::KIND);
    let draft = Draft::new(source, meta.creation_timestamp.as_deref());
    let mut translation = IngressTranslation {
        ingress,
        view,
        draft,
    };
    let hosts = translation.rules();
    let secured = tls::translate(ingress, &hosts, view, &mut translation.draft);
    translation.default_backend(&hosts);
    for host in hosts {
        let tls = secured.contains(&host);
        // The host has TLS if any of its Ingresses says so.
        let tier = if tls { Tier::First } else { Tier::Usual };
        let id = site(host);
        (translation.draft).claim(Wish::Site(Site { id, tls }), tier, None);
    }
    translation.draft.outcome
}

pub(super) fn site(host: HostMatch) -> SiteId {
    let table = ingress_table();
    SiteId { table, host }
}

struct IngressTranslation<'a> {
    ingress: &'a Ingress,
    view: &'a View<'a>,
    draft: Draft,
}

impl IngressTranslation<'_> {
    /// Claims the routes, and gives their hosts.
    fn rules(&mut self) -> BTreeSet<HostMatch> {
        let mut hosts = BTreeSet::new();
        for (r, rule) in self.ingress.spec.rules.iter().enumerate() {
            let Some(host) = self
                .draft
                .valid(Field::Host(r), HostMatch::parse(&rule.host))
            else {
                continue;
            };
            for (p, entry) in rule.http.paths.iter().enumerate() {
                let field = Field::Path(r, p);
                if let Some(path) = self.draft.valid(field, path_match(entry)) {
                    let rule = self.rule(&entry.backend, Field::Backend(r, p));
                    self.route(host.clone(), path, rule, Tier::Usual, Some(field));
                }
            }
            hosts.insert(host);
        }
        hosts
    }

    /// A default backend takes what its own hosts leave over, and unknown hosts. Only that of an
    /// Ingress with no rules also takes what the hosts of other Ingresses leave over.
    fn default_backend(&mut self, hosts: &BTreeSet<HostMatch>) {
        let Some(backend) = &self.ingress.spec.default_backend else {
            return;
        };
        let rule = self.rule(backend, Field::DefaultBackend);
        let claim = |this: &mut Self, host: HostMatch, tier: Tier, field: Option<Field>| {
            this.route(host, PathMatch::Fallback, rule.clone(), tier, field);
        };
        let field = Some(Field::DefaultBackend);
        for host in hosts {
            claim(self, host.clone(), Tier::Usual, field);
        }
        if self.ingress.spec.rules.is_empty() {
            claim(self, HostMatch::Unrouted, Tier::Usual, field);
            claim(self, HostMatch::Any, Tier::Usual, None);
        } else {
            claim(self, HostMatch::Any, Tier::Last, None);
        }
        let (id, tls) = (site(HostMatch::Any), false);
        self.draft
            .claim(Wish::Site(Site { id, tls }), Tier::Last, None);
    }

    fn route(
        &mut self,
        host: HostMatch,
        path: PathMatch,
        rule: Rule,
        tier: Tier,
        field: Option<Field>,
    ) {
        let route = Route {
            site: site(host),
            path,
            rules: vec![rule],
        };
        self.draft.claim(Wish::Route(route), tier, field);
    }

    /// A backend that cannot be used still holds its path, and answers 503 there.
    fn rule(&mut self, backend: &IngressBackend, field: Field) -> Rule {
        let source = self.draft.source().clone();
        let wish = BackendWish::new(&self.ingress.metadata, backend);
        let Some(wish) = self.draft.valid(field, wish) else {
            return Rule::closed(source);
        };
        if let Err((reason, fault)) = wish.locate(self.view) {
            let message = format!("{fault}; the route answers 503");
            self.draft.report(field, reason, message);
        }
        let rule = Rule::forward(source, wish.name());
        self.draft
            .claim(Wish::Backend(wish), Tier::Usual, Some(field));
        rule
    }
}

fn path_match(entry: &IngressPath) -> Result<PathMatch, Invalid> {
    let path = || UrlPath::parse(&entry.path);
    match entry.path_type.as_deref() {
        Some("Exact") => path().map(PathMatch::Exact),
        Some("Prefix") => path().map(|path| PathMatch::Prefix(path.without_final_slash())),
        Some("ImplementationSpecific") | None => match entry.path.as_str() {
            // It takes the same requests as the prefix `/`, so the two must compete by age.
            "" | "/" => Ok(PathMatch::Prefix(UrlPath::root())),
            _ => path().map(PathMatch::StartsWith),
        },
        Some(other) => Err(Invalid::new(
            other,
            "is not a pathType: use Exact, Prefix or ImplementationSpecific",
        )),
    }
}
