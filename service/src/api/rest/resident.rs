//! What the resident of an installed system asks of the service.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use muster_assisted_api::resident::{Order, Poll};
use muster_lifecycle::{Event, resident, resident_order};

use super::error::{self, ApiError, Body};
use super::installed::System;
use super::poll::until_news;
use crate::api::held::hold;
use crate::api::media;

/// Stores the report if it is news, and answers as soon as the order is another than the resident has.
pub(super) async fn poll(system: System, body: Body) -> Result<Response, ApiError> {
    system.check_rate()?;
    let Poll { report, order: known } = error::parse(body)?;
    let report = resident::bounded(report);
    let boot_id = report.boot_id.clone();
    system.slot.hear_resident();
    system.hosts.hold_poll(&system.slot);
    let is_known = system
        .agent()?
        .record()
        .and_then(|it| it.live_resident())
        .is_some_and(|it| it.report == report);
    if !is_known {
        system
            .report(Event::Resident {
                token_hash: system.token_hash.clone(),
                report: report.into(),
            })
            .await?;
    }
    Ok(hold(async move {
        let look = || {
            let order = system.agent()?.record().and_then(|it| resident_order(it, &boot_id));
            let is_news = order != known;
            Ok((order, is_news))
        };
        until_news(&system.hosts, &system.slot, look).await
    }))
}

/// A part of the discovery image. That holds the InfraEnv's token, so only a resident that has the order gets it.
pub(super) async fn discovery(system: System, headers: HeaderMap) -> Result<Response, ApiError> {
    system.check_rate()?;
    let agent = system.agent()?;
    let order =
        agent.record().and_then(|it| resident_order(it, &it.resident.as_ref()?.report.boot_id));
    if order != Some(Order::ReturnToDiscovery) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "the host is not wanted in the discovery image",
        ));
    }
    let missing = |what: &str| ApiError::new(StatusCode::NOT_FOUND, what);
    let media = agent
        .infra_env()
        .and_then(|name| system.hosts.infra_envs.media(&system.slot.address.0, name));
    let media = media.ok_or_else(|| {
        missing("the host's InfraEnv is gone, or has no token that is still good")
    })?;
    let loaders = || {
        media.loaders().ok_or_else(|| missing("the base image is too old to give its boot loaders"))
    };
    let medium = match system.program.as_str() {
        "arguments" => return Ok(media.kernel_command_line().to_owned().into_response()),
        "vmlinuz" => media.kernel(),
        "initrd" => media.initrd(),
        "shimx64.efi" | "shimaa64.efi" => loaders().map(|[shim, _]| shim)?,
        "grubx64.efi" | "grubaa64.efi" => loaders().map(|[_, grub]| grub)?,
        _ => return Err(missing("the discovery image has no such part")),
    };
    Ok(media::send(medium, &headers))
}
