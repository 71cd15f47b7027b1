//! Reading the standard parts of an object held as JSON.

use serde_json::Value;

use crate::failure::{Failure, Outcome};

/// The deepest nesting of an object; safely below the 128 levels at which serde_json stops reading.
pub(crate) const MAX_DEPTH: usize = 100;

/// The largest request body, as on kube-apiserver.
pub(crate) const MAX_BODY_BYTES: usize = 3 << 20;

/// A string, or "" for anything else: Kubernetes does not tell empty from absent.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    text(&object["metadata"][field])
}

pub(crate) fn finalizers(object: &Value) -> &[Value] {
    items(&object["metadata"]["finalizers"])
}

pub(crate) fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    !meta(object, "deletionTimestamp").is_empty()
}

/// Sets a field, or removes it when `value` is null.
pub(crate) fn assign(parent: &mut Value, field: &str, value: Value) {
    if let Some(map) = parent.as_object_mut() {
        if value.is_null() {
            map.remove(field);
        } else {
            map.insert(field.to_owned(), value);
        }
    }
}

/// Sets a list in the metadata, where an empty one is left out.
pub(crate) fn set_meta_list(object: &mut Value, field: &str, list: Vec<Value>) {
    assign(&mut object["metadata"], field, if list.is_empty() { Value::Null } else { list.into() });
}

pub(crate) fn depth(value: &Value) -> usize {
    match value {
        Value::Array(list) => 1 + list.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(crate) fn check_depth(levels: usize) -> Outcome<()> {
    if levels > MAX_DEPTH {
        return Err(Failure::bad_request(format!(
            "the object is nested more than {MAX_DEPTH} levels deep"
        )));
    }
    Ok(())
}

pub(crate) fn parse_stored(json: &[u8]) -> Outcome<Value> {
    serde_json::from_slice(json)
        .map_err(|error| Failure::internal(format_args!("a stored object is damaged: {error}")))
}

pub(crate) fn to_bytes(value: &Value) -> Outcome<Vec<u8>> {
    serde_json::to_vec(value).map_err(Failure::internal)
}

pub(crate) fn timestamp(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}
