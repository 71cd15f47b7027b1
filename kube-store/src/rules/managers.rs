//! `metadata.managedFields`: which field manager set each field of an object.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::admission::Part;
use super::field_set::FieldSet;
use crate::kinds::{Class, Kind};
use crate::object::{entries, items, set_meta_list, text, timestamp};

/// The stored name of a manager is its own, this, and its user's.
const AS_USER: &str = " as ";

/// What the server sets, or what says which object this is.
static UNMANAGED: LazyLock<FieldSet> = LazyLock::new(|| {
    FieldSet::read(&json!({
        ".": {}, "f:apiVersion": {}, "f:kind": {},
        "f:metadata": {
            ".": {}, "f:name": {}, "f:namespace": {}, "f:uid": {}, "f:generation": {}, "f:resourceVersion": {},
            "f:creationTimestamp": {}, "f:selfLink": {}, "f:managedFields": {},
        },
    }))
});

/// Who writes, and through which subresource.
#[derive(Clone)]
pub(crate) struct Manager {
    pub name: String,
    pub user: Option<String>,
    pub part: Part,
}

impl Manager {
    fn stored_name(&self) -> String {
        let name = &self.name;
        self.user.as_ref().map_or_else(|| name.clone(), |user| format!("{name}{AS_USER}{user}"))
    }

    fn subresource(&self) -> &'static str {
        match self.part {
            Part::Whole => "",
            Part::Status => "status",
            Part::Scale => "scale",
        }
    }
}

/// One entry of the list.
pub(crate) struct Entry {
    /// All but `fieldsV1`.
    pub head: Value,
    pub fields: FieldSet,
}

impl Entry {
    pub fn new(manager: &Manager, operation: &str, kind: &Kind, now: Timestamp) -> Self {
        let mut head = json!({
            "manager": manager.stored_name(), "operation": operation, "apiVersion": kind.api_version,
            "time": timestamp(now), "fieldsType": "FieldsV1",
        });
        if manager.part != Part::Whole {
            head["subresource"] = manager.subresource().into();
        }
        Self { head, fields: FieldSet::default() }
    }

    pub fn is_apply(&self) -> bool {
        self.head["operation"] == "Apply"
    }

    /// A manifest has one manager whoever applies it, or colleagues and a renewed token would conflict with each other.
    pub fn is_applied_by(&self, manager: &Manager) -> bool {
        let user = text(&self.head["manager"]).strip_prefix(&manager.name);
        self.is_apply()
            && user.is_some_and(|user| user.is_empty() || user.starts_with(AS_USER))
            && text(&self.head["subresource"]) == manager.subresource()
    }
}

pub(crate) fn entries_of(object: &Value) -> Vec<Entry> {
    let entry = |stored: &Value| {
        let head = entries(stored).filter(|(key, _)| *key != "fieldsV1");
        let mut fields = FieldSet::read(&stored["fieldsV1"]);
        fields.is_member = false;
        Entry { head: head.map(|(key, value)| (key, value.clone())).collect(), fields }
    };
    items(&object["metadata"]["managedFields"]).iter().map(entry).collect()
}

pub(crate) fn put(object: &mut Value, mut entries: Vec<Entry>) {
    entries.retain(|entry| !entry.fields.is_empty());
    entries.sort_by_key(|entry| !entry.is_apply());
    let stored = |Entry { mut head, fields }| {
        head["fieldsV1"] = fields.to_json();
        head
    };
    set_meta_list(object, "managedFields", entries.into_iter().map(stored).collect());
}

pub(crate) fn managed(mut fields: FieldSet) -> FieldSet {
    fields.subtract(&UNMANAGED);
    fields
}

/// Gives `new` the managers of `old`, and `manager` the fields in which the two differ.
pub(crate) fn record(
    kind: &Kind,
    old: Option<&Value>,
    new: &mut Value,
    manager: &Manager,
    now: Timestamp,
) {
    let stored = items(old.map_or(&Value::Null, |old| &old["metadata"]["managedFields"]));
    // These are most of all writes, and would double in size.
    let is_routine =
        manager.part == Part::Status || matches!(kind.class, Class::Event | Class::Lease);
    if is_routine && stored.iter().all(|entry| entry["operation"] != "Apply") {
        return set_meta_list(new, "managedFields", stored.into());
    }
    let mut entries = old.map(entries_of).unwrap_or_default();
    let [written, removed] = FieldSet::compare(Some(&kind.schema), old, Some(new));
    let mut written = managed(written);
    if kind.has_status && manager.part != Part::Status {
        written.forget("f:status");
    }
    for entry in entries.iter_mut() {
        entry.fields.subtract(&written);
        entry.fields.subtract(&removed);
    }
    if !written.is_empty() {
        let mut own = Entry::new(manager, "Update", kind, now);
        let keys = ["manager", "operation", "subresource"];
        let earlier =
            entries.extract_if(.., |it| keys.iter().all(|key| it.head[key] == own.head[key]));
        earlier.for_each(|entry| written.add(&entry.fields));
        own.fields = written;
        entries.push(own);
    }
    put(new, entries);
}
