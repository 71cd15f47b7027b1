//! CoreOS's own mirror of its boot disk. Its initramfs knows the layout by these labels, which Butane's
//! `boot_device.mirror` also gives, and holds the system in memory while Ignition rebuilds the disks.

use serde_json::{Value, json};

use crate::contents::mark;
use crate::disk::MIB;
use crate::table::{ImageLayout, Partition};

const BIOS_BOOT: &str = "21686148-6449-6E6F-744E-656564454649";
const RESERVED: &str = "8DA63339-0007-60C0-C436-083AC8230908";
const ESP: &str = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B";

/// Adds the disks, arrays and filesystems to a config's `storage`.
pub(super) fn add(
    storage: &mut Value,
    devices: &[String; 2],
    image: &ImageLayout,
    mark: &Partition,
) {
    let (first, kind) =
        if cfg!(target_arch = "aarch64") { ("reserved", RESERVED) } else { ("bios", BIOS_BOOT) };
    // The firmware's boot entries name this GUID.
    let esp = image.partitions.iter().find(|it| it.is_esp()).and_then(|it| it.guid);
    let size_of = |name: &str, least: u64| {
        image
            .partitions
            .iter()
            .filter(|it| it.name == name)
            .map(|it| it.size_bytes.div_ceil(MIB))
            .fold(least, u64::max)
    };
    let disk = |(device, side): (&String, u8)| {
        // Ignition makes numbered partitions first, so the root ends where the mark begins. Its bytes are there already.
        let partitions = json!([
            {"label": format!("{first}-{side}"), "sizeMiB": 1, "typeGuid": kind},
            {"label": format!("esp-{side}"), "sizeMiB": size_of("EFI-SYSTEM", 127), "typeGuid": ESP, "guid": esp},
            {"label": format!("boot-{side}"), "sizeMiB": size_of("boot", 384)},
            {"label": format!("root-{side}")},
            {
                "label": format!("muster-{side}"), "number": mark.number, "typeGuid": mark::GPT_TYPE,
                "startMiB": mark.start_bytes / MIB, "sizeMiB": mark.size_bytes / MIB,
            },
        ]);
        json!({"device": device, "wipeTable": true, "partitions": partitions})
    };
    let sides = |name: &str| [1, 2].map(|side| format!("/dev/disk/by-partlabel/{name}-{side}"));
    let filesystem = |device: &str, format: &str, label: &str| json!({"device": device, "format": format, "label": label, "wipeFilesystem": true});
    let [esp_1, esp_2] = sides("esp");
    storage["disks"] = devices.iter().zip(1..).map(disk).collect();
    storage["raid"] = json!([
        {"name": "md-boot", "level": "raid1", "devices": sides("boot"), "options": ["--metadata=1.0"]},
        {"name": "md-root", "level": "raid1", "devices": sides("root")},
    ]);
    storage["filesystems"] = json!([
        filesystem(&esp_1, "vfat", "esp-1"),
        filesystem(&esp_2, "vfat", "esp-2"),
        filesystem("/dev/md/md-boot", "ext4", "boot"),
        filesystem("/dev/md/md-root", "xfs", "root"),
    ]);
}
