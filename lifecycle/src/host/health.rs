//! A running host's health, from its Node, its BMC and its resident.

use muster_assisted_api::record::{Finding, Health, HealthSource, NodeState, Resident};
use muster_assisted_api::resident::SystemReport;
use muster_assisted_api::resources::Conditions;
use muster_assisted_api::text;

use super::approval;
use crate::{Context, Notice, Phase, Record, Rejection, Request};

const UNCONFIRMED: &str = "its resident has not been heard since the restore, so it may have been reinstalled after the backup";

pub(super) fn hear_resident(
    record: &mut Record,
    token_hash: &str,
    report: SystemReport,
) -> Result<(), Rejection> {
    record.life.edit(|install, _| {
        let install =
            install.as_mut().filter(|it| it.callback_hash == token_hash && !it.is_overwritten);
        install
            .map(|it| it.returned_to_iso = false)
            .ok_or("the token is not that of the host's latest install")
    })?;
    (record.resident.get_or_insert_default().report, record.is_restored) = (report, false);
    Ok(())
}

/// Brings the findings in line with their sources.
pub(super) fn reconcile(record: &mut Record, context: &Context) -> Vec<Notice> {
    let has_left = record.has_left();
    // With no resident, a Node that is Ready is all that can be had.
    record.is_restored &= record.install().is_some_and(|it| it.has_resident)
        || (record.binding.is_some()
            && record.node.as_ref().is_none_or(|it| it.state != NodeState::Ready));
    if let Some(resident) = &mut record.resident {
        resident.is_alive = context.hears_resident && has_left;
        // Parts are changed in maintenance.
        if record.maintenance.is_some() {
            (resident.known_disks, resident.known_links) = (Vec::new(), Vec::new());
        }
        remember(&mut resident.known_disks, resident.report.disks.iter().map(|disk| &disk.id));
        remember(&mut resident.known_links, resident.report.links.iter());
    }
    let mut findings = Vec::new();
    if let (Phase::Running(install), None) = (record.phase(), &record.released) {
        let said =
            |source, (health, message)| Finding { source, health, message, ..Finding::default() };
        findings
            .extend(record.node.as_ref().map(|node| said(HealthSource::Node, of_node(node.state))));
        findings.extend(context.bmc.as_ref().map(|bmc| bmc.finding.clone()));
        findings.extend(
            install.has_resident.then(|| said(HealthSource::Resident, of_resident(record))),
        );
    }
    let mut notices = Vec::new();
    for finding in &mut findings {
        let before = record.health.iter().find(|it| it.source == finding.source);
        finding.since =
            before.filter(|it| it.health == finding.health).map_or(context.now, |it| it.since);
        if let Some(entry) = finding
            .log_entry
            .as_ref()
            .filter(|_| before.is_some_and(|it| it.log_entry != finding.log_entry))
        {
            notices.push(Notice::warning(
                "BMCLogEntry",
                format!("The BMC has logged a warning at {entry}"),
            ));
        }
        let was_ill = before.is_some_and(|it| it.health == Health::Unhealthy);
        match finding.health {
            Health::Unhealthy
                if before.is_none_or(|it| it.message != finding.message)
                    && record.maintenance.is_none() =>
            {
                notices.push(Notice::warning(
                    "Unhealthy",
                    format!("The host is unhealthy: {}", finding.message),
                ));
            }
            Health::Healthy if was_ill => {
                notices.push(Notice::normal("Recovered", format!("Now {}", finding.message)))
            }
            _ => {}
        }
    }
    record.health = findings;
    notices
}

fn remember<'a>(known: &mut Vec<String>, present: impl Iterator<Item = &'a String>) {
    known.extend(present.cloned());
    known.sort();
    known.dedup();
    known.truncate(2 * crate::resident::MAX_PARTS);
}

fn of_node(state: NodeState) -> (Health, String) {
    let (health, message) = match state {
        NodeState::Ready => (Health::Healthy, "its Node is Ready"),
        NodeState::NotReady => (Health::Unhealthy, "its Node is not Ready"),
        NodeState::Missing => (Health::Unhealthy, "its Node has been deleted"),
        NodeState::Unseen => (Health::Unknown, "its cluster's API does not answer"),
    };
    (health, message.into())
}

fn of_resident(record: &Record) -> (Health, String) {
    let Some(Resident { is_alive, report, known_disks, known_links }) = record.resident.as_deref()
    else {
        let why =
            if record.is_restored { UNCONFIRMED } else { "its resident has not reported yet" };
        return (Health::Unknown, why.into());
    };
    if !is_alive {
        return (Health::Unhealthy, "its resident is silent".into());
    }
    let gone = known_disks.iter().filter(|id| report.disks.iter().all(|disk| disk.id != **id));
    let failing = report.disks.iter().filter(|disk| !disk.faults.is_empty());
    let down = known_links.iter().filter(|name| !report.links.contains(name));
    let degraded = report.arrays.iter().filter(|array| array.is_degraded);
    let degraded = degraded.map(|array| format!("the RAID array {} is degraded", array.name));
    let is_apart =
        record.install().is_some_and(|it| it.mirror.is_some()) && report.arrays.is_empty();
    let faults =
        gone.map(|id| format!("the disk {id} is gone"))
            .chain(failing.map(|disk| {
                format!("the disk {} is failing ({})", disk.id, disk.faults.join(", "))
            }))
            .chain(degraded)
            .chain(is_apart.then(|| "its mirror is not assembled, so it runs from one disk".into()))
            .chain(down.map(|name| format!("the port {name} has lost its link")));
    match Vec::from_iter(faults).as_slice() {
        [] => (Health::Healthy, "its resident answers, and finds no fault".into()),
        faults => (Health::Unhealthy, text::plain(&faults.join(", "))),
    }
}

/// The conditions `Healthy`, `ImageUpToDate` and `Maintenance`, as far as each applies.
pub(super) fn report(
    record: &Record,
    request: &Request,
    context: &Context,
    conditions: &mut Conditions<'_>,
) {
    if let Some((health, _)) = record.verdict() {
        let telling = record.health.iter().filter(|it| it.health == health);
        let message =
            Vec::from_iter(telling.map(|it| format!("Since {}, {}", it.since, it.message)));
        let holds = (health != Health::Unknown).then_some(health == Health::Healthy);
        conditions.set("Healthy", holds, &format!("{health:?}"), message.join(" | "));
    }
    if let (Phase::Running(install), None) = (record.phase(), &record.released) {
        let own = || approval::profile(request, None, context).ok().map(|(name, _)| name);
        let name = context.pools_profile.as_deref().or_else(own).unwrap_or(&install.profile);
        let (holds, reason, message) = match context.profiles.get(name).map(|it| &it.image) {
            _ if record.is_restored => (
                None,
                "Restored",
                "Nothing has shown since the restore that it still runs that install".into(),
            ),
            _ if name != install.profile => (
                Some(false),
                "OtherProfile",
                format!("It runs the InstallProfile {}, and would now get {name}", install.profile),
            ),
            Some(Ok(image)) if image.checksum == install.image_checksum => (
                Some(true),
                "AsExpected",
                format!("It runs the present image of the InstallProfile {name}"),
            ),
            Some(Ok(_)) => (
                Some(false),
                "OtherImage",
                format!("The InstallProfile {name} has another image now"),
            ),
            _ => (
                None,
                "ProfileNotReady",
                format!("The InstallProfile {name} is gone, or is not ready"),
            ),
        };
        conditions.set("ImageUpToDate", holds, reason, message);
    }
    if let Some(maintenance) = &record.maintenance {
        conditions.set("Maintenance", true, "Requested", &maintenance.reason);
    }
}
