//! What an approval covers, and when it stops doing so.

use super::choice::{self, Selector};
use super::{cover, keeping, mirror, protection};
use crate::managers::Editor;
use crate::{
    Approval, Authorisation, Basis, Choice, Context, Host, Notice, Profile, Record, Rejection,
    Request,
};
use muster_assisted_api::hardware::{Disk, Hardware};
use muster_assisted_api::pin::{self, PinnedDisk};

pub(super) const DISK_FIELD: &str = "spec.installation_disk_id";
const MIRROR_FIELD: &str = "spec.mirrorDisk";
pub(super) const APPROVE_AGAIN: &str = "set spec.approved to false and then to true";

/// Brings the approval in line with the request and the hardware.
pub(super) fn reconcile(
    host: &mut Host,
    request: &Request,
    context: &Context,
    notices: &mut Vec<Notice>,
) {
    let record = &mut host.record;
    let mut named_disk = own_selector(request).map(Selector::words).unwrap_or_default();
    if !request.mirror.is_empty() {
        named_disk += &format!(" and {}", request.mirror);
    }
    let is_new_choice = std::mem::replace(&mut record.named_disk, named_disk) != record.named_disk;
    if !request.approved {
        if let Some(withdrawn) = record.approval.take() {
            record.former_choice = withdrawn.choice.map(Box::new).or(record.former_choice.take());
            notices.push(Notice::normal("ApprovalWithdrawn", "The host is not approved any more"));
        }
        return;
    }
    if record.running_install().is_some() {
        // An edit made now takes effect on disks that have changed by then, so it is no informed decision.
        if let Some(approval) = &mut record.approval {
            approval.choice.take_if(|_| {
                approval.requested_disk != request.disk
                    || approval.requested_mirror != request.mirror
            });
            approval.requested_disk.clone_from(&request.disk);
            approval.requested_mirror.clone_from(&request.mirror);
            approval.generation = request.generation;
            approval.fingerprint.clone_from(&request.fingerprint);
        }
        return;
    }
    let editors = &request.editors;
    // A manifest cannot withdraw and approve in one go, so naming the disk as it is now ends a suspension too.
    let mut disks = host.hardware.iter().flat_map(|hardware| &hardware.disks);
    let is_there = disks.any(|disk| {
        choice::fingerprint(disk).is_some_and(|it| request.fingerprint.as_deref() == Some(it))
    });
    let is_renamed = |old: &mut Box<Approval>| {
        is_there && old.suspended.is_some() && old.fingerprint != request.fingerprint
    };
    if let Some(suspended) = record.approval.take_if(is_renamed) {
        record.former_choice = suspended.choice.map(Box::new).or(record.former_choice.take());
    }
    let is_new = record.approval.is_none();
    let mut approval = record.approval.take().unwrap_or_else(|| {
        let requester = context.requester(editors.approved.as_ref());
        notices.push(Notice::normal("Approved", format!("The host is approved by {requester}")));
        Box::new(Approval {
            time: context.now,
            infra_env_profile: context.infra_env_profile.clone(),
            requester,
            keep_filters: keeping::filters(request),
            reads_hints_broadly: true,
            allows_default_role: true,
            ..Approval::default()
        })
    });
    // Only a deliberate act on this host, made while its inventory could be read, covers a disk that holds something.
    let given = if is_new {
        // A disk that a manifest chose at the same moment is not the one that the operator saw.
        let (has_disk, has_mirror) = (own_selector(request).is_some(), !request.mirror.is_empty());
        let is_chosen_by_hand =
            by_hand([(has_disk, &editors.disk), (has_mirror, &editors.mirror)]).is_some();
        editors.approved.as_ref().filter(|_| !is_new_choice || is_chosen_by_hand)
    } else {
        by_hand([
            (approval.requested_disk != request.disk, &editors.disk),
            (approval.requested_mirror != request.mirror, &editors.mirror),
        ])
    };
    let mut given = cover::grant(given, context);
    if given.basis == Basis::Unseen {
        given.requester = approval.requester.clone();
    }
    let is_informed = given.basis == Basis::Seen;
    record.was_approved = true;
    approval.fingerprint.clone_from(&request.fingerprint);
    let is_new_generation = approval.generation != request.generation;
    approval.requested_disk.clone_from(&request.disk);
    approval.requested_mirror.clone_from(&request.mirror);
    approval.generation = request.generation;

    let mut change = None;
    if let Some(hardware) = host.hardware.as_ref().filter(|_| approval.suspended.is_none()) {
        let selector = selector(request, Some(&approval), context);
        // Without a profile its hints are unknown, and so is whether the choice has changed.
        let is_stale = |kept: &Choice| match selector {
            Some(now) => now.words() != kept.chosen_by,
            None => is_informed || is_new_choice,
        };
        let mirror = mirror_selector(request, Some(&approval), context);
        let has_other_mirror = |kept: &Choice| match mirror {
            Some(now) => now.map(Selector::words).unwrap_or_default() != kept.mirror_chosen_by,
            None => is_informed || is_new_choice,
        };
        approval.choice.take_if(|kept| {
            is_stale(kept) || (kept.mirror.is_some() || mirror.is_some()) && has_other_mirror(kept)
        });
        let is_kept = |choice: &Choice| {
            choice.disks().any(|pin| protection::keeps(pin, hardware, request, context))
        };
        let is_unspent = record.can_spend(request.generation) || approval.authorisation.is_some();
        if let Some(dropped) = approval.choice.take_if(|choice| is_unspent && is_kept(choice)) {
            record.former_choice = Some(dropped.into());
        }
        match &mut approval.choice {
            Some(kept) if record.can_spend(request.generation) => {
                let mut pins = std::iter::once(&mut kept.disk).chain(&mut kept.mirror);
                change = pins.find_map(|pin| {
                    verify(pin, hardware, record, request, is_new_generation).err()
                });
            }
            Some(_) => {}
            None => {
                let former = record.former_choice.as_deref();
                let chosen = selector.and_then(|it| {
                    choose((it, mirror.flatten()), hardware, former, given, request, context).ok()
                });
                (approval.choice, approval.authorisation) =
                    chosen.filter(|(choice, _)| !is_kept(choice)).unzip();
                notices.extend(approval.choice.as_ref().map(pinned));
            }
        }
    }
    record.approval = Some(approval);
    notices.extend(change.and_then(|why| suspend(record, why.0)));
}

/// The editor of the fields that count, if some do and each was set by hand.
fn by_hand(fields: [(bool, &Option<Editor>); 2]) -> Option<&Editor> {
    let editors = fields.into_iter().filter(|(counts, _)| *counts);
    editors.map(|(_, editor)| editor.as_ref().filter(|it| it.is_deliberate)).reduce(Option::and)?
}

/// Lets an approval that was given sight unseen cover the disk as it is now.
pub(super) fn consent(
    host: &mut Host,
    request: &Request,
    context: &Context,
    editor: &Editor,
) -> Result<Notice, Rejection> {
    let record = &mut host.record;
    let is_due = editor.is_deliberate
        && record.inventory_is_current
        && record.can_spend(request.generation)
        && record.running_install().is_none();
    let open = record
        .approval
        .as_mut()
        .filter(|given| is_due && given.choice.is_none() && given.suspended.is_none());
    let notice = open.zip(host.hardware.as_ref()).and_then(|(approval, hardware)| {
        let given = Authorisation { basis: Basis::Consent, ..cover::grant(Some(editor), context) };
        let (selector, former) =
            (selector(request, Some(approval), context)?, record.former_choice.as_deref());
        // A consent is given before any disk is seen, and is for one.
        let mirror = mirror_selector(request, Some(approval), context).flatten();
        mirror
            .is_none_or(|it| it.select(hardware, MIRROR_FIELD).is_ok_and(Disk::is_blank))
            .then_some(())?;
        let (choice, authorisation) =
            choose((selector, mirror), hardware, former, given, request, context).ok()?;
        (!protection::keeps(&choice.disk, hardware, request, context)).then_some(())?;
        approval.authorisation = Some(authorisation);
        Some(pinned(approval.choice.insert(choice)))
    });
    notice.ok_or(Rejection("no disk waits for a consent".into()))
}

fn pinned(choice: &Choice) -> Notice {
    Notice::normal(
        "DiskPinned",
        format!("The approval covers the disk {}", pin::ids(choice.disks())),
    )
}

pub(super) fn suspend(record: &mut Record, why: String) -> Option<Notice> {
    let approval = record.approval.as_mut().filter(|approval| approval.suspended.is_none())?;
    let notice = Notice::warning("ApprovalSuspended", format!("The approval is suspended: {why}"));
    approval.suspended = Some(why);
    Some(notice)
}

/// Checks that the pinned disk is still there and holds what it held, allowing for Muster's own changes.
fn verify(
    pin: &mut PinnedDisk,
    hardware: &Hardware,
    record: &Record,
    request: &Request,
    is_new_generation: bool,
) -> Result<(), Rejection> {
    let Some(disk) = pin.identity.find(&hardware.disks) else {
        let may_yet_appear = !hardware.silent_storage_controllers.is_empty();
        return if may_yet_appear {
            Ok(())
        } else {
            Err(Rejection(format!("the approved disk {} is gone", pin.id)))
        };
    };
    let Some(fingerprint) = choice::fingerprint(disk).filter(|now| *now != pin.fingerprint) else {
        return Ok(());
    };
    // A marked disk needs no suspension to protect it: nothing is written until the request names its id.
    let our_marks = [
        request.replace_install_id.as_deref(),
        record.install().map(|install| install.id.as_str()),
    ];
    let is_ours = disk.install_id().is_some() && our_marks.contains(&disk.install_id());
    // Asking again covers what a failed install of ours left, or nothing at all; never what someone has put there.
    let is_renewed = is_new_generation && (disk.is_blank() || cover::is_debris(record, disk));
    if !is_renewed && !is_ours {
        return Err(Rejection(format!(
            "what {} holds has changed since it was approved",
            disk.describe()
        )));
    }
    fingerprint.clone_into(&mut pin.fingerprint);
    Ok(())
}

/// Pins the disk that `selector` means, and its mirror, if `given` covers them, or says why not.
pub(super) fn choose(
    (selector, mirror): (Selector<'_>, Option<Selector<'_>>),
    hardware: &Hardware,
    former: Option<&Choice>,
    given: Authorisation,
    request: &Request,
    context: &Context,
) -> Result<(Choice, Authorisation), Rejection> {
    let formerly = former.map(|it| (&it.chosen_by, &it.disk));
    let mut disks = vec![find(selector, DISK_FIELD, hardware, formerly, request)?];
    if let Some(mirror) = mirror {
        let formerly = former.and_then(|it| Some((&it.mirror_chosen_by, it.mirror.as_ref()?)));
        let found = find(mirror, MIRROR_FIELD, hardware, formerly, request);
        disks.push(found.map_err(|why| why.0.replace("rootDeviceHints", "mirrorDeviceHints"))?);
        if disks[0].0 == disks[1].0 {
            return Err(format!(
                "{} cannot be its own mirror; set {MIRROR_FIELD} to another disk",
                disks[0].0.describe()
            )
            .into());
        }
    }
    let authorisation = cover::install(given, &disks, |_| false, request, context)?;
    let choice = Choice {
        chosen_by: selector.words(),
        disk: disks[0].1.clone(),
        mirror_chosen_by: mirror.map(Selector::words).unwrap_or_default(),
        mirror: disks.get(1).map(|(_, pin)| pin.clone()),
    };
    Ok((choice, authorisation))
}

/// The disk that `selector` means, unless its words meant another at the last approval.
fn find<'h>(
    selector: Selector<'_>,
    field: &str,
    hardware: &'h Hardware,
    former: Option<(&String, &PinnedDisk)>,
    request: &Request,
) -> Result<(&'h Disk, PinnedDisk), Rejection> {
    let (disk, chosen_by) = (selector.select(hardware, field)?, selector.words());
    if let Some((_, was)) =
        former.filter(|(words, was)| **words == chosen_by && !was.identity.matches(&disk.into()))
    {
        let other = was.identity.find(&hardware.disks);
        // A blank disk in the place of one that has gone is its replacement.
        if other.is_some() || !disk.is_blank() {
            return Err(Rejection(format!(
                "{chosen_by} meant {} at the last approval and now means {}; set {field} to the id or serial of the right one",
                other.map_or_else(|| format!("a disk that is gone ({})", was.id), Disk::describe),
                disk.describe()
            )));
        }
    }
    protection::check_disk(disk, &request.protected_disks)?;
    Ok((disk, choice::pin(disk, hardware)?))
}

/// How a mirror is asked for, if one is; `None` while that depends on a profile that is missing.
pub(super) fn mirror_selector<'a>(
    request: &'a Request,
    approval: Option<&Approval>,
    context: &'a Context,
) -> Option<Option<Selector<'a>>> {
    Some(match request.mirror.as_str() {
        mirror::NONE => None,
        "" => {
            let hints = &profile(request, approval, context).ok()?.1.mirror_hints;
            (!hints.is_empty()).then_some(Selector::Hinted(hints))
        }
        name => Some(Selector::Named(name)),
    })
}

/// How the Agent itself asks for a disk, if it does.
fn own_selector(request: &Request) -> Option<Selector<'_>> {
    if !request.disk.is_empty() {
        return Some(Selector::Named(&request.disk));
    }
    (!request.hints.is_empty()).then_some(Selector::Hinted(&request.hints))
}

/// How the host's disk is asked for; `None` while that depends on a profile that is missing.
pub(super) fn selector<'a>(
    request: &'a Request,
    approval: Option<&Approval>,
    context: &'a Context,
) -> Option<Selector<'a>> {
    let selector = own_selector(request).or_else(|| {
        let (_, profile) = profile(request, approval, context).ok()?;
        Some(match &request.fingerprint {
            _ if !profile.hints.is_empty() => Selector::Hinted(&profile.hints),
            Some(fingerprint) => Selector::Fingerprinted(fingerprint),
            None => Selector::Sole,
        })
    })?;
    Some(match selector {
        Selector::Hinted(hints) if approval.is_some_and(|given| !given.reads_hints_broadly) => {
            Selector::HintedNarrowly(hints)
        }
        other => other,
    })
}

/// The host's own profile, else its InfraEnv's if the approval came after that was set.
pub(super) fn profile<'a>(
    request: &'a Request,
    approval: Option<&Approval>,
    context: &'a Context,
) -> Result<(&'a str, &'a Profile), Rejection> {
    let name = match (&request.profile, &context.infra_env_profile) {
        (Some(own), _) => own,
        (None, Some(shared))
            if approval.is_none_or(|given| given.infra_env_profile.as_ref() == Some(shared)) =>
        {
            shared
        }
        (None, Some(shared)) => {
            return Err(Rejection(format!(
                "the InfraEnv's InstallProfile {shared} was set after this host was approved; set \
                 spec.installProfileRef, or {APPROVE_AGAIN}"
            )));
        }
        (None, None) => return Err("no InstallProfile is named; set spec.installProfileRef, or let a NodePool bind the host".into()),
    };
    let missing =
        || format!("the InstallProfile {name} does not exist in this namespace; create it");
    Ok((name, context.profiles.get(name).ok_or_else(missing)?))
}
