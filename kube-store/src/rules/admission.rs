//! From what a client sent to what is stored.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{builtin, metadata, scale};
use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::{Class, Kind};
use crate::object::{assign, check_depth, depth, entries, is_deleting, meta, text, timestamp};
use crate::schema::Place;
use crate::storage::Key;

/// The part of an object that a request is about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Whole,
    Status,
    Scale,
}

/// Checks that `object` is of this kind, then prunes and defaults it. Returns the unknown fields.
pub(crate) fn decode(kind: &Kind, object: &mut Value) -> Outcome<Vec<String>> {
    if !object.is_object() {
        return Err(unreadable(kind, "the body is not an object"));
    }
    if let Some(metadata) = object.get_mut("metadata") {
        assign(metadata, "managedFields", Value::Null);
    }
    check_depth(depth(object))?;
    check_identity(kind, object)?;
    // All of a built-in kind is a Go struct, and of a custom kind only the metadata.
    let read = match (kind.class, kind.schema.field("metadata"), object.get_mut("metadata")) {
        (Class::Custom, Some(schema), Some(metadata)) => {
            schema.read_typed(metadata, Place::Field(&Place::Root, "metadata"))
        }
        (Class::Custom, ..) => Ok(()),
        _ => kind.schema.read_typed(object, Place::Root),
    };
    read.map_err(|error| unreadable(kind, &error.to_string()))?;
    let mut unknown = Vec::new();
    kind.schema.normalize(object, Place::Root, &mut unknown);
    if object.get("metadata").is_none() {
        object["metadata"] = json!({});
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|field, value| !is_empty(value) && field != "selfLink");
    }
    Ok(unknown)
}

/// What counts of a manifest that is applied to this part of an object.
pub(crate) fn applied_part(kind: &Kind, part: Part, mut manifest: Value) -> Outcome<Value> {
    if !manifest["metadata"]["managedFields"].is_null() {
        return Err(Failure::bad_request("metadata.managedFields must be nil"));
    }
    if !manifest["metadata"].is_object() {
        return Err(unreadable(kind, "the body is not an object with metadata"));
    }
    let mut bare = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {}});
    for field in ["name", "namespace", "resourceVersion"] {
        assign(&mut bare["metadata"], field, manifest["metadata"][field].clone());
    }
    if let Some(paths) = kind.scale.as_ref().filter(|_| part == Part::Scale) {
        return scale::apply(paths, &bare, &manifest);
    }
    check_identity(kind, &mut manifest)?;
    if part == Part::Status {
        assign(&mut bare, "status", manifest["status"].take());
        return Ok(bare);
    }
    if kind.has_status {
        assign(&mut manifest, "status", Value::Null);
    }
    Ok(manifest)
}

pub(crate) fn unreadable(Kind { name, version, .. }: &Kind, why: &str) -> Failure {
    Failure::bad_request(format!(
        "{name} in version {version:?} cannot be handled as a {name}: {why}"
    ))
}

fn is_empty(value: &Value) -> bool {
    value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|map| map.is_empty())
}

fn check_identity(kind: &Kind, object: &mut Value) -> Outcome<()> {
    for (field, noun, wanted) in
        [("apiVersion", "API version", &kind.api_version), ("kind", "kind", &kind.name)]
    {
        match text(&object[field]) {
            "" if kind.class != Class::Custom => object[field] = wanted.as_str().into(),
            found if found == wanted => {}
            "" => return Err(unreadable(kind, &format!("{field} is missing"))),
            found if field == "kind" && kind.class == Class::Custom => {
                let cause = Cause::invalid(field, found, format_args!("must be {wanted}"));
                return Err(Failure::invalid(&kind.group, found, meta(object, "name"), &[cause]));
            }
            found => {
                let message = format!(
                    "the {noun} in the data ({found}) does not match the expected {noun} ({wanted})"
                );
                return Err(Failure::bad_request(message));
            }
        }
    }
    Ok(())
}

/// Checks that a decoded object belongs at `key`, whose name is empty for a create, and sets its namespace.
pub(crate) fn check_address(kind: &Kind, key: &Key, object: &mut Value) -> Outcome<()> {
    let (name, namespace) = (meta(object, "name"), meta(object, "namespace"));
    // Only a name that is not valid has to be escaped in a URL.
    if key.name.contains('%') {
        let message =
            format!("the name {name:?} is not valid; use lower case letters, digits, '-' and '.'");
        return Err(Failure::bad_request(message));
    }
    if !key.name.is_empty() && name != key.name {
        let message = format!(
            "the name of the object ({name}) does not match the name on the URL ({})",
            key.name
        );
        return Err(Failure::bad_request(message));
    }
    if kind.namespaced && !namespace.is_empty() && namespace != key.namespace {
        let message =
            "the namespace of the provided object does not match the namespace sent on the request";
        return Err(Failure::bad_request(message));
    }
    assign(
        &mut object["metadata"],
        "namespace",
        kind.namespaced.then_some(key.namespace.as_str()).into(),
    );
    Ok(())
}

/// The name that `generateName` gives, if the object asks for one.
pub(crate) fn generated_name(object: &Value, random: &[u8; 16]) -> Option<String> {
    // No vowels, so that no words come out.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let prefix = meta(object, "generateName");
    let suffix =
        random.iter().take(5).map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]));
    (meta(object, "name").is_empty() && !prefix.is_empty())
        .then(|| prefix.chars().take(58).chain(suffix).collect())
}

/// Makes a decoded object ready to be stored for the first time.
pub(crate) fn admit_new(kind: &Kind, object: &mut Value, uid: &str, now: Timestamp) -> Outcome<()> {
    if !meta(object, "resourceVersion").is_empty() {
        return Err(Failure::bad_request(
            "resourceVersion should not be set on objects to be created",
        ));
    }
    let metadata = &mut object["metadata"];
    metadata["uid"] = uid.into();
    metadata["creationTimestamp"] = timestamp(now).into();
    assign(metadata, "generation", (kind.class == Class::Custom).then_some(1).into());
    assign(metadata, "deletionTimestamp", Value::Null);
    assign(metadata, "deletionGracePeriodSeconds", Value::Null);
    if kind.has_status {
        assign(object, "status", Value::Null);
    }
    builtin::complete(kind.class, object);
    validate(kind, object, None)?;
    if let Some(schema) = kind.schema.field("status").filter(|_| object.get("status").is_none()) {
        // kube-apiserver applies defaults again on reading, which brings back a default status.
        let mut status = schema.default.clone();
        schema.normalize(&mut status, Place::Root, &mut Vec::new());
        assign(object, "status", status);
    }
    Ok(())
}

/// What replaces `old` when a client sends the decoded object `sent` for this part of it.
pub(crate) fn admit_change(
    kind: &Kind,
    part: Part,
    old: &Value,
    mut sent: Value,
) -> Outcome<Value> {
    check_resource_version(kind, old, &sent)?;
    let mut object = if part == Part::Status {
        let rest = entries(old).filter(|(field, _)| *field != "status");
        let mut object = rest.map(|(field, value)| (field, value.clone())).collect();
        assign(&mut object, "status", sent["status"].take());
        object
    } else {
        if kind.has_status && sent["status"] != old["status"] {
            assign(&mut sent, "status", old["status"].clone());
        }
        keep_server_fields(old, &mut sent);
        sent
    };
    builtin::complete(kind.class, &mut object);
    if kind.class == Class::Custom && !same_but_for_metadata(kind, old, &object) {
        raise_generation(&mut object);
    }
    validate(kind, &object, Some(old))?;
    Ok(object)
}

fn check_resource_version(kind: &Kind, old: &Value, sent: &Value) -> Outcome<()> {
    let name = meta(old, "name");
    match meta(sent, "resourceVersion") {
        "" | "0" if matches!(kind.class, Class::Custom | Class::Lease) => {
            let cause =
                Cause::invalid("metadata.resourceVersion", 0, "must be specified for an update");
            Err(Failure::invalid(&kind.group, &kind.plural, name, &[cause]))
        }
        "" | "0" => Ok(()),
        given if given == meta(old, "resourceVersion") => Ok(()),
        _ => {
            let why = "the object has been modified; please apply your changes to the latest version and try again";
            Err(Failure::conflict(&kind.group, &kind.plural, name, why))
        }
    }
}

fn keep_server_fields(old: &Value, sent: &mut Value) {
    let without_uid = meta(sent, "uid").is_empty();
    let kept = [
        ("resourceVersion", true),
        ("creationTimestamp", true),
        ("generation", true),
        ("uid", without_uid),
        ("deletionTimestamp", is_deleting(old)),
        ("deletionGracePeriodSeconds", is_deleting(old)),
    ];
    for (field, _) in kept.into_iter().filter(|(_, kept)| *kept) {
        assign(&mut sent["metadata"], field, old["metadata"][field].clone());
    }
}

fn same_but_for_metadata(kind: &Kind, old: &Value, new: &Value) -> bool {
    let counts = |field: &&String| *field != "metadata" && !(kind.has_status && *field == "status");
    entries(old)
        .chain(entries(new))
        .map(|(field, _)| field)
        .filter(counts)
        .all(|field| old.get(field) == new.get(field))
}

pub(super) fn raise_generation(object: &mut Value) {
    let raised = object["metadata"]["generation"].as_i64().map(|generation| generation + 1);
    assign(&mut object["metadata"], "generation", raised.into());
}

fn validate(kind: &Kind, object: &Value, old: Option<&Value>) -> Outcome<()> {
    let mut causes = Vec::new();
    metadata::validate(kind, object, old, &mut causes);
    builtin::validate(kind.class, object, old, &mut causes);
    if kind.class == Class::Custom {
        kind.schema.validate(object, old, Place::Root, &mut causes);
    }
    if let Some(paths) = &kind.scale {
        scale::validate(paths, object, &mut causes);
    }
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Failure::invalid(&kind.group, &kind.name, meta(object, "name"), &causes))
    }
}
