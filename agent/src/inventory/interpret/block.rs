//! Tells what kind of thing a block device is, and how it is attached.

use crate::inventory::facts::{Capture, HealthProtocol, Node, UdevState};

/// What a block device is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Drive,
    Optical,
    Floppy,
    SoftwareRaid,
    /// A device-mapper device that joins the paths of one disk.
    MultipathMap,
    /// Made of memory, a file or other block devices.
    Virtual,
    /// A path of an NVMe namespace, or a boot area of an eMMC.
    Hidden,
}

pub fn is_memory_or_file(name: &str) -> bool {
    ["loop", "ram", "zram", "nbd"].iter().any(|prefix| name.starts_with(prefix))
}

pub fn kind(block: Node) -> Kind {
    let name = block.name();
    if block.text("hidden") == "1" || name.starts_with("mmcblk") && name.contains("boot") {
        Kind::Hidden
    } else if name.starts_with("sr") {
        Kind::Optical
    } else if name.starts_with("fd") {
        Kind::Floppy
    } else if name.starts_with("md") {
        Kind::SoftwareRaid
    } else if block.text("dm/uuid").starts_with("mpath-") {
        Kind::MultipathMap
    } else if block.path.starts_with("/sys/devices/virtual/block/") {
        Kind::Virtual
    } else {
        Kind::Drive
    }
}

pub fn size_bytes(block: Node) -> u64 {
    // sysfs counts in 512 bytes, whatever the sector size.
    block.attributes().number::<u64>("size").unwrap_or_default().saturating_mul(512)
}

/// How a disk is attached, such as `sata`; empty when sysfs does not tell.
pub fn transport(block: Node<'_>) -> &str {
    const BY_FOLDER: [(&str, &str); 9] = [
        ("usb", "usb"),
        ("ata", "sata"),
        ("rport-", "fc"),
        ("session", "iscsi"),
        ("end_device-", "sas"),
        ("nvme", "nvme"),
        ("mmc", "mmc"),
        ("host", "scsi"),
        ("virtio", "virtio"),
    ];
    let passes = |prefix: &str| {
        let mut numbers = block.path.split('/').filter_map(|folder| folder.strip_prefix(prefix));
        numbers.any(|number| number.starts_with(|first: char| first.is_ascii_digit()))
    };
    BY_FOLDER.iter().find(|(prefix, _)| passes(prefix)).map_or("", |(_, transport)| transport)
}

/// The hidden devices, one for each controller, through which the kernel reaches a shared NVMe namespace.
pub fn nvme_paths<'a>(capture: &'a Capture, block: Node<'a>) -> impl Iterator<Item = Node<'a>> {
    // nvme0c1n2 is a path of nvme0n2.
    capture.nodes("block").filter(move |path| {
        let parts = path
            .name()
            .split_once('c')
            .and_then(|(subsystem, rest)| Some((subsystem, rest.split_once('n')?.1)));
        parts.is_some_and(|(subsystem, namespace)| {
            block.name() == format!("{subsystem}n{namespace}")
        })
    })
}

/// Why commands cannot be sent along this path, if the kernel knows.
pub fn outage(block: Node<'_>) -> Option<&str> {
    let scsi = block.ancestor("scsi")?;
    let (state, access) = (scsi.text("state"), scsi.text("access_state"));
    let state = (!["", "running"].contains(&state)).then_some(state);
    state.or(["standby", "unavailable", "offline"].contains(&access).then_some(access))
}

/// Its links, and perhaps its serial number, are still to come.
pub fn awaits_udev(capture: &Capture, block: Node) -> bool {
    capture.udev != UdevState::Absent
        && block.device.udev.is_none()
        && kind(block) == Kind::Drive
        && !block.device.hung
}

/// The block devices that can have something to read.
pub fn worth_opening(capture: &Capture) -> impl Iterator<Item = Node<'_>> {
    capture.nodes("block").filter(|block| {
        !matches!(kind(*block), Kind::Floppy | Kind::Virtual | Kind::Hidden)
            && size_bytes(*block) > 0
            && outage(*block).is_none()
    })
}

/// How to ask a disk about its health, if it is safe to.
pub fn health_protocol(block: Node) -> Option<HealthProtocol> {
    match (kind(block), transport(block)) {
        (Kind::Drive, "nvme") => Some(HealthProtocol::Nvme),
        // Some USB bridges lock up on a command that they do not know.
        (Kind::Drive, transport) if transport != "usb" => {
            let is_ata = block.ancestor("scsi")?.text("vendor") == "ATA";
            Some(if is_ata { HealthProtocol::Ata } else { HealthProtocol::Scsi })
        }
        _ => None,
    }
}
