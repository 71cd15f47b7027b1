//! The operator's routes of hosts.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::{Agent, InfraEnv};
use serde_json::{Value, json};

use super::bearer::Bearer;
use super::settled;
use crate::api::rest::error::{self, ApiError, Body};
use crate::platform::k8s;
use muster_lifecycle::rest::edits::{self, EditError, HostEdit};
use muster_lifecycle::rest::views::HostView;

/// An edit is made again if the host reported something at the same moment.
const ATTEMPTS: usize = 5;

/// Whether `agent` enrolled through `infra_env`.
pub(super) fn is_of(agent: &Agent, infra_env: &InfraEnv) -> bool {
    let enrolment = agent.record().and_then(|record| record.enrolment.as_ref());
    agent.metadata.namespace == infra_env.metadata.namespace
        && enrolment.map(|enrolment| &enrolment.infra_env) == infra_env.metadata.name.as_ref()
}

pub(super) async fn list(bearer: Bearer) -> Result<Response, ApiError> {
    let infra_env = bearer.infra_env()?;
    bearer.may::<Agent>("list", &infra_env.namespace().unwrap_or_default(), "").await?;
    let mut agents = bearer.site.hosts.agents();
    agents.retain(|agent| is_of(agent, &infra_env));
    agents.sort_by_cached_key(|agent| agent.name_any());
    let views: Vec<_> =
        agents.iter().map(|agent| HostView::new(agent, bearer.path("infra_env_id"))).collect();
    Ok(bearer.answer(StatusCode::OK, &views))
}

/// The host in the request's path, to which the operator may do `verb`.
async fn find(bearer: &Bearer, verb: &str) -> Result<(Api<Agent>, Arc<Agent>), ApiError> {
    let (infra_env, name) = (bearer.infra_env()?, bearer.path("host_id"));
    let namespace = infra_env.namespace().unwrap_or_default();
    let api = bearer.may(verb, &namespace, name).await?;
    let agent = bearer.site.hosts.get(&(namespace, name.into())).map(|slot| slot.agent());
    let missing =
        || ApiError::new(StatusCode::NOT_FOUND, format!("the InfraEnv has no host {name}"));
    Ok((api, agent.filter(|agent| is_of(agent, &infra_env)).ok_or_else(missing)?))
}

fn show(bearer: &Bearer, status: StatusCode, agent: &Agent) -> Response {
    bearer.answer(status, &HostView::new(agent, bearer.path("infra_env_id")))
}

pub(super) async fn get(bearer: Bearer) -> Result<Response, ApiError> {
    Ok(show(&bearer, StatusCode::OK, &find(&bearer, "get").await?.1))
}

pub(super) async fn update(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let (api, agent) = find(&bearer, "patch").await?;
    let edit: HostEdit = error::parse(body)?;
    let agent = patch(&bearer, &api, agent, |agent| edit.spec_patch(agent)).await?;
    Ok(show(&bearer, StatusCode::CREATED, &agent))
}

pub(super) async fn install(bearer: Bearer) -> Result<Response, ApiError> {
    let (api, agent) = find(&bearer, "patch").await?;
    let agent = patch(&bearer, &api, agent, edits::approval).await?;
    Ok(show(&bearer, StatusCode::ACCEPTED, &agent))
}

/// Stores what `change` makes of the Agent, unless that has changed since, and gives it with its new status.
async fn patch(
    bearer: &Bearer,
    api: &Api<Agent>,
    mut agent: Arc<Agent>,
    change: impl Fn(&Agent) -> Result<Value, EditError>,
) -> Result<Arc<Agent>, ApiError> {
    for _ in 0..ATTEMPTS {
        agent = reconciled(bearer, &agent).await?;
        let patch = json!({"metadata": {"resourceVersion": agent.resource_version()}, "spec": change(&agent)?});
        match api
            .patch(
                &agent.name_any(),
                &k8s::managed_by(&bearer.manager("muster-rest")),
                &Patch::Merge(patch),
            )
            .await
        {
            Err(error) if k8s::has_code(&error, 409) => {
                let newer = api.get(&agent.name_any()).await?;
                if newer.uid() != agent.uid() {
                    break;
                }
                agent = Arc::new(newer);
            }
            stored => return reconciled(bearer, &stored?).await,
        }
    }
    Err(ApiError::new(
        StatusCode::CONFLICT,
        "the host changed at the same moment; look at it, and try again",
    ))
}

/// `agent` or a later version, with a status that reflects its spec.
async fn reconciled(bearer: &Bearer, agent: &Agent) -> Result<Arc<Agent>, ApiError> {
    settled(|| {
        let seen = bearer.site.hosts.get(&k8s::address(agent))?.agent();
        let is_current = seen.uid() == agent.uid()
            && k8s::version(&*seen) >= k8s::version(agent)
            && seen.status.as_ref()?.observed_generation == seen.metadata.generation;
        is_current.then_some(seen)
    })
    .await
}

pub(super) async fn delete(bearer: Bearer) -> Result<StatusCode, ApiError> {
    let (api, agent) = find(&bearer, "delete").await?;
    api.delete(&agent.name_any(), &k8s::only_uid(agent.uid())).await?;
    let is_gone = || {
        let seen = bearer.site.hosts.get(&k8s::address(&*agent)).map(|slot| slot.agent());
        seen.is_none_or(|seen| {
            seen.uid() != agent.uid() || seen.metadata.deletion_timestamp.is_some()
        })
    };
    settled(|| is_gone().then_some(StatusCode::NO_CONTENT)).await
}
