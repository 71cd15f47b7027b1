//! Decides whether a disk may be installed to.

use muster_assisted_api::inventory::{Disk, Eligibility};

use super::block::{self, Kind};
use super::bmc_usb;
use super::disks::Unit;

pub fn judge(unit: &Unit, disk: &Disk) -> Eligibility {
    let reasons = if unit.primary.device.hung {
        vec!["it did not answer".into()]
    } else {
        [unsuitable(unit, disk), in_use(unit, disk), unreadable(unit)].concat()
    };
    Eligibility { eligible: reasons.is_empty(), not_eligible_reasons: reasons }
}

fn unsuitable(unit: &Unit, disk: &Disk) -> Vec<String> {
    let primary = unit.primary;
    let kind = block::kind(primary);
    let faults = [
        (disk.is_installation_media, "it holds the discovery ISO"),
        (bmc_usb::is_virtual(primary), "it is a virtual disk of the BMC"),
        (kind == Kind::Optical, "it is an optical drive"),
        (kind == Kind::SoftwareRaid, "it is a software RAID array"),
        (disk.removable && kind != Kind::Optical, "it is removable"),
        (primary.text("ro") == "1" && kind != Kind::Optical, "it is read-only"),
        (
            primary.text("queue/zoned") == "host-managed",
            "it is zoned, and takes only sequential writes",
        ),
        (disk.size_bytes == 0, "its size is zero"),
    ];
    faults.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason.into()).collect()
}

fn in_use(unit: &Unit, disk: &Disk) -> Vec<String> {
    let mut reasons = Vec::new();
    reasons.extend(
        unit.capture
            .uses
            .failure()
            .map(|cause| format!("whether it is mounted is unknown: {cause}")),
    );
    for device in unit.block_devices() {
        let subject = if device.path == unit.primary.path { "it" } else { device.name() };
        let uses = unit
            .capture
            .uses
            .value()
            .into_iter()
            .flatten()
            .filter(|found| found.device == device.text("dev"));
        reasons.extend(uses.map(|found| format!("{subject} is {}", found.purpose)));
    }
    if !disk.holders.is_empty() {
        reasons.push(format!("it is held by {}", disk.holders));
    }
    // A multipath map keeps its own paths busy.
    let is_mapped = block::kind(unit.primary) == Kind::MultipathMap;
    let claimable = if is_mapped { std::slice::from_ref(&unit.primary) } else { &unit.members };
    if reasons.is_empty()
        && claimable.iter().filter_map(|member| unit.medium(*member)).any(|medium| medium.busy)
    {
        reasons.push("it is in use by another program or by the kernel".into());
    }
    reasons
}

fn unreadable(unit: &Unit) -> Vec<String> {
    let primary = unit.primary;
    let mut reasons = Vec::new();
    reasons.extend(block::outage(primary).map(|state| format!("it is in the state {state}")));
    if unit.members.iter().any(|member| block::awaits_udev(unit.capture, *member)) {
        reasons.push("udev has not named it yet".into());
    }
    // Its identity or its use may be in what is missing.
    let described = unit.block_devices().chain(primary.ancestors().next());
    let missing = described.flat_map(|node| node.attributes().failures()).next();
    reasons
        .extend(missing.map(|(attribute, cause)| {
            format!("its attribute {attribute} cannot be read: {cause}")
        }));
    let failure = unit.capture.media.get(primary.path).and_then(|medium| medium.failure());
    reasons.extend(failure.map(|cause| format!("it cannot be read: {cause}")));

    let mut seen = unit.members.iter().filter_map(|member| unit.medium(*member)?.contents.as_ref());
    if seen.next().is_some_and(|first| seen.any(|other| other != first)) {
        reasons.push(
            "its paths show different contents, so they may be different disks with one WWN".into(),
        );
    }
    reasons
}
