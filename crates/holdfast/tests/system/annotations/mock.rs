//! A backend whose answers a test decides.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use holdfast_testkit::{Certificate, Manifests, echo, namespace, tools};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// The SNI of a request's connection, as an extension of the request.
#[derive(Clone)]
pub(crate) struct Sni(pub(crate) Option<String>);

/// An address of the test's own network at which nothing listens yet.
pub(crate) fn vacant() -> SocketAddr {
    (namespace::next_ipv4(), echo::PORT).into()
}

/// An empty answer, with headers as `name: value`.
pub(crate) fn reply(status: u16, headers: &[&str]) -> Result<Reply> {
    let pairs = headers.iter().filter_map(|line| line.split_once(": "));
    let head = pairs.fold(Response::builder(), |it, (name, value)| {
        it.header(name, value)
    });
    Ok(head.status(status).body(Full::default().boxed_unsync())?)
}

/// Serves HTTP/1.1 and HTTP/2 until the test ends.
pub(crate) async fn start<F: Future<Output = Result<Reply>> + Send + 'static>(
    tls: Option<Arc<rustls::ServerConfig>>,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
) -> Result<SocketAddr> {
    let address = vacant();
    let listener = TcpListener::bind(address).await?;
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (tls, answer) = (tls.clone(), answer.clone());
            tokio::spawn(async move {
                let Some(tls) = tls else {
                    return serve(socket, Sni(None), answer).await;
                };
                if let Ok(stream) = TlsAcceptor::from(tls).accept(socket).await {
                    let sni = Sni(stream.get_ref().1.server_name().map(str::to_owned));
                    serve(stream, sni, answer).await;
                }
            });
        }
    });
    Ok(address)
}

async fn serve<F: Future<Output = Result<Reply>> + Send + 'static>(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    sni: Sni,
    answer: impl Fn(Request<Incoming>) -> F,
) {
    let service = hyper::service::service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(sni.clone());
        answer(request)
    });
    let mut builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    builder.http2().max_header_list_size(1 << 20);
    _ = builder
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

/// A server with OpenSSL's TLS that answers 200 until it is dropped. `ca.pem` has the certificate's root.
pub(crate) fn haproxy(
    own: &Certificate,
    bind_options: &str,
) -> Result<(SocketAddr, impl Sized + use<>)> {
    let (folder, address) = (Manifests::new()?, vacant());
    folder.write_text("ca.pem", &own.root_pem)?;
    folder.write_text("own.pem", &format!("{}{}", own.chain_pem, own.key_pem))?;
    let server = format!(
        "global\n maxconn 50\nfrontend f\n mode http\n timeout client 9s\n http-request return status 200\n \
         bind {address} ssl crt own.pem {bind_options}\n"
    );
    folder.write_text("server.cfg", &server)?;
    let server = tokio::process::Command::new(tools::haproxy())
        .args(["-q", "-db", "-f", "server.cfg"])
        .current_dir(folder.path())
        .kill_on_drop(true)
        .spawn()?;
    Ok((address, (server, folder)))
}
