//! The routes of infra-envs.

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::response::Response;
use kube::ResourceExt;
use kube::api::PostParams;
use muster_assisted_api::resources::{Condition, InfraEnv, InfraEnvSpec};
use muster_lifecycle::Notice;

use super::bearer::Bearer;
use super::networks::Networks;
use super::settled;
use crate::api::rest::error::{self, ApiError, Body};
use crate::platform::k8s;
use muster_lifecycle::rest::edits::InfraEnvEdit;
use muster_lifecycle::rest::views::{ImageUrl, InfraEnvView};

fn view(bearer: &Bearer, object: &InfraEnv) -> Option<InfraEnvView> {
    let (id, networks) = bearer.site.hosts.infra_envs.made_for(object)?;
    Some(InfraEnvView::new(object, id, &networks, bearer.grant.sees_secrets(), |it| {
        k8s::yaml(it).unwrap_or_default()
    }))
}

pub(super) async fn list(bearer: Bearer, RawQuery(query): RawQuery) -> Result<Response, ApiError> {
    // No InfraEnv here has a cluster's id or an owner, and a client that filters by one must not be given all.
    let is_filtered = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes())
        .any(|(key, value)| matches!(&*key, "cluster_id" | "owner") && !value.is_empty());
    let all = if is_filtered { Vec::new() } else { bearer.visible_infra_envs().await? };
    let views: Vec<_> = all.iter().filter_map(|object| view(&bearer, object)).collect();
    Ok(bearer.answer(StatusCode::OK, &views))
}

async fn readable(bearer: &Bearer) -> Result<std::sync::Arc<InfraEnv>, ApiError> {
    let object = bearer.infra_env()?;
    let (namespace, name) = k8s::address(&*object);
    bearer.may::<InfraEnv>("get", &namespace, &name).await.map(|_| object)
}

pub(super) async fn get(bearer: Bearer) -> Result<Response, ApiError> {
    let object = readable(&bearer).await?;
    let view = view(&bearer, &object)
        .ok_or_else(|| ApiError::later("the InfraEnv is changing; try again"))?;
    Ok(bearer.answer(StatusCode::OK, &view))
}

pub(super) async fn image_url(bearer: Bearer) -> Result<Response, ApiError> {
    let object = readable(&bearer).await?;
    if !bearer.grant.sees_secrets() {
        let role = if bearer.grant.is_read_only { "read-only" } else { "an operator's" };
        let cause = format!("the token is {role}, and whoever has an ISO can enrol hosts");
        return Err(ApiError::new(StatusCode::FORBIDDEN, cause));
    }
    let url = ImageUrl::of(&object).ok_or_else(|| {
        let status = object.status.as_ref();
        let condition =
            status.and_then(|status| Condition::find(&status.conditions, "ImageCreated"));
        let cause = condition.map_or("it is being made", |condition| &condition.message);
        ApiError::new(StatusCode::CONFLICT, format!("the InfraEnv has no ISO: {cause}"))
    })?;
    Ok(bearer.answer(StatusCode::OK, &url))
}

pub(super) async fn create(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let namespace = bearer.home();
    let api = bearer.may::<InfraEnv>("create", namespace, "").await?;
    if !bearer.site.hosts.platform.scope.covers(namespace) {
        return Err(ApiError::bad_request(format!(
            "the service does not work in the namespace {namespace}; see --only-namespace and --rest-namespace"
        )));
    }
    let edit: InfraEnvEdit = error::parse(body)?;
    let name = edit.name.as_deref().ok_or_else(|| ApiError::bad_request("name is required"))?;
    if api.get_opt(name).await?.is_some() {
        let cause =
            format!("the namespace {namespace} has an InfraEnv named {name}; choose another name");
        return Err(ApiError::new(StatusCode::CONFLICT, cause));
    }
    let mut object = InfraEnv::new(name, InfraEnvSpec::default());
    object.metadata.namespace = Some(namespace.into());
    store(&bearer, object, &edit, async |object| api.create(&PostParams::default(), object).await)
        .await
}

pub(super) async fn update(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let (namespace, name) = k8s::address(&*bearer.infra_env()?);
    let api = bearer.may::<InfraEnv>("patch", &namespace, &name).await?;
    let edit: InfraEnvEdit = error::parse(body)?;
    if edit.name.as_ref().is_some_and(|new| *new != name) {
        return Err(ApiError::bad_request("an InfraEnv keeps its name; create another"));
    }
    let object = api.get(&name).await?;
    store(&bearer, object, &edit, async |object| {
        api.replace(&name, &PostParams::default(), object).await
    })
    .await
}

/// Refuses all that it can before it writes anything, and answers once the ISO holds the change.
async fn store(
    bearer: &Bearer,
    mut object: InfraEnv,
    edit: &InfraEnvEdit,
    write: impl AsyncFnOnce(&InfraEnv) -> kube::Result<InfraEnv>,
) -> Result<Response, ApiError> {
    let infra_envs = &bearer.site.hosts.infra_envs;
    edit.apply(&mut object.spec);
    let mut networks = match edit.static_network_config.as_deref() {
        Some(given) => Some(Networks::plan(bearer, &mut object, given).await?),
        None => None,
    };
    let configs = networks.as_ref().map_or(&[][..], |networks| &networks.wanted);
    infra_envs.check(&object, configs).map_err(ApiError::invalid)?;

    let stored = write(&object).await?;
    if let Some(networks) = &mut networks {
        networks.store(&stored).await?;
    }
    if edit.pull_secret.is_some() {
        let notice = Notice::normal(
            "FieldsIgnored",
            "The pull secret is not stored, since Muster pulls nothing",
        );
        k8s::publish(&bearer.site.hosts.platform.client, &stored, notice);
    }
    let (namespace, name) = k8s::address(&stored);
    let view = settled(|| {
        let seen = bearer
            .site
            .hosts
            .platform
            .infra_envs
            .get(&namespace, &name)
            .filter(|seen| seen.uid() == stored.uid())?;
        let is_current = seen.status.as_ref()?.observed_generation >= stored.metadata.generation;
        let (_, carried) = infra_envs.made_for(&seen)?;
        let has_networks = networks.as_ref().is_none_or(|networks| networks.are(&carried));
        view(bearer, &seen).filter(|_| is_current && has_networks)
    });
    Ok(bearer.answer(StatusCode::CREATED, &view.await?))
}

/// Its Agents stay, as they do when kubectl deletes it.
pub(super) async fn delete(bearer: Bearer) -> Result<StatusCode, ApiError> {
    let object = bearer.infra_env()?;
    let (namespace, name) = k8s::address(&*object);
    let api = bearer.may::<InfraEnv>("delete", &namespace, &name).await?;
    api.delete(&name, &k8s::only_uid(object.uid())).await?;
    settled(|| bearer.infra_env().err()).await.map(|_| StatusCode::NO_CONTENT)
}
