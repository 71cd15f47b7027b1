//! POST, PUT and PATCH.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use serde_json::{Value, json};

use super::request::Call;
use super::{body, json_response, presented};
use crate::failure::{Cause, Failure, Outcome};
use crate::kinds::{Class, Kind};
use crate::object::{assign, check_depth, depth, meta};
use crate::operations::Operations;
use crate::rules::admission::{self, Part};
use crate::rules::apply::Apply;
use crate::rules::managers::Manager;
use crate::rules::patch::Patch;
use crate::rules::{deletion, managers, scale};
use crate::schema::Place;
use crate::storage::Key;

const PATCH_OPTIONS: &str = "PatchOptions";
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

/// Strategic merge needs list semantics that only built-in kinds have.
pub(super) fn patch_types(kind: &Kind) -> &'static [&'static str] {
    if kind.class == Class::Custom {
        &[JSON_PATCH, MERGE_PATCH, APPLY_PATCH]
    } else {
        &[JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH]
    }
}

/// One write, as it runs on the writer thread.
struct Write<'a, 'db> {
    operations: Operations<'a, 'db>,
    key: Key,
    part: Part,
    manager: Manager,
    strict: bool,
    patching: bool,
    unknown_fields: Vec<String>,
}

impl Write<'_, '_> {
    fn decode(&mut self, object: &mut Value) -> Outcome<()> {
        let kind = self.operations.kind;
        let decoded = admission::decode(kind, object).and_then(|unknown| {
            self.unknown_fields =
                unknown.iter().map(|field| format!("unknown field {field:?}")).collect();
            if self.strict && !unknown.is_empty() {
                return Err(admission::unreadable(
                    kind,
                    &format!("strict decoding error: {}", self.unknown_fields.join(", ")),
                ));
            }
            Ok(())
        });
        match decoded {
            // The request was readable; it is what the patch made of the object that is not.
            Err(failure) if self.patching && failure.code == StatusCode::BAD_REQUEST => {
                Err(Failure::invalid("", "", "", &[Cause::invalid("patch", "", failure.message)]))
            }
            other => other.and_then(|()| admission::check_address(kind, &self.key, object)),
        }
    }

    fn create(&mut self, mut object: Value) -> Outcome<(StatusCode, Vec<u8>)> {
        self.decode(&mut object)?;
        managers::record(
            self.operations.kind,
            None,
            &mut object,
            &self.manager,
            self.operations.tx.now,
        );
        Ok((StatusCode::CREATED, self.operations.create(object)?))
    }

    /// `edit` is given the stored object, or its Scale, and returns what the client wants in its place.
    fn change(
        &mut self,
        edit: impl FnOnce(&Value) -> Outcome<Value>,
    ) -> Outcome<(StatusCode, Vec<u8>)> {
        let (kind, old) = (self.operations.kind, self.existing()?);
        let mut sent = match kind.scale.as_ref().filter(|_| self.part == Part::Scale) {
            Some(paths) => scale::apply(paths, &old, &edit(&scale::view(paths, &old))?)?,
            None => edit(&old)?,
        };
        self.decode(&mut sent)?;
        let mut object = admission::admit_change(kind, self.part, &old, sent)?;
        managers::record(kind, Some(&old), &mut object, &self.manager, self.operations.tx.now);
        Ok((StatusCode::OK, self.operations.replace(&self.key, &old, object)?))
    }

    fn existing(&self) -> Outcome<Value> {
        let mut old = self.operations.existing(&self.key)?;
        // A default that the schema gained since the last write is not this client's change.
        self.operations.kind.schema.normalize(&mut old, Place::Root, &mut Vec::new());
        Ok(old)
    }

    fn apply(&mut self, mut manifest: Value, force: bool) -> Outcome<(StatusCode, Vec<u8>)> {
        let (kind, manager) = (self.operations.kind, self.manager.clone());
        let apply = Apply { kind, manager: &manager, force, now: self.operations.tx.now };
        manifest = admission::applied_part(kind, self.part, manifest)?;
        // A misspelt field would be pruned, and would then belong to this manager for ever.
        self.strict = true;
        if self.part == Part::Whole && self.operations.tx.get(&self.key)?.is_none() {
            if !meta(&manifest, "uid").is_empty() {
                let why = "the object has a uid, and no such object exists";
                return Err(Failure::conflict(&kind.group, &kind.plural, &self.key.name, why));
            }
            let mut entries = Vec::new();
            let mut object = apply.to(&json!({}), &manifest, &mut entries)?;
            self.decode(&mut object)?;
            assign(&mut object["metadata"], "resourceVersion", Value::Null);
            managers::put(&mut object, entries);
            return Ok((StatusCode::CREATED, self.operations.create(object)?));
        }
        let old = self.existing()?;
        let mut entries = managers::entries_of(&old);
        let mut sent = apply.to(&old, &manifest, &mut entries)?;
        self.decode(&mut sent)?;
        let mut object = admission::admit_change(kind, self.part, &old, sent)?;
        managers::put(&mut object, entries);
        Ok((StatusCode::OK, self.operations.replace(&self.key, &old, object)?))
    }
}

async fn run(
    call: Call,
    options: &str,
    work: impl FnOnce(&mut Write) -> Outcome<(StatusCode, Vec<u8>)> + Send + 'static,
) -> Outcome<Response> {
    let dry_run = !call.choice(options, "dryRun", &["All"])?.is_empty();
    let validation = call.choice(options, "fieldValidation", &["Ignore", "Strict", "Warn"])?;
    let (catalog, kind, key) = (call.store.catalog.clone(), call.kind.clone(), call.key.clone());
    let (part, strict, patching) = (call.part, validation == "Strict", options == PATCH_OPTIONS);
    let (manager, review) = (call.manager.clone(), call.review.clone());
    let written = call.store.database.write(move |tx| {
        let operations =
            Operations { tx, catalog: &catalog, kind: &kind, dry_run, review: review.as_ref() };
        let mut write =
            Write { operations, key, part, manager, strict, patching, unknown_fields: Vec::new() };
        Ok((work(&mut write)?, write.unknown_fields))
    });
    let ((code, json), warnings) = written.await?;
    let mut response = json_response(code, presented(&call, json)?);
    // Clients refuse a response with very many or very long headers.
    for warning in warnings.iter().filter(|_| validation != "Ignore").take(20) {
        let quoted = json!(warning.chars().take(256).collect::<String>());
        if let Ok(value) = HeaderValue::from_bytes(format!("299 - {quoted}").as_bytes()) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
    Ok(response)
}

async fn read_object(call: &Call, body: Body) -> Outcome<Value> {
    let message = Some(&call.kind.schema).filter(|_| call.kind.class != Class::Custom);
    body::parse(&call.content_type, &body::read(body).await?, message)
}

pub(super) async fn create(call: Call, body: Body) -> Outcome<Response> {
    let object = read_object(&call, body).await?;
    run(call, "CreateOptions", |write| write.create(object)).await
}

pub(super) async fn update(call: Call, body: Body) -> Outcome<Response> {
    let mut object = read_object(&call, body).await?;
    run(call, "UpdateOptions", move |write| {
        let kind = write.operations.kind;
        let may_create =
            matches!(kind.class, Class::Lease | Class::Event) && meta(&object, "uid").is_empty();
        if may_create && write.operations.tx.get(&write.key)?.is_none() {
            if let Some(metadata) = object.get_mut("metadata") {
                assign(metadata, "resourceVersion", Value::Null);
            }
            return write.create(object);
        }
        write.change(|old| {
            deletion::check_preconditions(
                kind,
                old,
                &json!({"uid": Some(meta(&object, "uid")).filter(|uid| !uid.is_empty())}),
            )?;
            Ok(object)
        })
    })
    .await
}

pub(super) async fn patch(call: Call, body: Body) -> Outcome<Response> {
    let bytes = body::read(body).await?;
    let patch = match call.content_type.as_str() {
        JSON_PATCH => Patch::json(body::parse_json(&bytes)?)?,
        MERGE_PATCH => Patch::Merge(body::parse_json(&bytes)?),
        STRATEGIC_PATCH if call.kind.class != Class::Custom => {
            Patch::Strategic(body::parse_json(&bytes)?)
        }
        APPLY_PATCH => return apply(call, &bytes).await,
        _ => return Err(body::unknown_format(patch_types(&call.kind))),
    };
    if call.flag("force") {
        let cause = Cause::forbidden("force", "may not be specified for non-apply patch");
        return Err(Failure::invalid("meta.k8s.io", PATCH_OPTIONS, "", &[cause]));
    }
    run(call, PATCH_OPTIONS, |write| {
        let schema = &write.operations.kind.schema;
        write.change(|old| patch.apply(schema, old.clone()))
    })
    .await
}

async fn apply(call: Call, bytes: &[u8]) -> Outcome<Response> {
    if call.parameter("fieldManager").is_empty() {
        let cause = Cause::required("fieldManager", "is required for apply patch");
        return Err(Failure::invalid("meta.k8s.io", PATCH_OPTIONS, "", &[cause]));
    }
    // Clients send JSON under this name. As YAML it would have other limits, and other escapes.
    let manifest = body::parse_json(bytes).or_else(|_| body::parse(body::YAML, bytes, None))?;
    check_depth(depth(&manifest))?;
    let force = call.flag("force");
    run(call, "ApplyOptions", move |write| write.apply(manifest, force)).await
}
