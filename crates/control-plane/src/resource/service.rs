//! Services, and the load balancer status that they share with Ingresses.

use serde::{Deserialize, Serialize};

use super::{Kind, Meta, Object, PortReference, list, nullable};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Service {
    pub(crate) metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) spec: ServiceSpec,
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServiceSpec {
    pub(crate) r#type: Option<Box<str>>,
    pub(crate) external_name: Option<Box<str>>,
    #[serde(rename = "clusterIP")]
    pub(crate) cluster_ip: Option<Box<str>>,
    #[serde(rename = "externalIPs", deserialize_with = "list")]
    pub(crate) external_ips: Box<[String]>,
    #[serde(deserialize_with = "list")]
    pub(crate) ip_families: Box<[Box<str>]>,
    #[serde(deserialize_with = "list")]
    pub(crate) ports: Box<[ServicePort]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServicePort {
    #[serde(default, deserialize_with = "nullable")]
    pub(crate) name: Box<str>,
    pub(crate) port: u16,
    pub(crate) protocol: Option<Box<str>>,
    pub(crate) target_port: Option<TargetPort>,
    pub(crate) app_protocol: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(crate) enum TargetPort {
    Number(u16),
    Name(Box<str>),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    #[serde(deserialize_with = "nullable")]
    pub(crate) load_balancer: LoadBalancer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct LoadBalancer {
    #[serde(deserialize_with = "list")]
    pub(crate) ingress: Box<[Address]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Address {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ip: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hostname: Option<String>,
}

impl Address {
    pub(crate) fn new(text: &str) -> Self {
        let ip = text.parse::<std::net::IpAddr>().ok();
        Self {
            ip: ip.map(|ip| ip.to_string()),
            hostname: ip.is_none().then(|| text.to_owned()),
        }
    }
}

impl Service {
    /// The TCP port that a backend names.
    pub(crate) fn port(&self, wanted: &PortReference) -> Option<&ServicePort> {
        self.tcp_ports().find(|port| match wanted {
            PortReference::Number(number) => port.port == *number,
            PortReference::Name(name) => *port.name == *name.as_str(),
        })
    }

    pub(crate) fn tcp_ports(&self) -> impl Iterator<Item = &ServicePort> {
        let ports = self.spec.ports.iter();
        ports.filter(|port| port.protocol.as_deref().is_none_or(|it| it == "TCP"))
    }

    /// The DNS name that it stands for, if it is of that type.
    pub(crate) fn external_name(&self) -> Option<&str> {
        let is_external = self.spec.r#type.as_deref() == Some("ExternalName");
        is_external.then(|| self.spec.external_name.as_deref().unwrap_or_default())
    }

    /// Where clients reach it. A load balancer that is still pending has no address.
    pub(crate) fn addresses(&self) -> Vec<Address> {
        let mut addresses = self.status.load_balancer.ingress.to_vec();
        addresses.retain(|address| address.ip.is_some() || address.hostname.is_some());
        addresses.extend(self.spec.external_ips.iter().map(|ip| Address::new(ip)));
        if addresses.is_empty() && self.spec.r#type.as_deref() != Some("LoadBalancer") {
            let own = self.external_name().or(self.spec.cluster_ip.as_deref());
            addresses.extend(
                own.filter(|it| !["", "None"].contains(it))
                    .map(Address::new),
            );
        }
        addresses
    }
}

impl ServicePort {
    /// The port to dial where there is no EndpointSlice to say.
    pub(crate) fn target(&self) -> u16 {
        match self.target_port {
            Some(TargetPort::Number(number)) if number > 0 => number,
            _ => self.port,
        }
    }
}

impl Kind for Service {
    const KIND: &'static str = "Service";
    const GROUP: &'static str = "";
    const PLURAL: &'static str = "services";

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_object(mut self) -> Object {
        self.metadata.forget_history();
        Object::Service(Box::new(self))
    }
}
