//! The spec of a `ShardRing`.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::{
    api::ApiResource,
    core::{GroupVersionKind, Selector, SelectorExt},
};
use serde::Deserialize;

pub(crate) const GROUP: &str = "holdfast.dev";
pub(crate) const VERSION: &str = "v1alpha1";
pub(crate) const KIND: &str = "ShardRing";
pub(crate) const PLURAL: &str = "shardrings";

pub(crate) const HANDOVER_SECONDS: u32 = 300;
pub(crate) const GRACE_SECONDS: u32 = 20;
pub(crate) const DRAIN_TIMEOUT_SECONDS: u32 = 30;

/// The labels of each namespace.
pub(crate) type Namespaces = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(rename_all = "camelCase")]
pub(crate) struct RingSpec {
    pub(crate) resources: Vec<RingResource>,
    namespace_selector: Option<LabelSelector>,
    #[serde(default)]
    pub(crate) key: Key,
    handover_seconds: Option<u32>,
    grace_seconds: Option<u32>,
    drain_timeout_seconds: Option<u32>,
    #[serde(default)]
    pub(crate) draining_shards: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
#[serde(rename_all = "camelCase")]
pub(crate) struct RingResource {
    #[serde(flatten)]
    pub(crate) name: ResourceName,
    #[serde(default)]
    pub(crate) controlled_resources: Vec<ResourceName>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
pub(crate) struct ResourceName {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) resource: String,
}

/// What is hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(serde::Serialize))]
pub(crate) enum Key {
    #[default]
    Object,
    Namespace,
    Host,
}

pub(crate) fn api_resource() -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, KIND), PLURAL)
}

impl RingSpec {
    pub(crate) fn handover(&self) -> Duration {
        seconds(self.handover_seconds.unwrap_or(HANDOVER_SECONDS))
    }

    pub(crate) fn grace(&self) -> Duration {
        seconds(self.grace_seconds.unwrap_or(GRACE_SECONDS))
    }

    pub(crate) fn drain_timeout(&self) -> Duration {
        seconds(self.drain_timeout_seconds.unwrap_or(DRAIN_TIMEOUT_SECONDS))
    }

    /// The selector that binds the webhook and the controller alike.
    pub(crate) fn namespace_selector(&self) -> LabelSelector {
        self.namespace_selector
            .clone()
            .unwrap_or_else(|| LabelSelector {
                match_expressions: Some(vec![LabelSelectorRequirement {
                    key: "kubernetes.io/metadata.name".to_owned(),
                    operator: "NotIn".to_owned(),
                    values: Some(vec!["kube-system".to_owned()]),
                }]),
                match_labels: None,
            })
    }

    /// Whether each namespace is selected. An invalid selector selects none.
    pub(crate) fn select(&self, namespaces: &Namespaces) -> BTreeMap<String, bool> {
        let selector = Selector::try_from(self.namespace_selector()).ok();
        let matches = |labels| selector.as_ref().is_some_and(|it| it.matches(labels));
        (namespaces
            .iter()
            .map(|(name, labels)| (name.clone(), matches(labels))))
        .collect()
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.resource),
            group => write!(f, "{}.{group}", self.resource),
        }
    }
}
