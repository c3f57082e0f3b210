//! One request over HTTP/2.

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::{Request, Response, Stream};

/// Trailers, in which gRPC puts its status, are appended to the headers.
pub(super) async fn send(
    stream: Box<dyn Stream>,
    scheme: &str,
    request: &Request,
) -> Result<Response> {
    let (mut sender, connection) = Builder::new(TokioExecutor::new())
        .max_header_list_size(1 << 20)
        .handshake(TokioIo::new(stream))
        .await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let mut builder = http::Request::builder()
        .method(request.method.as_str())
        .uri(format!("{scheme}://{}{}", request.host, request.path));
    for (name, value) in &request.headers {
        builder = builder.header(name, value);
    }
    let body = Full::<Bytes>::from(request.body.clone().unwrap_or_default());
    let mut trailers = HeaderMap::new();
    for (name, value) in &request.trailers {
        trailers.append(HeaderName::try_from(name)?, value.parse()?);
    }
    let (release, released) = oneshot::channel();
    let body = match trailers.is_empty() {
        true => body.boxed(),
        false => {
            let trailers = async { released.await.ok().map(|()| Ok(trailers)) };
            body.with_trailers(trailers).map_frame(|it| it).boxed()
        }
    };
    let (head, body) = sender.send_request(builder.body(body)?).await?.into_parts();
    _ = release.send(());
    let body = body.collect().await?;
    let headers = head
        .headers
        .iter()
        .chain(body.trailers().into_iter().flatten())
        .map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into_owned(),
            )
        })
        .collect();
    Ok(Response {
        status: head.status.as_u16(),
        headers,
        body: body.to_bytes().to_vec(),
    })
}
