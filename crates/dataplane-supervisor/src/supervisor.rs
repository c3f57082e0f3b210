//! Sets a replica's data plane up, runs it, and takes it down.

use std::{
    collections::BTreeSet,
    io::{self, PipeWriter},
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::AtomicU64},
};

use holdfast_common::{Snapshot, TicketKeys};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    BinaryError, Monitor, Settings, SharedRates, State, access_log,
    agent::Agent,
    apply::Proxy,
    dead_connections,
    drain::drain,
    ejection::Ejections,
    folder::{ADMIN_SOCKET, Folder},
    haproxy::{Binary, Port, Quic, Socket},
    limits::{self, Limits},
    reconciler::Reconciler,
    render::Environment,
    resource::Text,
    spans::{self, Spans},
    store::{self, Store},
    tickets::Tickets,
    traffic::Traffic,
};

/// What is fixed for the life of a supervisor.
#[derive(Clone, Debug)]
pub struct Options {
    /// The HAProxy binary, or a name to find on `PATH`.
    pub haproxy: PathBuf,
    /// Holds the sockets, HAProxy's files and the last good snapshot.
    pub state_dir: PathBuf,
    /// Where plain HTTP is served.
    pub http_bind: SocketAddr,
    /// Where HTTPS is served.
    pub https_bind: SocketAddr,
}

/// A reason why a supervisor cannot run at all.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// HAProxy is missing or unfit.
    #[error(transparent)]
    Binary(#[from] BinaryError),
    /// The state folder cannot be used.
    #[error("cannot use the state folder {0}: {1}; name a writable one with --state-dir")]
    Folder(PathBuf, io::Error),
    /// A port cannot be bound.
    #[error("cannot listen on {1}: {2}; free the port or choose another with {0}")]
    Bind(&'static str, SocketAddr, io::Error),
    /// HTTP/3 is asked for, and cannot be had.
    #[error("--http3 needs an HAProxy that was built with USE_QUIC, and {0} was not")]
    NoQuic(PathBuf),
    /// HTTP/3 is asked for, and its sessions would skip checks of client certificates.
    #[error(
        "--http3 needs HAProxy 3.4.4 or newer, or 3.2.23 or a later 3.2, since over QUIC {0} resumes a TLS session for any host"
    )]
    UnboundSessions(String),
    /// The UDP port for HTTP/3 cannot be bound.
    #[error(
        "cannot listen on UDP port {0} for --http3: {1}; free the port or choose another with --https-bind"
    )]
    Datagrams(u16, io::Error),
    /// There is no pipe or no thread to be had.
    #[error("cannot start counting requests: {0}")]
    Traffic(io::Error),
    /// The self-signed default certificate cannot be made.
    #[error("cannot make a default certificate: {0}")]
    Certificate(#[from] rcgen::Error),
}

/// One replica's data plane, checked and holding its ports, but not yet running.
pub struct Supervisor {
    binary: Binary,
    folder: Arc<Folder>,
    /// HTTP, HTTPS, and HTTPS again for a second frontend.
    ports: [Port; 3],
    fallback: Text,
    state: watch::Sender<State>,
    traffic: Traffic,
    spans: Spans,
    /// Taken when it runs.
    span_queue: Option<spans::Queue>,
    quic: Option<(Quic, Vec<String>)>,
    ticket_keys: watch::Receiver<TicketKeys>,
    dropped_log_lines: Arc<AtomicU64>,
    /// HAProxy's standard output, which `traffic` reads.
    output: PipeWriter,
}

impl Supervisor {
    /// Checks HAProxy, and takes the state folder and the ports.
    pub fn new(options: &Options) -> Result<Self, StartError> {
        limits::raise_file_limit();
        let binary = Binary::inspect(&options.haproxy)?;
        let folder = Folder::open(&options.state_dir)
            .map_err(|error| StartError::Folder(options.state_dir.clone(), error))?;
        let bind = |flag: &'static str, address: SocketAddr| {
            Port::bind(address).map_err(|error| StartError::Bind(flag, address, error))
        };
        let state = watch::Sender::new(State {
            version: binary.version.clone(),
            ..State::default()
        });
        let http = bind("--http-bind", options.http_bind)?;
        let https = bind("--https-bind", options.https_bind)?;
        let again = https
            .duplicate()
            .map_err(|error| StartError::Bind("--https-bind", options.https_bind, error))?;
        let (spans, span_queue) = Spans::new();
        let (traffic, output) =
            Traffic::start(state.subscribe(), spans.clone()).map_err(StartError::Traffic)?;
        Ok(Self {
            ports: [http, https, again],
            binary,
            folder: Arc::new(folder),
            fallback: self_signed()?,
            state,
            traffic,
            spans,
            span_queue: Some(span_queue),
            quic: None,
            ticket_keys: watch::channel(TicketKeys::random()).1,
            dropped_log_lines: Arc::default(),
            output,
        })
    }

    /// Has it serve HTTP/3 too, on the UDP port beside each port that speaks HTTPS.
    pub fn with_http3(mut self) -> Result<Self, StartError> {
        let quic =
            (self.binary.quic).ok_or_else(|| StartError::NoQuic(self.binary.path.clone()))?;
        // `no-tls-tickets` has no effect on QUIC.
        if !self.binary.binds_sessions() {
            return Err(StartError::UnboundSessions(self.binary.version));
        }
        let (hosts, port) = (
            self.ports[1].hosts(),
            self.ports[1].number().unwrap_or_default(),
        );
        Port::try_datagrams_beside(&hosts, port)
            .map_err(|error| StartError::Datagrams(port, error))?;
        self.quic = Some((
            quic,
            hosts.iter().map(|host| format!("{host}:{port}")).collect(),
        ));
        Ok(self)
    }

    /// Has it follow these keys for TLS session tickets, and not keep some of its own.
    pub fn with_ticket_keys(self, ticket_keys: watch::Receiver<TicketKeys>) -> Self {
        Self {
            ticket_keys,
            ..self
        }
    }

    /// The last good snapshot that an earlier process left in the state folder.
    pub fn stored_snapshot(&self) -> Option<Snapshot> {
        store::load(&self.folder.snapshot())
    }

    /// A view that stays valid while the supervisor runs.
    pub fn monitor(&self) -> Monitor {
        Monitor {
            state: self.state.subscribe(),
            socket: Socket::new(&self.folder, ADMIN_SOCKET),
            traffic: self.traffic.clone(),
            spans: self.spans.clone(),
            dropped_log_lines: self.dropped_log_lines.clone(),
        }
    }

    /// The tables through which replicas share rates, valid while the supervisor runs.
    pub fn shared_rates(&self) -> SharedRates {
        SharedRates::new(
            Socket::new(&self.folder, ADMIN_SOCKET),
            self.state.subscribe(),
        )
    }

    /// Serves each snapshot until `stop`, then drains. HAProxy starts with the first snapshot.
    ///
    /// The work runs on a thread of its own: nothing else in the process can hold it up, and
    /// HAProxy's life is tied to that thread.
    pub async fn run(
        mut self,
        snapshots: watch::Receiver<Option<Snapshot>>,
        settings: watch::Receiver<Settings>,
        stop: CancellationToken,
    ) -> io::Result<()> {
        access_log::start(
            &self.folder,
            settings.clone(),
            self.dropped_log_lines.clone(),
        )?;
        if let Some(queue) = self.span_queue.take() {
            spans::start(queue, settings.clone(), self.state.subscribe())?;
        }
        let unanswered = dead_connections::start(self.state.subscribe())?;
        let (limits, current) = (Limits::of_this_process(), settings.clone());
        let connections = move || limits.capacity(&current.borrow()).requests;
        let agent = Agent::start(
            &self.folder,
            snapshots.clone(),
            Box::new(connections),
            unanswered,
        )?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (done, ended) = oneshot::channel();
        let thread = std::thread::Builder::new().name("supervisor".to_owned());
        thread.spawn(move || {
            runtime.block_on(self.supervise(snapshots, settings, stop));
            runtime.shutdown_background();
            _ = done.send(());
        })?;
        tokio::select! {
            ended = ended => ended.map_err(|_| io::Error::other("the supervisor panicked")),
            never = agent => match never {},
        }
    }

    async fn supervise(
        self,
        snapshots: watch::Receiver<Option<Snapshot>>,
        settings: watch::Receiver<Settings>,
        stop: CancellationToken,
    ) {
        let [http, https, https_again] = &self.ports;
        let environment = Environment {
            release: self.binary.release,
            limits: Limits::of_this_process(),
            http: http.binds(),
            https: https.binds(),
            https_again: https_again.binds(),
            hosts: http.hosts(),
            quic: self.quic,
            binds_sessions: self.binary.binds_sessions(),
        };
        let inherited = self.ports.iter().flat_map(Port::descriptors).collect();
        let store = Store::new(self.folder.snapshot());
        let saving = tokio::spawn(store::keep(store, self.state.subscribe()));
        let (ejecting, news) = mpsc::unbounded_channel();
        let ejections = Ejections::new(Socket::new(&self.folder, ADMIN_SOCKET), news);
        let tickets = Tickets::new(self.ticket_keys, &self.folder);
        let proxy = Proxy::new(
            self.binary,
            self.folder,
            inherited,
            self.output,
            ejecting,
            tickets,
            self.state.clone(),
        );
        let mut reconciler = Reconciler::new(
            environment,
            proxy,
            ejections,
            self.fallback,
            snapshots,
            settings.clone(),
            self.state,
        );
        reconciler.follow(&stop).await;

        let mut ports: BTreeSet<u16> = self.ports.iter().filter_map(Port::number).collect();
        ports.extend(reconciler.lowering.layout().frame.listeners.keys());
        let limit = settings.borrow().drain_timeout;
        drop(std::mem::take(&mut reconciler.proxy.handover));
        if let Some(master) = reconciler.proxy.master.take() {
            let pauses_handshakes = reconciler.proxy.pauses_handshakes();
            drain(master, pauses_handshakes, self.ports, &ports, limit).await;
        }
        // Closing the state's channel ends the store's task, after its last write.
        drop(reconciler);
        _ = saving.await;
    }
}

fn self_signed() -> Result<Text, rcgen::Error> {
    // Any stranger can ask for a handshake with it, and rcgen's own choice, P-384, is far dearer.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let mut parameters = rcgen::CertificateParams::new(["default.holdfast.invalid".to_owned()])?;
    (parameters.distinguished_name).push(rcgen::DnType::CommonName, "Holdfast default certificate");
    let certificate = parameters.self_signed(&key)?;
    Ok((key.serialize_pem() + &certificate.pem()).into())
}
