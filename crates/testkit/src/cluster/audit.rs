//! The API server's own record of what ServiceAccounts tried to write.

use anyhow::Result;
use serde_json::Value;

use super::Cluster;

pub(super) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
    verbs: [create, update, patch, delete, deletecollection]
";

/// One attempt to write, even one that was refused or changed nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Write {
    /// Such as `system:serviceaccount:holdfast:holdfast`.
    pub user: String,
    /// Such as `patch`.
    pub verb: String,
    /// Such as `leases` or `ingresses/status`.
    pub resource: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the reply.
    pub code: u64,
}

impl Cluster {
    /// Every write that a ServiceAccount has attempted, oldest first.
    pub fn writes(&self) -> Result<Vec<Write>> {
        let log = std::fs::read_to_string(self.folder().join("audit.log"))?;
        // The last line may still be being written.
        let lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .map(|line| Ok(parse(&serde_json::from_str(line)?)))
            .collect()
    }
}

fn parse(entry: &Value) -> Write {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let object = &entry["objectRef"];
    let mut resource = text(&object["resource"]);
    if let Some(subresource) = object["subresource"].as_str() {
        resource = format!("{resource}/{subresource}");
    }
    Write {
        user: text(&entry["user"]["username"]),
        verb: text(&entry["verb"]),
        resource,
        name: text(&object["name"]),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
    }
}
