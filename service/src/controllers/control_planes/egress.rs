//! The API server's way into its cluster: a CONNECT proxy whose connections the nodes' residents make.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http_body_util::{Empty, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper::upgrade::Upgraded;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;

use super::process::State;
use crate::platform::k8s::lock;

const PATIENCE: Duration = Duration::from_secs(20);

/// A pod that one node cannot reach is tried from this many.
const ATTEMPTS: usize = 3;

/// The links to one cluster's residents, by node name.
#[derive(Default)]
pub(crate) struct Tunnels {
    links: Mutex<BTreeMap<String, SendRequest<Empty<Bytes>>>>,
    turn: AtomicUsize,
}

impl Tunnels {
    /// Uses `link` for `node` until it breaks, or this future is dropped.
    pub(crate) async fn carry(
        &self,
        node: String,
        link: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PATIENCE).keep_alive_while_idle(true);
        if let Ok((sender, connection)) = builder.handshake(TokioIo::new(link)).await {
            lock(&self.links).insert(node, sender);
            let _ = connection.await;
        }
    }

    /// Stops using the links of the nodes that are not `bound`.
    pub(super) fn retain(&self, bound: impl Fn(&str) -> bool) {
        lock(&self.links).retain(|node, link| bound(node) && !link.is_closed());
    }

    /// Serves the process that `api_server` stands for, and no other: all control planes may have one user.
    pub(super) async fn serve(
        self: Arc<Self>,
        listener: UnixListener,
        api_server: Arc<Mutex<State>>,
    ) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let peer = stream.peer_cred().ok().and_then(|it| it.pid());
            if peer.is_some_and(|pid| Some(pid.cast_unsigned()) == lock(&api_server).pid()) {
                Arc::clone(&self).proxy(stream);
            }
        }
    }

    /// Serves one connection of the API server.
    pub(crate) fn proxy(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let service = hyper::service::service_fn(move |request| Arc::clone(&self).connect(request));
        let connection = hyper::server::conn::http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(connection.with_upgrades());
    }

    async fn connect(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let mut response = Response::default();
        match self.dial(request.uri()).await {
            Ok(far) => drop(tokio::spawn(async move {
                let near = hyper::upgrade::on(request).await?;
                anyhow::Ok(
                    tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far))
                        .await?,
                )
            })),
            // The API server passes on the status line, and not the body.
            Err(why) => {
                *response.status_mut() = StatusCode::BAD_GATEWAY;
                if let Ok(reason) = hyper::ext::ReasonPhrase::try_from(format!("{why:#}")) {
                    response.extensions_mut().insert(reason);
                }
            }
        }
        Ok(response)
    }

    async fn dial(&self, target: &hyper::Uri) -> anyhow::Result<Upgraded> {
        let (host, port) = target.host().zip(target.port_u16()).context("no address is named")?;
        let (target, links) = {
            let links = lock(&self.links);
            let open = Vec::from_iter(links.values().filter(|link| !link.is_closed()));
            match links.get(host) {
                Some(own) => (format!("127.0.0.1:{port}"), vec![own.clone()]),
                None => {
                    let first = self.turn.fetch_add(1, Ordering::Relaxed) % open.len().max(1);
                    let taken = open.iter().cycle().skip(first).take(open.len().min(ATTEMPTS));
                    (format!("{host}:{port}"), taken.map(|link| (*link).clone()).collect())
                }
            }
        };
        let mut outcome =
            Err(anyhow::anyhow!("no node of this cluster has its resident linked to Muster"));
        for mut link in links {
            let attempt = async {
                let response =
                    link.send_request(Request::connect(&target).body(Empty::new())?).await?;
                ensure!(response.status().is_success(), "the cluster's nodes cannot connect to it");
                Ok(hyper::upgrade::on(response).await?)
            };
            outcome = tokio::time::timeout(PATIENCE, attempt)
                .await
                .context("the node does not answer")
                .flatten();
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}
