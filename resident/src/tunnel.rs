//! The connections that a hosted API server asks for: to the kubelet, to webhooks and to aggregated APIs.
//!
//! The link is one HTTP/1.1 request whose two bodies never end. Inside them runs HTTP/2, with the service as the client.

use std::convert::Infallible;

use anyhow::bail;
use bytes::Bytes;
use futures::TryStreamExt;
use http_body_util::{BodyExt, Empty, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::service::{PATIENCE, Service};

const BUFFER: usize = 64 << 10;
const MAX_CONNECTIONS: u32 = 1000;

/// Of several replicas only one takes the link, and each connection may reach another.
const ATTEMPTS: usize = 6;

pub async fn carry(service: &Service) -> anyhow::Result<()> {
    let mut attempts = 1..ATTEMPTS;
    let (_connection, response, writer) = loop {
        let (mut connection, (outgoing, writer)) =
            (service.connect().await?, tokio::io::duplex(BUFFER));
        let body =
            StreamBody::new(ReaderStream::with_capacity(outgoing, BUFFER).map_ok(Frame::data));
        let response =
            connection.call((Method::POST, "tunnel"), body.boxed_unsync(), PATIENCE).await?;
        match response.status() {
            StatusCode::OK => break (connection, response, writer),
            StatusCode::SERVICE_UNAVAILABLE if attempts.next().is_some() => {}
            status => bail!("it answered {status}"),
        }
    };
    eprintln!("linked to the service");
    let incoming = response.into_data_stream().map_err(std::io::Error::other);
    let link = tokio::io::join(StreamReader::new(incoming), writer);
    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PATIENCE)
        .adaptive_window(true)
        .max_concurrent_streams(MAX_CONNECTIONS)
        .serve_connection(TokioIo::new(link), hyper::service::service_fn(connect))
        .await?;
    Ok(())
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
