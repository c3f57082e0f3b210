//! Watches Kubernetes objects and translates them into Holdfast's routing model.
//!
//! `cluster` or `manifests` feeds the `Objects` cache on every warm replica. While this replica
//! holds the Lease, `translate` turns what changed into snapshot entries and [`Problem`]s, and
//! `publish` hands them to the link. Nothing here knows the HAProxy process.

mod annotation;
mod certificate;
mod cluster;
mod explain;
mod manifests;
mod migration;
mod objects;
mod problem;
mod progress;
mod publish;
mod resource;
mod settings;
mod shard;
mod spelling;
mod translate;
mod verdict;

pub use annotation::{Support, Usage, annotation_reference};
pub use certificate::certificate_expiry;
pub use cluster::{Cache, Cluster, ListError, NotAReview, Standby};
pub use explain::{Candidate, Destination, Explanation, Request};
pub use manifests::{Folder, ManifestError, Manifests};
pub use migration::Finding;
pub use problem::{Problem, Reason};
pub use progress::Progress;
pub use resource::ObjectName;
pub use settings::{GatewaySettings, PublishedAddress, Settings};
pub use shard::Shard;
pub use translate::Translation;
