//! The ways in which backends want TLS spoken, each under the id that HAProxy names it by.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use holdfast_common::{
    Config, Encoded, Entry,
    model::{Backend, BackendTls, ServerNameSent},
};
use rustls::{
    ClientConfig,
    pki_types::{DnsName, ServerName},
};
use tokio::time::Instant;

use super::certificate::AsHaproxy;
use crate::{
    agent::{CallError, tls},
    contract::tunnel,
};

/// How long a way outlives its last backend, as HAProxy may be behind.
const GRACE: Duration = Duration::from_secs(600);

/// Those of some configuration.
#[derive(Default)]
pub(super) struct Ways {
    config: Config,
    by_id: HashMap<String, Way>,
}

pub(super) struct Way {
    tls: BackendTls,
    backends: usize,
    changed: Instant,
    /// Without and with HTTP/2.
    clients: [Option<Arc<ClientConfig>>; 2],
}

impl Ways {
    pub(super) fn get(&mut self, id: &str, config: Config) -> Result<&mut Way, CallError> {
        self.follow(config);
        (self.by_id.get_mut(id)).ok_or_else(|| CallError::new("its backend is gone"))
    }

    fn follow(&mut self, config: Config) {
        let tls_of = |entry: Option<&Encoded>| {
            let entry = entry.filter(|it| it.expose().contains("server_name"))?;
            entry.decode::<Backend>().ok()?.tls
        };
        let changes = config.changes_since(&self.config);
        for change in changes.filter(|it| Backend::id_in(it.key).is_some()) {
            for (entry, step) in [(change.new, 1), (change.old, -1)] {
                let Some(tls) = tls_of(entry) else { continue };
                let way = self.by_id.entry(tunnel::id(&tls)).or_insert(Way {
                    tls: *tls,
                    backends: 0,
                    changed: Instant::now(),
                    clients: [None, None],
                });
                (way.backends, way.changed) =
                    (way.backends.saturating_add_signed(step), Instant::now());
            }
        }
        self.config = config;
        (self.by_id).retain(|_, it| it.backends > 0 || it.changed.elapsed() < GRACE);
    }
}

impl Way {
    pub(super) fn client(&mut self, is_http2: bool) -> Result<Arc<ClientConfig>, CallError> {
        let (tls, kept) = (&self.tls, &mut self.clients[usize::from(is_http2)]);
        if let Some(client) = kept {
            return Ok(client.clone());
        }
        let mut client = match tls.peer_check {
            Some(_) => tls::client(tls::roots_of(tls), tls, is_http2)?,
            None => tls::client_with(Arc::new(AsHaproxy::new(tls.trust.clone())), tls, is_http2)?,
        };
        client.enable_sni = tls.server_name == ServerNameSent::Name;
        Ok(kept.insert(client.into()).clone())
    }

    /// The backend's own name, else the request's host, else the address, which is never sent.
    pub(super) fn server_name(
        &self,
        host: Option<&str>,
        endpoint: SocketAddr,
    ) -> Result<ServerName<'static>, CallError> {
        match self.tls.name.as_ref().map(|it| it.as_str()).or(host) {
            Some(name) if self.tls.verifies() => (DnsName::try_from(name.to_owned())
                .map(ServerName::DnsName))
            .map_err(CallError::new),
            Some(name) => ServerName::try_from(name.to_owned()).map_err(CallError::new),
            None => Ok(endpoint.ip().into()),
        }
    }
}
