//! What Namespaces, Secrets, Events and Leases ask beyond their schemas.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::failure::{Cause, MAX_CAUSES};
use crate::kinds::Class;
use crate::object::{assign, entries, is_deleting, meta, text};
use crate::schema::decode_base64;

const MAX_SECRET_BYTES: usize = 1 << 20;

/// Fills in what the server owns. The object is known to have its schema's shape.
pub(super) fn complete(class: Class, object: &mut Value) {
    match class {
        Class::Namespace => {
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] =
                meta(object, "name").into();
            object["spec"] = json!({"finalizers": ["kubernetes"]});
            object["status"]["phase"] =
                if is_deleting(object) { "Terminating" } else { "Active" }.into();
        }
        Class::Secret => {
            let decoded = entries(&object["data"])
                .map(|(key, value)| (key, decode_base64(text(value)).unwrap_or_default()));
            let plain =
                entries(&object["stringData"]).map(|(key, value)| (key, text(value).into()));
            let data: Map<_, _> = decoded
                .chain(plain)
                .map(|(key, bytes)| (key.clone(), BASE64_STANDARD.encode(bytes).into()))
                .collect();
            assign(object, "data", if data.is_empty() { Value::Null } else { data.into() });
            assign(object, "stringData", Value::Null);
            if text(&object["type"]).is_empty() {
                object["type"] = "Opaque".into();
            }
        }
        Class::Event => fill_objects(object, &["involvedObject", "source"]),
        Class::Lease => fill_objects(object, &["spec"]),
        Class::Definition | Class::Custom => {}
    }
}

fn fill_objects(object: &mut Value, fields: &[&str]) {
    for field in fields {
        if object.get(field).is_none() {
            object[field] = json!({});
        }
    }
}

pub(super) fn validate(class: Class, object: &Value, old: Option<&Value>, causes: &mut Vec<Cause>) {
    match class {
        Class::Secret => {
            validate_secret_data(object, causes);
            validate_secret_type(object, causes);
            if let Some(old) = old {
                validate_secret_change(object, old, causes);
            }
        }
        Class::Event => validate_event(object, causes),
        Class::Lease => {
            let limits = [
                ("leaseDurationSeconds", 1, "than 0"),
                ("leaseTransitions", 0, "than or equal to 0"),
            ];
            for (field, min, rule) in limits {
                if let Some(value) = object["spec"][field].as_i64().filter(|value| *value < min) {
                    causes.push(Cause::invalid(
                        format_args!("spec.{field}"),
                        value,
                        format_args!("must be greater {rule}"),
                    ));
                }
            }
        }
        Class::Namespace | Class::Definition | Class::Custom => {}
    }
}

fn validate_secret_data(secret: &Value, causes: &mut Vec<Cause>) {
    let mut size = 0;
    for (key, value) in entries(&secret["data"]) {
        size += text(value).trim_end_matches('=').len() * 3 / 4;
        let plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let valid = plain && (1..=253).contains(&key.len()) && key != "." && !key.starts_with("..");
        if !valid && causes.len() < MAX_CAUSES {
            let why = "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
            causes.push(Cause::invalid(format_args!("data[{key}]"), key.as_str(), why));
        }
    }
    if size > MAX_SECRET_BYTES {
        causes.push(Cause::too_long("data", MAX_SECRET_BYTES));
    }
}

fn validate_secret_type(secret: &Value, causes: &mut Vec<Cause>) {
    let data = &secret["data"];
    let needed: &[&str] = match text(&secret["type"]) {
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        "kubernetes.io/basic-auth" if data["username"].is_null() && data["password"].is_null() => {
            &["username", "password"]
        }
        _ => &[],
    };
    for key in needed {
        let is_json_object = |bytes: Vec<u8>| serde_json::from_slice::<Map<_, _>>(&bytes).is_ok();
        if data[key].is_null() {
            causes.push(Cause::required(format_args!("data[{key}]"), ""));
        } else if key.starts_with(".docker")
            && !decode_base64(text(&data[key])).is_some_and(is_json_object)
        {
            causes.push(Cause::invalid(
                format_args!("data[{key}]"),
                "<secret contents redacted>",
                "must be a JSON object",
            ));
        }
    }
}

fn validate_secret_change(secret: &Value, old: &Value, causes: &mut Vec<Cause>) {
    if secret["type"] != old["type"] {
        causes.push(Cause::invalid("type", secret["type"].clone(), "field is immutable"));
    }
    if old["immutable"] == true {
        let changed = ["immutable", "data"].into_iter().filter(|field| secret[field] != old[field]);
        causes
            .extend(changed.map(|field| {
                Cause::forbidden(field, "field is immutable when `immutable` is set")
            }));
    }
}

fn validate_event(event: &Value, causes: &mut Vec<Cause>) {
    let (own, involved) = (meta(event, "namespace"), text(&event["involvedObject"]["namespace"]));
    let has_event_time = !event["eventTime"].is_null();
    let agrees =
        if involved.is_empty() { own == "default" } else { own == involved || has_event_time };
    if !agrees {
        causes.push(Cause::invalid(
            "involvedObject.namespace",
            involved,
            "does not match event.namespace",
        ));
    }
    if has_event_time {
        let needed = ["reportingComponent", "reportingInstance", "action", "reason"].into_iter();
        causes.extend(
            needed
                .filter(|field| text(&event[field]).is_empty())
                .map(|field| Cause::required(field, "")),
        );
        if text(&event["message"]).len() > 1024 {
            causes.push(Cause::invalid("message", "", "can have at most 1024 characters"));
        }
    }
}
