//! Reading a request's body, within limits.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures::StreamExt;
use serde_json::Value;

use super::{JSON, protobuf};
use crate::failure::{Failure, Outcome};
use crate::object::{MAX_BODY_BYTES, MAX_DEPTH};
use crate::schema::Schema;
use crate::yaml;

pub(super) const YAML: &str = "application/yaml";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// As long as kube-apiserver gives a request.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) async fn read(body: Body) -> Outcome<Vec<u8>> {
    tokio::time::timeout(PATIENCE, collect(body)).await.unwrap_or_else(|_| {
        let message = format!("the request's body did not arrive within {} s", PATIENCE.as_secs());
        Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "Timeout", message))
    })
}

async fn collect(body: Body) -> Outcome<Vec<u8>> {
    let too_large = || Failure::too_large(format_args!("limit is {MAX_BODY_BYTES}"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            Failure::bad_request(format!("cannot read the request's body: {error}"))
        })?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(super) fn parse_json(bytes: &[u8]) -> Outcome<Value> {
    serde_json::from_slice(bytes).map_err(|error| {
        // The parser tells its limit from a syntax error by the text alone.
        Failure::bad_request(if error.to_string().starts_with("recursion limit exceeded") {
            format!("the body is nested more than {MAX_DEPTH} levels deep")
        } else {
            format!("the body is not valid JSON: {error}")
        })
    })
}

/// `message` describes the body for protobuf, which only built-in kinds have.
pub(super) fn parse(content_type: &str, bytes: &[u8], message: Option<&Schema>) -> Outcome<Value> {
    match (content_type, message) {
        ("" | JSON, _) => parse_json(bytes),
        (YAML, _) => yaml::read(|options| serde_saphyr::from_slice_with_options(bytes, options))
            .map_err(|problem| Failure::bad_request(format!("the body {problem}"))),
        (PROTOBUF, Some(schema)) => protobuf::decode(schema, bytes)
            .ok_or_else(|| Failure::bad_request("the body is not valid Kubernetes protobuf")),
        (_, Some(_)) => Err(unknown_format(&[JSON, YAML, PROTOBUF])),
        (_, None) => Err(unknown_format(&[JSON, YAML])),
    }
}

pub(super) fn unknown_format(accepted: &[&str]) -> Failure {
    let message =
        "the body of the request was in an unknown format - accepted media types include:";
    Failure::unsupported_media(format!("{message} {}", accepted.join(", ")))
}
