//! Retiring: first into the live image, and then, with its disks in sight, erasing them.

use kube::ResourceExt;
use serde_json::json;

use super::forecast::Forecast;
use super::{DiskView, Power, Proposal};
use crate::bare_metal::{REBOOT, RETIRED};
use crate::hardware::Disk;
use crate::lifecycle::EraseRequest;
use crate::pin::PinnedDisk;

/// Fills in `proposal`, and gives the disks that are erased: none while the host is not in the live image.
pub(super) fn plan(
    forecast: &mut Forecast<'_>,
    proposal: &mut Proposal,
    named: &[String],
    wants_all: bool,
) -> Result<Vec<PinnedDisk>, String> {
    let (agent, surroundings) = (forecast.agent, forecast.surroundings);
    if let Some(binding) = agent.binding() {
        return Err(format!(
            "it is a node of the pool {}; first replace it, which drains it",
            binding.pool
        ));
    }
    // A request is judged once, so an equal one must be taken out first.
    if agent.spec.erase.is_some() {
        forecast.patch(json!({"approved": false, "erase": null}))?;
    }
    let mut request =
        EraseRequest { agent_uid: agent.uid().unwrap_or_default(), ..EraseRequest::default() };
    let disks = agent.hardware().map_or(&[][..], |hardware| &hardware.disks);
    let own =
        || disks.iter().filter(|disk| disk.installation_eligibility.eligible && !disk.is_shared());
    let choices = || {
        let all: Vec<String> = own().map(Disk::describe).collect();
        if all.is_empty() { "none".into() } else { all.join(", ") }
    };
    let mut names = named.to_vec();
    names.extend(own().filter(|_| wants_all).map(|disk| disk.id.clone()));
    let chosen = disks.iter().filter(|disk| names.iter().any(|name| disk.has_name(name)));
    if !agent.is_live() {
        // A slip must not cost a running system its power.
        if let Some(name) = named.iter().find(|name| !disks.iter().any(|it| it.has_name(name))) {
            return Err(format!(
                "{name} matches no disk that it last reported; it had {}",
                choices()
            ));
        }
        proposal.erases_later = chosen.map(|disk| DiskView::of(agent, disk)).collect();
        // It names no disk, and is refused. That is what sends a BMC or iPXE to the ISO and not to the disk.
        forecast.patch(json!({"approved": false, "erase": request}))?;
        proposal.waits.push(
            "nothing is erased until it has booted the ISO, and its disks have been shown again"
                .into(),
        );
        if surroundings.has_bmc() {
            proposal.power = Some(Power::RestartIntoIso);
            let restart =
                json!({"metadata": {"annotations": {REBOOT: ""}}, "spec": {"online": true}});
            proposal.bare_metal_patch = Some(restart);
        }
        return Ok(Vec::new());
    }

    if names.is_empty() {
        return Err(format!("name the disks to erase; it has {}", choices()));
    }
    request.install_ids = chosen.filter_map(Disk::install_id).map(str::to_owned).collect();
    request.disks = names;
    forecast.patch(json!({"approved": false, "erase": request}))?;
    let erasure = forecast.host.record.erasure.clone().unwrap_or_default();
    if let Some(why) = erasure.refused {
        return Err(why);
    }
    proposal.power = surroundings.has_bmc().then_some(Power::OffWhenErased);
    let mark = json!({"metadata": {"annotations": {RETIRED: ""}}});
    proposal.bare_metal_patch = surroundings.bare_metal_host.as_ref().map(|_| mark);
    Ok(erasure.disks.into_iter().filter(|disk| disk.is_pending()).map(|disk| disk.disk).collect())
}
