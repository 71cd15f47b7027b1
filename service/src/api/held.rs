//! Answers that may take long, and that thousands of hosts wait for at once.
//!
//! While a handler runs, hyper keeps 16 kB of buffers for it, beside the futures of every layer. A handler that has read
//! its request gives the rest of its work to [`hold`], and the connection then waits for that alone.

use std::sync::{Arc, Mutex};

use axum::Extension;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::platform::k8s::lock;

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
