//! Enrolment: the one thing that an ISO's token can do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use kube::ResourceExt;
use muster_assisted_api::config::Secret;
use muster_assisted_api::enrolment::{BootedBy, Enrolment};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::resources::{Agent, EnrolmentToken};
use muster_assisted_api::rest::{BASE_PATH, Registered, Registration, header};
use muster_assisted_api::text::plain;
use serde_json::{Value, json};
use uuid::Uuid;

use super::caller::text;
use super::error::{self, ApiError};
use super::stock;
use crate::api::held::hold;
use crate::controllers::hosts::{Enrolled, Hosts};
use crate::controllers::infra_envs::Open;
use crate::platform::k8s;

const MIN_KEY_LENGTH: usize = 32;
const MAX_STEPS: usize = 64;
/// In hexadecimal. It holds the addresses of some 800 NICs.
const MAX_IDENTITY: usize = 32 << 10;

pub(super) async fn enrol(
    State(hosts): State<Arc<Hosts>>,
    Path(infra_env_id): Path<String>,
    request: Request,
) -> Result<Response, ApiError> {
    let open = find(&hosts, &infra_env_id)?;
    let refuse = |refusal| noted(&hosts, &open, refusal);
    // Both before the body is read. Only those who have a token count against the rate.
    let (token, booted_by) = check_token(&open, request.headers()).map_err(refuse)?;
    if !open.has_room() {
        return Err(refuse(ApiError::too_many(
            "hosts are enrolling faster than --max-enrolment-rate allows",
        )));
    }
    let headers = request.headers().clone();
    let registration: Registration =
        error::parse(Bytes::from_request(request, &()).await).map_err(refuse)?;
    let newcomer = match stock::is_stock(&headers) {
        true => stock::enrolment(&hosts, &open, &infra_env_id, &token.name, &registration),
        false => read(&open, &token, &headers, &registration),
    };
    let newcomer = Enrolment { booted_by, ..newcomer.map_err(refuse)? };
    let has_expired = token.has_expired(k8s::now());
    Ok(hold(async move {
        let refuse = |refusal| noted(&hosts, &open, refusal);
        let _turn = hosts.reports.acquire().await;
        let enrolling = hosts.enrol(&open.object, registration.host_id, newcomer, has_expired);
        match Box::pin(enrolling).await? {
            Enrolled::Later(why) => Err(ApiError::later(why)),
            Enrolled::Expired => Err(refuse(expired(&token))),
            Enrolled::Full(limit) => Err(refuse(ApiError::too_many(format!(
                "the InfraEnv has {limit} hosts that are not approved, which is the limit; approve or delete some, or raise --max-unapproved"
            )))),
            Enrolled::As(id, slot) => {
                let expiry = token.expiry().map(|time| [(header::TOKEN_EXPIRES, time.to_string())]);
                let host = registered(&infra_env_id, id, &slot.agent(), &registration);
                Ok((StatusCode::CREATED, expiry, Json(host)))
            }
        }
    }))
}

/// Shows a refusal on the InfraEnv too, as the host has no Agent that could show it.
fn noted(hosts: &Hosts, open: &Open, refusal: ApiError) -> ApiError {
    hosts.infra_envs.note_refusal(&open.object, &refusal.cause);
    refusal
}

fn registered(infra_env_id: &str, id: Uuid, agent: &Agent, registration: &Registration) -> Value {
    let state = agent.status.as_ref().map(|status| status.debug_info.clone()).unwrap_or_default();
    let mut host = json!(Registered {
        kind: "Host".into(),
        id,
        href: format!("{BASE_PATH}/infra-envs/{infra_env_id}/hosts/{id}"),
        status: state.state,
        status_info: state.state_info,
    });
    host["next_step_runner_command"] = stock::runner_command(infra_env_id, id, registration);
    host
}

/// Says whether a new host's token would be taken, and changes nothing.
pub(super) async fn check(
    State(hosts): State<Arc<Hosts>>,
    Path(infra_env_id): Path<String>,
    headers: HeaderMap,
) -> Result<(), ApiError> {
    let (token, _) = check_token(&find(&hosts, &infra_env_id)?, &headers)?;
    if token.has_expired(k8s::now()) { Err(expired(&token)) } else { Ok(()) }
}

fn find(hosts: &Hosts, infra_env_id: &str) -> Result<Open, ApiError> {
    let cause = "this ISO's InfraEnv does not exist here; download the ISO again";
    hosts.infra_envs.by_id(infra_env_id).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, cause))
}

fn check_token(
    open: &Open,
    headers: &HeaderMap,
) -> Result<(EnrolmentToken, Option<BootedBy>), ApiError> {
    let cause =
        "the token is wrong, was revoked, or belongs to another InfraEnv; download the ISO again";
    let value = Secret::new(text(headers, header::TOKEN));
    let of_bmc = || open.bmc_token(&value).map(|(token, booted_by)| (token, Some(booted_by)));
    open.token(&value)
        .map(|token| (token, None))
        .or_else(of_bmc)
        .ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, cause))
}

fn expired(token: &EnrolmentToken) -> ApiError {
    let (name, time) = (&token.name, token.expiry().unwrap_or_default());
    let cause = format!(
        "the token {name} expired at {time}; move that in the InfraEnv's spec.enrolmentTokens, or boot a newer ISO"
    );
    ApiError::new(StatusCode::UNAUTHORIZED, cause)
}

fn read(
    open: &Open,
    token: &EnrolmentToken,
    headers: &HeaderMap,
    registration: &Registration,
) -> Result<Enrolment, ApiError> {
    let key = text(headers, header::HOST_KEY);
    if key.len() < MIN_KEY_LENGTH {
        return Err(ApiError::bad_request(
            "the agent sent no key of its own; boot the host from the InfraEnv's ISO",
        ));
    }
    let identity =
        Some(text(headers, header::IDENTITY)).filter(|encoded| encoded.len() <= MAX_IDENTITY);
    let identity = identity
        .and_then(|encoded| serde_json::from_slice::<Identity>(&hex::decode(encoded).ok()?).ok());
    Ok(Enrolment {
        infra_env: open.object.name_any(),
        token: token.name.clone(),
        booted_by: None,
        key_hash: Secret::new(key).hash(),
        identity: identity.ok_or_else(|| {
            ApiError::bad_request("the machine's identity is missing, malformed or too long")
        })?,
        agent_version: plain(&registration.discovery_agent_version),
        steps: text(headers, header::STEPS).split(',').take(MAX_STEPS).map(plain).collect(),
    })
}
