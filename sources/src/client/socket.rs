//! A TCP connection that may be encrypted, and whose reads return soon enough to be cancelled.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use fragmenta::store::StoreError;
use fragmenta::{Error, Monitor};
use postgres_protocol::message::frontend;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use socket2::{SockRef, TcpKeepalive};

use crate::connection::{Connection, SslMode};

/// How long the server may take to accept a connection, a login or a write.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

const READ_BYTES: usize = 128 << 10;

/// After a few reads in a row of fewer bytes than this, the next one waits for [`GATHER_TIME`]. PostgreSQL sends each change
/// in a packet of its own, and waking up for each would slow both sides down.
const SHORT_READ_BYTES: usize = 1024;
const SHORT_READS: u32 = 3;
const GATHER_TIME: Duration = Duration::from_millis(1);

pub(super) struct Socket {
    tcp: TcpStream,
    tls: Option<ClientConnection>,
    scratch: Box<[u8]>,
    /// The short reads since the last long read, or the last write.
    short_reads: u32,
}

pub(super) fn failed(connection: &Connection, source: io::Error) -> Error {
    Error::Io(StoreError::Io { path: connection.address(), source })
}

impl Socket {
    pub(super) fn open(connection: &Connection) -> io::Result<Self> {
        let mut tcp = Err(ErrorKind::NotFound.into());
        for address in (connection.host.as_str(), connection.port).to_socket_addrs()? {
            tcp = tcp.or_else(|_: io::Error| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let mut tcp = tcp?;
        tcp.set_nodelay(true)?;
        // A query may send nothing for hours, so a dead server is detected by TCP keepalives and not by a timeout.
        SockRef::from(&tcp)
            .set_tcp_keepalive(&TcpKeepalive::new().with_time(TIMEOUT).with_interval(TIMEOUT))?;
        tcp.set_write_timeout(Some(TIMEOUT))?;
        tcp.set_read_timeout(Some(TIMEOUT))?;
        let tls = negotiate(&mut tcp, connection).map_err(|error| {
            if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
        })?;
        tcp.set_read_timeout(Some(Monitor::CHECK_INTERVAL))?;
        Ok(Self { tcp, tls, scratch: vec![0; READ_BYTES].into(), short_reads: 0 })
    }

    /// Appends what has arrived to `input`. Returns `false` if nothing has come for a moment.
    pub(super) fn read(
        &mut self,
        input: &mut BytesMut,
        deadline: Option<Instant>,
    ) -> io::Result<bool> {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(ErrorKind::TimedOut.into());
        }
        if self.short_reads >= SHORT_READS {
            std::thread::sleep(GATHER_TIME);
        }
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(tls, &mut self.tcp).read(&mut self.scratch),
            None => self.tcp.read(&mut self.scratch),
        };
        match read {
            Ok(0) => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the server closed the connection",
                ));
            }
            Ok(count) => {
                self.short_reads =
                    if count < SHORT_READ_BYTES { self.short_reads.saturating_add(1) } else { 0 };
                input.extend_from_slice(&self.scratch[..count]);
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.short_reads = 0;
        match &mut self.tls {
            Some(tls) => {
                let mut stream = rustls::Stream::new(tls, &mut self.tcp);
                stream.write_all(bytes).and_then(|()| stream.flush())
            }
            None => self.tcp.write_all(bytes),
        }
    }
}

fn negotiate(tcp: &mut TcpStream, connection: &Connection) -> io::Result<Option<ClientConnection>> {
    if connection.ssl_mode == SslMode::Disable {
        return Ok(None);
    }
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    tcp.write_all(&request)?;
    tcp.read_exact(&mut answer)?;
    match &answer {
        b"S" => {}
        b"N" if connection.ssl_mode == SslMode::Prefer => return Ok(None),
        b"N" => {
            return Err(io::Error::other(
                "the server has no TLS. Upstream, run ALTER SYSTEM SET ssl = on, or give the connection SSL MODE 'disable'",
            ));
        }
        _ => return Err(io::Error::other("the server does not answer as PostgreSQL does")),
    }
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let unchecked = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let builder = match connection.ssl_mode {
        SslMode::VerifyFull => builder.with_platform_verifier().map_err(io::Error::other)?,
        _ => builder.dangerous().with_custom_certificate_verifier(unchecked),
    };
    let name = ServerName::try_from(connection.host.clone()).map_err(io::Error::other)?;
    let mut tls = ClientConnection::new(Arc::new(builder.with_no_client_auth()), name)
        .map_err(io::Error::other)?;
    match tls.complete_io(tcp) {
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(io::Error::other(format!(
            "{error}. To trust the server's own authority, name its certificate in SSL_CERT_FILE"
        ))),
        handshake => handshake.map(|_| Some(tls)),
    }
}

/// Trusts any certificate, as libpq's modes `prefer` and `require` do.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
