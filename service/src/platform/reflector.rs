//! Every object of a kind in memory: kube-runtime's store, with the indexes and handlers of client-go's informers.

use std::any::TypeId;
use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ApiResource;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{Config, Event};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::handlers::{Change, Handlers};
use super::k8s::{self, Address, Raw, address, lock};

/// A kind that can be reflected and reconciled.
pub(crate) trait Kind:
    Resource<DynamicType = (), Scope: 'static>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope: 'static>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Values by a namespace and a key in it, in order. Most keys have one, for which a tree would take ten times the room.
#[derive(Default)]
pub(crate) struct Index<V>(HashMap<Address, Vec<V>>);

impl<V: Ord + Clone> Index<V> {
    pub(crate) fn get(
        &self,
        namespace: &str,
        key: &str,
    ) -> impl ExactSizeIterator<Item = &V> + use<'_, V> {
        self.0.get(&(namespace.into(), key.into())).map(|values| values.iter()).unwrap_or_default()
    }

    /// Moves `value` from the keys `old` to the keys `new`.
    pub(crate) fn shift(&mut self, namespace: &str, value: &V, old: &[String], new: &[String]) {
        for gone in old.iter().filter(|key| !new.contains(key)) {
            let key = (namespace.into(), gone.clone());
            let Some(values) = self.0.get_mut(&key) else { continue };
            if let Ok(place) = values.binary_search(value) {
                values.remove(place);
            }
            if values.is_empty() {
                self.0.remove(&key);
            }
        }
        for added in new.iter().filter(|key| !old.contains(key)) {
            let values = self
                .0
                .entry((namespace.into(), added.clone()))
                .or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = values.binary_search(value) {
                values.insert(place, value.clone());
            }
        }
    }
}

/// A store that controllers can use at once. Each change is applied to it singly, also after a new list.
pub(crate) fn ready_writer<K: Kind>() -> Writer<K> {
    let mut writer = Writer::default();
    writer.apply_watcher_event(&Event::InitDone);
    writer
}

pub(crate) struct Reflector<K: Kind> {
    pub(super) store: Store<K>,
    writer: Mutex<(Writer<K>, Index<Address>)>,
    keys: fn(&K) -> Vec<String>,
    pub(crate) changes: Handlers<Change<K>>,
}

impl<K: Kind> Reflector<K> {
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name).within(namespace))
    }

    /// The objects that have `key`, by name. An empty namespace is all of them, and every object has the empty key.
    pub(crate) fn by_key(&self, namespace: &str, key: &str) -> Vec<Arc<K>> {
        let (_, index) = &*lock(&self.writer);
        index
            .get(namespace, key)
            .filter_map(|(namespace, name)| self.get(namespace, name))
            .collect()
    }

    pub(crate) fn within(&self, namespace: &str) -> Vec<Arc<K>> {
        self.by_key(namespace, "")
    }

    pub(crate) fn all(&self) -> Vec<Arc<K>> {
        self.within("")
    }

    fn apply(&self, at: &Address, event: &Event<K>) {
        let old = self.get(&at.0, &at.1);
        let mut guard = lock(&self.writer);
        guard.0.apply_watcher_event(event);
        let change = Change { old, new: self.get(&at.0, &at.1) };
        let keys = |object: &Arc<K>| [(self.keys)(object), vec![String::new()]].concat();
        let [old, new] =
            [&change.old, &change.new].map(|it| it.as_ref().map(keys).unwrap_or_default());
        for namespace in ["", &at.0] {
            guard.1.shift(namespace, at, &old, &new);
        }
        drop(guard);
        self.changes.call(&change);
    }
}

/// Holds the objects that a watch reports.
pub(crate) trait Cache: Send + Sync + 'static {
    /// The uid of each object that it holds.
    fn known(&self) -> HashMap<Address, Option<String>>;
    fn put(self: Arc<Self>, object: Raw);
    /// Forgets an object, unless another has taken its name since.
    fn remove(&self, address: &Address, uid: Option<&str>);
}

impl<K: Kind> Cache for Reflector<K> {
    fn known(&self) -> HashMap<Address, Option<String>> {
        self.all().iter().map(|object| (address(&**object), object.uid())).collect()
    }

    fn put(self: Arc<Self>, raw: Raw) {
        raw.read().into_iter().for_each(|object| self.apply(&address(&raw), &Event::Apply(object)));
    }

    fn remove(&self, at: &Address, uid: Option<&str>) {
        if let Some(known) = self.get(&at.0, &at.1).filter(|it| it.meta().uid.as_deref() == uid) {
            self.apply(at, &Event::Delete(K::clone(&known)));
        }
    }
}

/// The part of the API that is this service's business.
pub(crate) struct Scope {
    pub(super) client: Client,
    /// The namespaces that it is confined to; none if it is not.
    pub(crate) namespaces: Vec<String>,
    /// The definitions that are absent or another operator's. It sees no object of those kinds.
    pub(super) left_alone: Vec<String>,
}

impl Scope {
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|known| known == namespace)
    }

    /// Reflects the objects that `labels` selects, and returns once it has those that exist.
    pub(crate) async fn reflect<K: Kind>(&self, labels: &str) -> Arc<Reflector<K>> {
        self.reflect_by(labels, |_| Vec::new()).await
    }

    /// The same, with an index by `keys`.
    pub(crate) async fn reflect_by<K: Kind>(
        &self,
        labels: &str,
        keys: fn(&K) -> Vec<String>,
    ) -> Arc<Reflector<K>> {
        let (writer, changes) = (ready_writer(), Handlers::default());
        let (store, writer) = (writer.as_reader(), Mutex::new((writer, Index::default())));
        let reflector = Arc::new(Reflector { store, writer, keys, changes });
        let is_namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
        self.follow(&ApiResource::erase::<K>(&()), is_namespaced, labels, reflector.clone()).await;
        reflector
    }

    /// Tells `cache` of every object that `labels` selects, and returns once it has those that exist.
    pub(crate) async fn follow(
        &self,
        kind: &ApiResource,
        is_namespaced: bool,
        labels: &str,
        cache: Arc<dyn Cache>,
    ) {
        if self.left_alone.contains(&format!("{}.{}", kind.plural, kind.group)) {
            return;
        }
        let is_confined = is_namespaced && !self.namespaces.is_empty();
        for namespace in if is_confined { self.namespaces.clone() } else { vec![String::new()] } {
            let events =
                k8s::watch(&self.client, kind, &namespace, Config::default().labels(labels));
            let (listed, is_listed) = oneshot::channel();
            tokio::spawn(fill(Arc::clone(&cache), namespace, events, listed));
            let _ = is_listed.await;
        }
    }
}

/// Several namespaces' watches fill one cache, so a new list replaces only the objects of its own.
async fn fill(
    cache: Arc<dyn Cache>,
    namespace: String,
    mut events: k8s::Watch,
    listed: oneshot::Sender<()>,
) {
    let (mut listed, mut unlisted) = (Some(listed), HashMap::new());
    while let Some(event) = events.next().await {
        match event {
            Event::Apply(object) | Event::InitApply(object) if k8s::is_restoring(&object) => {}
            Event::Apply(object) | Event::InitApply(object) => {
                unlisted.remove(&address(&object));
                Arc::clone(&cache).put(object);
            }
            Event::Delete(object) => cache.remove(&address(&object), object.meta().uid.as_deref()),
            Event::Init => {
                unlisted = cache.known();
                unlisted.retain(|(inside, _), _| namespace.is_empty() || *inside == namespace);
            }
            Event::InitDone => {
                unlisted.drain().for_each(|(address, uid)| cache.remove(&address, uid.as_deref()));
                listed.take().map(|listed| listed.send(()));
            }
        }
    }
}
