//! Muster's resident. It dials the service from an installed node, and makes the connections that the cluster's API
//! server asks for over that link: to the kubelet, to webhooks and to aggregated APIs. It takes no other order.
//!
//! The link is one HTTP/1.1 request whose two bodies never end. Inside them runs HTTP/2, with the service as the client.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use bytes::Bytes;
use futures::TryStreamExt;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

/// Where the install left the service's address and CA, and this host's token.
const FOLDER: &str = "/etc/muster/service";

const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const BUFFER: usize = 64 << 10;
const MAX_CONNECTIONS: u32 = 1000;

/// Of several replicas only one takes the link, and each connection may reach another.
const ATTEMPTS: usize = 6;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let folder = std::env::args_os().nth(1).unwrap_or(FOLDER.into());
    let mut pause = Duration::ZERO;
    loop {
        let start = Instant::now();
        match stay_linked(folder.as_ref()).await {
            Ok(()) => eprintln!("the service has ended the link"),
            Err(error) => eprintln!("no link to the service: {error:#}"),
        }
        let last = if start.elapsed() > 2 * PATIENCE { Duration::ZERO } else { pause };
        pause = (last * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        tokio::time::sleep(pause).await;
    }
}

async fn stay_linked(folder: &Path) -> anyhow::Result<()> {
    let mut connection = JoinSet::new();
    let mut attempts = 1..ATTEMPTS;
    let link = loop {
        match timeout(PATIENCE, dial(folder, &mut connection))
            .await
            .context("it does not answer")??
        {
            Ok(link) => break link,
            Err(StatusCode::SERVICE_UNAVAILABLE) if attempts.next().is_some() => {
                connection.abort_all()
            }
            Err(status) => bail!("it answered {status}"),
        }
    };
    eprintln!("linked to the service");
    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PATIENCE)
        .adaptive_window(true)
        .max_concurrent_streams(MAX_CONNECTIONS)
        .serve_connection(TokioIo::new(link), hyper::service::service_fn(connect))
        .await?;
    Ok(())
}

/// The link lasts for as long as `tasks` is kept.
async fn dial(
    folder: &Path,
    tasks: &mut JoinSet<hyper::Result<()>>,
) -> anyhow::Result<Result<impl AsyncRead + AsyncWrite + Unpin + use<>, StatusCode>> {
    let read = |name: &str| {
        let path = folder.join(name);
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()));
        text.map(|text| text.trim().to_owned())
    };
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(read("ca.crt")?.as_bytes())?)?;
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?;
    let tls = Arc::new(tls.with_root_certificates(roots).with_no_client_auth());

    // Its kubelet dials the same machine, so no proxy stands between.
    let stream = TcpStream::connect(read("address")?).await?;
    stream.set_nodelay(true)?;
    let stream =
        tokio_rustls::TlsConnector::from(tls).connect(read("name")?.try_into()?, stream).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tasks.spawn(connection);

    let (outgoing, writer) = tokio::io::duplex(BUFFER);
    let (path, authorization) = (read("path")?, read("authorization")?);
    let request = Request::post(format!("{}/tunnel", path.rsplit_once('/').unwrap_or_default().0))
        .header("host", read("name")?)
        .header("authorization", authorization.split_once(": ").unwrap_or_default().1)
        .body(StreamBody::new(ReaderStream::with_capacity(outgoing, BUFFER).map_ok(Frame::data)))?;
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Ok(Err(response.status()));
    }
    let incoming = response.into_data_stream().map_err(std::io::Error::other);
    Ok(Ok(tokio::io::join(StreamReader::new(incoming), writer)))
}

async fn connect(request: Request<Incoming>) -> Result<Response<Empty<Bytes>>, Infallible> {
    let mut response = Response::default();
    let target = request.uri().authority().filter(|_| request.method() == Method::CONNECT);
    let target = target.map(ToString::to_string).unwrap_or_default();
    match timeout(PATIENCE, TcpStream::connect(&target)).await {
        Ok(Ok(mut stream)) => drop(tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let mut upgraded = TokioIo::new(hyper::upgrade::on(request).await?);
            anyhow::Ok(tokio::io::copy_bidirectional(&mut upgraded, &mut stream).await?)
        })),
        Ok(Err(_)) => *response.status_mut() = StatusCode::BAD_GATEWAY,
        Err(_) => *response.status_mut() = StatusCode::GATEWAY_TIMEOUT,
    }
    Ok(response)
}
