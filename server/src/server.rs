//! Listens for clients, and runs the threads that serve them and maintain the database.

use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fragmenta::{Database, Error, Monitor, Report, Result};
use fragmenta_sql::{BlockingSession, Role};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::NamedTempFile;

use crate::connection::{self, Shared};
use crate::login::{Accounts, Authenticator};
use crate::metrics::Counter;
use crate::users::io_error;
use crate::{Users, limits, scram};

/// Planning recurses as deeply as a statement is nested. Only the part of a stack that is used takes memory.
const STACK_BYTES: usize = 64 << 20;

/// How often the server looks for due maintenance, and for deadlines that have passed.
const POLL: Duration = Duration::from_millis(50);

/// The user that exists when there is no file of users.
const ADMIN: &str = "fragmenta";

/// How a [`Server`] listens, and who may log in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The address to listen on. Any but a loopback address needs `users` and `tls`.
    pub listen: SocketAddr,
    /// A file of [`Users`]. Without it, there is one admin with a random password.
    pub users: Option<PathBuf>,
    /// The PEM files of the certificate chain, and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Whether every user is a reader, and the database is not maintained.
    pub is_read_only: bool,
    /// A loopback address on which to serve metrics.
    pub metrics: Option<SocketAddr>,
}

impl ServerOptions {
    /// Returns the default options for this address.
    pub fn new(listen: SocketAddr) -> Self {
        Self { listen, users: None, tls: None, is_read_only: false, metrics: None }
    }
}

/// A server that has its addresses, and accepts clients once it [runs](Self::run).
pub struct Server {
    database: Database,
    listener: Listener,
    metrics: Option<Listener>,
    is_read_only: bool,
    password_file: Option<NamedTempFile>,
    shared: Shared,
}

struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || {
            TcpListener::bind(address)
                .and_then(|socket| Ok(Self { address: socket.local_addr()?, socket }))
        };
        bind().map_err(io_error(Path::new(&address.to_string())))
    }

    /// Passes each new connection to `serve`, until `monitor` is cancelled and the listener [woken](Self::wake).
    fn accept(&self, monitor: &Monitor, serve: impl Fn(TcpStream)) {
        for socket in self.socket.incoming().take_while(|_| monitor.check().is_ok()) {
            match socket {
                Ok(socket) => serve(socket),
                Err(error) => {
                    tracing::warn!(%error, "a connection was not accepted");
                    thread::sleep(POLL);
                }
            }
        }
    }

    fn wake(&self) {
        let host = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            host => host,
        };
        // If the backlog is full, the listener is about to wake anyway.
        let _ = TcpStream::connect_timeout(&SocketAddr::new(host, self.address.port()), POLL * 20);
    }
}

impl Server {
    /// Checks the options, and binds the addresses.
    pub fn bind(database: &Database, options: &ServerOptions) -> Result<Self> {
        let is_public = !options.listen.ip().is_loopback();
        if is_public && (options.users.is_none() || options.tls.is_none()) {
            let address = options.listen;
            return Err(Error::invalid(format!(
                "{address} is not a loopback address, so it needs a file of users, and TLS"
            )));
        } else if options.metrics.is_some_and(|address| !address.ip().is_loopback()) {
            return Err(Error::invalid(
                "metrics have no password, so they are served only on a loopback address",
            ));
        }
        let (accounts, password_file) = match &options.users {
            Some(path) => (Users::load(path).map(|_| Accounts::File(path.clone()))?, None),
            None => random_admin().map(|(users, file)| (Accounts::Fixed(users), Some(file)))?,
        };
        let tls = options.tls.as_ref().map(|(chain, key)| tls_config(chain, key)).transpose()?;
        let session = match options.is_read_only {
            true => BlockingSession::new(database.clone()).connect(Role::Reader),
            false => BlockingSession::keeping_views(database.clone()),
        };
        Ok(Self {
            database: session.database().clone(),
            listener: Listener::bind(options.listen)?,
            metrics: options.metrics.map(Listener::bind).transpose()?,
            is_read_only: options.is_read_only,
            password_file,
            shared: Shared::new(
                Authenticator::new(accounts, tls, is_public),
                session,
                options.is_read_only,
            ),
        })
    }

    /// Returns the address that clients connect to.
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Returns the address of the metrics, if they are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics.as_ref().map(|listener| listener.address)
    }

    /// If there is no file of users, returns the file that has the password of the admin `fragmenta`, in the format of
    /// libpq's `PGPASSFILE`. Only this process's account can read it, and it is deleted when the server is dropped.
    pub fn password_file(&self) -> Option<&Path> {
        self.password_file.as_ref().map(NamedTempFile::path)
    }

    /// Serves clients until `monitor` is cancelled. Then it cancels their statements, rolls back their transactions, and
    /// returns.
    pub fn run(&self, monitor: &Monitor) {
        let registry = &self.shared.registry;
        thread::scope(|scope| {
            scope.spawn(|| self.listener.accept(monitor, |socket| self.serve(scope, socket)));
            if let Some(listener) = &self.metrics {
                scope.spawn(|| listener.accept(monitor, |socket| self.serve_metrics(&socket)));
            }
            if !self.is_read_only {
                spawn(scope, || self.maintain(monitor));
            }
            while monitor.check().is_ok() {
                registry.enforce_deadlines();
                thread::sleep(POLL);
            }
            tracing::info!(connections = registry.len(), "stopping");
            self.metrics.iter().chain([&self.listener]).for_each(Listener::wake);
            let deadline = Instant::now() + limits::STOP_TIME;
            loop {
                registry.stop(if Instant::now() < deadline {
                    Shutdown::Read
                } else {
                    Shutdown::Both
                });
                thread::sleep(POLL);
                if registry.len() == 0 {
                    break;
                }
            }
        });
    }

    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, socket: TcpStream) {
        let registry = &self.shared.registry;
        let client = registry.add(socket);
        let served = client.clone();
        let has_started = spawn(scope, move || {
            if catch_unwind(AssertUnwindSafe(|| connection::serve(&self.shared, &served))).is_err()
            {
                tracing::error!(connection = served.number, "a bug has ended the connection");
            }
            registry.remove(&served);
        });
        if !has_started {
            registry.remove(&client);
        }
    }

    fn serve_metrics(&self, socket: &TcpStream) {
        let memory = self.database.memory();
        let gauges = [
            ("connections", "Open connections.", self.shared.registry.len()),
            (
                "memory_bytes",
                "The memory that statements and arrangements have reserved.",
                memory.reserved(),
            ),
            ("memory_limit_bytes", "The limit on that memory.", memory.limit()),
        ];
        self.shared
            .metrics
            .answer(socket, &gauges)
            .unwrap_or_else(|error| tracing::debug!(%error, "no metrics were sent"));
    }

    fn maintain(&self, monitor: &Monitor) {
        let metrics = &self.shared.metrics;
        let report = |report: Report| match report {
            Report::Done(job) => {
                metrics.add(Counter::MaintenanceJobs, 1);
                tracing::info!(%job, "maintenance");
            }
            Report::Failed { what, error } => {
                metrics.add(Counter::FailedMaintenanceJobs, 1);
                tracing::warn!(what, %error, "maintenance has failed");
            }
            _ => {}
        };
        let maintenance = self.database.with_monitor(monitor.clone()).maintenance();
        while let Err(error) = maintenance.watch(POLL * 2, report) {
            report(Report::Failed { what: "the database".to_owned(), error });
            (0..200).take_while(|_| monitor.check().is_ok()).for_each(|_| thread::sleep(POLL));
        }
    }
}

/// Starts a thread that can plan statements. Returns `false` if that fails.
fn spawn<'scope>(scope: &'scope Scope<'scope, '_>, work: impl FnOnce() + Send + 'scope) -> bool {
    let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
    spawned.inspect_err(|error| tracing::error!(%error, "a thread did not start")).is_ok()
}

fn random_admin() -> Result<(Users, NamedTempFile)> {
    let password = URL_SAFE_NO_PAD.encode(scram::random::<24>());
    let mut users = Users::default();
    users.add(ADMIN, Role::Admin, &password)?;
    let write = || {
        let mut file = NamedTempFile::with_prefix("fragmenta-pgpass-")?;
        writeln!(file, "*:*:*:{ADMIN}:{password}").map(|()| file)
    };
    Ok((users, write().map_err(io_error(&std::env::temp_dir()))?))
}

fn tls_config(chain: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let unreadable = |path: &Path, error| {
        Error::invalid(format!("{} is not usable for TLS: {error}", path.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|error| unreadable(chain, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let builder = ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, key));
    config.map(Arc::new).map_err(|error| {
        Error::invalid(format!("the certificate and its key are not usable: {error}"))
    })
}
