//! The admin port: health, readiness, status and metrics. It only reads.

pub(crate) mod metrics;
mod readiness;
mod status;

use std::sync::atomic::AtomicBool;

use holdfast_certs::Identity;
use holdfast_control_plane::Progress;
use holdfast_dataplane_supervisor::Monitor;
use holdfast_leader::{Leadership, Link};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::server::{self, Handler, Response};

/// A view of every part of one replica.
pub(crate) struct Admin {
    pub(crate) identity: String,
    pub(crate) leadership: watch::Receiver<Leadership>,
    pub(crate) link: Link,
    pub(crate) progress: watch::Receiver<Progress>,
    /// None on a replica without HAProxy.
    pub(crate) haproxy: Option<Monitor>,
    /// None without a cluster.
    pub(crate) certificates: Option<Identity>,
    pub(crate) draining: CancellationToken,
    pub(crate) was_ready: AtomicBool,
}

impl Handler for Admin {
    async fn handle(&self, request: Request<Incoming>) -> Response {
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return server::text(StatusCode::METHOD_NOT_ALLOWED, "use GET");
        }
        match request.uri().path() {
            // Every part mends itself or ends the process, so to answer at all is to be healthy.
            "/healthz" => server::text(StatusCode::OK, "ok"),
            "/readyz" => match self.waiting_for().await {
                None => server::text(StatusCode::OK, "ok"),
                Some(what) => server::text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!("waiting for: {what}"),
                ),
            },
            "/metrics" => server::reply(StatusCode::OK, metrics::CONTENT_TYPE, self.metrics()),
            "/status" => server::json(&self.status()),
            _ => server::text(
                StatusCode::NOT_FOUND,
                "try /healthz, /readyz, /status or /metrics",
            ),
        }
    }
}
