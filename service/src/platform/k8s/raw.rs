//! Watches whose objects are read no further than needed.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::address;

/// Marks an object whose status a restore has yet to write. Until then it counts as absent.
pub(crate) const RESTORING: &str = "muster.internal/restoring";

/// Short, because hosts are told of nothing while a watch is down.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn is_restoring(object: &impl ResourceExt) -> bool {
    object.annotations().contains_key(RESTORING)
}

/// An object of which only the identity, version, labels and annotations have been read. The echo of our own write costs little, and one object that
/// cannot be read holds up no other.
#[derive(Clone, Debug)]
pub(crate) struct Raw {
    pub(crate) metadata: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub(crate) fn read<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Option<K> {
        let (namespace, name) = address(self);
        // The parser's own message could quote a secret.
        let unreadable = |_: &_| {
            tracing::warn!(
                "cannot read the {} {namespace}/{name}, and leave it alone",
                K::kind(&())
            );
        };
        serde_json::from_str(self.json.get()).inspect_err(unreadable).ok()
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
            labels: Option<BTreeMap<String, String>>,
            annotations: Option<BTreeMap<String, String>>,
        }
        let json = <&RawValue>::deserialize(from)?.to_owned();
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Metadata { name, namespace, uid, resource_version, labels, annotations } =
            head.metadata;
        let metadata = ObjectMeta {
            name,
            namespace,
            uid,
            resource_version,
            labels,
            annotations,
            ..ObjectMeta::default()
        };
        Ok(Self { metadata, json })
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> std::borrow::Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> std::borrow::Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> std::borrow::Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> std::borrow::Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(crate) type Watch = BoxStream<'static, Event<Raw>>;

/// The events of a watch that never gives up. An empty namespace is all of them.
pub(crate) fn watch(
    client: &kube::Client,
    resource: &ApiResource,
    namespace: &str,
    config: watcher::Config,
) -> Watch {
    let api = match namespace {
        "" => Api::<Raw>::all_with(client.clone(), resource),
        one => Api::namespaced_with(client.clone(), one, resource),
    };
    let state = (watcher::watcher(api, config.page_size(100)).boxed(), resource.plural.clone());
    let next = async |(mut watch, plural): (BoxStream<'static, watcher::Result<_>>, String)| {
        let mut failures = 0;
        loop {
            match watch.next().await? {
                Ok(event) => return Some((event, (watch, plural))),
                // The first failure may be the service's own end, or pass at once.
                Err(error) if failures == 1 => {
                    tracing::warn!(
                        "cannot watch the {plural}, and go on trying: {}",
                        super::cause(&error)
                    );
                }
                Err(_) => {}
            }
            failures += 1;
            tokio::time::sleep(PAUSE).await;
        }
    };
    futures::stream::unfold(state, next).boxed()
}
