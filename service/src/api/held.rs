//! Answers that may take long, and that thousands of hosts wait for at once.
//!
//! While a handler runs, hyper keeps 16 kB of buffers for it, beside the futures of every layer. A handler that has read
//! its request gives the rest of its work to [`hold`], and the connection then waits for that alone.

use std::sync::{Arc, Mutex};

use axum::Extension;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::process::{Resource, getrlimit};

use crate::platform::k8s::lock;

/// For the service's own files, its operators and its downloads.
const KEPT_FILES: u64 = 192;

pub(super) type Answer = BoxFuture<'static, Response>;

#[derive(Clone)]
struct Held(Arc<Mutex<Option<Answer>>>);

/// Stands for the response that `answer` will give, whose body must be small. The body of a POST must have been read.
pub(super) fn hold(answer: impl Future<Output: IntoResponse> + Send + 'static) -> Response {
    let answer = answer.map(IntoResponse::into_response).boxed();
    Extension(Held(Arc::new(Mutex::new(Some(answer))))).into_response()
}

/// What `response` stands for, if it is held.
pub(super) fn take(response: &Response) -> Option<Answer> {
    lock(&response.extensions().get::<Held>()?.0).take()
}

/// Passes the response through `layer`, now or when it has come.
pub(super) fn map(
    response: Response,
    layer: impl FnOnce(Response) -> Response + Send + 'static,
) -> Response {
    match take(&response) {
        Some(answer) => hold(answer.map(layer)),
        None => layer(response),
    }
}

/// The connections that have had an answer held, which are those of hosts. They must leave operators some open files.
#[derive(Default)]
pub(super) struct Seats(Arc<()>);

impl Seats {
    /// A seat is taken until the value is dropped. The error says why there is none.
    pub(super) fn take(&self) -> Result<Arc<()>, String> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let seats = files - KEPT_FILES.min(files / 2);
        let (seat, taken) = (Arc::clone(&self.0), Arc::strong_count(&self.0) as u64 - 1);
        let full = || {
            format!(
                "{seats} hosts are connected, which is all that the service's limit of {files} open files allows; \
                 raise its hard limit (ulimit -Hn, or LimitNOFILE) and restart it"
            )
        };
        if taken == seats {
            tracing::warn!("{}", full());
        }
        if taken <= seats { Ok(seat) } else { Err(full()) }
    }
}
