//! Whether a host may be installed now, and all that it waits for if not.

use super::approval::{self, APPROVE_AGAIN, DISK_FIELD};
use super::choice::{self, Selector};
use super::validations::{self, Target};
use super::{binding, cover, keeping, mirror, protection, role};
use crate::{
    Authorisation, Basis, Context, Host, Install, Outcome, Rejection, Request, Role, Validation,
};
use muster_assisted_api::hardware::{Disk, Hardware};
use muster_assisted_api::keep::Keep;
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::pin::PinnedDisk;

/// Who can end a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// The operator, by approving.
    Approval,
    /// The operator, by supplying something.
    Input,
    /// The operator, by correcting the spec.
    Mistake,
    /// A validation does not pass.
    Validation,
    /// Time.
    Service,
}

/// One thing that stands between a host and its install.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    /// Who can end it.
    pub kind: WaitKind,
    /// What it is, and the way out.
    pub message: String,
}

/// Where a host stands.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// Every check that can be made so far.
    pub validations: Vec<Validation>,
    /// All that stands in the way.
    pub waits: Vec<Wait>,
    /// The install that would start, present exactly when nothing stands in the way.
    pub ready: Option<Install>,
}

impl Request {
    /// The name that the host would be installed with.
    pub fn hostname_for<'a>(&'a self, hardware: Option<&'a Hardware>) -> &'a str {
        match hardware {
            Some(hardware) if self.hostname.is_empty() => &hardware.hostname,
            _ => &self.hostname,
        }
    }
}

/// Says what `host` waits for.
pub fn assess(host: &Host, request: &Request, context: &Context) -> Assessment {
    let record = &host.record;
    let request = &*binding::effective(record, request);
    let mut waits = Vec::new();
    let mut wait = |kind, message: String| waits.push(Wait { kind, message });

    let given = record.approval.as_deref().filter(|_| request.approved);
    match given.map(|approval| &approval.suspended) {
        None => {
            wait(WaitKind::Approval, "the host is not approved; set spec.approved to true".into())
        }
        Some(Some(why)) => {
            wait(WaitKind::Approval, format!("the approval is suspended: {why}; {APPROVE_AGAIN}"))
        }
        Some(None) => {
            if let Err(why) = binding::check_reuse(record) {
                wait(WaitKind::Approval, format!("{why}; for another use, {APPROVE_AGAIN}"));
            }
        }
    }
    if record.retirement.is_some() {
        wait(WaitKind::Input, "the host is retired; to use it again, remove spec.retire".into());
    }
    for hold in request.holds.iter().chain(&context.holds) {
        wait(WaitKind::Mistake, hold.message.clone());
    }
    if let Some(Err(why)) =
        host.hardware.as_ref().map(|it| protection::check_names(it, &request.protected_disks))
    {
        wait(WaitKind::Mistake, why.0);
    }
    let role_name = role::in_effect(record, request, context);
    let role = Role::parse(role_name);
    match &role {
        Ok(Role::AutoAssign) => wait(WaitKind::Input, "the host has no role; set spec.role".into()),
        Ok(_) => {}
        Err(why) => wait(WaitKind::Mistake, why.to_string()),
    }
    let profile =
        approval::profile(request, given, context).map_err(|why| wait(WaitKind::Input, why.0)).ok();
    let image = profile.and_then(|(name, profile)| {
        let unready =
            |why| wait(WaitKind::Service, format!("the InstallProfile {name} is not ready: {why}"));
        profile.image.as_ref().map_err(unready).ok()
    });
    if record.binding.is_some()
        && profile.is_some_and(|(_, profile)| profile.first_boot == FirstBootKind::None)
    {
        wait(
            WaitKind::Mistake,
            "the pool's InstallProfile has firstBoot: none, so nothing would join the host".into(),
        );
    }
    // A pool's binding would name the mark, and give another install.
    let awaits_pool = record.released.is_some() && profile.is_none();
    let disks = host.hardware.as_ref().and_then(|hardware| {
        let is_named = !request.disk.is_empty() || !request.mirror.is_empty();
        let kind = if is_named { WaitKind::Mistake } else { WaitKind::Input };
        disks(host, hardware, request, context).map_err(|why| wait(kind, why.0)).ok()
    });
    let disks = disks.unwrap_or_default();
    let [disk, second] = [0, 1].map(|index| disks.get(index).map(|(disk, _)| *disk));
    let is_due = record.can_spend(request.generation) && record.running_install().is_none();
    let authorisation = disk.and(record.approved_disk()).filter(|_| is_due).and_then(|_| {
        cover::next_install(record, &disks, request, context)
            .map_err(|why| wait(WaitKind::Input, why.0))
            .ok()
    });
    if let (Some(pair), Some(hardware), Some((_, profile))) =
        (disk.zip(second), &host.hardware, profile)
        && let Err(why) = mirror::check(pair.into(), hardware, request, profile)
    {
        wait(WaitKind::Mistake, why.0);
    }
    let keep = disk.filter(|_| is_due).map_or(Ok(Keep::default()), |disk| {
        keeping::plan(record, request, disk, profile.map(|named| named.1))
    });
    let keep = keep.map_err(|Wait { kind, message }| wait(kind, message)).unwrap_or_default();
    let mark = disks.iter().find_map(|(disk, _)| Some((disk, disk.install_id()?)));
    if let Some((disk, id)) =
        mark.filter(|(_, id)| !awaits_pool && request.replace_install_id.as_deref() != Some(id))
    {
        let disk = disk.describe();
        wait(
            WaitKind::Input,
            format!(
                "{disk} holds the install {id}; to overwrite it, set spec.replaceInstallID to that id"
            ),
        );
    }
    if record.running_install().is_some() {
        wait(WaitKind::Service, "an install is under way".into());
    } else if !awaits_pool && !record.can_spend(request.generation) {
        let next = record.spent_generation().saturating_add(1);
        wait(
            WaitKind::Input,
            format!("no install is left to spend; set spec.installGeneration to {next}"),
        );
    }
    if record.is_erasing() {
        wait(WaitKind::Service, "disks are being erased".into());
    }

    let hostname = request.hostname_for(host.hardware.as_ref());
    let minimum = profile
        .zip(role.as_ref().ok())
        .and_then(|((_, profile), role)| profile.minimums.get(role).copied());
    let target = Target {
        hostname,
        minimum: minimum.unwrap_or_default(),
        profile: profile.map(|named| named.1),
        disk,
        mirror: second,
    };
    let validations = validations::validate(host, request, context, &target);
    for check in validations.iter().filter(|check| check.status != Outcome::Success) {
        wait(WaitKind::Validation, check.message.clone());
    }
    if waits.is_empty() {
        waits
            .extend(context.delay.clone().map(|message| Wait { kind: WaitKind::Service, message }));
    }

    let ready = match (profile, image, record.approved_disk(), authorisation) {
        (Some((name, profile)), Some(image), Some(pinned), Some(authorisation))
            if waits.is_empty() =>
        {
            Some(Install {
                generation: request.generation,
                profile: name.to_owned(),
                image_checksum: image.checksum.clone(),
                architecture: host
                    .hardware
                    .as_ref()
                    .map(|it| it.cpu.architecture.clone())
                    .filter(|it| !it.is_empty()),
                first_boot: profile.first_boot,
                hostname: hostname.to_owned(),
                role: role_name.to_owned(),
                disk: pinned.clone(),
                mirror: disks.get(1).map(|(_, pin)| pin.clone()),
                authorisation,
                keep_filters: keeping::filters(request),
                keep,
                erasures_before: record.erasure().map(|erasure| erasure.sequence),
                replaces: mark.map(|(_, id)| id.into()),
                cluster_id: record.binding.as_ref().map(|binding| binding.cluster_id.clone()),
                has_resident: profile.first_boot != FirstBootKind::None
                    && (profile.has_resident
                        || record.binding.as_ref().is_some_and(|it| it.is_hosted)),
                ..Install::default()
            })
        }
        _ => None,
    };
    Assessment { validations, waits, ready }
}

/// The disks that are approved, or that an approval would cover. There are none where another wait explains that.
fn disks<'a>(
    host: &Host,
    hardware: &'a Hardware,
    request: &Request,
    context: &Context,
) -> Result<Vec<(&'a Disk, PinnedDisk)>, Rejection> {
    let record = &host.record;
    let given = record.approval.as_deref();
    if given.is_some_and(|approval| approval.suspended.is_some()) {
        return Ok(Vec::new());
    }
    let selector = approval::selector(request, given, context);
    let mirror = approval::mirror_selector(request, given, context).flatten();
    let chosen = match (given.and_then(|it| it.choice.as_ref()), selector) {
        (Some(chosen), _) => chosen.clone(),
        (None, Some(selector)) => {
            // An approval that is yet to come may be a deliberate one.
            let basis = if given.is_none() { Basis::Seen } else { Basis::Unseen };
            let (former, given) = (
                record.former_choice.as_deref(),
                Authorisation { basis, ..Authorisation::default() },
            );
            approval::choose((selector, mirror), hardware, former, given, request, context)?.0
        }
        (None, None) => return Ok(Vec::new()),
    };
    let find = |pin: &PinnedDisk| {
        let disk = pin
            .identity
            .find(&hardware.disks)
            .ok_or(format!("the approved disk {} is not there", pin.id))?;
        choice::check_eligible(disk)?;
        protection::check_disk(disk, &request.protected_disks).map(|()| (disk, pin.clone()))
    };
    let disks = chosen.disks().map(find).collect::<Result<_, _>>()?;
    // A disk that nobody chose is taken only while it is still the obvious one.
    let was_installed =
        record.install().is_some_and(|install| install.disk.identity == chosen.disk.identity);
    if let Some(sole @ Selector::Sole) = selector.filter(|_| !was_installed) {
        sole.select(hardware, DISK_FIELD)?;
    }
    Ok(disks)
}
