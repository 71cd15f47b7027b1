//! The stream between two hosts, inside TLS. Numbers have 32 bits, the highest byte first.
//!
//! The follower sends the SHA-256 of the peer's key in hexadecimal, a count, and the numbers of that many chunks that it has just
//! got. The peer then sends chunks, each after its number. The number 0 alone, which is that of the image's head, says that it is alive.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use muster_assisted_api::config::Secret;
use muster_assisted_api::sharing::Peer;
use muster_writer::{Chunks, VerifiedChunk};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use super::window::{MAX_CHUNKS, Next, Window};
use crate::service::provider;

const NAME: &str = "peer.muster.internal";
const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(3);

/// How long one chunk may take. That is a link of 1 Mbit/s.
const PATIENCE: Duration = Duration::from_secs(10);

/// A socket that cannot be kept waiting by a byte now and then.
struct Impatient {
    socket: TcpStream,
    deadline: Instant,
}

impl Impatient {
    fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(SILENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { socket, deadline: Instant::now() + SILENCE })
    }

    fn in_time(&mut self) -> io::Result<&mut TcpStream> {
        (Instant::now() < self.deadline)
            .then_some(&mut self.socket)
            .ok_or(io::ErrorKind::TimedOut.into())
    }
}

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time()?.read(buffer)
    }
}

impl Write for Impatient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time()?.write(bytes)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.in_time()?.write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_number(stream: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 4];
    stream.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
}

fn number(number: usize) -> [u8; 4] {
    (number as u32).to_be_bytes()
}

/// A new certificate as PEM, and what serves with it.
pub(super) fn identity() -> anyhow::Result<(String, Arc<ServerConfig>)> {
    let made = rcgen::generate_simple_self_signed([NAME.into()])?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)?;
    Ok((made.cert.pem(), config.into()))
}

/// Sends the window's chunks to whoever shows `key`, until the window is closed.
pub(super) fn serve(
    socket: TcpStream,
    tls: Arc<ServerConfig>,
    key: &Secret,
    window: &Window,
    follower: u64,
) -> anyhow::Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(tls)?, Impatient::new(socket)?);
    let mut shown = [0; 64];
    stream.read_exact(&mut shown)?;
    // Hashes are compared, so that the time taken tells nothing.
    let is_known =
        Secret::new(String::from_utf8_lossy(&shown)).hash() == Secret::new(key.hash()).hash();
    let count = read_number(&mut stream)?;
    ensure!(is_known && count <= MAX_CHUNKS, "it is not this host's follower");
    let mut had: HashSet<_> =
        (0..count).map(|_| read_number(&mut stream)).collect::<Result<_, _>>()?;
    loop {
        let next = window.next(follower, HEARTBEAT);
        stream.sock.deadline = Instant::now() + PATIENCE;
        match next {
            Next::Chunk(chunk) if had.remove(&chunk.number()) => continue,
            Next::Chunk(chunk) => {
                stream.write_all(&number(chunk.number()))?;
                stream.write_all(chunk.bytes())?;
            }
            Next::NothingYet => stream.write_all(&number(0))?,
            Next::End => return Ok(()),
        }
        stream.flush()?;
    }
}

pub(super) struct Upstream(StreamOwned<ClientConnection, Impatient>);

impl Upstream {
    pub(super) fn connect(peer: &Peer, had: &[usize]) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(peer.certificate.as_bytes())?)?;
        let config = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let socket = Impatient::new(TcpStream::connect_timeout(&peer.address, SILENCE / 2)?)?;
        let mut stream =
            StreamOwned::new(ClientConnection::new(config.into(), NAME.try_into()?)?, socket);
        let mut greeting = peer.key.hash().into_bytes();
        greeting.extend([had.len()].iter().chain(had).flat_map(|it| number(*it)));
        stream.write_all(&greeting)?;
        stream.flush()?;
        Ok(Self(stream))
    }

    /// `None` if the peer has nothing yet.
    pub(super) fn receive(&mut self, chunks: &Chunks) -> anyhow::Result<Option<VerifiedChunk>> {
        self.0.sock.deadline = Instant::now() + PATIENCE;
        let number @ 1.. = read_number(&mut self.0)? else { return Ok(None) };
        let mut bytes =
            vec![
                0;
                chunks.length(number).context("it offers a chunk that the image does not have")?
            ];
        self.0.read_exact(&mut bytes)?;
        chunks
            .verify(number, bytes)
            .map(Some)
            .context("it has sent a chunk that does not match the index")
    }
}
