//! Switching a machine, by editing its BareMetalHost.

use axum::http::StatusCode;
use axum::response::Response;
use kube::ResourceExt;
use kube::api::Patch;
use muster_assisted_api::resources::BareMetalHost;
use muster_lifecycle::operator::{
    Switch, expiring_power_patch, switch_deadline, switch_withdrawal,
};
use serde::Deserialize;
use serde_json::json;

use crate::api::rest::error::{self, Body};
use crate::api::rest::{ApiError, Bearer};
use crate::platform::k8s;

/// The uid and the generation are those that the operator saw: another spec may have another machine's BMC.
#[derive(Deserialize)]
struct Request {
    /// Without one, the request that waits is called off.
    switch: Option<Switch>,
    uid: String,
    generation: i64,
}

pub(super) async fn switch(bearer: Bearer, body: Body) -> Result<Response, ApiError> {
    let name = bearer.path("name");
    let api = bearer.may::<BareMetalHost>("patch", bearer.path("namespace"), name).await?;
    let Request { switch, uid, generation } = error::parse(body)?;
    let refused = |why| ApiError::new(StatusCode::CONFLICT, why);
    let machine = api.get(name).await?;
    if machine.uid() != Some(uid) || machine.metadata.generation != Some(generation) {
        return Err(refused("its BareMetalHost has changed meanwhile; look at it again"));
    }
    let mut patch = match switch {
        Some(switch) => expiring_power_patch(&machine, switch, k8s::now()).map_err(refused)?,
        None if switch_deadline(&machine).is_some() => switch_withdrawal(&machine),
        None => return Err(refused("no request waits any more; look at the machine again")),
    };
    patch["metadata"]["resourceVersion"] = machine.resource_version().into();
    api.patch(name, &k8s::managed_by(&bearer.manager(super::MANAGER)), &Patch::Merge(patch))
        .await?;
    Ok(bearer.answer(StatusCode::OK, &json!({})))
}
