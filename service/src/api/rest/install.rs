//! What a host fetches and reports while it is installed.

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use muster_assisted_api::orders::InstallBundle;
use muster_assisted_api::resources::Agent;
use muster_assisted_api::rest::{POLL_SECONDS, Progress, Stage, header, step};
use muster_lifecycle::{Event, Install};
use muster_lifecycle::{bare_metal, kernel_arguments, pools, resident};

use super::caller::{self, Caller};
use super::error::{self, ApiError, Body};
use crate::api::media::ranged::Download;
use crate::controllers::hosts::Frozen;
use crate::controllers::profiles::{CachedImage, Fetch};
use crate::platform::k8s;

pub(super) async fn progress(
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<(), ApiError> {
    let Progress { current_stage: stage, progress_info: info } = error::parse(body)?;
    let install_id = caller::text(&headers, header::INSTALL).into();
    caller
        .report(Event::Progress { install_id, stage, info, percent: caller::percent(&headers) })
        .await?;
    // The host reboots on this answer, which must therefore wait for its BMC.
    let deadline = Instant::now() + Duration::from_secs(POLL_SECONDS);
    while stage == Stage::Rebooting && delays_reboot(&caller)? {
        if Instant::now() > deadline {
            return Err(ApiError::later("the BMC has not ejected the ISO yet"));
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

fn delays_reboot(caller: &Caller) -> Result<bool, ApiError> {
    let (agent, hosts) = (caller.agent()?, &caller.hosts.platform.bare_metal_hosts);
    let host = agent.paired_with().and_then(|name| hosts.get(&caller.slot.address.0, name));
    Ok(host.is_some_and(|host| bare_metal::delays_reboot(&host, &agent, k8s::now())))
}

pub(super) async fn bundle(caller: Caller) -> Result<Response, ApiError> {
    let (install, frozen, image) = running_install(&caller).await?;
    let (namespace, name) = &caller.slot.address;
    let mut arguments = frozen.kernel_arguments;
    arguments.extend(muster_lifecycle::mirror_argument(&install, &image.facts));
    let image_files = kernel_arguments::edits(&image.boot_files, &arguments)
        .map_err(|why| ApiError::new(StatusCode::CONFLICT, why.to_string()))?;
    // The host may have booted an older ISO since its install was ordered.
    let agent = caller.agent()?;
    let enrolment = agent.record().and_then(|record| record.enrolment.as_ref());
    let keeps_route = install.cluster_id.is_some() || install.has_resident;
    let needs = [
        (!image_files.is_empty(), step::IMAGE_FILES),
        (
            install.has_resident || agent.binding().is_some_and(|binding| binding.takes_programs),
            step::KEPT_ROUTE,
        ),
    ];
    if needs
        .iter()
        .any(|(is_needed, step)| *is_needed && !enrolment.is_some_and(|it| it.knows(step)))
    {
        let why = "this ISO is too old for this install; boot the host from a new download";
        return Err(ApiError::new(StatusCode::CONFLICT, why));
    }
    let (mut files, mut units) = (frozen.join_files, Vec::new());
    units.extend(install.cluster_id.as_ref().map(|_| pools::join::UNIT.into()));
    if install.has_resident {
        files.extend(resident::files(agent.binding().is_some_and(|binding| binding.is_hosted)));
        units.push(muster_assisted_api::resident::UNIT.into());
    }
    Ok(Json(InstallBundle {
        image_files,
        keeps_route,
        shares_image: caller.hosts.shares(&agent),
        image_checksum: image.served_checksum.clone(),
        architecture: install.architecture,
        first_boot: install.first_boot,
        hostname: install.hostname,
        ssh_authorized_keys: frozen.ssh_authorized_keys,
        user_data: frozen.user_data,
        callback_path: super::installed::path(namespace, name, "booted"),
        callback_token: frozen.callback_token,
        units,
        files,
    })
    .into_response())
}

pub(super) async fn image(caller: Caller, headers: HeaderMap) -> Result<Response, ApiError> {
    let (.., image) = running_install(&caller).await?;
    let (size, etag) = (image.size, image.served_checksum.clone());
    let sent = caller.hosts.image_bytes_sent.clone();
    let read_at = Arc::new(move |buffer: &mut [u8], offset| {
        sent.inc_by(buffer.len() as u64);
        image.file.read_exact_at(buffer, offset)
    });
    Ok(Download { size, etag, read_at }.respond(&headers))
}

/// The install in the request's path, for as long as its disk is still to be written.
pub(super) fn named_install<'a>(
    caller: &Caller,
    agent: &'a Agent,
) -> Result<&'a Install, ApiError> {
    let install = agent.record().and_then(|record| record.running_install());
    let install =
        install.filter(|install| agent.spec.approved && install.id == caller.path("install_id"));
    install.ok_or_else(|| {
        ApiError::new(StatusCode::CONFLICT, "the host has no such install under way")
    })
}

async fn running_install(caller: &Caller) -> Result<(Install, Frozen, Arc<CachedImage>), ApiError> {
    if !caller.slot.reports.allows() {
        return Err(ApiError::later("this host asks too often"));
    }
    caller.hosts.catch_up(&caller.slot).await?;
    let agent = caller.agent()?;
    let install = named_install(caller, &agent)?;
    let frozen =
        Frozen::load(&caller.hosts.platform.client, &caller.slot.address.0, &install.id).await;
    let frozen = frozen
        .map_err(|error| ApiError::later(format!("cannot read the first-boot data: {error:#}")))?;
    let frozen = frozen.ok_or_else(|| {
        ApiError::new(StatusCode::GONE, "the Secret with its first-boot data was deleted")
    })?;
    let origin = frozen.origin(&caller.slot.address.0);
    match caller.hosts.images.want(&origin, &install.image_checksum).await {
        Fetch::Ready(image) => Ok((install.clone(), frozen, image)),
        Fetch::Running(_) => Err(ApiError::later("the service is fetching the image")),
        Fetch::Failed(why) => {
            Err(ApiError::later(format!("the service cannot fetch the image: {why}")))
        }
    }
}
