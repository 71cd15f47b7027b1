//! Upstream's own agent. It has no key, only the ISO's token, so it may report its hardware and nothing more.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use muster_assisted_api::config::Secret;
use muster_assisted_api::enrolment::Enrolment;
use muster_assisted_api::hardware::Hardware;
use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::rest::{Registration, StepReply, header, step};
use muster_assisted_api::text::plain;
use muster_lifecycle::Event;
use serde_json::{Value, json};
use uuid::Uuid;

use super::caller::text;
use super::error::{self, ApiError};
use crate::controllers::hosts::{Holder, Hosts, Slot};
use crate::controllers::infra_envs::Open;
use crate::platform::k8s;

/// Well inside the silence after which a host counts as disconnected.
const POLL_SECONDS: u64 = 25;

pub(super) fn is_stock(headers: &HeaderMap) -> bool {
    !headers.contains_key(header::HOST_KEY) && headers.contains_key(header::TOKEN)
}

/// What stands for its key. No header can hold a line break, so this is never the key of one of Muster's agents.
fn key(infra_env_id: &str, host_id: &str) -> Secret {
    Secret::new(format!("stock\n{infra_env_id}\n{host_id}"))
}

/// A token that has expired still serves the hosts that it enrolled, and no others.
fn may_speak_for(open: &Open, token: &str, holder: &Enrolment) -> bool {
    holder.token == token
        || open.object.spec.token(token).is_some_and(|token| !token.has_expired(k8s::now()))
}

/// It has no facts to be recognised by, so it gets the id that it proposes or none.
pub(super) fn enrolment(
    hosts: &Hosts,
    open: &Open,
    infra_env_id: &str,
    token: &str,
    registration: &Registration,
) -> Result<Enrolment, ApiError> {
    let ((namespace, infra_env), id) =
        (k8s::address(&*open.object), registration.host_id.to_string());
    let key_hash = key(infra_env_id, &id).hash();
    let agent = hosts.get(&(namespace, id.clone())).map(|slot| slot.agent());
    let holder = agent.as_ref().and_then(|agent| agent.enrolment());
    if holder
        .is_some_and(|holder| holder.key_hash != key_hash || !may_speak_for(open, token, holder))
    {
        // After a 409 the stock agent would never ask again.
        return Err(ApiError::later(format!(
            "the Agent {id} belongs to another agent or InfraEnv; delete it, or boot the ISO that it came from"
        )));
    }
    Ok(Enrolment {
        infra_env,
        token: token.into(),
        key_hash,
        agent_version: plain(&registration.discovery_agent_version),
        steps: vec![step::INVENTORY.to_owned()].into(),
        ..Enrolment::default()
    })
}

/// It polls only once it has started the image that this names, which is the one that it runs already.
pub(super) fn runner_command(infra_env_id: &str, id: Uuid, registration: &Registration) -> Value {
    let version = &registration.discovery_agent_version;
    let argument = json!({"infra_env_id": infra_env_id, "host_id": id, "agent_version": version});
    json!({"args": [argument.to_string()], "retry_seconds": 60})
}

/// Answers the stock agent's polls and replies, and passes all others on.
pub(super) async fn instructions(
    State(hosts): State<Arc<Hosts>>,
    Path((infra_env_id, host_id)): Path<(String, String)>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if !is_stock(request.headers()) {
        return Ok(next.run(request).await);
    }
    let token = Secret::new(text(request.headers(), header::TOKEN));
    let open = hosts.infra_envs.by_id(&infra_env_id);
    let (token, open) = open
        .and_then(|open| Some((open.token(&token)?, open)))
        .ok_or_else(ApiError::unknown_key)?;
    let known =
        hosts.get(&(k8s::address(&*open.object).0, host_id.clone())).map(|slot| slot.agent());
    let holder = known.as_ref().and_then(|agent| agent.enrolment());
    if holder.is_some_and(|holder| !may_speak_for(&open, &token.name, holder)) {
        return Err(ApiError::unknown_key());
    }
    let key = key(&infra_env_id, &host_id);
    let slot = hosts.authenticate(&key, &infra_env_id, &host_id).await?;
    if request.method() == Method::POST {
        let reply = error::parse(Bytes::from_request(request, &()).await)?;
        report(&hosts, &slot, &key, reply).await?;
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    hosts.hold_poll(&slot);
    // At every poll, as upstream: this agent reports nothing unasked, and withholds an inventory that is the same.
    let ask = json!({"step_type": step::INVENTORY, "step_id": step::INVENTORY, "args": [host_id]});
    let steps = json!({"next_instruction_seconds": POLL_SECONDS, "post_step_action": "continue", "instructions": [ask]});
    Ok(Json(steps).into_response())
}

async fn report(
    hosts: &Arc<Hosts>,
    slot: &Arc<Slot>,
    key: &Secret,
    reply: StepReply,
) -> Result<(), ApiError> {
    if !slot.reports.allows() {
        return Err(ApiError::too_many("this host reports too often"));
    }
    if reply.step_type != step::INVENTORY || reply.exit_code != 0 {
        return Err(ApiError::bad_request("only a successful inventory is expected of this agent"));
    }
    let inventory = serde_json::from_str(&reply.output)
        .and_then(|output| serde_json::from_value::<Inventory>(without_nulls(output)))
        .map_err(|why| ApiError::bad_request(format!("the output is not valid: {why}")))?;
    let hardware = Hardware::from(inventory);
    let agent = slot.agent();
    if agent.hardware().is_some_and(|known| !may_be_one_machine(known, &hardware)) {
        let cause = format!(
            "the Agent {} is that of a machine with other MAC addresses; delete it, or boot the InfraEnv's ISO",
            slot.address.1
        );
        return Err(ApiError::new(StatusCode::CONFLICT, cause));
    }
    let _turn = hosts.reports.acquire().await;
    let event = Event::Inventory(Box::new(hardware));
    Ok(Box::pin(hosts.apply(slot, Holder::Key(Some(key.hash())), event)).await?)
}

/// Two stock agents can propose one id, and only their hardware shows that.
fn may_be_one_machine(one: &Hardware, other: &Hardware) -> bool {
    let is_shared = |mac: &String| other.interfaces.iter().any(|nic| nic.mac_address == *mac);
    one.interfaces.is_empty() || one.interfaces.iter().any(|nic| is_shared(&nic.mac_address))
}

/// Go writes an empty list as null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, value)| !value.is_null());
            given.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
