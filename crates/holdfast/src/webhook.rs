//! The webhook port: reads a bounded body and hands it to the control plane.

use std::time::Duration;

use bytes::Bytes;
use holdfast_control_plane::Cluster;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::{sync::Semaphore, time::timeout};

use crate::server::{self, Handler, Response};

/// An update carries the old object and the new, and etcd stores up to 1.5 MiB of each.
const LARGEST_BODY: usize = 4 << 20;
/// The time to receive a body and answer it.
const DEADLINE: Duration = Duration::from_secs(5);

/// The bytes that the bodies of all requests may hold at once.
static BODIES: Semaphore = Semaphore::const_new(4 * LARGEST_BODY);

pub(crate) struct Webhook(pub(crate) Cluster);

impl Handler for Webhook {
    async fn handle(&self, request: Request<Incoming>) -> Response {
        answer("/validate", request, async |body| {
            self.0.review(&body).await
        })
        .await
    }
}

/// Serves one `POST` route within the limits of size and time.
pub(crate) async fn answer<E: std::fmt::Display>(
    path: &str,
    request: Request<Incoming>,
    review: impl AsyncFnOnce(Bytes) -> Result<serde_json::Value, E>,
) -> Response {
    if request.uri().path() != path {
        return server::text(StatusCode::NOT_FOUND, format!("use POST {path}"));
    }
    if request.method() != Method::POST {
        return server::text(StatusCode::METHOD_NOT_ALLOWED, format!("use POST {path}"));
    }
    let too_large = || {
        server::text(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is larger than 4 MiB",
        )
    };
    let size = request
        .body()
        .size_hint()
        .exact()
        .unwrap_or(LARGEST_BODY as u64);
    if size > LARGEST_BODY as u64 {
        return too_large();
    }
    let reply = async {
        let _room = BODIES.acquire_many(size as u32).await;
        match Limited::new(request.into_body(), LARGEST_BODY)
            .collect()
            .await
        {
            Ok(body) => match review(body.to_bytes()).await {
                Ok(reply) => server::json(&reply),
                Err(error) => server::text(StatusCode::BAD_REQUEST, error),
            },
            Err(error) if error.is::<LengthLimitError>() => too_large(),
            Err(_) => server::text(StatusCode::BAD_REQUEST, "the body is cut short"),
        }
    };
    let late = |_| {
        server::text(
            StatusCode::REQUEST_TIMEOUT,
            "the request took longer than 5 s",
        )
    };
    timeout(DEADLINE, reply).await.unwrap_or_else(late)
}
