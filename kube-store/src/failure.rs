//! Errors in kube-apiserver's shapes, which clients both print and branch on.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::kinds::Kind;

pub(crate) type Outcome<T> = Result<T, Failure>;

/// Keeps the answer to a hopeless object small.
pub(crate) const MAX_CAUSES: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub code: StatusCode,
    reason: String,
    pub message: String,
    details: Option<Box<Value>>,
}

impl Failure {
    pub fn new(code: StatusCode, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.to_owned(), message: message.into(), details: None }
    }

    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    fn about(self, kind: &Kind, name: &str) -> Self {
        self.with_details(details(&kind.group, &kind.plural, name))
    }

    pub fn with_causes(mut self, causes: &[Cause]) -> Self {
        let listed = |Cause { reason, field, message }: &Cause| {
            non_empty([("reason", reason), ("message", message), ("field", field)])
        };
        self.details.get_or_insert_default()["causes"] = causes.iter().map(listed).collect();
        self
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "InternalError",
            format!("Internal error occurred: {cause}"),
        )
    }

    pub fn no_such_path() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "NotFound",
            "the server could not find the requested resource",
        )
        .with_details(json!({}))
    }

    pub fn not_allowed(message: impl Into<String>) -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub fn unsupported_media(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message)
    }

    pub fn too_large(limit: impl Display) -> Self {
        let message = format!("Request entity too large: {limit}");
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge", message)
    }

    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(StatusCode::GONE, "Expired", message)
    }

    pub fn unprocessable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", message)
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "NotFound",
            format!("{} {name:?} not found", kind.resource),
        )
        .about(kind, name)
    }

    pub fn already_exists(kind: &Kind, name: &str, being_deleted: bool) -> Self {
        let prefix = if being_deleted { "object is being deleted: " } else { "" };
        let message = format!("{prefix}{} {name:?} already exists", kind.resource);
        Self::new(StatusCode::CONFLICT, "AlreadyExists", message).about(kind, name)
    }

    /// `noun` is the plural or the kind's name; kube-apiserver uses both.
    pub fn conflict(group: &str, noun: &str, name: &str, why: &str) -> Self {
        let message =
            format!("Operation cannot be fulfilled on {} {name:?}: {why}", qualified(noun, group));
        Self::new(StatusCode::CONFLICT, "Conflict", message)
            .with_details(details(group, noun, name))
    }

    pub fn forbidden(kind: &Kind, name: &str, why: &str) -> Self {
        let message = format!("{} {name:?} is forbidden: {why}", kind.resource);
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message).about(kind, name)
    }

    pub fn invalid(group: &str, kind: &str, name: &str, causes: &[Cause]) -> Self {
        let causes = &causes[..causes.len().min(MAX_CAUSES)];
        let listed = causes
            .iter()
            .map(|c| format!("{}: {}", c.field, c.message))
            .collect::<Vec<_>>()
            .join(", ");
        let listed = if causes.len() > 1 { format!("[{listed}]") } else { listed };
        Self::unprocessable(format!("{} {name:?} is invalid: {listed}", qualified(kind, group)))
            .with_details(details(group, kind, name))
            .with_causes(causes)
    }

    pub fn status(&self) -> Value {
        let mut status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "reason": self.reason, "code": self.code.as_u16(),
        });
        if let Some(details) = &self.details {
            status["details"] = (**details).clone();
        }
        status
    }
}

pub(crate) fn qualified(noun: &str, group: &str) -> String {
    if group.is_empty() { noun.into() } else { format!("{noun}.{group}") }
}

pub(crate) fn details(group: &str, kind: &str, name: &str) -> Value {
    non_empty([("name", name), ("group", group), ("kind", kind)])
}

fn non_empty(fields: [(&str, &str); 3]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.code, Json(self.status())).into_response()
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::internal(format_args!("storage: {error}"))
    }
}

/// What is wrong with one field.
#[derive(Debug)]
pub(crate) struct Cause {
    pub reason: &'static str,
    pub field: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &'static str, field: impl Display, message: impl Into<String>) -> Self {
        Self { reason, field: field.to_string(), message: message.into() }
    }

    pub fn invalid(field: impl Display, value: impl Into<Value>, why: impl Display) -> Self {
        Self::new(
            "FieldValueInvalid",
            field,
            format!("Invalid value: {}: {why}", shown(&value.into())),
        )
    }

    pub fn required(field: impl Display, why: &str) -> Self {
        let colon = if why.is_empty() { "" } else { ": " };
        Self::new("FieldValueRequired", field, format!("Required value{colon}{why}"))
    }

    pub fn forbidden(field: impl Display, why: impl Display) -> Self {
        Self::new("FieldValueForbidden", field, format!("Forbidden: {why}"))
    }

    pub fn too_long(field: impl Display, limit: usize) -> Self {
        let unit = if limit == 1 { "byte" } else { "bytes" };
        Self::new(
            "FieldValueTooLong",
            field,
            format!("Too long: may not be more than {limit} {unit}"),
        )
    }

    pub fn unsupported(field: impl Display, value: &Value, supported: &[Value]) -> Self {
        let supported = supported.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        let message = format!("Unsupported value: {}: supported values: {supported}", shown(value));
        Self::new("FieldValueNotSupported", field, message)
    }
}

/// A value as an error quotes it, cut short if it is long.
pub(crate) fn shown(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(512) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
