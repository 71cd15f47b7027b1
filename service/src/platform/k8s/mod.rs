//! The few ways in which every controller uses the Kubernetes API.

mod events;
mod patches;
mod raw;
mod secrets;

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use events::{EVENTS, event, log, publish, stamp, store_event};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
pub(crate) use muster_assisted_api::resources::address;
pub use patches::merge_patch;
pub(crate) use patches::{patch_status, store_status, write_labels, write_status};
pub(crate) use raw::{RESTORING, Raw, Watch, is_restoring, watch};
pub(crate) use secrets::{
    SECRET_LABEL, ensure_secret, is_left_over, new_secret, own_secret, pick_entry, secret_entry,
    secret_purpose,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// A namespace and a name in it.
pub(crate) type Address = (String, String);

/// Locks `mutex`. What our mutexes guard is whole after every statement, so a panic elsewhere spoils nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time, in the whole seconds that Kubernetes stores.
pub(crate) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

/// Orders the versions of one object.
pub(crate) fn version(object: &impl Resource) -> Option<u128> {
    object.meta().resource_version.as_ref()?.parse().ok()
}

/// Whether the API answered with this HTTP status.
pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Whether the object has changed or gone since it was read, so that a newer one is on its way.
pub(crate) fn is_stale(error: &kube::Error) -> bool {
    has_code(error, 409) || has_code(error, 404)
}

/// The innermost cause of an error of the API's client. The outer ones add their types' names and a dump of the answer.
pub(crate) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    muster_assisted_api::text::without_link(&innermost.unwrap_or(error).to_string()).into()
}

/// Whether the API would give the same error again: the request is forbidden, too large or invalid.
pub(crate) fn is_refusal(error: &kube::Error) -> bool {
    [403, 413, 422].into_iter().any(|code| has_code(error, code))
}

/// The API of the namespace that `object` is in.
pub(crate) fn namespaced_api<K>(client: &Client, object: &impl Resource) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    Api::namespaced(client.clone(), object.meta().namespace.as_deref().unwrap_or_default())
}

/// Has a patch recorded as that of the field manager `name`.
pub(crate) fn managed_by(name: &str) -> PatchParams {
    PatchParams { field_manager: Some(name.into()), ..PatchParams::default() }
}

/// Lets the deletion of `object` go on, if a finalizer of upstream's holds it up.
pub(crate) async fn drop_upstreams_finalizers<K>(api: &Api<K>, object: &K) -> kube::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let Some(remaining) = muster_lifecycle::finalizers::remaining(object.meta()) else {
        return Ok(());
    };
    let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": remaining});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    api.patch(&object.name_any(), &PatchParams::default(), &patch).await.map(drop)
}

/// Deletes the object with this uid, and no namesake that has taken its place.
pub(crate) fn only_uid(uid: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid, resource_version: None })
}

/// One YAML document. Scripts pick values out of it by line, so long ones are not folded.
pub fn yaml(value: &impl Serialize) -> anyhow::Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
