//! The one place that decides a host's phase, its contact, and what it should boot.

use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::{RenewalStep, Rest};
use muster_assisted_api::rest::Stage;

use crate::{
    BootTarget, Contact, ContactState, Context, Erasure, Host, Phase, Purpose, Record, Request,
    WaitKind, assess,
};

/// Whether the live image is heard, and has not said that it leaves.
pub(super) fn is_connected(record: &Record, context: &Context) -> bool {
    context.connected && !record.has_left()
}

/// Brings the phase, the contact and the boot target in line with all else that is known.
pub(super) fn reconcile(host: &mut Host, request: &Request, context: &Context) {
    let is_erased = standing_erasure(&host.record)
        .is_some_and(|erasure| erasure.pending().is_none() && erasure.failure().is_none());
    host.record.retirement.iter_mut().for_each(|retirement| retirement.is_done |= is_erased);

    let recall = recall(host, request, context);
    let record = &mut host.record;
    let contact = record.contact.insert(contact(record, context)).time;
    // Version 1 kept no date, and an inventory is no newer than the last contact.
    record.inventory_time = record.inventory_time.or(host.hardware.as_ref().map(|_| contact));
    let rest = rest(record, request, recall, is_connected(record, context), is_erased);
    let (is_retired, stays_on_disk) =
        (record.retirement.is_some(), recall.is_none() && has_system(record));
    let is_fenced = record.is_at(RenewalStep::Fencing)
        || (recall.is_none()
            && record.approval.as_ref().is_none_or(|it| it.suspended.is_some())
            && record.released.as_ref().is_some_and(|it| it.is_fenced));
    record.life.come_to_rest(rest, |phase| match phase {
        _ if is_fenced => BootTarget::Nothing,
        Phase::Booting(_) | Phase::Joining(_) | Phase::Running(_) => BootTarget::Disk,
        Phase::Retired if is_retired => BootTarget::Nothing,
        Phase::Discovering | Phase::Available | Phase::Failed(_) if stays_on_disk => {
            BootTarget::Disk
        }
        Phase::Discovering
        | Phase::Available
        | Phase::Failed(_)
        | Phase::Installing(_)
        | Phase::Recalling(_)
        | Phase::Erasing(_)
        | Phase::Retired => BootTarget::Discovery,
    });
}

/// Sends a host whose approval has just been suspended back to its disk, without waiting for the next step.
pub(super) fn end_recall(record: &mut Record) {
    if matches!(
        record.phase(),
        Phase::Recalling(Purpose::Reinstall | Purpose::Release | Purpose::Rollout)
    ) {
        record.life.come_to_rest(Rest::AfterInstall, |_| BootTarget::Disk);
    }
}

/// Where the host is, unless one of its disks is being written.
fn rest(
    record: &Record,
    request: &Request,
    recall: Option<Purpose>,
    is_connected: bool,
    is_erased: bool,
) -> Rest {
    let idle = if record.inventory_is_current { Rest::Available } else { Rest::Discovering };
    let can_spend = record.can_spend(request.generation);
    let has_lost_system = record
        .install()
        .zip(record.erasure())
        .is_some_and(|(install, erasure)| install.is_overwritten && erasure.has_erased(install));
    let is_out_of_use = (is_erased || has_lost_system)
        && record.installed().is_none()
        && !(request.approved && can_spend);
    if standing_erasure(record).is_some_and(|erasure| erasure.failure().is_some()) {
        return Rest::ErasureFailed;
    }
    match (recall, record.install()) {
        _ if record.retirement.as_ref().map_or(is_out_of_use, |it| it.is_done) => Rest::Retired,
        (Some(_), _) if is_connected => idle,
        (Some(purpose), _) => Rest::Recalling(purpose),
        (None, None) => idle,
        (None, Some(install)) => {
            let is_past = match &record.released {
                Some(released) => !released.runs_old_system,
                None => can_spend && (is_connected || !install.is_written()),
            };
            if is_past || install.is_overwritten { idle } else { Rest::AfterInstall }
        }
    }
}

/// The erasure that the spec still asks for, unless it was refused or an install has followed it.
fn standing_erasure(record: &Record) -> Option<&Erasure> {
    let before_install = record.install().and_then(|install| install.erasures_before);
    record.erasure().filter(|erasure| {
        erasure.request.is_some()
            && erasure.refused.is_none()
            && Some(erasure.sequence) > before_install
    })
}

/// Whether its disk holds a system that is still the host's own. An install that wrote nothing leaves the one before.
fn has_system(record: &Record) -> bool {
    let is_a_former_clusters = match &record.released {
        Some(released) => !released.runs_old_system,
        None => {
            record.binding.is_some()
                && !record.bound_install().is_some_and(|install| install.is_written())
        }
    };
    let is_there = record.install().is_some_and(|install| {
        !install.is_overwritten
            && (install.is_written() || (!install.begun && install.replaces.is_some()))
    });
    is_there && !is_a_former_clusters
}

/// Why the host is wanted in the discovery image. A request that could not be carried out there recalls nothing.
fn recall(host: &Host, request: &Request, context: &Context) -> Option<Purpose> {
    let record = &host.record;
    if record.is_retiring() {
        return Some(Purpose::Retirement);
    }
    record
        .approval
        .as_ref()
        .filter(|approval| approval.suspended.is_none() && has_system(record))?;
    if record.released.is_some() {
        return Some(Purpose::Release);
    }
    if record.is_at(RenewalStep::Recalling) {
        return Some(Purpose::Rollout);
    }
    (record.can_spend(request.generation) && needs_no_operator(host, request, context))
        .then_some(Purpose::Reinstall)
}

/// Whether all that the host waits for may pass with a boot, or with time.
pub(super) fn needs_no_operator(host: &Host, request: &Request, context: &Context) -> bool {
    let waits = assess(host, request, context).waits;
    waits.iter().all(|wait| matches!(wait.kind, WaitKind::Validation | WaitKind::Service))
}

fn contact(record: &Record, context: &Context) -> Contact {
    let (state, time) = match record.installed().filter(|_| record.has_left()) {
        Some(install) => {
            let state = match install.stage {
                Stage::Done if install.cluster_id.is_some() && record.released.is_none() => {
                    ContactState::Node
                }
                Stage::Done if install.first_boot != FirstBootKind::None => {
                    ContactState::InstalledSystem
                }
                _ if install.has_booted => ContactState::InstalledSystem,
                _ => ContactState::Left,
            };
            (state, install.stage_update_time)
        }
        None if context.connected => (ContactState::Connected, context.now),
        None => (ContactState::Silent, context.last_heard.unwrap_or(context.now)),
    };
    record.contact.clone().filter(|known| known.state == state).unwrap_or(Contact { state, time })
}
