//! What an operator sets for the control plane.

use holdfast_common::value::Name;

use crate::{ObjectName, Shard};

/// The `controller` of our IngressClass.
pub(crate) const CONTROLLER: &str = "holdfast.dev/controller";

/// Settings that can change while the control plane runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The class of the Ingresses to serve.
    pub ingress_class: String,
    /// The Secret for hosts that have no certificate of their own.
    pub default_certificate: Option<ObjectName>,
    /// Whether an ExternalName may lead to a loopback or link-local address.
    pub allow_local_external_names: bool,
    /// Whether annotations may name Secrets and ConfigMaps of other namespaces.
    pub allow_cross_namespace: bool,
    /// Whether an Ingress with a snippet is served without it, rather than closed.
    pub ignore_snippets: bool,
    /// Whether the defaults and quirks of ingress-nginx hold.
    pub nginx_compat: bool,
    /// The ConfigMap that leads further ports to Services.
    pub tcp_services: Option<ObjectName>,
    /// Whether the class counts even if another controller owns it, as a migration report needs.
    pub any_controller: bool,
    /// What is written to each Ingress's status.
    pub published_address: PublishedAddress,
    /// The namespaces to watch; all if empty. It is read once, at the start.
    pub namespaces: Vec<Name>,
    /// The shard whose Ingresses alone are served. It is read once, at the start.
    pub shard: Option<Shard>,
}

/// Where the address in an Ingress's status comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PublishedAddress {
    /// Status is left alone.
    #[default]
    None,
    /// These IP addresses or host names.
    Fixed(Vec<String>),
    /// The addresses of this Service.
    Service(ObjectName),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ingress_class: "holdfast".to_owned(),
            default_certificate: None,
            allow_local_external_names: false,
            allow_cross_namespace: false,
            ignore_snippets: false,
            nginx_compat: false,
            tcp_services: None,
            any_controller: false,
            published_address: PublishedAddress::None,
            namespaces: Vec::new(),
            shard: None,
        }
    }
}
