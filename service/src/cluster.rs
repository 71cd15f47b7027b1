//! The few ways in which every controller uses the Kubernetes API.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Event, EventSource, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::runtime::controller::Action;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::lifecycle::Notice;
use muster_assisted_api::text;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::sync::broadcast;

/// Marks the Secrets that Muster makes; its value says what for.
pub(crate) const SECRET_LABEL: &str = "muster.internal/secret";

/// The layout of the Secrets that Muster makes.
const SECRET_VERSION: &str = "1";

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

/// Keeps every object of a kind in memory, and names each namespace in which one changes or goes.
pub(crate) async fn mirror<K>(api: Api<K>) -> anyhow::Result<(Store<K>, broadcast::Sender<String>)>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let changes = broadcast::Sender::new(1024);
    let (listed, announce) = (store.clone(), changes.clone());
    let events = watcher(api, watcher::Config::default()).default_backoff().reflect(writer);
    tokio::spawn(events.for_each(move |event| {
        let namespaces: BTreeSet<String> = match event {
            Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                object.namespace().into_iter().collect()
            }
            Ok(watcher::Event::InitDone) => {
                listed.state().iter().filter_map(|object| object.namespace()).collect()
            }
            Ok(_) => BTreeSet::new(),
            Err(error) => {
                tracing::warn!("cannot watch the {}: {error}", K::plural(&()));
                BTreeSet::new()
            }
        };
        namespaces.into_iter().for_each(|namespace| drop(announce.send(namespace)));
        async {}
    }));
    store.wait_until_ready().await?;
    Ok((store, changes))
}

/// A controller's answer to a failed API call. A conflict needs no log line: the newer object is on its way.
pub(crate) fn retry_soon<K: Resource<DynamicType = ()>, C>(
    object: Arc<K>,
    error: &kube::Error,
    _: Arc<C>,
) -> Action {
    if !has_code(error, 409) && !has_code(error, 404) {
        tracing::warn!("cannot update {} {}: {error}", K::kind(&()), object.name_any());
    }
    Action::requeue(Duration::from_secs(2))
}

/// Stores `next` as the status of `object`, unless that has changed since it was read.
pub(crate) async fn patch_status<K, S>(
    api: &Api<K>,
    object: &K,
    stored: Option<&S>,
    next: &S,
) -> kube::Result<K>
where
    K: Resource + Clone + DeserializeOwned + Debug,
    S: Serialize,
{
    let patch = json!({
        "metadata": {"resourceVersion": object.resource_version()},
        "status": merge_patch(&json!(stored), json!(next)),
    });
    api.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await
}

/// The JSON merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: Value) -> Value {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
            for (key, value) in new.into_iter().filter(|(key, value)| old.get(key) != Some(value)) {
                let change = merge_patch(old.get(&key).unwrap_or(&Value::Null), value);
                patch.insert(key, change);
            }
            Value::Object(patch)
        }
        (_, new) => new,
    }
}

/// Logs `notice` and stores it as an Event of `object`, in the background.
pub(crate) fn publish<K: Resource<DynamicType = ()>>(client: &Client, object: &K, notice: Notice) {
    let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
    let message = text::plain(&notice.message);
    if notice.is_warning {
        tracing::warn!("{} {namespace}/{name}: {message}", K::kind(&()));
    } else {
        tracing::info!("{} {namespace}/{name}: {message}", K::kind(&()));
    }
    let event = Event {
        // Names sort in the order of the Events, as those of Kubernetes' own do.
        metadata: ObjectMeta {
            name: Some(format!("{name}.{:x}", Timestamp::now().as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: object.object_ref(&()),
        type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(notice.reason.into()),
        message: Some(message),
        source: Some(EventSource { component: Some("muster".into()), host: None }),
        first_timestamp: Some(Time(now())),
        last_timestamp: Some(Time(now())),
        count: Some(1),
        ..Event::default()
    };
    let events = Api::<Event>::namespaced(client.clone(), &namespace);
    tokio::spawn(async move {
        if let Err(error) = events.create(&PostParams::default(), &event).await {
            tracing::warn!("cannot store an Event for {namespace}/{name}: {error}");
        }
    });
}

/// A Secret of Muster's own, made for `purpose`.
pub(crate) fn new_secret(name: String, purpose: &str, entries: &[(&str, &str)]) -> Secret {
    let entries = entries.iter().chain(&[("version", SECRET_VERSION)]);
    Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some(BTreeMap::from([(SECRET_LABEL.into(), purpose.into())])),
            ..ObjectMeta::default()
        },
        data: Some(
            entries
                .map(|(key, value)| ((*key).into(), ByteString(value.as_bytes().into())))
                .collect(),
        ),
        ..Secret::default()
    }
}

/// One entry of a Secret that [`new_secret`] made.
pub(crate) fn secret_entry<'a>(secret: &'a Secret, key: &str) -> anyhow::Result<&'a str> {
    let name = secret.name_any();
    let entry = |key: &str| {
        let bytes = secret.data.as_ref().and_then(|data| data.get(key));
        let text = bytes.and_then(|bytes| str::from_utf8(&bytes.0).ok());
        text.with_context(|| {
            format!("the Secret {name} has no text under {key:?}; it is damaged, or not Muster's")
        })
    };
    ensure!(
        entry("version")? == SECRET_VERSION,
        "the Secret {name} was written by a newer Muster; upgrade"
    );
    entry(key)
}

/// The Secret `name`, which is stored as `make` gives it if there is none yet.
pub(crate) async fn ensure_secret(
    secrets: &Api<Secret>,
    name: &str,
    make: impl FnOnce() -> anyhow::Result<Secret>,
) -> anyhow::Result<Secret> {
    if let Some(stored) = secrets.get_opt(name).await? {
        return Ok(stored);
    }
    match secrets.create(&PostParams::default(), &make()?).await {
        Err(error) if has_code(&error, 409) => Ok(secrets.get(name).await?),
        created => Ok(created?),
    }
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
}
