//! Approving, retrying and reinstalling.

use serde_json::{Value, json};

use super::forecast::Forecast;
use super::{DiskView, Intent, Power, Proposal, Wishes};
use crate::Rejection;
use crate::holds::NETWORK_HOLDS;
use crate::host::system::OVERRIDDEN;
use crate::host::{actions, binding, choice};
use crate::{BootTarget, Outcome, Role, WaitKind};
use muster_assisted_api::bare_metal::{REBOOT, RETIRED};
use muster_assisted_api::hostname;
use muster_assisted_api::pin::PinnedDisk;
use muster_assisted_api::resources::Condition;

/// Fills in `proposal`, and gives the disks that are written, unless that is left to a pool.
pub(super) fn plan(
    forecast: &mut Forecast<'_>,
    proposal: &mut Proposal,
) -> Result<Vec<PinnedDisk>, Rejection> {
    let (agent, surroundings) = (forecast.agent, forecast.surroundings);
    proposal.profile = surroundings.profile_name(agent, &proposal.intent);
    if let Some(name) = proposal.profile.as_ref().filter(|_| surroundings.profile.is_none()) {
        return Err(Rejection(format!("the InstallProfile {name} does not exist; create it")));
    }
    let is_reinstall = matches!(proposal.intent, Intent::Reinstall(_));
    let mut change = match &proposal.intent {
        Intent::Approve(wishes) => approval(forecast, wishes, proposal.profile.is_some())?,
        Intent::Reinstall(wishes) => reinstall(forecast, wishes)?,
        _ => again(forecast, json!({})),
    };
    let has_role = Role::parse(&agent.spec.role).is_ok_and(|role| role != Role::AutoAssign);
    if proposal.profile.is_some() && agent.binding().is_none() && !has_role {
        change["role"] = change.get("role").cloned().unwrap_or(Role::Worker.name().into());
    }
    change["approved"] = true.into();
    let spec = json!(agent.spec);
    for field in ["erase", "retire", "diskFingerprint", "mirrorDiskFingerprint", "recall"]
        .into_iter()
        .filter(|it| spec.get(it).is_some())
    {
        change[field] = Value::Null;
    }

    // The disk is known only once the approval is played, and the mark and fingerprint to be named are that disk's.
    let mut trial = forecast.clone();
    trial.context.requires_fingerprint = false;
    approve(&mut trial, &change)?;
    let disks = trial
        .host
        .record
        .approved_disks()
        .filter_map(|pin| pin.identity.find(&agent.hardware()?.disks));
    for (disk, field) in disks.clone().zip(["diskFingerprint", "mirrorDiskFingerprint"]) {
        if forecast.context.requires_fingerprint && !disk.is_blank() {
            change[field] = choice::fingerprint(disk).into();
        }
    }
    let mark = disks.clone().find_map(|disk| DiskView::of(agent, disk).install_id);
    let last = trial.host.record.install();
    let is_own =
        |id: &String| last.is_some_and(|last| last.id == *id || last.replaces.as_ref() == Some(id));
    match (mark, &proposal.intent) {
        (Some(id), Intent::Reinstall(_)) => change["replaceInstallID"] = id.into(),
        (Some(id), Intent::Retry) if is_own(&id) => change["replaceInstallID"] = id.into(),
        (Some(id), Intent::Approve(_))
            if proposal.profile.is_some()
                && agent.binding().is_none()
                && agent.spec.replace_install_id.as_ref() != Some(&id) =>
        {
            return Err(actions::needs_reinstall(&id));
        }
        _ => {}
    }
    approve(forecast, &change)?;

    let pinned = Vec::from_iter(forecast.host.record.approved_disks().cloned());
    proposal
        .notes
        .extend((pinned.len() > 1).then(|| "the two disks become one RAID 1 array".into()));
    if pinned.len() == 1
        && forecast.agent.spec.mirror_disk.as_deref() == Some(crate::host::mirror::NONE)
    {
        proposal.notes.push(
            "it gets no mirror, whatever its profile asks, as its spec.mirrorDisk is none".into(),
        );
    }
    let is_for_pool = proposal.profile.is_none();
    let assessment = forecast.assess();
    let overridden =
        assessment.validations.into_iter().filter(|check| check.message.starts_with(OVERRIDDEN));
    proposal.notes.extend(overridden.map(|check| check.message));
    for wait in assessment.waits {
        let is_fatal = match wait.kind {
            WaitKind::Mistake | WaitKind::Approval => true,
            WaitKind::Input => pinned.is_empty() && !is_for_pool,
            _ => false,
        };
        if is_fatal {
            return Err(Rejection(wait.message));
        }
        if !(is_for_pool && wait.kind == WaitKind::Input) {
            proposal.waits.push(wait.message);
        }
    }
    // Only the service knows which static network the ISO has by now.
    let checks = agent.status.iter().flat_map(|status| status.validations_info.values().flatten());
    let stale = checks
        .filter(|check| check.id == "static-network-current" && check.status == Outcome::Failure);
    proposal.waits.extend(stale.map(|check| check.message.clone()));
    let held =
        agent.status.as_ref().and_then(|status| Condition::find(&status.conditions, "InstallHeld"));
    let holds = held.into_iter().flat_map(|condition| condition.message.split(" | "));
    proposal.waits.extend(holds.filter(|hold| hold.starts_with(NETWORK_HOLDS)).map(str::to_owned));
    let request = binding::effective(&forecast.host.record, &forecast.request()).into_owned();
    if let Some(hardware) = agent.hardware().filter(|_| is_for_pool && pinned.is_empty()) {
        let open = hardware
            .disks
            .iter()
            .filter(|disk| choice::is_writable(disk, hardware, &request.protected_disks));
        proposal.may_erase =
            open.filter(|disk| disk.is_blank()).map(|disk| DiskView::of(agent, disk)).collect();
    }
    proposal.hostname = Some(request.hostname_for(agent.hardware()).into());
    proposal.role = Some(request.role).filter(|role| Role::parse(role) != Ok(Role::AutoAssign));
    match (is_for_pool, is_reinstall) {
        (true, true) => return Err("no InstallProfile is named; name one".into()),
        (true, false) => proposal.waits.push(pool_wait(!pinned.is_empty()).into()),
        (false, _) => {}
    }
    let was_retired = agent.record().is_some_and(|record| record.retirement.is_some());
    let is_retired =
        surroundings.bare_metal_host.as_ref().is_some_and(|host| host.is_retired() || was_retired);
    if is_retired || (is_reinstall && !agent.is_live() && surroundings.has_bmc()) {
        let restart = (!agent.is_live() && surroundings.has_bmc()).then_some("");
        // A restart that would end in the same system must not cost it its power.
        if restart.is_some() && forecast.host.record.life.boot_target() != BootTarget::Discovery {
            return Err(Rejection(proposal.waits.join(" | ")));
        }
        proposal.power = restart.map(|_| Power::RestartIntoIso);
        proposal.bare_metal_patch = Some(json!({
            "metadata": {"annotations": {REBOOT: restart, RETIRED: null}},
            "spec": {"online": true, "retired": null},
        }));
    }
    let is_wanted =
        is_reinstall && forecast.host.record.life.boot_target() == BootTarget::Discovery;
    if is_wanted && forecast.recall_by_resident()? {
        proposal.power = Some(Power::RestartIntoIso);
    }
    Ok(pinned)
}

fn pool_wait(is_pinned: bool) -> &'static str {
    match is_pinned {
        true => "no InstallProfile is named, so the disk is erased when a NodePool takes the host",
        false => {
            "no InstallProfile or disk is named, so a NodePool that takes the host may erase only a blank disk"
        }
    }
}

/// Plays an approval that is given now, whatever the host had: only such a one covers what the operator has seen.
fn approve(forecast: &mut Forecast<'_>, change: &Value) -> Result<(), Rejection> {
    let withdrawal = || json!({"approved": false});
    if forecast.spec.approved {
        forecast.patch(withdrawal())?;
    }
    forecast.patch(change.clone())?;
    if forecast.host.record.approved_disk().is_none() {
        // The patch may have uncovered a disk that a manifest names, which only a later approval has in sight.
        let mut twice = forecast.clone();
        twice.patch(withdrawal())?;
        twice.patch(json!({"approved": true}))?;
        if twice.host.record.approved_disk().is_some() {
            *forecast = twice;
        }
    }
    Ok(())
}

fn wished(forecast: &Forecast<'_>, wishes: &Wishes) -> Result<Value, Rejection> {
    let mut change = json!({});
    if let Some(role) = &wishes.role {
        change["role"] = Role::parse(role).map_err(|error| error.to_string())?.name().into();
    }
    if let Some(name) = &wishes.hostname {
        hostname::check(name).map_err(|why| why.to_string())?;
        change["hostname"] = name.clone().into();
    }
    if let Some(name) = &wishes.profile {
        change["installProfileRef"] = json!({"name": name});
    }
    if let Some(name) = &wishes.mirror_disk {
        change["mirrorDisk"] = name.clone().into();
    }
    if wishes.allow_missing_drivers {
        change["allowMissingDrivers"] = true.into();
    }
    if let Some(items) = &wishes.keep_partitions {
        let items = Vec::from_iter(items.iter().map(|it| it.trim()).filter(|it| !it.is_empty()));
        change["keepPartitions"] = json!((!items.is_empty()).then_some(items));
    }
    if wishes.allow_label_clash {
        change["allowLabelClash"] = true.into();
    }
    let is_overruled =
        |field| change.get(field).is_some() && forecast.agent.paired_with().is_some();
    let listed = forecast.surroundings.bare_metal_host.as_ref();
    for field in ["role", "hostname"].into_iter().filter(|field| is_overruled(*field)) {
        if let Some(theirs) = listed
            .and_then(|host| host.agent_field(field))
            .filter(|theirs| change[field] != *theirs)
        {
            return Err(Rejection(format!(
                "its BareMetalHost gives it the {field} {theirs}; change that there, or in the rack list"
            )));
        }
    }
    if let Some(disk) = &wishes.disk {
        name_disk(&mut change, disk.as_str());
    } else if let Some(hints) = &wishes.disk_hints {
        if listed
            .is_some_and(|host| host.spec.root_device_hints.as_ref().is_some_and(|it| it != hints))
        {
            return Err("its BareMetalHost gives it other rootDeviceHints; change them there, or name the disk".into());
        }
        name_disk(&mut change, Value::Null);
        change["rootDeviceHints"] = json!(hints);
        // A merge patch would keep the hints that it had.
        for (key, _) in json!(forecast.spec.root_device_hints).as_object().into_iter().flatten() {
            change["rootDeviceHints"][key] = change["rootDeviceHints"][key].take();
        }
    }
    Ok(change)
}

fn name_disk(change: &mut Value, disk: impl Into<Value>) {
    (change["installation_disk_id"], change["installation_disk_path"]) = (disk.into(), Value::Null);
}

/// A host whose system was erased needs another install to spend, unless a pool is to give it that.
fn approval(
    forecast: &Forecast<'_>,
    wishes: &Wishes,
    has_profile: bool,
) -> Result<Value, Rejection> {
    let (record, change) = (&forecast.host.record, wished(forecast, wishes)?);
    let is_pools = record.binding.is_some() || (record.released.is_some() && !has_profile);
    Ok(if is_pools || record.can_spend(forecast.request().generation) {
        change
    } else {
        again(forecast, change)
    })
}

fn reinstall(forecast: &Forecast<'_>, wishes: &Wishes) -> Result<Value, Rejection> {
    let mut change = again(forecast, wished(forecast, wishes)?);
    if forecast.host.record.install().is_none() && change.get("installation_disk_id").is_none() {
        let mut marked = DiskView::all(forecast.agent);
        marked.retain(|disk| disk.install_id.is_some());
        match marked.as_slice() {
            [disk] => name_disk(&mut change, disk.id.as_str()),
            [disk, mirror]
                if disk.install_id == mirror.install_id && change.get("mirrorDisk").is_none() =>
            {
                name_disk(&mut change, disk.id.as_str());
                change["mirrorDisk"] = mirror.id.as_str().into();
            }
            _ => return Err("several of its disks hold an install; name one".into()),
        }
    }
    Ok(change)
}

/// `change`, with one more install on the disk of the last, whatever that is called by now.
fn again(forecast: &Forecast<'_>, mut change: Value) -> Value {
    let Some(last) = forecast.host.record.install() else { return change };
    change["installGeneration"] =
        last.generation.saturating_add(1).max(forecast.request().generation).into();
    let disks = forecast.agent.hardware().map_or(&[][..], |hardware| &hardware.disks);
    let id = |pin: &PinnedDisk| pin.identity.find(disks).map_or(&pin.id, |disk| &disk.id).clone();
    if change.get("installation_disk_id").is_none() {
        name_disk(&mut change, id(&last.disk));
    }
    if let Some(mirror) = last.mirror.as_ref().filter(|_| change.get("mirrorDisk").is_none()) {
        change["mirrorDisk"] = id(mirror).into();
    }
    change
}
