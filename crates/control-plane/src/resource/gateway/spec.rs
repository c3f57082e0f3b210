//! What a GatewayClass and a Gateway ask for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::ObjectRef;
use crate::resource::{list, meta::texts, nullable};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClassSpec {
    pub(crate) controller_name: Box<str>,
    pub(crate) parameters_ref: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GatewaySpec {
    pub(crate) gateway_class_name: Box<str>,
    #[serde(deserialize_with = "list")]
    pub(crate) listeners: Box<[ListenerSpec]>,
    #[serde(default, deserialize_with = "list")]
    pub(crate) addresses: Box<[WantedAddress]>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) infrastructure: Infrastructure,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) tls: GatewayTls,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerSpec {
    pub(crate) name: Box<str>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) hostname: Box<str>,
    pub(crate) port: u16,
    pub(crate) protocol: Box<str>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) tls: ListenerTls,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ListenerTls {
    pub(crate) mode: Option<Box<str>>,
    #[serde(deserialize_with = "list")]
    pub(crate) certificate_refs: Box<[ObjectRef]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct AllowedRoutes {
    #[serde(deserialize_with = "nullable")]
    pub(crate) namespaces: AllowedNamespaces,
    #[serde(deserialize_with = "list")]
    pub(crate) kinds: Box<[RouteKind]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct AllowedNamespaces {
    pub(crate) from: Option<Box<str>>,
    pub(crate) selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct RouteKind {
    pub(crate) group: Option<Box<str>>,
    pub(crate) kind: Box<str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Selector {
    #[serde(deserialize_with = "texts")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "list")]
    match_expressions: Box<[Requirement]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Requirement {
    key: String,
    operator: Box<str>,
    #[serde(default, deserialize_with = "list")]
    values: Box<[String]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct WantedAddress {
    pub(crate) r#type: Option<Box<str>>,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) value: Box<str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Infrastructure {
    #[serde(deserialize_with = "texts")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "texts")]
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) parameters_ref: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct GatewayTls {
    #[serde(deserialize_with = "nullable")]
    pub(crate) backend: TowardsBackends,
    #[serde(deserialize_with = "nullable")]
    frontend: TowardsClients,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TowardsBackends {
    pub(crate) client_certificate_ref: Option<ObjectRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TowardsClients {
    #[serde(deserialize_with = "nullable")]
    default: PortTls,
    #[serde(deserialize_with = "list")]
    per_port: Box<[PerPort]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct PerPort {
    port: u16,
    #[serde(default, deserialize_with = "nullable")]
    tls: PortTls,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct PortTls {
    validation: Option<ClientValidation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClientValidation {
    #[serde(deserialize_with = "list")]
    pub(crate) ca_certificate_refs: Box<[ObjectRef]>,
    pub(crate) mode: Option<Box<str>>,
}

impl GatewaySpec {
    /// The IP address that it asks for, as written.
    pub(crate) fn wanted_address(&self) -> Option<&str> {
        let mut values = self.addresses.iter().map(|it| &*it.value);
        values.find(|value| !value.is_empty())
    }
}

impl GatewayTls {
    /// What a port asks of clients' certificates, and the field that says so.
    pub(crate) fn validation(&self, port: u16) -> Option<(&ClientValidation, String)> {
        let mut own = self.frontend.per_port.iter().enumerate();
        let (tls, place) = match own.find(|(_, it)| it.port == port) {
            Some((index, own)) => (&own.tls, format!("perPort[{index}].tls")),
            None => (&self.frontend.default, "default".to_owned()),
        };
        let field = format!("spec.tls.frontend.{place}.validation");
        Some((tls.validation.as_ref()?, field))
    }
}

impl Selector {
    /// An unknown operator selects nothing.
    pub(crate) fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let holds = |it: &Requirement| {
            let value = label(&it.key);
            let is_listed = it.values.iter().any(|listed| Some(&**listed) == value);
            match &*it.operator {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        };
        (self.match_labels.iter()).all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
