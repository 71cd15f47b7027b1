//! The sockets that the service listens on.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use rustls::ServerConfig;
use tokio::io::BufReader;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connection::Server;
use crate::platform::options::Options;
use crate::platform::site::addresses::{self, Addresses, Endpoint};

/// A hall's hosts all dial at once after an outage. The kernel may allow fewer.
const BACKLOG: i32 = 8192;

/// After a failure to accept, which mostly means that no file can be opened until a connection ends.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long requests under way get to finish at a stop. Agents resume whatever is cut off.
const GRACE: Duration = Duration::from_secs(2);

/// How long a client may take none of what is sent to it. The kernel then ends the connection, which frees all that
/// its response holds.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Listeners {
    https: TcpListener,
    media: Option<TcpListener>,
}

impl Listeners {
    pub(crate) fn bind(options: &Options) -> anyhow::Result<Self> {
        let media =
            options.media_listen.as_deref().map(|address| listen(address, "--media-listen"));
        Ok(Self { https: listen(&options.listen, "--listen")?, media: media.transpose()? })
    }

    pub(crate) fn addresses(
        &self,
        advertised: Option<&str>,
        for_media: Option<&str>,
    ) -> anyhow::Result<Addresses> {
        let bound = self.media.as_ref().map(TcpListener::local_addr).transpose()?;
        Addresses::new(
            self.https.local_addr()?,
            advertised,
            Endpoint { bound, advertised: for_media },
            addresses::own_address(),
        )
    }

    /// Serves until `stop` is cancelled. Each new connection gets the `tls` of that moment.
    pub(crate) async fn serve(
        self,
        tls: watch::Receiver<Arc<ServerConfig>>,
        all: Router,
        media: Router,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let https = accept(self.https, Server::new(all, stop.clone()), Some(tls));
        let http = async {
            let Some(listener) = self.media else { return Ok(()) };
            accept(listener, Server::new(media, stop.clone()), None).await
        };
        tokio::try_join!(https, http).map(drop).context("the listener failed")
    }
}

fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; give a free HOST:PORT with {flag}")
    })?;
    listen_on(&socket2::SockRef::from(&listener))?;
    Ok(listener)
}

pub(super) fn listen_on(socket: &socket2::Socket) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    // Each connection inherits these.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_user_timeout(Some(SEND_TIMEOUT))?;
    socket.listen(BACKLOG)
}

pub(super) async fn accept(
    listener: TcpListener,
    server: Server,
    tls: Option<watch::Receiver<Arc<ServerConfig>>>,
) -> io::Result<()> {
    let (listener, server) = (tokio::net::TcpListener::from_std(listener)?, Arc::new(server));
    let mut connections = JoinSet::new();
    while let Some(accepted) = server.stop.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        let Ok((stream, peer)) = accepted else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let server = Arc::clone(&server);
        let Some(tls) = &tls else {
            connections
                .spawn(async move { server.converse(&mut BufReader::new(stream), peer).await });
            continue;
        };
        // Boxed, so that a connection does not keep the room for its handshake.
        let handshake = TlsAcceptor::from(Arc::clone(&tls.borrow())).accept(stream);
        let handshake = Box::pin(timeout(HANDSHAKE_TIMEOUT, handshake));
        connections.spawn(async move {
            let mut stream = Box::new(handshake.await.ok()?.ok()?);
            server.converse(&mut stream, peer).await
        });
    }
    drop(listener);
    let _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
    Ok(())
}
