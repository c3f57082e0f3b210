//! Finds misspelt fields in an Ingress. With no API server to refuse them, they would vanish in
//! silence, and an allow list with them. Fields that resemble none of ours may be a newer API's.

use serde_json::Value;

use crate::spelling::meant;

/// The fields that are read in a map, by the field that holds it.
fn known(parent: &str) -> &'static [&'static str] {
    match parent {
        "" => &["metadata", "spec"],
        "metadata" => &["name", "namespace", "annotations"],
        "spec" => &["ingressClassName", "defaultBackend", "tls", "rules"],
        "tls" => &["hosts", "secretName"],
        "rules" => &["host", "http"],
        "http" => &["paths"],
        "paths" => &["path", "pathType", "backend"],
        _ => &[],
    }
}

/// The path of the first misspelt field, and what it should be.
pub(super) fn misspelt(ingress: &Value) -> Option<(String, &'static str)> {
    let (path, field) = search("", ingress)?;
    Some((path.trim_start_matches('.').to_owned(), field))
}

fn search(parent: &str, value: &Value) -> Option<(String, &'static str)> {
    let below = |step: String, (path, field): (String, &'static str)| (step + &path, field);
    match value {
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, item)| Some(below(format!("[{index}]"), search(parent, item)?))),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let found = match known(parent).contains(&key.as_str()) {
                true => search(key, value)?,
                false => (String::new(), meant(key, known(parent).iter().copied())?),
            };
            Some(below(format!(".{key}"), found))
        }),
        _ => None,
    }
}
