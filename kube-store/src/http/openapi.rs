//! OpenAPI documents, from which kubectl learns to explain, to patch, and that the server validates fields.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::discovery::group_version_kind;
use super::write::patch_types;
use crate::Store;
use crate::failure::{Failure, Outcome};
use crate::kinds::{Class, Kind};
use crate::object::parse_stored;

/// kubectl wants this document before it takes a file of `kind: List`, and is content with an empty one.
pub(super) async fn empty_v2() -> impl IntoResponse {
    [(header::CONTENT_TYPE, "application/com.github.proto-openapi.spec.v2.v1.0+protobuf")]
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
    let mut document =
        json!({"openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "v1.34.0"}});
    for kind in store.catalog.kinds.iter().filter(|kind| kind.api_path() == path) {
        describe(kind, &mut document)?;
    }
    document.get("paths").ok_or_else(Failure::no_such_path)?;
    Ok(Json(document))
}

fn describe(kind: &Kind, document: &mut Value) -> Outcome<()> {
    let group = if kind.group.is_empty() { "core.api.k8s.io" } else { &kind.group };
    let name =
        group.rsplit('.').chain([kind.version.as_str(), &kind.name]).collect::<Vec<_>>().join(".");
    let mut schema = parse_stored(kind.published_schema.as_bytes())?;
    strip_private_keywords(&mut schema);
    schema["x-kubernetes-group-version-kind"] = json!([group_version_kind(kind)]);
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
