//! Bringing a running host back to the discovery image, or restarting it, by its resident where it has no BMC.

use muster_assisted_api::record::RenewalStep;
use muster_assisted_api::resident::Order;
use muster_assisted_api::resources::Agent;

use crate::{BootTarget, Context, Notice, Phase, Purpose, Record, Rejection, Request};

/// Refuses a host that only a person could bring to the discovery image.
pub fn check_way_back(agent: &Agent) -> Result<(), Rejection> {
    let record = agent.record().ok_or("it has not enrolled")?;
    match record.live_resident().map(|resident| &resident.report.cannot_return) {
        _ if agent.is_live() || record.has_bmc => Ok(()),
        Some(None) => Ok(()),
        Some(Some(why)) => Err(format!("it has no BMC that Muster can use, and {why}").into()),
        None => Err("it has no BMC that Muster can use, and no resident that answers".into()),
    }
}

/// What the resident of the boot `boot_id` is to do. An order is for one boot, so none is carried out twice.
pub fn resident_order(record: &Record, boot_id: &str) -> Option<Order> {
    let order = if record.is_at(RenewalStep::Restarting) {
        Order::Reboot
    } else {
        Order::ReturnToDiscovery
    };
    (record.ordered_boot.as_deref() == Some(boot_id)).then_some(order)
}

/// Why the resident's order to return has come to nothing.
pub(crate) fn failure(record: &Record) -> Option<String> {
    let (ordered, report) = (record.ordered_boot.as_ref()?, &record.resident.as_ref()?.report);
    match &report.failure {
        _ if record.is_at(RenewalStep::Restarting) => None,
        _ if report.boot_id != *ordered => Some(
            "the machine has restarted, and booted its old system instead of the discovery image"
                .into(),
        ),
        why => why
            .as_ref()
            .map(|why| format!("its resident could not boot the discovery image: {why}")),
    }
}

pub(super) fn reconcile(
    record: &mut Record,
    request: &Request,
    context: &Context,
) -> Option<Notice> {
    record.has_bmc = context.bmc.as_ref().is_some_and(|bmc| bmc.is_usable);
    let boot_id = record.live_resident().map(|resident| resident.report.boot_id.clone());
    let is_wanted = match record.phase() {
        _ if record.is_at(RenewalStep::Restarting) => true,
        _ if record.life.boot_target() != BootTarget::Discovery => false,
        _ if record.is_at(RenewalStep::Recalling) => true,
        Phase::Recalling(Purpose::Release) => {
            record.maintenance.is_none()
                && record.released.as_ref().is_some_and(|it| it.is_recalled)
        }
        Phase::Recalling(Purpose::Reinstall | Purpose::Retirement) => {
            request.recall.is_some() && [&record.ordered_boot, &boot_id].contains(&&request.recall)
        }
        _ => false,
    };
    let asks_again =
        request.recall.is_some() && request.recall == boot_id && record.binding.is_none();
    if !is_wanted || (asks_again && record.ordered_boot != boot_id) {
        record.ordered_boot = None;
    }
    if !is_wanted || record.has_bmc || record.ordered_boot.is_some() {
        return None;
    }
    record.ordered_boot = Some(boot_id?);
    Some(Notice::normal("ResidentOrdered", "The resident is told to restart the machine"))
}
