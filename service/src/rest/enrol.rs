//! Enrolment: the one thing that an ISO's token can do.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use kube::ResourceExt;
use muster_assisted_api::config::Secret;
use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::rest::{BASE_PATH, Registered, Registration, header};
use muster_assisted_api::text::plain;

use super::caller::text;
use super::error::{self, ApiError};
use crate::hosts::{Enrolled, Hosts};
use crate::infra_envs::Environment;

const MIN_KEY_LENGTH: usize = 32;
const MAX_STEPS: usize = 64;
/// In hexadecimal. It holds the addresses of some 800 NICs.
const MAX_IDENTITY: usize = 32 << 10;

pub(super) async fn enrol(
    State(hosts): State<Arc<Hosts>>,
    Path(infra_env_id): Path<String>,
    request: Request,
) -> Result<(StatusCode, Json<Registered>), ApiError> {
    let environment = find(&hosts, &infra_env_id)?;
    let (newcomer, registration) = read(&environment, request).await.inspect_err(|refusal| {
        hosts.infra_envs.note_refusal(&environment, &refusal.cause);
    })?;
    match hosts.enrol(&environment.object, registration.host_id, newcomer).await? {
        Enrolled::Later(why) => Err(ApiError::later(why)),
        Enrolled::As(id, slot) => {
            let state = slot
                .agent()
                .status
                .as_ref()
                .map(|status| status.debug_info.clone())
                .unwrap_or_default();
            let href = format!("{BASE_PATH}/infra-envs/{infra_env_id}/hosts/{id}");
            let host = Registered {
                kind: "Host".into(),
                id,
                href,
                status: state.state,
                status_info: state.state_info,
            };
            Ok((StatusCode::CREATED, Json(host)))
        }
    }
}

/// Says whether an enrolment's token would be taken, and changes nothing.
pub(super) async fn check(
    State(hosts): State<Arc<Hosts>>,
    Path(infra_env_id): Path<String>,
    headers: HeaderMap,
) -> Result<(), ApiError> {
    check_token(&*find(&hosts, &infra_env_id)?, &headers)
}

fn find(hosts: &Hosts, infra_env_id: &str) -> Result<Arc<Environment>, ApiError> {
    hosts.infra_envs.find(|credentials| credentials.id == infra_env_id).ok_or_else(|| {
        ApiError::new(
            StatusCode::NOT_FOUND,
            "this ISO's InfraEnv does not exist here; download the ISO again",
        )
    })
}

fn check_token(environment: &Environment, headers: &HeaderMap) -> Result<(), ApiError> {
    if Secret::new(text(headers, header::TOKEN)).hash() != environment.credentials.token.hash() {
        let cause = "the token is wrong, was replaced, or belongs to another InfraEnv; download the ISO again";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, cause));
    }
    Ok(())
}

/// Checks the token before anything else is read.
async fn read(
    environment: &Environment,
    request: Request,
) -> Result<(Enrolment, Registration), ApiError> {
    let headers = request.headers().clone();
    check_token(environment, &headers)?;
    let registration: Registration = error::parse(Bytes::from_request(request, &()).await)?;
    let key = text(&headers, header::HOST_KEY);
    if key.len() < MIN_KEY_LENGTH {
        return Err(ApiError::bad_request(
            "the agent sent no key of its own; boot the host from the InfraEnv's ISO",
        ));
    }
    let identity =
        Some(text(&headers, header::IDENTITY)).filter(|encoded| encoded.len() <= MAX_IDENTITY);
    let identity = identity
        .and_then(|encoded| serde_json::from_slice::<Identity>(&hex::decode(encoded).ok()?).ok());
    let newcomer = Enrolment {
        infra_env: environment.object.name_any(),
        key_hash: Secret::new(key).hash(),
        identity: identity.ok_or_else(|| {
            ApiError::bad_request("the machine's identity is missing, malformed or too long")
        })?,
        agent_version: plain(&registration.discovery_agent_version),
        steps: text(&headers, header::STEPS).split(',').take(MAX_STEPS).map(plain).collect(),
    };
    Ok((newcomer, registration))
}
