//! The forms in which objects are sent: whole, as metadata alone, or as rows of a table.

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{JSON, table};
use crate::failure::{Failure, Outcome};
use crate::kinds::Kind;
use crate::object::{parse_stored, to_bytes};

const META: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy)]
pub(super) enum Form {
    Object,
    Metadata,
    Table(RowObject),
}

/// How much of its object a table's row carries.
#[derive(Clone, Copy)]
pub(super) enum RowObject {
    Nothing,
    Metadata,
    Whole,
}

impl Form {
    pub fn negotiate(accept: &str, include_object: Option<&String>) -> Outcome<Self> {
        let row_object = match include_object.map_or("", String::as_str) {
            "" | "Metadata" => RowObject::Metadata,
            "None" => RowObject::Nothing,
            "Object" => RowObject::Whole,
            _ => {
                return Err(Failure::bad_request("includeObject must be None, Metadata or Object"));
            }
        };
        let offer = |range: &str| {
            let mut parts = range.split(';').map(str::trim);
            parts.next().filter(|media| matches!(*media, "" | JSON | "application/*" | "*/*"))?;
            let is_v1 = parts.clone().any(|part| part == "v=v1");
            match parts.find_map(|part| part.strip_prefix("as=")) {
                None => Some(Self::Object),
                Some("Table") if is_v1 => Some(Self::Table(row_object)),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") if is_v1 => {
                    Some(Self::Metadata)
                }
                Some(_) => None,
            }
        };
        let message = "only the following media types are accepted: application/json";
        accept
            .split(',')
            .find_map(offer)
            .ok_or_else(|| Failure::new(StatusCode::NOT_ACCEPTABLE, "NotAcceptable", message))
    }

    /// A stored object as a whole response, or as the object of a watch event.
    pub fn single(self, kind: &Kind, json: Vec<u8>) -> Outcome<Vec<u8>> {
        let Self::Table(row_object) = self else { return self.item(kind, json) };
        let object = parse_stored(&json)?;
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        let (columns, rows) = (table::columns(kind), [row(kind, object, row_object)]);
        to_bytes(
            &json!({"kind": "Table", "apiVersion": META, "metadata": metadata, "columnDefinitions": columns, "rows": rows}),
        )
    }

    /// A stored object as one of a list.
    pub fn item(self, kind: &Kind, json: Vec<u8>) -> Outcome<Vec<u8>> {
        #[derive(Deserialize)]
        struct OnlyMetadata {
            metadata: Value,
        }
        match self {
            Self::Object => Ok(json),
            Self::Metadata => {
                let object: OnlyMetadata =
                    serde_json::from_slice(&json).map_err(Failure::internal)?;
                to_bytes(&partial(object.metadata))
            }
            Self::Table(row_object) => to_bytes(&row(kind, parse_stored(&json)?, row_object)),
        }
    }

    /// A list's text up to its first item. Its metadata comes last, as the continue token is not known before.
    pub fn list_opening(self, kind: &Kind) -> String {
        match self {
            Self::Object => format!(
                r#"{{"apiVersion":{},"kind":{},"items":["#,
                json!(kind.api_version),
                json!(kind.list_name)
            ),
            Self::Metadata => {
                format!(r#"{{"apiVersion":"{META}","kind":"PartialObjectMetadataList","items":["#)
            }
            Self::Table(_) => {
                format!(
                    r#"{{"apiVersion":"{META}","kind":"Table","columnDefinitions":{},"rows":["#,
                    table::columns(kind)
                )
            }
        }
    }

    pub fn list_closing(metadata: &Value) -> String {
        format!(r#"],"metadata":{metadata}}}"#)
    }

    /// An object that has nothing but this metadata.
    pub fn bookmark(self, kind: &Kind, metadata: Value) -> Value {
        match self {
            Self::Object => {
                json!({"kind": kind.name, "apiVersion": kind.api_version, "metadata": metadata})
            }
            Self::Metadata => partial(metadata),
            Self::Table(_) => {
                json!({"kind": "Table", "apiVersion": META, "metadata": metadata, "rows": []})
            }
        }
    }
}

fn partial(metadata: Value) -> Value {
    let mut object = json!({"kind": "PartialObjectMetadata", "apiVersion": META});
    object["metadata"] = metadata;
    object
}

fn row(kind: &Kind, mut object: Value, row_object: RowObject) -> Value {
    let mut row = json!({"cells": table::cells(kind, &object, jiff::Timestamp::now())});
    row["object"] = match row_object {
        RowObject::Nothing => Value::Null,
        RowObject::Metadata => partial(object["metadata"].take()),
        RowObject::Whole => object,
    };
    row
}
