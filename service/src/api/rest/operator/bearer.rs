//! An operator, who may do here what the same token may do through kubectl.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::resources::InfraEnv;
use muster_kube_store::Target;
use serde::Serialize;

use super::Site;
use crate::api::rest::error::ApiError;
use crate::platform::access::{Actor, Ask, Grant, Refusal};
use crate::platform::media_urls;

/// The holder of a valid operator's token.
pub(crate) struct Bearer {
    pub(crate) site: Arc<Site>,
    pub(crate) grant: Grant,
    pub(crate) actor: Arc<Actor>,
    client: OnceLock<Client>,
    pub(crate) headers: HeaderMap,
    path: HashMap<String, String>,
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status, refusal.cause)
    }
}

impl FromRequestParts<Arc<Site>> for Bearer {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, ApiError> {
        let admitted = site.operators.admit(&parts.headers, None).await?;
        let (grant, actor) =
            (admitted.grant.clone(), Actor::new(admitted, &parts.headers, &parts.extensions));
        let path =
            Path::from_request_parts(parts, site).await.map(|Path(path)| path).unwrap_or_default();
        let (site, headers) = (Arc::clone(site), parts.headers.clone());
        Ok(Self { site, grant, actor, client: OnceLock::new(), headers, path })
    }
}

impl Bearer {
    /// The field manager for an edit that the operator asks for through `program`.
    pub(crate) fn manager(&self, program: &str) -> String {
        muster_lifecycle::managers::on_behalf_of(program, &self.actor.admitted.name)
    }

    /// What is changed through this is the operator's doing. The caller has yet to ask whether the operator may.
    pub(crate) fn client(&self) -> &Client {
        self.client.get_or_init(|| self.actor.client(&self.site.operators))
    }

    /// The namespace to work in where none is named.
    pub(crate) fn home(&self) -> &str {
        self.grant.namespace.as_ref().unwrap_or(&self.site.namespace)
    }

    pub(crate) fn path(&self, part: &str) -> &str {
        self.path.get(part).map_or("", String::as_str)
    }

    /// The API of `K` in `namespace`, if the operator may do `verb` there. An empty name is the collection.
    pub(crate) async fn may<K>(
        &self,
        verb: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Api<K>, ApiError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        self.ask::<K>(verb, namespace, name).await?;
        Ok(Api::namespaced(self.client().clone(), namespace))
    }

    pub(crate) async fn ask<K>(
        &self,
        verb: &str,
        namespace: &str,
        name: &str,
    ) -> Result<(), ApiError>
    where
        K: Resource<DynamicType = ()>,
    {
        let (group, resource) = (K::group(&()).into(), K::plural(&()).into());
        let target = Target { group, resource, namespace: namespace.into(), name: name.into() };
        let ask = Ask::Object { verb, target: &target };
        Ok(self.site.operators.admit(&self.headers, Some(ask)).await.map(drop)?)
    }

    /// The InfraEnv in the request's path. The caller has yet to ask what the operator may do with it.
    pub(super) fn infra_env(&self) -> Result<Arc<InfraEnv>, ApiError> {
        self.infra_env_by(self.path("infra_env_id"))
    }

    pub(super) fn infra_env_by(&self, id: &str) -> Result<Arc<InfraEnv>, ApiError> {
        let missing = || {
            ApiError::new(StatusCode::NOT_FOUND, format!("there is no InfraEnv with the id {id}"))
        };
        Ok(self.site.hosts.infra_envs.by_id(id).ok_or_else(missing)?.object)
    }

    /// The InfraEnvs of every namespace in which the operator may list them.
    pub(super) async fn visible_infra_envs(&self) -> Result<Vec<Arc<InfraEnv>>, ApiError> {
        let mut all = self.site.hosts.platform.infra_envs.all();
        if !self.is_allowed::<InfraEnv>("list", "").await? {
            for namespace in
                all.iter().filter_map(|object| object.namespace()).collect::<BTreeSet<_>>()
            {
                if !self.is_allowed::<InfraEnv>("list", &namespace).await? {
                    all.retain(|object| object.metadata.namespace.as_ref() != Some(&namespace));
                }
            }
        }
        Ok(all)
    }

    /// Whether the operator may do `verb` to every `K` of `namespace`. An empty namespace is all of them.
    pub(crate) async fn is_allowed<K>(&self, verb: &str, namespace: &str) -> Result<bool, ApiError>
    where
        K: Resource<DynamicType = ()>,
    {
        match self.ask::<K>(verb, namespace, "").await {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// Fails once the token has been revoked, for an answer that lasts.
    pub(crate) async fn check_again(&self) -> Result<(), ApiError> {
        Ok(self.site.operators.admit(&self.headers, None).await.map(drop)?)
    }

    /// Every answer goes through here, so that a token that is no admin's finds a media URL in none of them.
    pub(crate) fn json(&self, body: &impl Serialize) -> Bytes {
        let body = serde_json::to_vec(body).unwrap_or_default().into();
        if self.grant.sees_secrets() { body } else { media_urls::hide_keys(body) }
    }

    pub(crate) fn answer(&self, status: StatusCode, body: &impl Serialize) -> Response {
        (status, [(header::CONTENT_TYPE, "application/json")], self.json(body)).into_response()
    }
}
