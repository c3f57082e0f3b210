//! Generates `deploy/crds/shardrings.yaml`, and checks that the file and the types agree with it.

use std::{collections::BTreeSet, path::Path};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::{spec::*, status::Status};

const HEADER: &str = "# Generated from crates/sharder/src/crd.rs by `cargo xtask bless`.\n";

fn definition() -> CustomResourceDefinition {
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let definition = json!({
        "metadata": {"name": format!("{PLURAL}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": KIND, "plural": PLURAL, "singular": KIND.to_lowercase()},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
                    column("Available", "integer", ".status.availableShards"),
                    column("Shards", "integer", ".status.shards"),
                    column("Moving", "integer", ".status.movingObjects"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "Spreads objects over the shards whose Leases name this ring.",
                    "required": ["spec"],
                    "properties": {
                        "metadata": {
                            "type": "object",
                            "properties": {"name": {"type": "string", "maxLength": 63}},
                        },
                        "spec": spec(),
                        "status": status(),
                    },
                }},
            }],
        },
    });
    serde_json::from_value(definition).unwrap()
}

fn spec() -> Value {
    let seconds = |default: u32, least: u32, most: u32, description: &str| json!({"type": "integer", "default": default, "minimum": least, "maximum": most, "description": description});
    let controlled = json!({
        "type": "object",
        "required": ["resource"],
        "properties": {
            "group": {"type": "string", "pattern": "^[a-z0-9.-]*$", "description": "Empty for the core group."},
            "resource": {"type": "string", "pattern": "^[a-z0-9-]+$", "description": "The plural name."},
        },
    });
    let mut resource = controlled.clone();
    resource["properties"]["controlledResources"] = json!({
        "type": "array", "maxItems": 16, "items": controlled,
        "description": "Resources whose objects go wherever their controlling owner goes.",
    });
    json!({
        "type": "object",
        "required": ["resources"],
        "properties": {
            "resources": {
                "type": "array", "minItems": 1, "maxItems": 16, "items": resource,
                "description": "The resources whose objects are assigned.",
            },
            "namespaceSelector": selector(),
            "key": {
                "type": "string", "enum": [Key::Object, Key::Namespace, Key::Host], "default": Key::default(),
                "description": "What stays together on one shard. Use Host for Ingresses.",
            },
            "handoverSeconds": seconds(HANDOVER_SECONDS, 0, 604_800,
                "How long the old shard serves on after the status has moved."),
            "graceSeconds": seconds(GRACE_SECONDS, 1, 3600,
                "How long a shard keeps its objects after its Lease has run out or been released."),
            "drainTimeoutSeconds": seconds(DRAIN_TIMEOUT_SECONDS, 1, 3600,
                "How long a shard has to acknowledge a drain."),
            "drainingShards": {
                "type": "array", "items": {"type": "string"},
                "description": "Shards that hand over all they have, so that they can be removed.",
            },
        },
    })
}

fn selector() -> Value {
    let text = json!({"type": "string", "maxLength": 63});
    json!({
        "type": "object",
        "description": "The namespaces whose objects are assigned. Without it, all but kube-system.",
        "properties": {
            "matchLabels": {"type": "object", "additionalProperties": text},
            "matchExpressions": {"type": "array", "items": {
                "type": "object",
                "required": ["key", "operator"],
                "properties": {
                    "key": {"type": "string"},
                    "operator": {"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
                    "values": {"type": "array", "items": text},
                },
            }},
        },
    })
}

fn status() -> Value {
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer"}));
    json!({
        "type": "object",
        "properties": {
            "observedGeneration": count,
            "shards": count,
            "availableShards": count,
            "movingObjects": count,
            "members": {"type": "array", "items": {
                "type": "object",
                "properties": {"name": text, "state": text, "objects": count, "served": count},
            }},
            "conditions": {"type": "array", "items": {
                "type": "object",
                "required": ["type", "status"],
                "properties": {
                    "type": text, "status": text, "reason": text, "message": text,
                    "observedGeneration": count,
                    "lastTransitionTime": {"type": "string", "format": "date-time"},
                },
            }},
        },
    })
}

#[test]
fn the_file_is_what_the_code_generates() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/crds/shardrings.yaml");
    let generated = HEADER.to_owned() + &serde_yaml::to_string(&definition()).unwrap();
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        std::fs::write(&path, &generated).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(
        stored == generated,
        "the CRD is out of date: run `cargo xtask bless`"
    );
}

#[test]
fn the_schema_has_the_fields_of_the_types() {
    let keys = |value: &Value| -> BTreeSet<String> {
        value.as_object().unwrap().keys().cloned().collect()
    };
    assert_eq!(
        keys(&spec()["properties"]),
        keys(&json!(RingSpec::default()))
    );
    assert_eq!(
        keys(&status()["properties"]),
        keys(&json!(Status::default()))
    );
}
