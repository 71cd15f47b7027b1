//! The rules for names, labels, annotations, owners and finalizers.

use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;

use super::deletion::{FOREGROUND, ORPHAN};
use crate::failure::{Cause, MAX_CAUSES};
use crate::kinds::{Class, Kind};
use crate::object::{entries, finalizers, is_deleting, meta, owners, text};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

fn is_word(word: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = word.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(word: &str) -> bool {
    is_word(word, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_label_word(word: &str) -> bool {
    is_word(word, u8::is_ascii_alphanumeric, b"-_.")
}

const EDGES: &str = "and must start and end with an alphanumeric character";
const DNS_WORD: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const LABEL_WORD: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";

fn problem(text: &str, max: usize, well_formed: bool, rule: impl Display) -> Option<String> {
    if text.len() > max {
        return Some(format!("must be no more than {max} characters"));
    }
    (!well_formed).then(|| rule.to_string())
}

fn subdomain_problem(name: &str) -> Option<String> {
    let rule = format_args!(
        "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', {EDGES} \
         (e.g. 'example.com', regex used for validation is '{DNS_WORD}(\\.{DNS_WORD})*')"
    );
    problem(name, 253, name.split('.').all(is_dns_word), rule)
}

fn name_problem(kind: &Kind, name: &str) -> Option<String> {
    match kind.class {
        Class::Namespace if name.contains('.') => Some("must not contain dots".into()),
        Class::Namespace => {
            let rule = format_args!(
                "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {EDGES} \
                 (e.g. 'my-name',  or '123-abc', regex used for validation is '{DNS_WORD}')"
            );
            problem(name, 63, is_dns_word(name), rule)
        }
        Class::Event => {
            // Those that need no escaping in a URL.
            let plain =
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
            let rule = "must consist of alphanumeric characters, '-', '.', '_' or ':'";
            problem(name, 512, plain && !matches!(name, "." | ".."), rule)
        }
        _ => subdomain_problem(name),
    }
}

pub(super) fn label_key_problem(key: &str) -> Option<String> {
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let rule = format_args!(
        "must consist of alphanumeric characters, '-', '_' or '.', {EDGES} \
         (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is '{LABEL_WORD}')"
    );
    let in_prefix = prefix.and_then(subdomain_problem).map(|why| format!("prefix part {why}"));
    in_prefix.or_else(|| {
        problem(name, 63, is_label_word(name), rule).map(|why| format!("name part {why}"))
    })
}

pub(super) fn label_value_problem(value: &str) -> Option<String> {
    let rule = format_args!(
        "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', {EDGES} \
         (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for validation is '({LABEL_WORD})?')"
    );
    problem(value, 63, value.is_empty() || is_label_word(value), rule)
}

pub(super) fn validate(kind: &Kind, object: &Value, old: Option<&Value>, causes: &mut Vec<Cause>) {
    let mut check = |field: &str, value: &str, problem: Option<String>| {
        if let Some(why) = problem.filter(|_| causes.len() < MAX_CAUSES) {
            causes.push(Cause::invalid(format_args!("metadata.{field}"), value, why));
        }
    };
    let (name, metadata) = (meta(object, "name"), &object["metadata"]);
    if !name.is_empty() {
        check("name", name, name_problem(kind, name));
    }
    let prefix = meta(object, "generateName");
    if !prefix.is_empty() {
        check("generateName", prefix, name_problem(kind, prefix.trim_end_matches(['-', '.'])));
    }
    for (key, value) in entries(&metadata["labels"]) {
        check("labels", key, label_key_problem(key));
        check("labels", text(value), label_value_problem(text(value)));
    }
    for (key, _) in entries(&metadata["annotations"]) {
        check("annotations", key, label_key_problem(&key.to_lowercase()));
    }
    for owner in owners(object) {
        for field in ["apiVersion", "kind", "name", "uid"]
            .into_iter()
            .filter(|field| text(&owner[field]).is_empty())
        {
            check(&format!("ownerReferences.{field}"), "", Some("must not be empty".into()));
        }
    }
    for finalizer in finalizers(object).iter().map(text) {
        let unqualified =
            !finalizer.contains('/') && !["kubernetes", ORPHAN, FOREGROUND].contains(&finalizer);
        let must_be_qualified = unqualified && !matches!(kind.class, Class::Custom | Class::Lease);
        let why = must_be_qualified
            .then(|| "name is neither a standard finalizer name nor is it fully qualified".into());
        check("finalizers", finalizer, label_key_problem(finalizer).or(why));
    }
    if name.is_empty() {
        causes.push(Cause::required("metadata.name", "name or generateName is required"));
    }
    validate_together(object, causes);
    if let Some(old) = old {
        validate_change(object, old, causes);
    }
}

fn validate_together(object: &Value, causes: &mut Vec<Cause>) {
    let annotations = entries(&object["metadata"]["annotations"]);
    if annotations.map(|(key, value)| key.len() + text(value).len()).sum::<usize>()
        > MAX_ANNOTATION_BYTES
    {
        causes.push(Cause::too_long("metadata.annotations", MAX_ANNOTATION_BYTES));
    }
    if owners(object).iter().filter(|owner| owner["controller"] == true).count() > 1 {
        let why = "Only one reference can have Controller set to true";
        causes.push(Cause::invalid("metadata.ownerReferences", owners(object), why));
    }
    if [ORPHAN, FOREGROUND]
        .iter()
        .all(|special| finalizers(object).iter().any(|finalizer| finalizer == special))
    {
        let why = format!("finalizer {ORPHAN} and {FOREGROUND} cannot be both set");
        causes.push(Cause::invalid("metadata.finalizers", finalizers(object), why));
    }
}

fn validate_change(object: &Value, old: &Value, causes: &mut Vec<Cause>) {
    if is_deleting(old) {
        let had: HashSet<_> = finalizers(old).iter().collect();
        let added: Vec<_> = finalizers(object)
            .iter()
            .filter(|name| !had.contains(name))
            .map(Value::to_string)
            .collect();
        if !added.is_empty() {
            let why = "no new finalizers can be added if the object is being deleted, found new finalizers";
            causes.push(Cause::forbidden(
                "metadata.finalizers",
                format!("{why} []string{{{}}}", added.join(", ")),
            ));
        }
    }
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        let value = &object["metadata"][field];
        if *value != old["metadata"][field] {
            causes.push(Cause::invalid(
                format_args!("metadata.{field}"),
                value.clone(),
                "field is immutable",
            ));
        }
    }
}
