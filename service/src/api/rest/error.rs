//! Errors in upstream's shapes.

use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use muster_assisted_api::rest::ErrorBody;
use muster_assisted_api::text;
use muster_lifecycle::rest::edits::EditError;
use serde::de::DeserializeOwned;

use crate::controllers::hosts::UpdateError;

pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) cause: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }

    pub(crate) fn bad_request(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub(super) fn invalid(cause: anyhow::Error) -> Self {
        Self::bad_request(format!("{cause:#}"))
    }

    /// Tells the agent to ask again.
    pub(super) fn later(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    /// The next connection may reach the replica that leads.
    pub(super) fn not_leading() -> Self {
        Self::later("this replica of the service does not run that cluster now")
    }

    /// Tells the agent to slow down.
    pub(crate) fn too_many(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, cause)
    }

    /// Tells the agent to enrol again.
    pub(super) fn unknown_key() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "the host key is missing, or is not this host's; enrol again",
        )
    }
}

impl From<UpdateError> for ApiError {
    fn from(error: UpdateError) -> Self {
        match error {
            UpdateError::Gone => Self::unknown_key(),
            UpdateError::Rejected(why) => Self::new(StatusCode::CONFLICT, why.0),
            UpdateError::Busy(_) | UpdateError::Store(_) => Self::later(error.to_string()),
        }
    }
}

impl From<EditError> for ApiError {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Invalid(why) => Self::bad_request(why),
            EditError::Conflict(why) => Self::new(StatusCode::CONFLICT, why),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody::new(self.status.as_u16(), text::plain(&self.cause))))
            .into_response()
    }
}

/// A request's body, or why it could not be read.
pub(crate) type Body = Result<Bytes, BytesRejection>;

/// The body's bytes, if there are not too many.
pub(super) fn bytes(body: Body) -> Result<Bytes, ApiError> {
    let refusal = |status| {
        ApiError::new(status, "the body must be at most 1 MiB, and arrive whole within 30 s")
    };
    let bytes = body.map_err(|why| refusal(why.status()))?;
    if bytes.len() > super::body::MAX_BODY {
        Err(refusal(StatusCode::PAYLOAD_TOO_LARGE))
    } else {
        Ok(bytes)
    }
}

pub(crate) fn parse<T: DeserializeOwned>(body: Body) -> Result<T, ApiError> {
    serde_json::from_slice(&bytes(body)?)
        .map_err(|why| ApiError::bad_request(format!("the body is not valid: {why}")))
}
