//! One client's connection. hyper has it for as long as no answer is [held](super::held).

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::HttpBody;
use axum::extract::ConnectInfo;
use axum::http::{Method, Request, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::held::{self, Answer, Seats};
use super::rest::ApiError;

/// How long a connection may be idle, and how long a request's head may then take.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// The most that a request's head may take. An identity is up to half of it.
const MAX_HEAD: usize = 64 << 10;

/// What the connections of one listener share.
pub(super) struct Server {
    pub(super) http: http1::Builder,
    routes: Router,
    seats: Seats,
    pub(super) stop: CancellationToken,
}

/// What a request asks of its answer's form.
#[derive(Clone, Copy)]
struct Framing {
    has_body: bool,
    keeps_alive: bool,
}

impl Framing {
    fn of(request: &Request<Incoming>) -> Self {
        let options = request.headers().get_all(header::CONNECTION).iter();
        let closes = options
            .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
            .any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
        // The rest of a body that nobody has read must not be taken for the next request.
        let is_read = request.method() == Method::POST || request.body().is_end_stream();
        Self {
            has_body: request.method() != Method::HEAD,
            keeps_alive: request.version() == Version::HTTP_11 && !closes && is_read,
        }
    }
}

impl Server {
    pub(super) fn new(routes: Router, stop: CancellationToken) -> Self {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD);
        // Without its state, a router builds each route anew for every request.
        Self { http, routes: routes.with_state(()), seats: Seats::default(), stop }
    }

    /// Answers requests until either side ends the connection.
    pub(super) async fn converse<S>(self: Arc<Self>, stream: &mut S, peer: SocketAddr) -> Option<()>
    where
        S: AsyncBufRead + AsyncWrite + Unpin,
    {
        let mut seat = None;
        loop {
            let next = self.stop.run_until_cancelled(stream.fill_buf());
            timeout(HEAD_TIMEOUT, next).await.ok()??.ok().filter(|bytes| !bytes.is_empty())?;
            let (answer, mut framing) = Box::pin(self.serve_until_held(stream, peer)).await?;
            let response = match seat.get_or_insert_with(|| self.seats.take()) {
                Ok(_) => tokio::select! {
                    response = answer => response,
                    () = hung_up(stream) => return None,
                },
                Err(why) => {
                    framing.keeps_alive = false;
                    ApiError::too_many(&*why).into_response()
                }
            };
            framing.keeps_alive &= !self.stop.is_cancelled();
            Box::pin(send(stream, response, framing)).await.ok()?;
            if !framing.keeps_alive {
                return stream.shutdown().await.ok();
            }
        }
    }

    async fn serve_until_held<S>(
        &self,
        stream: &mut S,
        peer: SocketAddr,
    ) -> Option<(Answer, Framing)>
    where
        S: AsyncBufRead + AsyncWrite + Unpin,
    {
        let (sender, mut held) = mpsc::channel(1);
        let respond = |mut request: Request<Incoming>| {
            let (framing, sender) = (Framing::of(&request), sender.clone());
            request.extensions_mut().insert(ConnectInfo(peer));
            let responding = self.routes.clone().oneshot(request);
            Box::pin(async move {
                let response = responding.await?;
                let Some(answer) = held::take(&response) else { return Ok(response) };
                let _ = sender.try_send((answer, framing));
                std::future::pending::<Result<_, Infallible>>().await
            })
        };
        let mut hyper = self.http.serve_connection(TokioIo::new(stream), service_fn(respond));
        let mut is_stopping = false;
        loop {
            tokio::select! {
                biased;
                _ = &mut hyper => return None,
                Some((answer, mut framing)) = held.recv() => {
                    // A client that has sent its next request early repeats that on a new connection.
                    framing.keeps_alive &= hyper.into_parts().read_buf.is_empty();
                    return Some((answer, framing));
                }
                () = self.stop.cancelled(), if !is_stopping => {
                    is_stopping = true;
                    std::pin::Pin::new(&mut hyper).graceful_shutdown();
                }
            }
        }
    }
}

async fn hung_up(stream: &mut (impl AsyncBufRead + Unpin)) {
    if stream.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
        std::future::pending().await
    }
}

async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    response: Response,
    framing: Framing,
) -> io::Result<()> {
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.map_err(io::Error::other)?;
    let date = httpdate::fmt_http_date(SystemTime::now());
    let mut bytes = format!("HTTP/1.1 {}\r\ndate: {date}\r\n", head.status).into_bytes();
    for (name, value) in &head.headers {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    if head.status != StatusCode::NO_CONTENT {
        bytes.extend(format!("content-length: {}\r\n", body.len()).bytes());
    }
    if !framing.keeps_alive {
        bytes.extend(b"connection: close\r\n");
    }
    bytes.extend(b"\r\n");
    if framing.has_body {
        bytes.extend(body);
    }
    stream.write_all(&bytes).await?;
    stream.flush().await
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, BufReader, DuplexStream, duplex};

    use super::*;

    fn connect(routes: Router) -> DuplexStream {
        let (client, stream) = duplex(MAX_HEAD);
        let server = Arc::new(Server::new(routes, CancellationToken::new()));
        tokio::spawn(async move {
            server.converse(&mut BufReader::new(stream), ([127, 0, 0, 1], 1).into()).await
        });
        client
    }

    fn routes() -> Router {
        let echo = async |body: String| held::hold(async { (StatusCode::CREATED, body) });
        Router::new()
            .route("/held", get(async || held::hold(async { "later" })).post(echo))
            .route("/empty", get(async || held::hold(async { StatusCode::NO_CONTENT })))
            .route("/plain", get("now"))
    }

    #[tokio::test]
    async fn held_and_plain_answers_take_turns_on_one_connection() {
        use http_body_util::BodyExt;
        let (mut client, driver) =
            hyper::client::conn::http1::handshake(TokioIo::new(connect(routes()))).await.unwrap();
        tokio::spawn(driver);
        for (method, path, sent, status, wanted) in [
            ("GET", "/held", "", 200, "later"),
            ("GET", "/plain", "", 200, "now"),
            ("POST", "/held", "body", 201, "body"),
            ("HEAD", "/held", "", 200, ""),
            ("GET", "/empty", "", 204, ""),
            ("GET", "/held", "", 200, "later"),
        ] {
            let request = Request::builder().method(method).uri(path).body(sent.to_owned());
            client.ready().await.unwrap();
            let response = client.send_request(request.unwrap()).await.unwrap();
            assert_eq!(response.status(), status, "{method} {path}");
            assert!(response.headers().contains_key(header::DATE));
            assert_eq!(response.collect().await.unwrap().to_bytes(), wanted, "{method} {path}");
        }
    }

    #[tokio::test]
    async fn a_connection_that_cannot_go_on_ends_after_its_held_answer() {
        let inner = "GET /plain HTTP/1.1\r\n\r\n";
        for request in [
            "GET /held HTTP/1.0\r\n\r\n".into(),
            "GET /held HTTP/1.1\r\nConnection: TE, Close\r\n\r\n".into(),
            format!("GET /held HTTP/1.1\r\n\r\n{inner}"),
            format!("GET /held HTTP/1.1\r\nContent-Length: {}\r\n\r\n", inner.len()),
        ] {
            let (mut client, mut answer) = (connect(routes()), String::new());
            client.write_all(request.as_bytes()).await.unwrap();
            client.read_to_string(&mut answer).await.unwrap();
            assert!(answer.ends_with("connection: close\r\n\r\nlater"), "{request}: {answer}");
        }
    }

    #[tokio::test]
    async fn a_client_that_hangs_up_ends_its_held_answer() {
        let (sender, mut signs) = mpsc::channel(1);
        let never = async move || {
            held::hold(async move {
                sender.send(()).await.unwrap();
                std::future::pending::<()>().await
            })
        };
        let mut client = connect(Router::new().fallback(never));
        client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        assert_eq!(signs.recv().await, Some(()));
        drop(client);
        assert_eq!(signs.recv().await, None);
    }
}
