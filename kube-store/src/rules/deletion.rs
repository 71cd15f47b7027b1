//! What a delete request does to one object.

use jiff::Timestamp;
use serde_json::Value;

use super::{admission, builtin};
use crate::failure::{Failure, Outcome};
use crate::kinds::{Class, Kind};
use crate::object::{finalizers, is_deleting, meta, set_meta_list, timestamp};

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";

/// What becomes of an object's dependents.
#[derive(Clone, Copy)]
pub(crate) enum Propagation {
    Background,
    Foreground,
    Orphan,
}

pub(crate) fn check_preconditions(
    kind: &Kind,
    object: &Value,
    preconditions: &Value,
) -> Outcome<()> {
    let checks = [
        ("uid", "UID", "deleted and then recreated"),
        ("resourceVersion", "ResourceVersion", "modified"),
    ];
    for (field, noun, fate) in checks {
        let found = meta(object, field);
        if let Some(wanted) = preconditions[field].as_str().filter(|wanted| *wanted != found) {
            let why = format!(
                "the {noun} in the precondition ({wanted}) does not match the {noun} in record ({found}). \
                 The object might have been {fate}"
            );
            return Err(Failure::conflict(&kind.group, &kind.name, meta(object, "name"), &why));
        }
    }
    Ok(())
}

/// The object marked for deletion. With no propagation given, its finalizers choose one.
pub(crate) fn marked(
    kind: &Kind,
    old: &Value,
    propagation: Option<Propagation>,
    now: Timestamp,
) -> Value {
    let mut object = old.clone();
    if let Some(propagation) = propagation {
        let wanted = match propagation {
            Propagation::Background => None,
            Propagation::Foreground => Some(FOREGROUND),
            Propagation::Orphan => Some(ORPHAN),
        };
        let others =
            finalizers(old).iter().filter(|name| *name != ORPHAN && *name != FOREGROUND).cloned();
        set_meta_list(&mut object, "finalizers", others.chain(wanted.map(Value::from)).collect());
    }
    if !is_deleting(old) {
        object["metadata"]["deletionTimestamp"] = timestamp(now).into();
        if kind.class != Class::Namespace {
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        admission::raise_generation(&mut object);
        builtin::complete(kind.class, &mut object);
    }
    object
}

/// Whether nothing holds the object any longer. A namespace waits for the collector to find it empty.
pub(crate) fn is_released(kind: &Kind, object: &Value) -> bool {
    is_deleting(object) && finalizers(object).is_empty() && kind.class != Class::Namespace
}

/// Whether the object is being deleted and waits on this finalizer.
pub(crate) fn waits_on(object: &Value, finalizer: &str) -> bool {
    is_deleting(object) && finalizers(object).iter().any(|name| name == finalizer)
}
