//! What the settings ask for by themselves: the default certificate, defaults, and TCP services.

use holdfast_common::{
    model::{
        BackendProtocol, Balance, Filter, HttpsRedirect, Listener, PathMatch, Protocol, Route,
        Rule, ServerName, Site,
    },
    value::{HostMatch, Name, UrlPath},
};

use crate::{
    ObjectName, Reason,
    annotation::Variables,
    engine::{
        backend::ServiceBackend,
        claim::{Desired, Field, Tier},
        outcome::{Draft, Outcome},
        tls_secret,
        view::View,
    },
    ingress::site,
    kinds::{ConfigMap, DataKind, IngressClass, Kind, PortReference, Reference, Secret, Service},
    policy::{Global, elsewhere},
};

pub(crate) fn translate(view: &View<'_>) -> Outcome {
    let settings = view.settings;
    let mut drafts = Vec::new();
    drafts.extend(
        settings
            .default_certificate
            .clone()
            .map(|it| default_certificate(it, view)),
    );
    drafts.extend(
        settings
            .tcp_services
            .clone()
            .map(|it| tcp_services(it, view)),
    );
    if let Some(class) = view.ingress_class() {
        let mut draft = Draft::new(
            class.metadata.object_name().source(IngressClass::KIND),
            None,
        );
        elsewhere::report(&class.metadata, IngressClass::KIND, settings, &mut draft);
        let (controller, ours) = (&class.spec.controller, &settings.ingress_controller);
        if controller != ours && !settings.any_controller {
            let message = format!(
                "it is {controller:?}, not {ours:?}, so its Ingresses are not served; to take them over, set --ingress-controller {controller:?}"
            );
            draft.report("spec.controller", Reason::NotAllowed, message);
        }
        drafts.push(draft);
    }
    let global = Global::read(view);
    if let Some(name) = &settings.nginx_configmap {
        let mut draft = Draft::new(name.source(ConfigMap::KIND), None);
        global.report(&mut draft);
        drafts.push(draft);
    }
    let mut draft = Draft::new(ObjectName::none().source("Settings"), None);
    if let Some(defaults) = global.table_defaults() {
        draft.claim(Desired::Defaults(defaults.into()), Tier::First, None);
    }
    if settings.nginx_compat {
        health_check(&mut draft);
    }
    drafts.extend((settings.default_backend.clone()).map(|it| default_backend(it, &global, view)));
    drafts.push(draft);
    let mut all = Outcome::default();
    for Draft { outcome, .. } in drafts {
        all.claims.extend(outcome.claims);
        all.problems.extend(outcome.problems);
    }
    all
}

/// Clouds' load balancers ask ingress-nginx for this path, on the traffic port and with no host.
fn health_check(draft: &mut Draft) {
    let Ok(path) = UrlPath::parse("/healthz").map(PathMatch::Exact) else {
        return;
    };
    let rule = Rule {
        https_redirect: HttpsRedirect::Never,
        filters: vec![Filter::Respond(200)],
        ..Rule::closed(draft.source().clone())
    };
    let (site, rules) = (site(HostMatch::Any), vec![rule]);
    draft.claim(
        Desired::Site(Site::new(site.clone(), false)),
        Tier::Last,
        None,
    );
    draft.claim(
        Desired::Route(Route { site, path, rules }, None),
        Tier::Last,
        None,
    );
}

/// It yields to any that an Ingress has.
fn default_backend(service: ObjectName, global: &Global<'_>, view: &View<'_>) -> Draft {
    let mut draft = Draft::new(service.source(Service::KIND), None);
    let missing = (
        Reason::MissingService,
        "it does not exist, or has no TCP port".to_owned(),
    );
    let backend = elsewhere::on_service(&service, None, view)
        .and_then(|_| ServiceBackend::first_port(service, view).ok_or(missing));
    match backend {
        Ok(backend) => {
            let mut rule = Rule::forward(draft.source().clone(), backend.name());
            global.policy(&Variables::default()).0.apply(&mut rule);
            let (site, path, rules) = (site(HostMatch::Unrouted), PathMatch::Fallback, vec![rule]);
            let route = Desired::Route(Route { site, path, rules }, None);
            draft.claim(route, Tier::Last, None);
            draft.claim(Desired::Backend(backend.into()), Tier::Usual, None);
        }
        Err((reason, fault)) => {
            let message = format!("{fault}; it has no effect");
            draft.report("--default-backend-service", reason, message);
        }
    }
    draft
}

/// It beats any that an Ingress offers.
fn default_certificate(secret: ObjectName, view: &View<'_>) -> Draft {
    let mut draft = Draft::new(secret.source(Secret::KIND), None);
    let field = Field::Other("--default-certificate".into());
    if let Some(claimed) = tls_secret::claim(secret, field, view, &mut draft).0 {
        let (id, certificate) = (site(HostMatch::Any), claimed.name);
        draft.claim(
            Desired::ServerName(ServerName::new(id, certificate)),
            Tier::First,
            None,
        );
    }
    draft
}

/// Each key is a port, and each value `namespace/service:port[:PROXY][:PROXY]`.
fn tcp_services(name: ObjectName, view: &View<'_>) -> Draft {
    let mut draft = Draft::new(name.source(ConfigMap::KIND), None);
    let kind = DataKind::ConfigMap;
    let entries = match view.data(&Reference { kind, name }) {
        Ok(contents) => &contents.values,
        // With no ConfigMap there are simply no such services.
        Err((Reason::MissingSecret, _)) => return draft,
        Err((reason, fault)) => {
            draft.report("data", reason, fault);
            return draft;
        }
    };
    for (key, value) in entries {
        let field = Field::Other(format!("data[{key}]").into());
        let service = tcp_service(key, String::from_utf8_lossy(value).trim(), view);
        let Some((listener, backend)) = draft.valid(&field, service) else {
            continue;
        };
        if let Err((reason, fault)) = elsewhere::on_service(&backend.service, None, view) {
            draft.report(&field, reason, format!("{fault}; the port is closed"));
            continue;
        }
        if let Err((reason, fault)) = backend.locate(view) {
            draft.report(&field, reason, fault);
        }
        draft.claim(
            Desired::Backend(backend.into()),
            Tier::Usual,
            Some(field.clone()),
        );
        draft.claim(Desired::Listener(listener), Tier::Usual, Some(field));
    }
    draft
}

fn tcp_service(
    key: &str,
    value: &str,
    view: &View<'_>,
) -> Result<(Listener, ServiceBackend), String> {
    let port = key.trim().parse().ok().filter(|port| *port > 0);
    let port: u16 = port.ok_or("the key must be a port from 1 to 65535")?;
    let malformed =
        || "the value must be namespace/service:port, then perhaps :PROXY or ::PROXY".to_owned();
    let fields: Vec<&str> = value.split(':').map(str::trim).collect();
    let [service, target, proxy @ ..] = &fields[..] else {
        return Err(malformed());
    };
    if proxy.len() > 2
        || proxy
            .iter()
            .any(|it| !it.is_empty() && !it.eq_ignore_ascii_case("PROXY"))
    {
        return Err(malformed());
    }
    let has_proxy = |index: usize| proxy.get(index).is_some_and(|it| !it.is_empty());
    let target = match target.parse() {
        Ok(number) => PortReference::Number(number),
        Err(_) => PortReference::Name(ObjectName::check(target).map_err(|_| malformed())?),
    };
    let mut backend = ServiceBackend::to(service.parse().map_err(|_| malformed())?, target);
    backend.upstream.protocol = match has_proxy(1) {
        true => BackendProtocol::TcpWithProxyHeader,
        false => BackendProtocol::Tcp,
    };
    backend.follow_session_affinity(view);
    // Named after the port, so that leading the port elsewhere leaves the listener as it is. But
    // HAProxy cannot change how a backend is balanced.
    let kind = if backend.balance == Balance::Hash {
        "tcp-by-client"
    } else {
        "tcp"
    };
    backend.fixed_name = Some(Name::join(&[&Name::fixed(kind), &port.into()]));
    let protocol = Protocol::Tcp {
        backend: backend.name(),
        accept_proxy: has_proxy(0),
    };
    Ok((Listener { port, protocol }, backend))
}
