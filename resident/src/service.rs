//! Connections to the service, by the route that the install left.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

pub const PATIENCE: Duration = Duration::from_secs(15);

pub type Body = UnsyncBoxBody<Bytes, std::io::Error>;

pub fn whole(bytes: Vec<u8>) -> Body {
    Full::from(bytes).map_err(|never| match never {}).boxed_unsync()
}

pub struct Service(PathBuf);

/// It ends when this is dropped.
pub struct Connection<'a> {
    service: &'a Service,
    sender: SendRequest<Body>,
    _task: JoinSet<hyper::Result<()>>,
}

impl Service {
    pub fn at(folder: &Path) -> Self {
        Self(folder.into())
    }

    fn read(&self, name: &str) -> anyhow::Result<String> {
        let path = self.0.join(name);
        let text = std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {}", path.display()));
        text.map(|text| text.trim().to_owned())
    }

    pub async fn connect(&self) -> anyhow::Result<Connection<'_>> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.read("ca.crt")?.as_bytes())?)?;
        let dial = async { secure(self.dial().await?, &self.read("name")?, roots).await };
        let stream = timeout(PATIENCE, dial).await.context("it does not answer")??;
        let ((sender, connection), mut task) =
            (http1::handshake(TokioIo::new(stream)).await?, JoinSet::new());
        task.spawn(connection);
        Ok(Connection { service: self, sender, _task: task })
    }

    /// The system's CAs and the InfraEnv's may vouch for a proxy, and never for the service.
    fn proxy_roots(&self) -> anyhow::Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let bundle = self.read("proxy-ca.crt").unwrap_or_default();
        for certificate in CertificateDer::pem_slice_iter(bundle.as_bytes()) {
            roots.add(certificate?)?;
        }
        Ok(roots)
    }

    async fn dial(&self) -> anyhow::Result<Either<TcpStream, TlsStream<TcpStream>>> {
        let (address, proxy) = (self.read("address")?, self.read("proxy").ok());
        let Some(proxy) = proxy else { return open(&address).await.map(Either::Left) };
        let (scheme, proxy) = proxy.split_once("://").context("the proxy is not a URL")?;
        let (login, proxy) = proxy.rsplit_once('@').unwrap_or(("", proxy));
        let stream = open(proxy).await?;
        let stream = if scheme == "http" {
            Either::Left(stream)
        } else {
            let name = proxy.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']']);
            let stream = secure(stream, name, self.proxy_roots()?).await;
            Either::Right(stream.context("TLS with the proxy failed")?)
        };
        let mut request = Request::connect(&address).header("host", &address);
        if !login.is_empty() {
            let login = Vec::from_iter(percent_encoding::percent_decode_str(login));
            request = request
                .header("proxy-authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        let answer = sender.send_request(request.body(Empty::<Bytes>::new())?);
        let (answer, connection) = tokio::join!(
            async {
                let status = answer.await?.status();
                ensure!(status.is_success(), "the proxy answered {status}");
                Ok(())
            },
            connection.without_shutdown()
        );
        answer?;
        Ok(connection?.io.into_inner())
    }
}

async fn open(address: &str) -> anyhow::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    name: &str,
    roots: RootCertStore,
) -> anyhow::Result<TlsStream<S>> {
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?;
    let tls = tokio_rustls::TlsConnector::from(Arc::new(
        tls.with_root_certificates(roots).with_no_client_auth(),
    ));
    Ok(tls.connect(name.to_owned().try_into()?, stream).await?)
}

impl Connection<'_> {
    /// Calls one of this host's routes. The answer's head must come within `patience`.
    pub async fn call(
        &mut self,
        (method, route): (Method, &str),
        body: Body,
        patience: Duration,
    ) -> anyhow::Result<Response<Incoming>> {
        let (path, authorization) =
            (self.service.read("path")?, self.service.read("authorization")?);
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/{route}", path.rsplit_once('/').unwrap_or_default().0))
            .header("host", self.service.read("name")?)
            .header("authorization", authorization.split_once(": ").unwrap_or_default().1)
            .body(body)?;
        let answer = async {
            self.sender.ready().await?;
            self.sender.send_request(request).await
        };
        Ok(timeout(patience, answer).await.context("it does not answer")??)
    }

    /// The same, with all of a successful answer written to `output`.
    pub async fn fetch(
        &mut self,
        route: (Method, &str),
        body: Vec<u8>,
        patience: Duration,
        mut output: impl std::io::Write,
    ) -> anyhow::Result<()> {
        let (head, mut body) = self.call(route, whole(body), patience).await?.into_parts();
        if !head.status.is_success() {
            let answer = timeout(PATIENCE, body.collect()).await??.to_bytes();
            let answer = serde_json::from_slice::<muster_assisted_api::rest::ErrorBody>(&answer);
            anyhow::bail!(
                "it answered {}: {}",
                head.status,
                answer.as_ref().map_or("", |it| it.cause())
            );
        }
        while let Some(frame) = timeout(patience, body.frame()).await?.transpose()? {
            output.write_all(&frame.into_data().unwrap_or_default())?;
        }
        Ok(())
    }
}
