//! Merge patches that hold only what has changed.

use std::collections::BTreeMap;

use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::Request;
use kube::core::object::HasStatus;
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A merge patch that borrows from the new text. Comparing texts takes a fraction of the time that building trees does.
#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Difference<'a> {
    Whole(&'a RawValue),
    Fields(BTreeMap<String, Difference<'a>>),
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl<'a> Difference<'a> {
    /// Either may be any JSON, but only of two objects is there more to say than the new text.
    fn between(old: &str, new: &'a str) -> Option<Self> {
        let (mut old, new): (Fields, Fields) =
            (serde_json::from_str(old).ok()?, serde_json::from_str(new).ok()?);
        let mut changes = BTreeMap::new();
        for (key, new) in new {
            let old = old.remove(&key).unwrap_or(RawValue::NULL).get();
            if old != new.get() {
                changes.insert(key, Self::between(old, new.get()).unwrap_or(Self::Whole(new)));
            }
        }
        changes.extend(old.into_keys().map(|gone| (gone, Self::Whole(RawValue::NULL))));
        Some(Self::Fields(changes))
    }
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_patch(old: &Value, new: Value) -> Value {
    Difference::between(&old.to_string(), &new.to_string()).map_or(new, |changes| json!(changes))
}

/// A kind whose status can be written.
pub(crate) trait Reported:
    Resource<DynamicType = ()> + HasStatus<Status: Serialize + PartialEq> + DeserializeOwned
{
}

impl<K> Reported for K where
    K: Resource<DynamicType = ()> + HasStatus<Status: Serialize + PartialEq> + DeserializeOwned
{
}

/// Sends the patch to the status `next`, which applies only to this version of `object`, and reads the answer as `T`.
async fn send_status<K: Reported, T: DeserializeOwned>(
    client: &Client,
    object: &K,
    next: &K::Status,
) -> kube::Result<T> {
    #[derive(Debug, Serialize)]
    struct StatusPatch<'a> {
        metadata: Value,
        status: Option<Difference<'a>>,
    }
    let old = object.status().map_or_else(|| Ok("{}".into()), serde_json::to_string);
    let (old, new) = old
        .and_then(|old| Ok((old, serde_json::to_string(next)?)))
        .map_err(kube::Error::SerdeError)?;
    let patch = Patch::Merge(StatusPatch {
        metadata: json!({"resourceVersion": object.resource_version()}),
        status: Difference::between(&old, &new),
    });
    let request = requests(object)
        .patch_subresource("status", &object.name_any(), &PatchParams::default(), &patch)
        .map_err(kube::Error::BuildRequest)?;
    client.request(request).await
}

fn requests<K: Resource<DynamicType = ()>>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}

/// Stores `next` as the status of `object`, unless that has changed since it was read.
pub(crate) async fn patch_status<K: Reported>(
    client: &Client,
    object: &K,
    next: &K::Status,
) -> kube::Result<K> {
    send_status(client, object, next).await
}

/// Stores a status if it is new, and says whether it was.
pub(crate) async fn store_status<K: Reported>(
    client: &Client,
    object: &K,
    next: &K::Status,
) -> kube::Result<bool> {
    if object.status() == Some(next) {
        Ok(false)
    } else {
        write_status(client, object, next).await.map(|_| true)
    }
}

/// All that is read of an answer by a caller that knows what it wrote.
#[derive(Deserialize)]
struct Written {
    metadata: Stamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
}

impl Written {
    fn after(self, before: &ObjectMeta) -> ObjectMeta {
        let Stamp { resource_version, labels } = self.metadata;
        ObjectMeta { resource_version, labels, ..before.clone() }
    }
}

/// As [`patch_status`], but gives only the new metadata.
pub(crate) async fn write_status<K: Reported>(
    client: &Client,
    object: &K,
    next: &K::Status,
) -> kube::Result<ObjectMeta> {
    let written: Written = send_status(client, object, next).await?;
    Ok(written.after(object.meta()))
}

/// Sets or removes labels of this version of `object`, and gives the new metadata.
pub(crate) async fn write_labels<K: Resource<DynamicType = ()>>(
    client: &Client,
    object: &K,
    labels: BTreeMap<&String, Option<&String>>,
) -> kube::Result<ObjectMeta> {
    let metadata = json!({"resourceVersion": object.resource_version(), "labels": labels});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let request = requests(object).patch(&object.name_any(), &PatchParams::default(), &patch);
    let written: Written = client.request(request.map_err(kube::Error::BuildRequest)?).await?;
    Ok(written.after(object.meta()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_patch_holds_only_the_changes_and_removes_what_is_gone() {
        let old = json!({"same": [1], "gone": 1, "inner": {"same": 1, "gone": 2, "list": [1, 2]}});
        let new = json!({"same": [1], "inner": {"same": 1, "list": [1]}, "new": {"a": 1}});
        let patch = json!({"gone": null, "inner": {"gone": null, "list": [1]}, "new": {"a": 1}});
        assert_eq!(merge_patch(&old, new), patch);
    }

    #[test]
    fn a_value_that_changes_its_type_is_replaced_whole() {
        let old = json!({"a\"\n": {"x": 1}, "b": [1], "c": 1});
        let new = json!({"a\"\n": "{}", "b": {"x": 1}, "c": null});
        assert_eq!(merge_patch(&old, new.clone()), new);
        assert_eq!(merge_patch(&Value::Null, new.clone()), new);
    }
}
