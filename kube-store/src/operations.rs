//! Create, update and delete, as steps of the writer's transaction. Each refuses before it writes.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::{Catalog, Class, Kind};
use crate::object::{MAX_BODY_BYTES, assign, is_deleting, meta, timestamp, to_bytes};
use crate::rules::admission;
use crate::rules::deletion::{self, Propagation};
use crate::storage::{Key, Tx};
use crate::{Change, Reviewer, collector};

/// As large as etcd takes by default, so that what is stored here can move to a cluster.
const MAX_OBJECT_BYTES: usize = MAX_BODY_BYTES / 2;

/// Writes to objects of one kind.
pub(crate) struct Operations<'a, 'db> {
    pub tx: &'a mut Tx<'db>,
    pub catalog: &'a Catalog,
    pub kind: &'a Kind,
    pub dry_run: bool,
    pub review: Option<&'a Review>,
}

/// A request's reviewer, and its field manager.
pub(crate) type Review = (Arc<dyn Reviewer>, String);

pub(crate) enum Deleted {
    Gone {
        uid: String,
        json: Vec<u8>,
    },
    /// The object stays until its finalizers have run.
    Marked(Vec<u8>),
}

impl Operations<'_, '_> {
    pub fn existing(&self, key: &Key) -> Outcome<Value> {
        self.tx.get(key)?.ok_or_else(|| Failure::not_found(self.kind, &key.name))
    }

    /// Stores a decoded object that is new, and returns it as stored.
    pub fn create(&mut self, mut object: Value) -> Outcome<Vec<u8>> {
        let namespace = meta(&object, "namespace").to_owned();
        while let Some(name) = admission::generated_name(&object, Uuid::new_v4().as_bytes()) {
            if self.tx.get(&self.kind.key(&namespace, &name))?.is_none() {
                object["metadata"]["name"] = name.into();
            }
        }
        let key = self.kind.key(&namespace, meta(&object, "name"));
        if self.kind.namespaced {
            self.check_namespace_is_open(&key)?;
        }
        admission::admit_new(self.kind, &mut object, &Uuid::new_v4().to_string(), self.tx.now)?;
        if let Some(existing) = self.tx.get(&key)? {
            return Err(Failure::already_exists(self.kind, &key.name, is_deleting(&existing)));
        }
        self.store(&key, None, object)
    }

    fn check_namespace_is_open(&self, key: &Key) -> Outcome<()> {
        let (namespaces, name) = (&self.catalog.namespaces, &key.namespace);
        let namespace = self
            .tx
            .get(&namespaces.key("", name))?
            .ok_or_else(|| Failure::not_found(namespaces, name))?;
        if is_deleting(&namespace) {
            let why = format!(
                "unable to create new content in namespace {name} because it is being terminated"
            );
            let cause = Cause::new(
                "NamespaceTerminating",
                "metadata.namespace",
                format!("namespace {name} is being terminated"),
            );
            return Err(Failure::forbidden(self.kind, &key.name, &why).with_causes(&[cause]));
        }
        Ok(())
    }

    /// Puts an admitted object in the place of `old`, or removes it if that was its last finalizer.
    pub fn replace(&mut self, key: &Key, old: &Value, object: Value) -> Outcome<Vec<u8>> {
        if deletion::is_released(self.kind, &object) {
            self.remove(key, old)?;
            return to_bytes(&object);
        }
        if object == *old { to_bytes(old) } else { self.store(key, Some(old), object) }
    }

    pub fn delete(
        &mut self,
        key: &Key,
        old: &Value,
        propagation: Option<Propagation>,
    ) -> Outcome<Deleted> {
        if self.kind.class == Class::Namespace && key.name == "default" {
            return Err(Failure::forbidden(
                self.kind,
                &key.name,
                "this namespace may not be deleted",
            ));
        }
        let marked = deletion::marked(self.kind, old, propagation, self.tx.now);
        if deletion::is_released(self.kind, &marked) {
            return Ok(Deleted::Gone {
                uid: meta(old, "uid").to_owned(),
                json: self.remove(key, old)?,
            });
        }
        self.replace(key, old, marked).map(Deleted::Marked)
    }

    pub fn remove(&mut self, key: &Key, old: &Value) -> Outcome<Vec<u8>> {
        self.review(key, Some(old), None)?;
        if self.dry_run {
            return to_bytes(old);
        }
        collector::note_change(self.tx, self.catalog, key, Some(old), None)?;
        self.tx.remove(key, old)
    }

    /// It may write, so nothing may be refused after it.
    fn review(&mut self, key: &Key, old: Option<&Value>, new: Option<&Value>) -> Outcome<bool> {
        let Some((reviewer, manager)) = self.review else { return Ok(false) };
        let verdict = reviewer.review(&Change { resource: &self.kind.plural, manager, old, new });
        let made = verdict.map_err(|why| Failure::forbidden(self.kind, &key.name, &why))?;
        let Some(made) = made.filter(|_| !self.dry_run) else { return Ok(false) };
        let kind = self.catalog.find(|kind| made["kind"] == kind.name.as_str());
        let kind = kind.ok_or_else(|| Failure::internal("the reviewer's kind is not served"))?;
        let (tx, catalog) = (&mut *self.tx, self.catalog);
        Operations { tx, catalog, kind, dry_run: false, review: None }.create(made).map(|_| true)
    }

    fn store(&mut self, key: &Key, old: Option<&Value>, mut object: Value) -> Outcome<Vec<u8>> {
        let stamp = |object: &mut Value, tx: &Tx, dry_run: bool| {
            if !dry_run {
                object["metadata"]["resourceVersion"] = tx.next_revision().to_string().into();
            }
            to_bytes(object)
        };
        let mut json = stamp(&mut object, self.tx, self.dry_run)?;
        // An object at the limit must still be able to take the marks of deletion, and to lose an owner.
        let limit = if is_deleting(&object) { MAX_BODY_BYTES } else { MAX_OBJECT_BYTES };
        if json.len() > limit
            && old.map(to_bytes).transpose()?.is_none_or(|old| json.len() > old.len())
        {
            return Err(Failure::too_large(format_args!(
                "an object may take {MAX_OBJECT_BYTES} bytes as JSON"
            )));
        }
        if self.review(key, old, Some(&object))? {
            json = stamp(&mut object, self.tx, false)?;
        }
        if !self.dry_run {
            self.tx.put(key, &object, &json)?;
            collector::note_change(self.tx, self.catalog, key, old, Some(&object))?;
        }
        Ok(json)
    }
}

/// Makes the `default` namespace, and makes the stored definitions those that are served.
pub(crate) fn seed(tx: &mut Tx, catalog: &Catalog, definitions: Vec<Value>) -> Outcome<()> {
    let mut operations =
        Operations { tx, catalog, kind: &catalog.namespaces, dry_run: false, review: None };
    if operations.tx.get(&catalog.namespaces.key("", "default"))?.is_none() {
        operations.create(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}),
        )?;
    }
    operations.kind = &catalog.definitions;
    for key in operations.tx.keys_in(&catalog.definitions.resource, "", u32::MAX)? {
        if !definitions.iter().any(|definition| meta(definition, "name") == key.name) {
            operations.remove(&key, &operations.existing(&key)?)?;
        }
    }
    let custom_kinds = catalog.kinds.iter().filter(|kind| kind.class == Class::Custom);
    for (definition, kind) in definitions.iter().zip(custom_kinds) {
        let key = catalog.definitions.key("", &kind.resource);
        let old = operations.tx.get(&key)?;
        let fresh = json!({"uid": Uuid::new_v4(), "creationTimestamp": timestamp(operations.tx.now), "generation": 1});
        let object = established(
            kind,
            definition,
            old.as_ref().map_or(fresh, |old| old["metadata"].clone()),
        );
        if old.as_ref() != Some(&object) {
            operations.store(&key, old.as_ref(), object)?;
        }
    }
    Ok(())
}

/// A definition with the status that a cluster gives it once its kind is served.
fn established(kind: &Kind, definition: &Value, mut metadata: Value) -> Value {
    for field in ["name", "labels", "annotations"] {
        assign(&mut metadata, field, definition["metadata"][field].clone());
    }
    let mut spec = definition["spec"].clone();
    spec["names"]["listKind"] = kind.list_name.as_str().into();
    spec["names"]["singular"] = kind.singular.as_str().into();
    let condition = |name: &str, reason: &str, message: &str| {
        let since = &metadata["creationTimestamp"];
        json!({"type": name, "status": "True", "reason": reason, "message": message, "lastTransitionTime": since})
    };
    let conditions = [
        condition("NamesAccepted", "NoConflicts", "no conflicts found"),
        condition("Established", "InitialNamesAccepted", "the initial names have been accepted"),
    ];
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec,
        "status": {"acceptedNames": spec["names"], "storedVersions": [kind.version], "conditions": conditions},
    })
}
