//! OpenAPI documents, from which kubectl learns to explain, to patch, and that the server validates fields.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::discovery::group_version_kind;
use super::request::header_text;
use super::write::patch_types;
use crate::Store;
use crate::failure::{Failure, Outcome};
use crate::kinds::{Class, Kind};
use crate::object::parse_stored;

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

/// Terraform reads this as JSON, for the built-in kinds and the metadata; it finds the others in their definitions.
/// kubectl wants it as protobuf before it takes a file of `kind: List`, and is content with an empty one.
pub(super) async fn v2(State(store): State<Store>, headers: HeaderMap) -> Outcome<Response> {
    const PROTOBUF: &str = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
    if header_text(&headers, header::ACCEPT).contains("protobuf") {
        return Ok([(header::CONTENT_TYPE, PROTOBUF)].into_response());
    }
    let mut definitions = json!({});
    for kind in &store.catalog.kinds {
        let (name, mut schema) = definition(kind)?;
        if kind.class == Class::Namespace {
            definitions[OBJECT_META] = schema["properties"]["metadata"].take();
        }
        schema["properties"]["metadata"] = json!({"$ref": format!("#/definitions/{OBJECT_META}")});
        definitions[name] = schema;
    }
    Ok(Json(json!({"swagger": "2.0", "info": info(), "paths": {}, "definitions": definitions}))
        .into_response())
}

fn info() -> Value {
    json!({"title": "Kubernetes", "version": "v1.34.0"})
}

pub(super) async fn index(State(store): State<Store>) -> Json<Value> {
    let entry =
        |path: String| (path.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{path}")}));
    Json(
        json!({"paths": store.catalog.kinds.iter().map(|kind| entry(kind.api_path())).collect::<Value>()}),
    )
}

pub(super) async fn document(
    State(store): State<Store>,
    Path(path): Path<String>,
) -> Outcome<Json<Value>> {
    let mut document = json!({"openapi": "3.0.0", "info": info()});
    for kind in store.catalog.kinds.iter().filter(|kind| kind.api_path() == path) {
        describe(kind, &mut document)?;
    }
    document.get("paths").ok_or_else(Failure::no_such_path)?;
    Ok(Json(document))
}

/// A kind's name in the documents, and its schema.
fn definition(kind: &Kind) -> Outcome<(String, Value)> {
    let group = if kind.group.is_empty() { "core.api.k8s.io" } else { &kind.group };
    let name =
        group.rsplit('.').chain([kind.version.as_str(), &kind.name]).collect::<Vec<_>>().join(".");
    let mut schema = parse_stored(kind.published_schema.as_bytes())?;
    strip_private_keywords(&mut schema);
    schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(kind)]);
    Ok((name, schema))
}

fn describe(kind: &Kind, document: &mut Value) -> Outcome<()> {
    let (name, schema) = definition(kind)?;
    document["components"]["schemas"][&name] = schema;

    let answer =
        json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{name}")}}});
    let operation = |action: &str| {
        json!({
            "x-kubernetes-action": action, "x-kubernetes-group-version-kind": group_version_kind(kind),
            "responses": {"200": {"description": "OK", "content": answer}},
        })
    };
    let parameter = |name: &str, place: &str| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}});
    let scope = if kind.namespaced { "/namespaces/{namespace}" } else { "" };
    let item =
        &mut document["paths"][format!("/{}{scope}/{}/{{name}}", kind.api_path(), kind.plural)];
    let in_path = ["name"].into_iter().chain(kind.namespaced.then_some("namespace"));
    item["parameters"] = in_path.map(|name| parameter(name, "path")).collect();
    item["get"] = operation("get");
    if kind.class != Class::Definition {
        item["patch"] = operation("patch");
        item["patch"]["parameters"] =
            json!([parameter("dryRun", "query"), parameter("fieldValidation", "query")]);
        item["patch"]["requestBody"]["content"] =
            patch_types(kind).iter().map(|media| (*media, json!({}))).collect();
    }
    Ok(())
}

fn strip_private_keywords(schema: &mut Value) {
    if let Some(map) = schema.as_object_mut() {
        map.retain(|keyword, _| !matches!(keyword.as_str(), "x-protobuf" | "x-micro-time"));
        map.values_mut().for_each(strip_private_keywords);
    }
}
