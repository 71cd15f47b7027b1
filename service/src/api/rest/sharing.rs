//! Telling each host that shares an image whom to take it from. The chains are in this replica's memory alone: hosts report each
//! second, so they form again after a restart.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use muster_assisted_api::sharing::Report;
use muster_lifecycle::sharing::{self, Chain};

use super::caller::Caller;
use super::error::{self, ApiError, Body};
use crate::platform::k8s::lock;

/// Three times what an agent sends.
const MAX_REPORT: usize = 4096;

/// By namespace, InfraEnv and image. Two InfraEnvs may be two networks, or two tenants.
pub(super) type Chains = Arc<Mutex<HashMap<[String; 3], Chain>>>;

pub(super) async fn report(
    caller: Caller,
    Extension(chains): Extension<Chains>,
    body: Body,
) -> Result<Response, ApiError> {
    let (agent, (namespace, name)) = (caller.agent()?, &caller.slot.address);
    let install = super::install::named_install(&caller, &agent)?;
    if !caller.hosts.shares(&agent) {
        return Err(ApiError::new(StatusCode::CONFLICT, "the InfraEnv's hosts share no images"));
    }
    if body.as_ref().is_ok_and(|bytes| bytes.len() > MAX_REPORT) {
        return Err(ApiError::bad_request(format!("a report may have {MAX_REPORT} bytes")));
    }
    let (report, now): (Report, _) = (error::parse(body)?, Instant::now());
    let key = [namespace, agent.infra_env().unwrap_or_default(), &install.image_checksum]
        .map(String::from);
    let mut chains = lock(&chains);
    if !chains.contains_key(&key) {
        chains.retain(|_, chain| chain.is_alive(now));
    }
    let source =
        chains.entry(key).or_default().report(name, &sharing::switch_of(&agent), report, now);
    Ok(Json(source).into_response())
}
