//! Retiring: first into the live image, and then, with its disks in sight, erasing them.

use kube::ResourceExt;
use serde_json::json;

use super::forecast::Forecast;
use super::{DiskView, Power, Proposal};
use crate::EraseRequest;
use crate::Rejection;
use crate::host::choice;
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::hardware::Disk;
use muster_assisted_api::pin::PinnedDisk;

/// Fills in `proposal`, and gives the disks that are erased: none while the host is not in the live image.
pub(super) fn plan(
    forecast: &mut Forecast<'_>,
    proposal: &mut Proposal,
    named: &[String],
    wants_all: bool,
) -> Result<Vec<PinnedDisk>, Rejection> {
    let (agent, surroundings) = (forecast.agent, forecast.surroundings);
    // A request is judged once, so an equal one must be taken out first, and so must a retirement that is done.
    let is_done = forecast.host.record.retirement.as_ref().is_some_and(|it| it.is_done);
    if agent.spec.erase.is_some() || is_done {
        forecast.patch(json!({"approved": false, "erase": null, "retire": !is_done}))?;
    }
    let mut request =
        EraseRequest { agent_uid: agent.uid().unwrap_or_default(), ..EraseRequest::default() };
    let disks = agent.hardware().map_or(&[][..], |hardware| &hardware.disks);
    let own =
        || disks.iter().filter(|disk| disk.installation_eligibility.eligible && !disk.is_shared());
    let choices = || {
        let nameable = disks.iter().filter(|disk| disk.is_nameable() && !disk.is_shared());
        let all: Vec<String> = nameable.map(Disk::describe).collect();
        if all.is_empty() { "none".into() } else { all.join(", ") }
    };
    let mut names = named.to_vec();
    let protected = forecast.request().protected_disks;
    let all = own().filter(|disk| wants_all && !protected.iter().any(|name| disk.has_name(name)));
    names.extend(all.map(|disk| disk.id.clone()));
    let chosen = disks.iter().filter(|disk| names.iter().any(|name| disk.has_name(name)));
    if !agent.is_live() {
        // A slip must not cost a running system its power.
        if let Some(name) = named.iter().find(|name| !disks.iter().any(|it| it.has_name(name))) {
            return Err(Rejection(format!(
                "{name} matches no disk that it last reported; it had {}",
                choices()
            )));
        }
        let erased = |disk| DiskView::erased(agent, disk, &forecast.request(), false);
        proposal.erases_later = chosen.map(erased).collect();
        forecast.patch(json!({"approved": false, "retire": true}))?;
        proposal.waits.push(
            "nothing is erased until it has booted the ISO, and its disks have been shown again"
                .into(),
        );
        if surroundings.has_bmc() {
            proposal.power = Some(Power::RestartIntoIso);
            let restart =
                json!({"metadata": {"annotations": {REBOOT: ""}}, "spec": {"online": true}});
            proposal.bare_metal_patch = Some(restart);
        } else if forecast.recall_by_resident()? {
            proposal.power = Some(Power::RestartIntoIso);
        }
        return Ok(Vec::new());
    }

    if names.is_empty() {
        return Err(Rejection(format!("name the disks to erase; it has {}", choices())));
    }
    if forecast.context.requires_fingerprint {
        request.fingerprints =
            chosen.clone().filter_map(choice::fingerprint).map(str::to_owned).collect();
    }
    request.install_ids = chosen.filter_map(Disk::install_id).map(str::to_owned).collect();
    request.disks = names;
    forecast.patch(json!({"approved": false, "retire": true, "erase": request}))?;
    let erasure = forecast.host.record.erasure().cloned().unwrap_or_default();
    if let Some(why) = erasure.refused {
        return Err(Rejection(why));
    }
    proposal.power = surroundings.has_bmc().then_some(Power::OffWhenErased);
    let mark = json!({"spec": {"retired": true}});
    proposal.bare_metal_patch = surroundings.bare_metal_host.as_ref().map(|_| mark);
    Ok(erasure.disks.into_iter().filter(|disk| disk.is_pending()).map(|disk| disk.disk).collect())
}
