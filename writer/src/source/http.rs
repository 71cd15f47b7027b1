//! A download that outlives its connections.

use std::error::Error as _;
use std::io::{self, Read};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, ETAG, HeaderValue, LAST_MODIFIED, RANGE};
use reqwest::{Response, StatusCode};
use url::Url;

use super::{Fetcher, SendError, Source, fill};
use crate::Job;
use crate::error::{Cause, Result};

/// A connection that is silent for this long counts as broken.
const SILENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const CANCEL_CHECK: Duration = Duration::from_millis(100);

pub(super) struct Download {
    url: Url,
    /// The URL as it may be shown.
    label: String,
    fetcher: Fetcher,
    job: Job,
    abandoned: Arc<AtomicBool>,
    version: Option<Version>,
    body: Option<Body>,
    /// Received bytes that begin at `position`.
    pending: Bytes,
    position: u64,
    /// Where the wanted range ends, if not at the file's end.
    end: Option<u64>,
}

struct Body {
    response: Response,
    position: u64,
}

/// What tells one version of a file from the next.
struct Version {
    /// Where the redirects led, without the query, in which signatures vary.
    served_from: Url,
    length: Option<u64>,
    validator: Option<HeaderValue>,
}

impl Version {
    fn of(response: &Response, length: Option<u64>) -> Self {
        let mut served_from = response.url().clone();
        served_from.set_query(None);
        let validator =
            [ETAG, LAST_MODIFIED].iter().find_map(|name| response.headers().get(name)).cloned();
        Self { served_from, length, validator }
    }

    /// Mirrors have validators of their own, so between two of them only the length, and in the end the checksum, tells.
    fn differs_from(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(left: &Option<T>, right: &Option<T>) -> bool {
            left.is_some() && right.is_some() && left != right
        }
        differ(&self.length, &other.length)
            || self.served_from == other.served_from && differ(&self.validator, &other.validator)
    }
}

enum Failure {
    Passing(String),
    Final(Cause),
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self::Final(cause)
    }
}

impl Download {
    pub(super) fn new(url: Url, label: String, fetcher: Fetcher, job: Job) -> Self {
        let (abandoned, pending) = Default::default();
        Self {
            url,
            label,
            fetcher,
            job,
            abandoned,
            version: None,
            body: None,
            pending,
            position: 0,
            end: None,
        }
    }

    /// The bytes at `position`, empty at the end.
    fn receive_patiently(&mut self) -> Result<Bytes> {
        let mut failing_since = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let reason = match self.receive() {
                Ok(bytes) => return Ok(bytes),
                Err(Failure::Final(cause)) => return Err(cause),
                Err(Failure::Passing(reason)) => reason,
            };
            self.body = None;
            let is_first_failure = failing_since.is_none();
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= self.fetcher.patience {
                return Err(Cause::Unreachable { location: self.label.clone(), reason });
            }
            if is_first_failure {
                tracing::warn!(
                    "fetching {} stopped at byte {}: {reason}; retrying",
                    self.label,
                    self.position
                );
            }
            self.wait(pause, std::future::pending::<()>)?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn receive(&mut self) -> Result<Bytes, Failure> {
        let end = self.end.or(self.length());
        if end.is_some_and(|end| self.position >= end) {
            // Seeing the body's end frees the connection for the next request.
            if let Some(mut body) = self.body.take() {
                self.wait(CANCEL_CHECK, || body.response.chunk())?;
            }
            return Ok(Bytes::new());
        }
        let mut body = match self.body.take() {
            Some(body) => body,
            None => self.connect()?,
        };
        loop {
            let Some(mut bytes) = self.exchange(|| body.response.chunk())? else {
                let expected = self.end.or(self.length()).unwrap_or(self.position);
                if body.position < expected {
                    return Err(Failure::Passing("the answer ended early".into()));
                }
                return Ok(Bytes::new());
            };
            // A server without Range starts over, with bytes that we have already.
            let known = self.position.saturating_sub(body.position).min(bytes.len() as u64);
            body.position += bytes.len() as u64;
            bytes.advance(known as usize);
            if !bytes.is_empty() {
                self.body = Some(body);
                return Ok(bytes);
            }
        }
    }

    fn connect(&mut self) -> Result<Body, Failure> {
        let mut request =
            self.fetcher.client.get(self.url.clone()).header(ACCEPT_ENCODING, "identity");
        if self.position > 0 || self.end.is_some() {
            let last = self.end.map(|end| (end - 1).to_string()).unwrap_or_default();
            request = request.header(RANGE, format!("bytes={}-{last}", self.position));
        }
        let response = self.exchange(|| self.fetcher.send(request))?;
        let (position, length) = match response.status() {
            StatusCode::OK if self.end.is_some() => {
                return Err(Cause::NeedsScratch(NO_RANGE).into());
            }
            StatusCode::OK => (0, response.content_length()),
            StatusCode::PARTIAL_CONTENT => content_range(&response)
                .filter(|(start, _)| *start <= self.position)
                .ok_or_else(|| {
                    self.unavailable("the server sent a range other than the one asked for".into())
                })?,
            StatusCode::RANGE_NOT_SATISFIABLE => return Err(Cause::Changed.into()),
            status => {
                let reason = format!("the server answered {status}");
                let busy =
                    matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
                return Err(if busy || status.is_server_error() {
                    Failure::Passing(reason)
                } else {
                    self.unavailable(reason)
                });
            }
        };
        let version = Version::of(&response, length);
        match &self.version {
            Some(first) if first.differs_from(&version) => return Err(Cause::Changed.into()),
            Some(_) => {}
            None => self.version = Some(version),
        }
        Ok(Body { response, position })
    }

    fn exchange<T, E: Into<SendError>, F: Future<Output = Result<T, E>>>(
        &self,
        start: impl FnOnce() -> F,
    ) -> Result<T, Failure> {
        match self.wait(SILENCE, start)?.map(|outcome| outcome.map_err(Into::into)) {
            Some(Ok(value)) => Ok(value),
            Some(Err(SendError::Refused(reason))) => Err(self.unavailable(reason)),
            Some(Err(SendError::Http(error)))
                if error.is_redirect() || error.is_builder() || is_tls_refusal(&error) =>
            {
                Err(self.unavailable(explain(error)))
            }
            Some(Err(SendError::Http(error))) => Err(Failure::Passing(explain(error))),
            None => Err(Failure::Passing(format!("no answer for {} s", SILENCE.as_secs()))),
        }
    }

    /// Runs a future for at most `limit`. It is made inside the runtime, as it may set timers.
    fn wait<F: Future>(
        &self,
        limit: Duration,
        start: impl FnOnce() -> F,
    ) -> Result<Option<F::Output>> {
        let deadline = Instant::now() + limit;
        self.fetcher.handle.block_on(async {
            let mut future = pin!(start());
            while let Some(left) = deadline.checked_duration_since(Instant::now()) {
                self.job.check()?;
                if self.abandoned.load(Ordering::Relaxed) {
                    return Err(Cause::Cancelled);
                }
                if let Ok(output) = tokio::time::timeout(left.min(CANCEL_CHECK), &mut future).await
                {
                    return Ok(Some(output));
                }
            }
            Ok(None)
        })
    }

    fn unavailable(&self, reason: String) -> Failure {
        Cause::Unavailable { location: self.label.clone(), reason }.into()
    }
}

const NO_RANGE: &str = "the image is a qcow2 on a server without Range requests";

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.pending.is_empty() {
            self.pending = self.receive_patiently()?;
        }
        let count = buffer.len().min(self.pending.len());
        self.pending.copy_to_slice(&mut buffer[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

impl Source for Download {
    fn length(&self) -> Option<u64> {
        self.version.as_ref()?.length
    }

    fn select(&mut self, position: u64, end: Option<u64>) {
        (self.position, self.end, self.body, self.pending) = (position, end, None, Bytes::new());
    }

    fn read_range(&mut self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.select(offset, Some(offset + buffer.len() as u64));
        fill(self, buffer)?;
        self.receive_patiently().map(drop)
    }

    fn abandon_flag(&self) -> Arc<AtomicBool> {
        self.abandoned.clone()
    }
}

/// The first byte's offset and the file's length, from `bytes FIRST-LAST/LENGTH`.
fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let value = response.headers().get(CONTENT_RANGE)?.to_str().ok()?;
    let (range, length) = value.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, length.parse().ok()))
}

/// A handshake that rustls refuses, as over a certificate, surfaces as invalid data inside other I/O errors.
fn is_tls_refusal(error: &reqwest::Error) -> bool {
    let outermost = std::iter::successors(error.source(), |&error| error.source())
        .find_map(|error| error.downcast_ref());
    let mut nested =
        std::iter::successors(outermost, |error: &&io::Error| error.get_ref()?.downcast_ref());
    error.is_connect() && nested.any(|error| error.kind() == io::ErrorKind::InvalidData)
}

/// The innermost cause, which is the telling one and holds no URL.
pub(super) fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    let cause = innermost.map_or_else(|| error.to_string(), ToString::to_string);
    // rustls ends one message with a link to its own manual.
    cause.split(": https://docs.rs/").next().unwrap_or_default().into()
}
