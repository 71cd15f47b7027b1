//! Who is calling.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::Agent;
use muster_assisted_api::rest::header;
use muster_lifecycle::Event;

use super::error::ApiError;
use crate::controllers::hosts::{self, Holder, Hosts, Slot};

/// An agent that has proved to hold the key of the host in the request's path.
///
/// The InfraEnv in the path is not checked: an enrolled host outlives its InfraEnv and that one's token.
pub(super) struct Caller {
    pub(super) hosts: Arc<Hosts>,
    pub(super) slot: Arc<Slot>,
    key_hash: String,
    path: HashMap<String, String>,
}

impl FromRequestParts<Arc<Hosts>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, hosts: &Arc<Hosts>) -> Result<Self, ApiError> {
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, hosts).await;
        let Path(path) = path.map_err(|why| ApiError::bad_request(why.body_text()))?;
        let key = Secret::new(text(&parts.headers, header::HOST_KEY));
        let part = |name| path.get(name).map_or("", String::as_str);
        let slot = hosts.authenticate(&key, part("infra_env_id"), part("host_id")).await?;
        if !parts.method.is_safe() && !slot.reports.allows() {
            return Err(ApiError::too_many("this host reports too often"));
        }
        Ok(Self { hosts: Arc::clone(hosts), slot, key_hash: key.hash(), path })
    }
}

impl Caller {
    /// The caller's Agent, if the key still holds it.
    pub(super) fn agent(&self) -> Result<Arc<Agent>, ApiError> {
        let agent = self.slot.agent();
        if hosts::key_hash(&agent) == Some(&self.key_hash) && !self.slot.is_closed() {
            Ok(agent)
        } else {
            Err(ApiError::unknown_key())
        }
    }

    pub(super) fn path(&self, part: &str) -> &str {
        self.path.get(part).map_or("", String::as_str)
    }

    /// Lets go of what a held request need not keep.
    pub(super) fn without_path(self) -> Self {
        Self { path: HashMap::new(), ..self }
    }

    pub(super) async fn report(&self, event: Event) -> Result<(), ApiError> {
        let _turn = self.hosts.reports.acquire().await;
        let holder = Holder::Key(Some(self.key_hash.clone()));
        Ok(Box::pin(self.hosts.apply(&self.slot, holder, event)).await?)
    }
}

/// A header's value; empty if it is absent or not text.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(super) fn percent(headers: &HeaderMap) -> u8 {
    text(headers, header::PERCENT).parse().unwrap_or(0)
}
