//! Discovery, in the aggregated and the older form.

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::request::header_text;
use crate::Store;
use crate::kinds::{Catalog, Class, Kind};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const SUBRESOURCE_VERBS: [&str; 3] = ["get", "patch", "update"];

/// The release of Kubernetes whose behaviour is followed.
pub(super) async fn version() -> Json<Value> {
    Json(json!({
        "major": "1", "minor": "34", "gitVersion": concat!("v1.34.0+kube-store-", env!("CARGO_PKG_VERSION")),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "", "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    }))
}

pub(super) async fn core(State(store): State<Store>, headers: HeaderMap) -> Response {
    aggregated(&store.catalog, &headers, &[""])
        .unwrap_or_else(|| Json(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})).into_response())
}

pub(super) async fn groups(State(store): State<Store>, headers: HeaderMap) -> Response {
    let catalog = &store.catalog;
    let names = distinct(
        catalog.kinds.iter().map(|kind| kind.group.as_str()).filter(|group| !group.is_empty()),
    );
    aggregated(catalog, &headers, &names).unwrap_or_else(|| {
        let groups: Value = names.iter().filter_map(|name| group(catalog, name)).collect();
        Json(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})).into_response()
    })
}

/// The document of the group, or group and version, at this path.
pub(super) fn at(catalog: &Catalog, path: &str) -> Option<Value> {
    match path.trim_matches('/').splitn(4, '/').collect::<Vec<_>>()[..] {
        ["api", version] => resource_list(catalog, "", version),
        ["apis", name] => group(catalog, name),
        ["apis", name, version] if !name.is_empty() => resource_list(catalog, name, version),
        _ => None,
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

fn versions<'a>(catalog: &'a Catalog, group: &str) -> Vec<&'a str> {
    distinct(
        catalog.kinds.iter().filter(|kind| kind.group == group).map(|kind| kind.version.as_str()),
    )
}

fn kinds<'a>(catalog: &'a Catalog, group: &str, version: &str) -> Vec<&'a Kind> {
    catalog
        .kinds
        .iter()
        .map(AsRef::as_ref)
        .filter(|kind: &&Kind| kind.group == group && kind.version == version)
        .collect()
}

fn verbs(kind: &Kind) -> &'static [&'static str] {
    match kind.class {
        Class::Definition => &["get", "list", "watch"],
        Class::Namespace => &["create", "delete", "get", "list", "patch", "update", "watch"],
        _ => &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
    }
}

pub(super) fn group_version_kind(kind: &Kind) -> Value {
    json!({"group": kind.group, "version": kind.version, "kind": kind.name})
}

/// Each subresource, with the group, version and kind that it answers with.
fn subresources(kind: &Kind) -> impl Iterator<Item = (&'static str, Value)> {
    let scale = kind
        .scale
        .as_ref()
        .map(|_| ("scale", json!({"group": "autoscaling", "version": "v1", "kind": "Scale"})));
    kind.has_status.then(|| ("status", group_version_kind(kind))).into_iter().chain(scale)
}

fn group(catalog: &Catalog, name: &str) -> Option<Value> {
    let entry = |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    let versions: Vec<_> = versions(catalog, name).into_iter().map(entry).collect();
    Some(
        json!({"kind": "APIGroup", "apiVersion": "v1", "name": name, "preferredVersion": versions.first()?, "versions": versions}),
    )
}

fn resource_list(catalog: &Catalog, group: &str, version: &str) -> Option<Value> {
    let (kinds, mut resources) = (kinds(catalog, group, version), Vec::new());
    for kind in &kinds {
        resources.push(json!({
            "name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced, "kind": kind.name,
            "verbs": verbs(kind), "shortNames": kind.short_names, "categories": kind.categories,
        }));
        for (name, mut entry) in subresources(kind) {
            let name = format!("{}/{name}", kind.plural);
            let rest = json!({"name": name, "singularName": "", "namespaced": kind.namespaced, "verbs": SUBRESOURCE_VERBS});
            json_patch::merge(&mut entry, &rest);
            resources.push(entry);
        }
    }
    Some(
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": kinds.first()?.api_version, "resources": resources}),
    )
}

fn aggregated(catalog: &Catalog, headers: &HeaderMap, groups: &[&str]) -> Option<Response> {
    let is_aggregated = |range: &str| {
        AGGREGATED.split(';').all(|wanted| range.split(';').any(|part| part.trim() == wanted))
    };
    header_text(headers, header::ACCEPT).split(',').find(|range| is_aggregated(range))?;
    let items = groups.iter().map(|group| {
        let versions = versions(catalog, group).into_iter().map(|version| {
            let resources: Value =
                kinds(catalog, group, version).into_iter().map(aggregated_resource).collect();
            json!({"version": version, "resources": resources, "freshness": "Current"})
        });
        json!({"metadata": {"name": group}, "versions": versions.collect::<Value>()})
    });
    let list = json!({
        "kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {},
        "items": items.collect::<Value>(),
    });
    Some(
        ([(header::CONTENT_TYPE, AGGREGATED), (header::VARY, "Accept")], list.to_string())
            .into_response(),
    )
}

fn aggregated_resource(kind: &Kind) -> Value {
    let subresource = |(name, answer)| json!({"subresource": name, "responseKind": answer, "verbs": SUBRESOURCE_VERBS});
    json!({
        "resource": kind.plural, "singularResource": kind.singular, "responseKind": group_version_kind(kind),
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" }, "verbs": verbs(kind),
        "shortNames": kind.short_names, "categories": kind.categories,
        "subresources": subresources(kind).map(subresource).collect::<Value>(),
    })
}
