//! The steps by which a pool restarts, reimages or fences a host that it keeps, and the maintenance that stops them.

use jiff::Timestamp;
use muster_assisted_api::record::{Maintenance, Renewal, RenewalCause, RenewalStep};
use muster_assisted_api::text;

use crate::{Context, Notice, Record, Rejection, Request};

/// Begins a renewal, or takes it to its next step.
pub(super) fn advance(
    record: &mut Record,
    mut next: Renewal,
    now: Timestamp,
) -> Result<Notice, Rejection> {
    use RenewalStep::*;
    let (is_in_maintenance, is_installing) =
        (record.maintenance.is_some(), record.running_install().is_some());
    let binding = record
        .binding
        .as_mut()
        .filter(|it| it.leaving.is_none() && !is_in_maintenance && !is_installing);
    let binding = binding.ok_or("the host is leaving, is being installed, or is in maintenance")?;
    let follows = match (&binding.renewal, next.step) {
        (None, Draining) => next.cause == RenewalCause::Rollout,
        (None, Fencing | Restarting | Recalling) => next.cause != RenewalCause::Rollout,
        (Some(last), Restarting | Recalling) => {
            last.cause == next.cause
                && (last.step == Draining || (last.step == Fencing && last.fenced_at.is_some()))
        }
        _ => false,
    };
    if !follows {
        return Err("the host is not at the step before that".into());
    }
    let what = match next.step {
        Draining => "drains its Node",
        Fencing => "switches it off",
        Restarting => "starts it again",
        Recalling | Installing => "brings it to the discovery image, to reimage it",
    };
    let notice = if next.cause == RenewalCause::Rollout {
        Notice::normal("RollingOut", format!("The NodePool {} rolls out, and {what}", binding.pool))
    } else {
        binding.last_repair = Some(next.cause);
        Notice::warning(
            "Repairing",
            format!("The NodePool {} repairs the host, and {what}", binding.pool),
        )
    };
    (next.since, next.fenced_at) = (now, None);
    binding.renewal = Some(next);
    Ok(notice)
}

/// Ends a renewal. `failure` is why it has not come through, if that is so.
pub(super) fn end(record: &mut Record, failure: Option<String>) -> Option<Notice> {
    let renewal = record.binding.as_mut()?.renewal.take()?;
    let reason =
        if renewal.cause == RenewalCause::Rollout { "RolloutFailed" } else { "RepairFailed" };
    failure.map(|why| Notice::warning(reason, format!("The pool has given up on this step: {why}")))
}

pub(super) fn reconcile(record: &mut Record, request: &Request, context: &Context) -> Vec<Notice> {
    let mut notices = Vec::new();
    let (before, reason) =
        (record.maintenance.take(), request.maintenance.as_deref().map(text::plain));
    match (&before, &reason) {
        (None, Some(reason)) => notices.push(Notice::normal(
            "MaintenanceBegan",
            format!("The host is in maintenance: {reason}"),
        )),
        (Some(_), None) => {
            // What its Node did meanwhile is no ground for a repair.
            record.node.iter_mut().for_each(|node| node.since = context.now);
            notices.push(Notice::normal("MaintenanceEnded", "The host is back in service"));
        }
        _ => {}
    }
    record.maintenance = reason
        .map(|reason| Maintenance { reason, since: before.map_or(context.now, |it| it.since) });
    record
        .released
        .iter_mut()
        .for_each(|released| released.is_fenced &= record.maintenance.is_none());
    let Some(binding) = &mut record.binding else { return notices };
    binding
        .renewal
        .take_if(|it| record.maintenance.is_some() && it.step != RenewalStep::Installing);
    if let Some(fence) = binding.renewal.as_mut().filter(|it| it.step == RenewalStep::Fencing) {
        let is_off = context.bmc.as_ref().is_some_and(|bmc| bmc.fenced_for == Some(fence.since));
        if is_off && fence.fenced_at.is_none() {
            notices.push(Notice::normal("Fenced", "The BMC has confirmed that the machine is off"));
        }
        fence.fenced_at = is_off.then(|| fence.fenced_at.unwrap_or(context.now));
    }
    notices
}
