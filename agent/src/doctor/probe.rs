//! Tries a route one layer at a time, and says where it ends. Nothing is changed at either end.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::rest::{BASE_PATH, ErrorBody, header};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use crate::service::{Dates, Route, endpoint, host, nearest_valid_time, source_toward};

/// For each layer.
const PATIENCE: Duration = Duration::from_secs(8);
const LONGEST_ANSWER: usize = 16 << 10;

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    Proxy,
    Service,
}

/// Where a route ends. The first three are about the proxy if there is one.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// The name has no address. Each DNS server comes with whether a route leads to it.
    Name {
        servers: Vec<(IpAddr, bool)>,
    },
    NoRoute,
    Connection {
        cause: String,
        is_refused: bool,
    },
    /// The proxy answered the request for a tunnel with this status.
    TunnelRefused(u16),
    /// The proxy gave no status.
    TunnelFailed {
        cause: String,
    },
    /// A certificate is not valid by this machine's clock. `time` is that of its proven holder.
    Dates {
        peer: Peer,
        time: Option<Timestamp>,
    },
    Certificate {
        peer: Peer,
        cause: String,
    },
    /// It is not TLS, or it breaks off.
    Handshake {
        peer: Peer,
        cause: String,
    },
    Token(String),
}

/// The question whether the service would take the ISO's token.
#[derive(Clone)]
pub struct Token {
    path: String,
    value: Secret,
}

impl Token {
    pub fn of(config: &AgentConfig) -> Self {
        let path = format!("{BASE_PATH}/infra-envs/{}/muster/token", config.infra_env_id);
        Self { path, value: Secret::new(config.token.expose().trim()) }
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Gives the service's time if every layer works.
pub async fn reach(route: &Route, token: Option<&Token>) -> Result<Option<Timestamp>, Obstacle> {
    let mut stream = match open(route, Dates::Checked).await {
        Err(Obstacle::Dates { peer, .. }) => {
            return Err(Obstacle::Dates { peer, time: time_of(route, peer).await? });
        }
        opened => opened?,
    };
    let (path, line) = token.map_or((ready_path(route), String::new()), |token| {
        (&token.path, format!("{}: {}\r\n", header::TOKEN, token.value.expose()))
    });
    let answer = get(&mut stream, &route.url, path, &line).await.map_err(broken(Peer::Service))?;
    if token.is_some() && (400..500).contains(&answer.status) {
        let mut body = Vec::new();
        let _ = patiently(stream.take(LONGEST_ANSWER as u64).read_to_end(&mut body)).await;
        let cause = serde_json::from_slice::<ErrorBody>(&body).map(|body| body.cause().to_owned());
        return Err(Obstacle::Token(cause.unwrap_or_else(|_| format!("status {}", answer.status))));
    }
    Ok(answer.time)
}

fn ready_path(route: &Route) -> &'static str {
    if route.trust.is_stock { "/ready" } else { "/readyz" }
}

/// Verifies the peer's chain and name alone, and asks it the time. It is sent no credential.
async fn time_of(route: &Route, peer: Peer) -> Result<Option<Timestamp>, Obstacle> {
    let (mut stream, url) = match (peer, &route.proxy) {
        (Peer::Proxy, Some(proxy)) => {
            (secure(connect(proxy).await?, route, proxy, peer, Dates::Ignored).await?, proxy)
        }
        _ => (open(route, Dates::Ignored).await?, &route.url),
    };
    Ok(get(&mut stream, url, ready_path(route), "").await.ok().and_then(|answer| answer.time))
}

/// `dates` is for the service's certificate. The proxy gets a login, so its own is always checked in full.
async fn open(route: &Route, dates: Dates) -> Result<Box<dyn Stream>, Obstacle> {
    let mut stream = connect(route.proxy.as_ref().unwrap_or(&route.url)).await?;
    if let Some(proxy) = &route.proxy {
        if proxy.scheme() == "https" {
            stream = secure(stream, route, proxy, Peer::Proxy, Dates::Checked).await?;
        }
        let login = route.proxy_authorization();
        let login = login.map(|login| format!("Proxy-Authorization: {}\r\n", login.expose()));
        let target = endpoint(&route.url);
        let request = format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
            login.unwrap_or_default()
        );
        match ask(&mut stream, &request).await.map(|answer| answer.status) {
            Ok(200) => {}
            Ok(status) => return Err(Obstacle::TunnelRefused(status)),
            Err(error) => return Err(Obstacle::TunnelFailed { cause: error.to_string() }),
        }
    }
    secure(stream, route, &route.url, Peer::Service, dates).await
}

async fn connect(url: &Url) -> Result<Box<dyn Stream>, Obstacle> {
    let addresses = patiently(tokio::net::lookup_host(endpoint(url))).await;
    let addresses = addresses.map_err(|_| Obstacle::Name { servers: dns_servers() })?;
    let mut obstacle = Obstacle::NoRoute;
    for address in addresses.filter(|address| has_route(*address)).take(4) {
        match patiently(TcpStream::connect(address)).await {
            Ok(stream) => return Ok(Box::new(stream)),
            Err(error) => {
                let is_refused = error.kind() == io::ErrorKind::ConnectionRefused;
                obstacle = Obstacle::Connection { cause: error.kind().to_string(), is_refused };
            }
        }
    }
    Err(obstacle)
}

fn has_route(address: SocketAddr) -> bool {
    source_toward(address).is_some()
}

fn dns_servers() -> Vec<(IpAddr, bool)> {
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let servers = settings.lines().filter_map(|line| line.strip_prefix("nameserver"));
    let judged = servers.filter_map(|server| {
        // One with a scope is on that link.
        let (address, scope) = server.trim().split_once('%').unwrap_or((server.trim(), ""));
        let address: IpAddr = address.parse().ok()?;
        Some((address, !scope.is_empty() || has_route((address, 53).into())))
    });
    judged.collect()
}

async fn secure(
    stream: Box<dyn Stream>,
    route: &Route,
    url: &Url,
    peer: Peer,
    dates: Dates,
) -> Result<Box<dyn Stream>, Obstacle> {
    let handshake = async {
        let config = route.trust.client_config(dates).map_err(io::Error::other)?;
        let name = ServerName::try_from(host(url).to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    };
    let error = match patiently(handshake).await {
        Ok(stream) => return Ok(Box::new(stream)),
        Err(error) => error,
    };
    Err(match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(cause) if nearest_valid_time(cause).is_some() => Obstacle::Dates { peer, time: None },
        Some(rustls::Error::InvalidCertificate(cause)) => {
            Obstacle::Certificate { peer, cause: cause.to_string() }
        }
        _ => broken(peer)(error),
    })
}

fn broken(peer: Peer) -> impl Fn(io::Error) -> Obstacle {
    move |error| Obstacle::Handshake {
        peer,
        cause: muster_assisted_api::text::without_link(&error.to_string()).into(),
    }
}

async fn patiently<T>(step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(PATIENCE, step).await?
}

struct Answer {
    status: u16,
    time: Option<Timestamp>,
}

async fn get(stream: &mut impl Stream, url: &Url, path: &str, lines: &str) -> io::Result<Answer> {
    let host = endpoint(url);
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{lines}\r\n");
    ask(stream, &request).await
}

/// Reads the answer's head and not a byte more, since a tunnel may follow it.
async fn ask(stream: &mut impl Stream, request: &str) -> io::Result<Answer> {
    let mut head = Vec::new();
    let exchange = async {
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_ANSWER {
            head.push(stream.read_u8().await?);
        }
        Ok(())
    };
    patiently(exchange).await?;
    let head = String::from_utf8_lossy(&head);
    let status = head.strip_prefix("HTTP/").and_then(|rest| rest.split_whitespace().nth(1));
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    let date = fields.find(|(name, _)| name.eq_ignore_ascii_case("date"));
    let dates = jiff::fmt::rfc2822::DateTimeParser::new();
    Ok(Answer {
        status: status
            .and_then(|status| status.parse().ok())
            .ok_or_else(|| io::Error::other("the answer is not HTTP"))?,
        time: date.and_then(|(_, date)| dates.parse_timestamp(date.trim()).ok()),
    })
}
