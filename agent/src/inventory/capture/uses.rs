//! What the running system does with block devices.

use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::{device_number, sysfs};
use crate::inventory::facts::Use;

pub fn read() -> io::Result<Vec<Use>> {
    let mut uses = mounts(&String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo")?));
    // Btrfs mounts carry a made-up device number, and name only one of their members.
    for member in sysfs::list("/sys/fs/btrfs")
        .iter()
        .flat_map(|filesystem| sysfs::list(filesystem.join("devices")))
    {
        uses.push(Use {
            device: sysfs::text(member.join("dev")),
            purpose: "part of a mounted Btrfs filesystem".into(),
        });
    }
    for line in sysfs::text("/proc/swaps").lines() {
        uses.extend(use_of(
            line.split_whitespace().next().unwrap_or_default(),
            "in use as swap".into(),
        ));
    }
    for disk in sysfs::list("/sys/block") {
        let name = sysfs::file_name(&disk);
        if name.starts_with("loop") {
            uses.extend(use_of(
                &sysfs::text(disk.join("loop/backing_file")),
                format!("in use by {name}"),
            ));
        }
    }
    Ok(uses)
}

fn use_of(path: &str, purpose: String) -> Option<Use> {
    // Anything else is a file, perhaps on a server that is gone.
    let node = path.starts_with("/dev/").then(|| std::fs::metadata(path))?.ok()?;
    node.file_type().is_block_device().then(|| Use { device: device_number(node.rdev()), purpose })
}

/// The first mount of each device.
fn mounts(mountinfo: &str) -> Vec<Use> {
    let mut uses = Vec::<Use>::new();
    for line in mountinfo.lines() {
        if let [_, _, device, _, target, ..] = line.split(' ').collect::<Vec<_>>()[..]
            && !device.starts_with("0:")
            && uses.iter().all(|known| known.device != device)
        {
            uses.push(Use {
                device: device.into(),
                purpose: format!("mounted at {}", target.replace("\\040", " ")),
            });
        }
    }
    uses
}
