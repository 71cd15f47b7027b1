//! The three kinds of patch.

use json_patch::{AddOperation, PatchOperation};
use serde_json::{Map, Value};

use super::strategic;
use crate::failure::{Failure, Outcome};
use crate::object::{MAX_BODY_BYTES, check_depth, depth, to_bytes};
use crate::schema::Schema;

const MAX_OPERATIONS: usize = 10_000;

pub(crate) enum Patch {
    Json(Vec<PatchOperation>),
    Merge(Value),
    Strategic(Value),
}

impl Patch {
    pub fn json(body: Value) -> Outcome<Self> {
        if !body.is_array() {
            return Err(Failure::bad_request("a JSON patch must be a list of operations"));
        }
        // serde's own message could quote a Secret's value.
        let malformed = |_| {
            Failure::unprocessable(
                "each operation of a JSON patch must have a known op and a valid path",
            )
        };
        let operations: Vec<PatchOperation> = serde_json::from_value(body).map_err(malformed)?;
        if operations.len() > MAX_OPERATIONS {
            let count = operations.len();
            let limit = format!(
                "The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}, got {count}"
            );
            return Err(Failure::too_large(limit));
        }
        Ok(Self::Json(operations))
    }

    pub fn apply(self, schema: &Schema, mut target: Value) -> Outcome<Value> {
        match self {
            Self::Json(operations) => apply_operations(operations, &mut target)?,
            Self::Merge(patch @ Value::Object(_)) => merge(&mut target, patch),
            Self::Strategic(Value::Object(patch)) => {
                strategic::merge(Some(schema), &mut target, patch)?
            }
            _ => return Err(Failure::bad_request("a merge patch must be a JSON object")),
        }
        Ok(target)
    }
}

/// RFC 7386. `json_patch::merge` would copy all of the patch, which is a tenth of the time that a status takes.
fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    let Value::Object(map) = target else { return };
    for (key, value) in fields {
        match value {
            Value::Null => drop(map.remove(&key)),
            value => merge(map.entry(key).or_insert(Value::Null), value),
        }
    }
}

/// One at a time, because a few copies or moves can make an object of any size or depth.
fn apply_operations(operations: Vec<PatchOperation>, target: &mut Value) -> Outcome<()> {
    let mut carried = 0;
    for (index, operation) in operations.into_iter().enumerate() {
        let Some(operation) = as_kubernetes_reads(operation, target) else { continue };
        let (placed, from) = match &operation {
            PatchOperation::Add(add) => (Some(&add.value), None),
            PatchOperation::Replace(replace) => (Some(&replace.value), None),
            PatchOperation::Copy(copy) => (None, target.pointer(copy.from.as_str())),
            PatchOperation::Move(shift) => (None, target.pointer(shift.from.as_str())),
            PatchOperation::Remove(_) | PatchOperation::Test(_) => (None, None),
        };
        carried += from.map(to_bytes).transpose()?.map_or(0, |json| json.len());
        if carried > MAX_BODY_BYTES {
            return Err(Failure::too_large(format_args!(
                "a JSON patch may copy or move {MAX_BODY_BYTES} bytes"
            )));
        }
        check_depth(operation.path().count() + placed.or(from).map_or(0, depth))?;
        json_patch::patch_unsafe(target, &[operation]).map_err(|error| {
            Failure::unprocessable(format!(
                "operation {index} of the JSON patch failed at {}: {}",
                error.path, error.kind
            ))
        })?;
    }
    Ok(())
}

/// kube-apiserver takes an object's missing field for a null, which can be replaced or tested for.
/// None for a test that passes in this way.
fn as_kubernetes_reads(operation: PatchOperation, target: &Value) -> Option<PatchOperation> {
    let path = operation.path();
    let parent = path.parent().and_then(|parent| target.pointer(parent.as_str()));
    let missing = parent.is_some_and(Value::is_object) && target.pointer(path.as_str()).is_none();
    match operation {
        PatchOperation::Replace(replace) if missing => {
            Some(PatchOperation::Add(AddOperation { path: replace.path, value: replace.value }))
        }
        PatchOperation::Test(test) if missing && test.value.is_null() => None,
        other => Some(other),
    }
}
