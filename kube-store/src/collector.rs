//! The garbage collector: dependents of deleted owners, the contents of deleted namespaces, and old Events.
//!
//! A write notes, in its own transaction, which objects need a look. So clean-up goes on after a crash.

use serde_json::Value;

use crate::failure::Outcome;
use crate::kinds::{Catalog, Class};
use crate::object::{finalizers, is_deleting, meta, owners, set_meta_list, text};
use crate::operations::Operations;
use crate::rules::deletion::{FOREGROUND, ORPHAN, Propagation, waits_on};
use crate::storage::{Key, Tx};

const EVENT_SECONDS: i64 = 3600;
const EVENT_SWEEP_SECONDS: u64 = 60;

/// Requests wait while chores are done, so few are done at once.
const CHORES_AT_ONCE: usize = 64;

/// Notes what needs a look now that `old` has become `new`.
pub(crate) fn note_change(
    tx: &Tx,
    catalog: &Catalog,
    key: &Key,
    old: Option<&Value>,
    new: Option<&Value>,
) -> Outcome<()> {
    let (old, new) = (old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null));
    let begins_waiting = |finalizer| waits_on(new, finalizer) && !waits_on(old, finalizer);
    if new.is_null() || begins_waiting(FOREGROUND) || begins_waiting(ORPHAN) {
        tx.dependents(&identity(key, meta(old, "uid")))?
            .iter()
            .try_for_each(|dependent| tx.add_chore(dependent))?;
    }
    let is_namespace = key.resource == catalog.namespaces.resource;
    if is_namespace && is_deleting(new) && !is_deleting(old) {
        for kind in catalog.kinds.iter().filter(|kind| kind.namespaced) {
            tx.keys_in(&kind.resource, &key.name, u32::MAX)?
                .iter()
                .try_for_each(|inside| tx.add_chore(inside))?;
        }
    }
    let owners_changed = owners(old) != owners(new);
    if is_deleting(new) || (owners_changed && !owners(new).is_empty()) {
        tx.add_chore(key)?;
    }
    if owners_changed {
        let located = |object| {
            owners(object)
                .iter()
                .filter_map(|reference| Some((owner_key(catalog, key, reference)?, reference)))
        };
        for (owner, reference) in located(old) {
            tx.unlink(&identity(&owner, text(&reference["uid"])), key)?;
            tx.add_chore(&owner)?;
        }
        for (owner, reference) in located(new) {
            tx.link(
                &identity(&owner, text(&reference["uid"])),
                key,
                reference["blockOwnerDeletion"] == true,
            )?;
        }
    }
    if new.is_null() && !key.namespace.is_empty() {
        tx.add_chore(&catalog.namespaces.key("", &key.namespace))?;
    }
    Ok(())
}

/// More than the uid, so that a reference that has the uid right and the rest wrong cannot hold an owner up.
fn identity(Key { resource, namespace, name }: &Key, uid: &str) -> String {
    format!("{resource}/{namespace}/{name}/{uid}")
}

/// Where the owner would be. None if that cannot be known, and then the dependent is left alone.
fn owner_key(catalog: &Catalog, dependent: &Key, reference: &Value) -> Option<Key> {
    let (group, _) = text(&reference["apiVersion"]).split_once('/').unwrap_or_default();
    let kind = catalog.find(|kind| kind.group == group && reference["kind"] == kind.name)?;
    (!kind.namespaced || !dependent.namespace.is_empty())
        .then(|| kind.key(&dependent.namespace, text(&reference["name"])))
}

/// Does some chores, and says whether more are left. `swept_at` is when old Events were last looked for.
pub(crate) fn collect(tx: &mut Tx, catalog: &Catalog, swept_at: &mut i64) -> Outcome<bool> {
    let now = tx.now.as_second();
    if now.abs_diff(*swept_at) >= EVENT_SWEEP_SECONDS {
        *swept_at = now;
        let old_events = tx.keys_written_before(&catalog.events.resource, now - EVENT_SECONDS)?;
        old_events.iter().try_for_each(|event| tx.add_chore(event))?;
    }
    for _ in 0..CHORES_AT_ONCE {
        let Some(key) = tx.take_chore()? else { return Ok(false) };
        if let (Some(kind), Some(object)) =
            (catalog.find(|kind| kind.resource == key.resource), tx.get(&key)?)
        {
            examine(
                &mut Operations { tx, catalog, kind, dry_run: false, review: None },
                &key,
                &object,
            )?;
        }
    }
    Ok(true)
}

/// Makes at most one change, which brings the object back here if there is more to do.
fn examine(operations: &mut Operations, key: &Key, object: &Value) -> Outcome<()> {
    let Operations { tx, catalog, kind, .. } = &*operations;
    if kind.class == Class::Event && tx.written_at(key)? < tx.now.as_second() - EVENT_SECONDS {
        return operations.remove(key, object).map(drop);
    }
    let in_deleted_namespace = tx
        .get(&catalog.namespaces.key("", &key.namespace))?
        .is_some_and(|namespace| is_deleting(&namespace));
    if in_deleted_namespace
        && (!is_deleting(object) || waits_on(object, FOREGROUND) || waits_on(object, ORPHAN))
    {
        return operations.delete(key, object, Some(Propagation::Background)).map(drop);
    }
    if follow_owners(operations, key, object)? || !is_deleting(object) {
        return Ok(());
    }
    for (finalizer, only_blocking) in [(ORPHAN, false), (FOREGROUND, true)] {
        if waits_on(object, finalizer)
            && !operations.tx.has_dependents(&identity(key, meta(object, "uid")), only_blocking)?
        {
            let others =
                finalizers(object).iter().filter(|name| *name != finalizer).cloned().collect();
            return set_list(operations, key, object, "finalizers", others);
        }
    }
    if operations.kind.class == Class::Namespace
        && finalizers(object).is_empty()
        && is_empty(operations, &key.name)?
    {
        operations.remove(key, object)?;
    }
    Ok(())
}

fn is_empty(operations: &Operations, namespace: &str) -> Outcome<bool> {
    for kind in &operations.catalog.kinds {
        if !operations.tx.keys_in(&kind.resource, namespace, 1)?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Present,
    Gone,
    /// Being deleted, and leaving its dependents behind.
    Orphaning,
    /// Being deleted, once its dependents are.
    Waiting,
}

fn owner_state(operations: &Operations, dependent: &Key, reference: &Value) -> Outcome<Owner> {
    let Some(key) = owner_key(operations.catalog, dependent, reference) else {
        return Ok(Owner::Present);
    };
    Ok(match operations.tx.get(&key)?.filter(|owner| reference["uid"] == meta(owner, "uid")) {
        None => Owner::Gone,
        Some(owner) if waits_on(&owner, ORPHAN) => Owner::Orphaning,
        Some(owner) if waits_on(&owner, FOREGROUND) => Owner::Waiting,
        Some(_) => Owner::Present,
    })
}

/// Deletes an object that has no owner left, or else drops its references to owners that are leaving.
/// Says whether it changed the object.
fn follow_owners(operations: &mut Operations, key: &Key, object: &Value) -> Outcome<bool> {
    let states = owners(object)
        .iter()
        .map(|owner| owner_state(operations, key, owner))
        .collect::<Outcome<Vec<_>>>()?;
    if states.iter().all(|state| *state == Owner::Present) {
        return Ok(false);
    }
    let is_default_namespace = operations.kind.class == Class::Namespace && key.name == "default";
    if is_default_namespace
        || states.contains(&Owner::Present)
        || states.contains(&Owner::Orphaning)
    {
        let present =
            owners(object).iter().zip(&states).filter(|(_, state)| **state == Owner::Present);
        set_list(
            operations,
            key,
            object,
            "ownerReferences",
            present.map(|(owner, _)| owner.clone()).collect(),
        )?;
        return Ok(true);
    }
    if is_deleting(object) {
        return Ok(false);
    }
    let mut passes_on = states.contains(&Owner::Waiting);
    if passes_on {
        let dependents = operations.tx.dependents(&identity(key, meta(object, "uid")))?;
        passes_on = !dependents.is_empty();
        // Objects that own each other would wait for each other for ever.
        for dependent in dependents {
            passes_on &= !operations
                .tx
                .get(&dependent)?
                .is_some_and(|dependent| waits_on(&dependent, FOREGROUND));
        }
    }
    operations.delete(key, object, passes_on.then_some(Propagation::Foreground))?;
    Ok(true)
}

fn set_list(
    operations: &mut Operations,
    key: &Key,
    old: &Value,
    field: &str,
    list: Vec<Value>,
) -> Outcome<()> {
    let mut object = old.clone();
    set_meta_list(&mut object, field, list);
    operations.replace(key, old, object).map(drop)
}
