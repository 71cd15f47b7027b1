//! Server-side apply: a manifest is merged into its object, and what its manager no longer gives is removed.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use jiff::Timestamp;
use serde_json::Value;

use super::admission::Part;
use super::field_set::{Field, FieldSet, by_step, fields};
use super::managers::{Entry, Manager, managed};
use crate::failure::{Cause, Failure, MAX_CAUSES, Outcome};
use crate::kinds::Kind;
use crate::object::text;
use crate::schema::Schema;

const LAST_APPLIED: [&str; 3] =
    ["f:metadata", "f:annotations", "f:kubectl.kubernetes.io/last-applied-configuration"];

pub(crate) struct Apply<'a> {
    pub kind: &'a Kind,
    pub manager: &'a Manager,
    /// Whether fields that other managers have set to other values are taken from them.
    pub force: bool,
    pub now: Timestamp,
}

impl Apply<'_> {
    /// What `manifest` makes of `live`. `entries` are the object's managers, and are brought up to date.
    pub fn to(&self, live: &Value, manifest: &Value, entries: &mut Vec<Entry>) -> Outcome<Value> {
        let schema = Some(&self.kind.schema);
        let mut own = Entry::new(self.manager, "Apply", self.kind, self.now);
        own.fields = managed(FieldSet::claimed(schema, manifest));

        let (mut earlier, mut kept) = (FieldSet::default(), own.fields.clone());
        for entry in entries.iter() {
            if self.succeeds(entry) { &mut earlier } else { &mut kept }.add(&entry.fields);
        }
        kept.add(&FieldSet::read(&serde_json::json!({"f:metadata": {}})));
        let object = pruned(schema, &merged(schema, live, manifest), &earlier, &kept);

        let [written, removed] = FieldSet::compare(schema, Some(live), Some(&object));
        if !self.force {
            check_conflicts(entries.iter().filter(|entry| !self.succeeds(entry)), &written)?;
        }
        let is_repeat = |it: &Entry| it.is_applied_by(self.manager) && it.fields == own.fields;
        if object == *live && entries.iter().any(is_repeat) {
            return Ok(object);
        }
        entries.retain(|entry| !self.succeeds(entry));
        for entry in entries.iter_mut() {
            entry.fields.subtract(&written);
            entry.fields.subtract(&removed);
        }
        entries.push(own);
        Ok(object)
    }

    /// Whether the entry's fields are this manager's. kubectl takes over those of its own client-side apply.
    fn succeeds(&self, entry: &Entry) -> bool {
        let is_kubectl = self.manager.name == "kubectl" && self.manager.part == Part::Whole;
        let annotation = LAST_APPLIED.iter().fold(&entry.fields, |set, step| set.below(step));
        entry.is_applied_by(self.manager) || (is_kubectl && annotation.is_member)
    }
}

/// A map or a list like `model`, which has these fields.
fn assemble<'a>(model: &Value, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let fields = fields.into_iter();
    if model.is_array() {
        fields.map(|(_, value)| value).collect()
    } else {
        fields.map(|(step, value)| (step.strip_prefix("f:").unwrap_or(step), value)).collect()
    }
}

/// A list's items take the manifest's order, and those that only `live` has stay where they are.
fn merged(schema: Option<&Schema>, live: &Value, manifest: &Value) -> Value {
    let (old, new) = match (fields(schema, live), fields(schema, manifest)) {
        (Some(old), _) if manifest.is_null() && !old.is_empty() => return live.clone(),
        (Some(old), Some(new)) if live.is_array() == manifest.is_array() => (old, new),
        _ => return manifest.clone(),
    };
    let (in_old, in_new) = (by_step(&old), by_step(&new));
    let (mut order, mut given) = (Vec::<&Field>::new(), new.iter());
    for field in &old {
        if !in_new.contains_key(field.step.as_str()) {
            order.push(field);
            continue;
        }
        for next in given.by_ref() {
            order.push(next);
            if in_old.contains_key(next.step.as_str()) {
                break;
            }
        }
    }
    let fields = order.into_iter().chain(given).map(|field| {
        let step = field.step.as_str();
        let before = in_old.get(step).filter(|_| in_new.contains_key(step));
        (
            step,
            before
                .map_or_else(|| field.value.clone(), |it| merged(it.schema, it.value, field.value)),
        )
    });
    assemble(manifest, fields)
}

/// `value` without the fields in `earlier` that no manager has any more.
fn pruned(schema: Option<&Schema>, value: &Value, earlier: &FieldSet, kept: &FieldSet) -> Value {
    let Some(all) = fields(schema, value).filter(|_| !earlier.is_empty()) else {
        return value.clone();
    };
    let rest = all.iter().filter_map(|Field { step, schema, value }| {
        let (earlier, kept) = (earlier.below(step), kept.below(step));
        // A list's item goes with the last manager that gave it, whatever others have set in it.
        let is_dropped = if step.starts_with("f:") {
            !earlier.is_empty() && kept.is_empty()
        } else {
            earlier.is_member && !kept.is_member
        };
        (!is_dropped).then(|| (step.as_str(), pruned(*schema, value, earlier, kept)))
    });
    assemble(value, rest)
}

/// In kube-apiserver's words, which tools parse.
fn check_conflicts<'a>(others: impl Iterator<Item = &'a Entry>, written: &FieldSet) -> Outcome<()> {
    let mut conflicts = BTreeMap::<String, Vec<String>>::new();
    for entry in others {
        let mut manager = entry.head["manager"].to_string();
        if let Some(subresource) = entry.head.get("subresource") {
            manager += &format!(" with subresource {subresource}");
        }
        if !entry.is_apply() {
            manager += &format!(" using {}", text(&entry.head["apiVersion"]));
        }
        for path in entry.fields.shared_with(written).into_iter().take(MAX_CAUSES) {
            conflicts.entry(manager.clone()).or_default().push(path);
        }
    }
    let causes = conflicts.iter().flat_map(|(manager, paths)| {
        let cause =
            move |it| Cause::new("FieldManagerConflict", it, format!("conflict with {manager}"));
        paths.iter().map(cause)
    });
    let causes: Vec<_> = causes.collect();
    let message = match &causes[..] {
        [] => return Ok(()),
        [only] => format!("Apply failed with 1 conflict: {}: {}", only.message, only.field),
        _ => {
            let each = conflicts.iter().map(|(manager, paths)| {
                format!("conflicts with {manager}:\n- {}", paths.join("\n- "))
            });
            format!(
                "Apply failed with {} conflicts: {}",
                causes.len(),
                Vec::from_iter(each).join("\n")
            )
        }
    };
    Err(Failure::new(StatusCode::CONFLICT, "Conflict", message).with_causes(&causes))
}
