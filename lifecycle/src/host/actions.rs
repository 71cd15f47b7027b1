//! What an operator can do with a host. The status offers these, and every decision asks here first.

use muster_assisted_api::hardware::Disk;
use muster_assisted_api::resources::Action;

use super::{binding, choice};
use crate::{Context, Failure, Host, Phase, Record, Rejection, Request};

const ALL: [Action; 6] = [
    Action::Approve,
    Action::Retry,
    Action::Reinstall,
    Action::Retire,
    Action::Withdraw,
    Action::Replace,
];

/// The actions that would be accepted, given the right disk, profile and name.
pub fn actions(host: &Host, request: &Request, context: &Context) -> Vec<Action> {
    let mut offered = ALL.to_vec();
    offered.retain(|action| match action {
        Action::Withdraw => is_withdrawable(&host.record, request),
        _ => check(*action, host, request, context).is_ok(),
    });
    offered
}

/// A withdrawal is never refused. It is offered where it stops something.
fn is_withdrawable(record: &Record, request: &Request) -> bool {
    let may_install = record.can_spend(binding::effective(record, request).generation)
        || record.running_install().is_some()
        || record.released.is_some();
    (request.approved && may_install) || record.wants_erasing()
}

/// Says why `action` would be refused whatever it named, and what to do instead.
pub(crate) fn check(
    action: Action,
    host: &Host,
    request: &Request,
    context: &Context,
) -> Result<(), Rejection> {
    let record = &host.record;
    let refuse = |why: &str| Err(why.into());
    match (action, &record.binding) {
        (Action::Withdraw, _) => return Ok(()),
        (_, Some(binding)) if binding.leaving.is_some() => {
            return refuse("it is leaving its pool; wait for that");
        }
        (Action::Replace, Some(_)) => return Ok(()),
        (Action::Replace, None) => return refuse("it is in no pool"),
        _ => {}
    }
    let hardware = host.hardware.as_ref().ok_or("it has not reported its disks yet")?;
    match (record.phase(), action, &record.binding) {
        (Phase::Installing(_), ..) => {
            return refuse("an install is under way; wait for it, or withdraw the approval");
        }
        (Phase::Erasing(_), ..) => return refuse("its disks are being erased; wait for that"),
        (_, Action::Reinstall, Some(binding)) => {
            return Err(Rejection(format!(
                "it is a node of the pool {}, which would not be drained; roll the pool out, or replace it",
                binding.pool
            )));
        }
        (_, Action::Retire, Some(binding)) => {
            return Err(Rejection(format!(
                "it is a node of the pool {}; first replace it, which drains it",
                binding.pool
            )));
        }
        _ => {}
    }
    if let Some(hold) =
        request.holds.iter().chain(&context.holds).next().filter(|_| action != Action::Retire)
    {
        return refuse(&hold.message);
    }
    let protected = &request.protected_disks;
    super::protection::check_names(hardware, protected)?;
    let writable =
        || hardware.disks.iter().filter(|disk| choice::is_writable(disk, hardware, protected));
    if writable().next().is_none() {
        return refuse(
            "it has no disk that can be written: each is in spec.protectedDisks, or status.inventory.disks says why not",
        );
    }
    let is_spent = !record.can_spend(binding::effective(record, request).generation);
    // The inventory of a host that has left may be from before its install.
    let unreported = record.installed().filter(|_| record.has_left());
    let mark = |disk: &Disk| {
        let unreported = unreported.filter(|install| install.pin_of(&disk.into()).is_some());
        disk.install_id().or(unreported.map(|install| install.id.as_str())).map(str::to_owned)
    };
    match (action, record.phase()) {
        (Action::Approve, Phase::Failed(Failure::Install(_))) => {
            refuse("its install has failed; retry it")
        }
        (Action::Approve, _)
            if is_spent && record.installed().is_some() && record.released.is_none() =>
        {
            refuse("it has been installed; to do that again, reinstall it")
        }
        (Action::Approve, _) => {
            // A pool names the install that it overwrites.
            let is_pools = record.released.is_some() || record.binding.is_some();
            let is_open = |disk: &Disk| {
                is_pools || mark(disk).is_none() || mark(disk) == request.replace_install_id
            };
            match writable().find_map(mark).filter(|_| !writable().any(is_open)) {
                Some(id) => Err(needs_reinstall(&id)),
                None => Ok(()),
            }
        }
        (Action::Retry, Phase::Failed(Failure::Install(failed))) => {
            let disk = writable().find(|disk| failed.disk.identity.matches(&(*disk).into()));
            let disk = disk.ok_or("the disk of its failed install is gone, or cannot be written; reinstall it on another")?;
            match disk
                .install_id()
                .filter(|id| *id != failed.id && failed.replaces.as_deref() != Some(id))
            {
                Some(id) => Err(needs_reinstall(id)),
                None => Ok(()),
            }
        }
        (Action::Retry, Phase::Failed(Failure::Erasure(_))) => {
            refuse("it is an erasure that has failed; retire it again")
        }
        (Action::Retry, _) => refuse("it has no failed install"),
        (Action::Reinstall, _)
            if record.install().is_none() && writable().all(|disk| disk.install_id().is_none()) =>
        {
            refuse("Muster has installed nothing on it; approve it instead")
        }
        (Action::Reinstall | Action::Retire | Action::Withdraw | Action::Replace, _) => Ok(()),
    }
}

/// The refusal to overwrite the install `id` by anything but a reinstall.
pub(crate) fn needs_reinstall(id: &str) -> Rejection {
    Rejection(format!("its disk holds the install {id}; to overwrite that, reinstall it"))
}
