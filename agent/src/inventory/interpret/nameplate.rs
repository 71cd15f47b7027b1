//! What a disk says about itself.
//!
//! An approval pins these, so they come from the kernel, which knows them as soon as the disk exists. udev is asked
//! only for what the kernel lacks.

use super::first_of;
use crate::inventory::facts::Node;

/// Where the VPD page 0x89 holds the answer to ATA's IDENTIFY DEVICE.
const IDENTIFY: usize = 60;

#[derive(Clone)]
pub struct Nameplate {
    pub wwn: String,
    pub serial: String,
    pub vendor: String,
    pub model: String,
    pub firmware: String,
}

impl Nameplate {
    /// The two heads of an array may run different firmware for a while.
    pub fn names_same_disk(&self, other: &Self) -> bool {
        !self.wwn.is_empty()
            && (&self.wwn, &self.serial, &self.model) == (&other.wwn, &other.serial, &other.model)
    }

    pub fn of(block: Node) -> Self {
        let above = |subsystem, attribute| {
            block.ancestor(subsystem).map_or("", |node| node.text(attribute))
        };
        let nvme =
            |attribute| first_of([above("nvme", attribute), above("nvme-subsystem", attribute)]);
        let page = |name| {
            block.ancestor("scsi").map(|scsi| scsi.attributes().bytes(name)).unwrap_or_default()
        };
        let (unit_serial, ata_model) =
            (unit_serial(&page("vpd_pg80")), ata_text(&page("vpd_pg89"), 27..47));
        let serial = first_of([
            unit_serial.as_str(),
            nvme("serial"),
            above("mmc", "serial"),
            block.text("serial"),
            block.property("ID_SCSI_SERIAL"),
            block.property("ID_SERIAL_SHORT"),
            block.usb_device().map_or("", |usb| usb.text("serial")),
        ]);
        // SCSI has room for only 16 of the 40 characters of an ATA model.
        let model = first_of([
            ata_model.as_str(),
            above("scsi", "model"),
            nvme("model"),
            above("mmc", "name"),
        ]);
        let ata_firmware = ata_text(&page("vpd_pg89"), 23..27);
        let firmware = first_of([
            ata_firmware.as_str(),
            above("scsi", "rev"),
            nvme("firmware_rev"),
            above("mmc", "fwrev"),
        ]);
        Self {
            wwn: wwn(block),
            serial: serial.into(),
            vendor: above("scsi", "vendor").into(),
            model: model.into(),
            firmware: firmware.into(),
        }
    }
}

/// In the form that udev and lsblk use.
fn wwn(block: Node) -> String {
    let scsi = block.ancestor("scsi").map_or("", |scsi| scsi.text("wwid"));
    let wwn = match scsi.split_once('.') {
        Some(("naa", digits)) => format!("0x{digits}"),
        Some(("eui", _)) => scsi.into(),
        _ => first_of([block.text("wwid"), block.property("ID_WWN_WITH_EXTENSION")]).into(),
    };
    // Cheap disks and bridges give 0x5000000000000001 and the like, with no maker's prefix.
    let digits = wwn.trim_start_matches("0x").trim_start_matches("eui.");
    if digits.chars().filter(|digit| !['0', 'f'].contains(digit)).count() <= 2
        && digits.contains("00000000000000")
    {
        return String::new();
    }
    wwn
}

fn printable(bytes: impl IntoIterator<Item = u8>) -> String {
    let text: String =
        bytes.into_iter().filter(|byte| (b' '..=b'~').contains(byte)).map(char::from).collect();
    text.trim().into()
}

fn unit_serial(page: &[u8]) -> String {
    match page {
        [_, 0x80, high, low, serial @ ..] => {
            printable(serial.iter().copied().take(u16::from_be_bytes([*high, *low]).into()))
        }
        _ => String::new(),
    }
}

/// ATA keeps text in 16-bit words, with each pair of characters swapped.
fn ata_text(page: &[u8], words: std::ops::Range<usize>) -> String {
    let bytes = page.get(IDENTIFY + 2 * words.start..IDENTIFY + 2 * words.end).unwrap_or_default();
    printable(bytes.chunks_exact(2).flat_map(|pair| [pair[1], pair[0]]))
}
