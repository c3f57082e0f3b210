//! What an HTTPRoute, a GRPCRoute or a TLSRoute asks for.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::ObjectRef;
use crate::resource::{list, nullable};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RouteSpec {
    #[serde(deserialize_with = "list")]
    pub(crate) parent_refs: Box<[ObjectRef]>,
    #[serde(deserialize_with = "list")]
    pub(crate) hostnames: Box<[Box<str>]>,
    #[serde(deserialize_with = "list")]
    pub(crate) rules: Box<[RuleSpec]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleSpec {
    #[serde(deserialize_with = "list")]
    pub(crate) matches: Box<[MatchSpec]>,
    #[serde(deserialize_with = "list")]
    pub(crate) filters: Box<[FilterSpec]>,
    #[serde(deserialize_with = "list")]
    pub(crate) backend_refs: Box<[BackendRef]>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) timeouts: Timeouts,
    /// These two are experimental, and only reported.
    pub(crate) retry: Option<Box<Value>>,
    pub(crate) session_persistence: Option<Box<Value>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MatchSpec {
    #[serde(deserialize_with = "nullable")]
    pub(crate) path: PathSpec,
    pub(crate) method: Option<MethodMatch>,
    #[serde(deserialize_with = "list")]
    pub(crate) headers: Box<[NamedMatch]>,
    #[serde(deserialize_with = "list")]
    pub(crate) query_params: Box<[NamedMatch]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct PathSpec {
    pub(crate) r#type: Option<Box<str>>,
    pub(crate) value: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(crate) enum MethodMatch {
    Http(Box<str>),
    Grpc {
        r#type: Option<Box<str>>,
        service: Option<Box<str>>,
        method: Option<Box<str>>,
    },
}

/// A header or a query parameter. Only matches have a type.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct NamedMatch {
    pub(crate) r#type: Option<Box<str>>,
    pub(crate) name: Box<str>,
    #[serde(deserialize_with = "scalar")]
    pub(crate) value: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct BackendRef {
    #[serde(flatten)]
    pub(crate) target: ObjectRef,
    pub(crate) weight: Option<u32>,
    #[serde(default, deserialize_with = "list")]
    pub(crate) filters: Box<[FilterSpec]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Timeouts {
    pub(crate) request: Option<Box<str>>,
    pub(crate) backend_request: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FilterSpec {
    pub(crate) r#type: Box<str>,
    pub(crate) request_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) response_header_modifier: Option<Box<HeaderModifier>>,
    pub(crate) request_redirect: Option<Box<RedirectSpec>>,
    /// It has only the hostname and the path.
    pub(crate) url_rewrite: Option<Box<RedirectSpec>>,
    pub(crate) cors: Option<Box<CorsSpec>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HeaderModifier {
    #[serde(deserialize_with = "list")]
    pub(crate) set: Box<[NamedMatch]>,
    #[serde(deserialize_with = "list")]
    pub(crate) add: Box<[NamedMatch]>,
    #[serde(deserialize_with = "list")]
    pub(crate) remove: Box<[Box<str>]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RedirectSpec {
    pub(crate) scheme: Option<Box<str>>,
    pub(crate) hostname: Option<Box<str>>,
    pub(crate) path: Option<PathModifier>,
    pub(crate) port: Option<u16>,
    pub(crate) status_code: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PathModifier {
    pub(crate) r#type: Box<str>,
    pub(crate) replace_full_path: Option<Box<str>>,
    pub(crate) replace_prefix_match: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CorsSpec {
    #[serde(deserialize_with = "list")]
    pub(crate) allow_origins: Box<[String]>,
    #[serde(deserialize_with = "nullable")]
    pub(crate) allow_credentials: bool,
    #[serde(deserialize_with = "list")]
    pub(crate) allow_methods: Box<[String]>,
    #[serde(deserialize_with = "list")]
    pub(crate) allow_headers: Box<[String]>,
    #[serde(deserialize_with = "list")]
    pub(crate) expose_headers: Box<[String]>,
    pub(crate) max_age: Option<u32>,
}

/// Takes an unquoted `true` or `2` as the text that was meant.
fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Box<str>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => Ok(text.into()),
        value @ (Value::Bool(_) | Value::Number(_)) => Ok(value.to_string().into()),
        _ => Err(serde::de::Error::custom("it must be a text")),
    }
}
