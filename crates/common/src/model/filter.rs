//! What a rule does to a request and its response.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::value::{HeaderName, HeaderValue};

/// One step of a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// Edits the request's headers.
    RequestHeaders(HeaderEdits),
    /// Edits the response's headers.
    ResponseHeaders(HeaderEdits),
    /// Answers with this status and goes no further.
    Respond(u16),
}

/// Changes to headers: first `remove`, then `set`, then `add`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeaderEdits {
    /// Dropped.
    #[serde(skip_serializing_if = "is_default")]
    pub remove: Vec<HeaderName>,
    /// Replace any header of that name.
    #[serde(skip_serializing_if = "is_default")]
    pub set: Vec<(HeaderName, HeaderValue)>,
    /// Added beside any header of that name.
    #[serde(skip_serializing_if = "is_default")]
    pub add: Vec<(HeaderName, HeaderValue)>,
}
