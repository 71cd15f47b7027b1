//! Finds storage controllers behind which disks may still hide.

use super::pci::{self, PciRole};
use crate::inventory::facts::{Capture, Node, UdevState};

/// It has the class of a storage controller, and shares folders.
const VIRTIO_FS: (&str, &str) = ("1af4", "105a");

pub fn silent(capture: &Capture) -> Vec<String> {
    let controllers = PciRole::Storage.functions(capture).filter_map(|controller| {
        Some(format!(
            "storage controller {} {}",
            pci::label(controller),
            complaint(capture, controller)?
        ))
    });
    // What hung has no attributes to say what it is, and a disk need not be behind a PCI controller.
    let hung =
        capture.devices.iter().filter(|(_, device)| device.hung && device.subsystem != "net");
    controllers.chain(hung.map(|(path, _)| format!("device {path} did not answer"))).collect()
}

fn complaint(capture: &Capture, controller: Node) -> Option<String> {
    if (pci::id(controller, "vendor"), pci::id(controller, "device")) == VIRTIO_FS {
        return None;
    }
    let driver = controller.text("driver");
    if driver.is_empty() {
        return Some("has no driver".into());
    }
    if controller.attributes().number::<u32>("remapped_nvme").is_some_and(|hidden| hidden > 0) {
        return Some(
            "hides NVMe disks; switch it from RAID to AHCI mode in the firmware's setup".into(),
        );
    }
    // The disks behind a VMD are PCI functions that answer for themselves.
    let is_started = driver == "vmd"
        || controller
            .descendants()
            .any(|node| ["scsi_host", "nvme", "block"].contains(&&*node.device.subsystem));
    let wait = if is_started {
        controller.descendants().find_map(|node| unfinished(capture, node))
    } else {
        Some(format!("the driver {driver} has not started it"))
    };
    // Loading a driver returns only when its scans are over, and udev stays busy until then.
    let wait = wait.or_else(|| {
        (capture.udev == UdevState::Busy).then(|| "devices are still being found".into())
    });
    wait.map(|wait| format!("has not finished answering: {wait}"))
}

fn unfinished(capture: &Capture, node: Node) -> Option<String> {
    let (name, state) = (node.name(), node.text("state"));
    let has_disk = || node.descendants().any(|node| node.device.subsystem == "block");
    match node.device.subsystem.as_str() {
        "nvme" if state != "live" => Some(format!("{name} is in the state {state}")),
        "scsi_host" if state != "running" => Some(format!("{name} is in the state {state}")),
        "nvme" if !has_disk() => Some(format!("{name} shows no namespace")),
        "scsi" if node.text("type") == "0" && !has_disk() && !is_raid_member(node) => {
            Some(format!("the disk at {name} has no block device yet"))
        }
        "block" if super::block::awaits_udev(capture, node) => {
            Some(format!("udev has not named {name} yet"))
        }
        _ => None,
    }
}

/// These drivers show the members of their RAID volumes on channel 1, and never give them a block device.
fn is_raid_member(scsi: Node) -> bool {
    let driver = scsi.ancestor("pci").map_or("", |controller| controller.text("driver"));
    ["mpt3sas", "mptsas", "aacraid"].contains(&driver) && scsi.name().split(':').nth(1) == Some("1")
}
