//! The sockets that the service listens on.

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Handle, Server};
use hyper_util::rt::TokioTimer;

use crate::platform::options::Options;
use crate::platform::site::addresses::{self, Addresses, Endpoint};

/// A hall's hosts all dial at once after an outage. The kernel may allow fewer.
const BACKLOG: i32 = 8192;

/// How long a connection may go without a whole request head. It also ends the idle ones.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a client may take none of what is sent to it. The kernel then ends the connection, which frees all that
/// its response holds.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// The most that a request's head may take. An identity is up to half of it.
const MAX_HEAD: usize = 64 << 10;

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

    /// Serves until `handle` says to stop.
    pub(crate) async fn serve(
        self,
        tls: RustlsConfig,
        all: Router,
        media: Router,
        handle: &Handle<SocketAddr>,
    ) -> anyhow::Result<()> {
        let acceptor = RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new());
        let all = all.into_make_service_with_connect_info::<SocketAddr>();
        let https = server(self.https, handle)?.acceptor(acceptor).serve(all);
        let http = async {
            let Some(listener) = self.media else { return Ok(()) };
            server(listener, handle)?.serve(media.into_make_service()).await
        };
        tokio::try_join!(https, http).map(drop).context("the listener failed")
    }
}

fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| {
        format!("cannot listen on {address}; give a free HOST:PORT with {flag}")
    })?;
    listener.set_nonblocking(true)?;
    listen_on(&socket2::SockRef::from(&listener))?;
    Ok(listener)
}

pub(super) fn listen_on(socket: &socket2::Socket) -> std::io::Result<()> {
    // Each connection inherits it.
    socket.set_tcp_user_timeout(Some(SEND_TIMEOUT))?;
    socket.listen(BACKLOG)
}

pub(super) fn server(
    listener: TcpListener,
    handle: &Handle<SocketAddr>,
) -> std::io::Result<Server<SocketAddr>> {
    let mut server = axum_server::from_tcp(listener)?.http1_only().handle(handle.clone());
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD);
    Ok(server)
}
