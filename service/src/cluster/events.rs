//! What an operator can look up later.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::lifecycle::Notice;
use muster_assisted_api::text;

use super::{has_code, now};
use crate::metrics;

/// An Event outlasts five minutes without the API.
const ATTEMPTS: u32 = 60;
const PAUSE: Duration = Duration::from_secs(5);

pub(crate) fn event(object: ObjectReference, notice: Notice) -> Event {
    let name = object.name.clone().unwrap_or_default();
    Event {
        // Names sort in the order of the Events, as those of Kubernetes' own do.
        metadata: ObjectMeta {
            name: Some(format!("{name}.{:x}", Timestamp::now().as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: object,
        type_: Some(if notice.is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(notice.reason.into()),
        message: Some(text::plain(&notice.message)),
        source: Some(EventSource { component: Some("muster".into()), host: None }),
        first_timestamp: Some(Time(now())),
        last_timestamp: Some(Time(now())),
        count: Some(1),
        ..Event::default()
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
    metrics::count_event(notice.reason);
    let event = event(object.object_ref(&()), notice);
    let events = Api::<Event>::namespaced(client.clone(), &namespace);
    tokio::spawn(async move {
        for attempt in 1..=ATTEMPTS {
            match events.create(&PostParams::default(), &event).await {
                Ok(_) => return,
                Err(error) if has_code(&error, 409) => return,
                Err(error)
                    if attempt == ATTEMPTS || has_code(&error, 403) || has_code(&error, 404) =>
                {
                    return tracing::warn!("cannot store an Event for {namespace}/{name}: {error}");
                }
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    });
}
