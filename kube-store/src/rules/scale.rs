//! The scale subresource: an `autoscaling/v1` Scale laid over three fields of an object.

use serde_json::{Value, json};

use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::ScalePaths;
use crate::object::{assign, meta};

fn at<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').skip(1).fold(object, |value, field| &value[field])
}

pub(crate) fn view(paths: &ScalePaths, object: &Value) -> Value {
    let replicas = |path| at(object, path).as_i64().unwrap_or(0);
    let mut scale = json!({
        "kind": "Scale", "apiVersion": "autoscaling/v1", "metadata": {}, "spec": {},
        "status": {"replicas": replicas(&paths.status_replicas_path)},
    });
    for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        assign(&mut scale["metadata"], field, object["metadata"][field].clone());
    }
    assign(
        &mut scale["spec"],
        "replicas",
        Some(replicas(&paths.spec_replicas_path)).filter(|count| *count != 0).into(),
    );
    if let Some(path) = &paths.label_selector_path {
        assign(&mut scale["status"], "selector", at(object, path).clone());
    }
    scale
}

/// The object with the replicas of `scale`, and with its resourceVersion if it gives one.
pub(crate) fn apply(paths: &ScalePaths, old: &Value, scale: &Value) -> Outcome<Value> {
    let replicas = &scale["spec"]["replicas"];
    if !(scale["spec"].is_object() || scale["spec"].is_null())
        || !(replicas.is_i64() || replicas.is_null())
    {
        return Err(Failure::bad_request("the Scale's spec.replicas must be an integer"));
    }
    if meta(scale, "name") != meta(old, "name") {
        return Err(Failure::bad_request(
            "the name of the Scale does not match the name on the URL",
        ));
    }
    let nest = |inner, field: &str| json!({field: inner});
    let change = paths
        .spec_replicas_path
        .trim_start_matches('.')
        .rsplit('.')
        .fold(json!(replicas.as_i64().unwrap_or(0)), nest);
    let mut object = old.clone();
    json_patch::merge(&mut object, &change);
    let version = meta(scale, "resourceVersion");
    if !version.is_empty() {
        object["metadata"]["resourceVersion"] = version.into();
    }
    Ok(object)
}

pub(super) fn validate(paths: &ScalePaths, object: &Value, causes: &mut Vec<Cause>) {
    for path in [&paths.spec_replicas_path, &paths.status_replicas_path] {
        match at(object, path).as_i64() {
            Some(count @ ..0) => {
                causes.push(Cause::invalid(path, count, "should be a non-negative integer"))
            }
            Some(count) if count > i32::MAX.into() => {
                causes.push(Cause::invalid(
                    path,
                    count,
                    format_args!("should be less than or equal to {}", i32::MAX),
                ));
            }
            _ => {}
        }
    }
}
