//! Running a controller over a mirror. Each object has a task of its own, so a slow one delays no other.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Resource;
use tokio::sync::Notify;

use super::{Address, Changes, Mirror, address, has_code, lock};

const RETRY: Duration = Duration::from_secs(2);

/// When to reconcile an object again although nothing changes, if ever.
pub(crate) type Again = Option<Duration>;

struct Task<K> {
    wake: Arc<Notify>,
    /// The version that it was last woken for.
    seen: Arc<K>,
}

struct Controller<K, F> {
    mirror: Arc<Mirror<K>>,
    reconcile: F,
    tasks: Mutex<HashMap<Address, Task<K>>>,
}

/// Reconciles each object now, when it changes, and when one of `others` names its namespace.
pub(crate) fn control<K, F, R>(mirror: &Arc<Mirror<K>>, others: &[&Changes], reconcile: F)
where
    K: Resource<DynamicType = ()> + Send + Sync + 'static,
    F: Fn(Arc<K>) -> R + Send + Sync + 'static,
    R: Future<Output = kube::Result<Again>> + Send + 'static,
{
    let controller =
        Arc::new(Controller { mirror: Arc::clone(mirror), reconcile, tasks: Mutex::default() });
    let sources = others.iter().map(|changes| (*changes, true)).chain([(&mirror.changes, false)]);
    for (changes, wakes_all) in sources {
        let controller = Arc::clone(&controller);
        changes.for_each(move |namespace| controller.wake(namespace, wakes_all));
    }
    controller.wake("", false);
}

impl<K, F, R> Controller<K, F>
where
    K: Resource<DynamicType = ()> + Send + Sync + 'static,
    F: Fn(Arc<K>) -> R + Send + Sync + 'static,
    R: Future<Output = kube::Result<Again>> + Send + 'static,
{
    fn wake(self: &Arc<Self>, namespace: &str, wakes_all: bool) {
        let mut tasks = lock(&self.tasks);
        for object in self.mirror.within(namespace) {
            tasks.entry(address(&*object)).or_insert_with_key(|address| {
                let wake = Arc::new(Notify::new());
                tokio::spawn(Arc::clone(self).run(address.clone(), Arc::clone(&wake)));
                Task { wake, seen: object }
            });
        }
        for ((inside, name), task) in tasks.iter_mut() {
            if namespace.is_empty() || inside == namespace {
                let now = self.mirror.get(inside, name);
                if wakes_all || now.as_ref().is_none_or(|now| !Arc::ptr_eq(now, &task.seen)) {
                    task.wake.notify_one();
                }
                task.seen = now.unwrap_or_else(|| Arc::clone(&task.seen));
            }
        }
    }

    async fn run(self: Arc<Self>, address: Address, wake: Arc<Notify>) {
        while let Some(object) = self.current(&address) {
            let again = (self.reconcile)(object).await.unwrap_or_else(|error| {
                // After a conflict the newer object is on its way.
                if !has_code(&error, 409) && !has_code(&error, 404) {
                    tracing::warn!(
                        "cannot update the {} {}/{}: {error}",
                        K::kind(&()),
                        address.0,
                        address.1
                    );
                }
                Some(RETRY)
            });
            let _ = tokio::time::timeout(again.unwrap_or(Duration::MAX), wake.notified()).await;
        }
    }

    /// The object, or the end of its task. One lock covers both, so that a namesake never goes without a task.
    fn current(&self, address: &Address) -> Option<Arc<K>> {
        let mut tasks = lock(&self.tasks);
        let object = self.mirror.get(&address.0, &address.1);
        if object.is_none() {
            tasks.remove(address);
        }
        object
    }
}
