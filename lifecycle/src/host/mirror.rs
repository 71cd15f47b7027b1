//! Two disks as one RAID 1 array: what an image and a host need for that.

use muster_assisted_api::hardware::{Disk, Hardware};
use muster_assisted_api::orders::FirstBootKind;
use muster_assisted_api::record::{ImageCheck, MirrorSupport};
use muster_assisted_api::resources::{KernelArgument, KernelOperation};
use muster_assisted_api::rest;

use crate::{ImageFacts, Install, Profile, Record, Rejection, Request};

/// The `spec.mirrorDisk` that overrules a profile's hints.
pub(crate) const NONE: &str = "none";

/// What a mirror needs beyond a single disk: alignment, and the array's superblock.
pub(super) const RESERVED_BYTES: u64 = 2 << 20;

/// CoreOS holds its root filesystem in memory while Ignition rebuilds the disks, and asks for 4 GiB.
const IGNITION_MEMORY: i64 = 3900 << 20;

/// An older agent would write the first disk alone.
pub(super) fn agent_can_mirror(record: &Record) -> bool {
    record.enrolment.as_ref().is_some_and(|enrolment| enrolment.knows(rest::step::MIRROR))
}

/// Refuses a mirror that would not come to be. The system would then run from one disk, and nobody would know.
pub(super) fn check(
    disks: [&Disk; 2],
    hardware: &Hardware,
    request: &Request,
    profile: &Profile,
) -> Result<(), Rejection> {
    if !request.keep.is_empty() {
        return Err("a mirror takes both disks whole, so it can keep no partition; remove spec.keepPartitions, or set spec.mirrorDisk to none".into());
    }
    if let [Some(first), Some(second)] = disks.map(Disk::install_id)
        && first != second
    {
        return Err(format!("the disks of the mirror hold two installs, and spec.replaceInstallID can name one; erase {} first", disks[1].describe()).into());
    }
    let Ok(image) = &profile.image else { return Ok(()) };
    if profile.first_boot == FirstBootKind::Ignition {
        return check_ignition(disks, hardware, image);
    }
    let cause = match image.system.mirror {
        _ if profile.skipped_checks.contains(&ImageCheck::Mirror) => return Ok(()),
        Some(MirrorSupport::ByArgument) if image.system.boot_loader.is_none() => {
            "the image's initramfs needs a kernel argument to assemble a mirror, and Muster cannot change this image's"
        }
        Some(MirrorSupport::Automatic | MirrorSupport::ByArgument) => return Ok(()),
        Some(MirrorSupport::Absent) => {
            "the image's initramfs cannot assemble a mirror, which takes mdadm, its udev rules, the driver raid1 and no AUTO -all"
        }
        None => {
            "the image's initramfs could not be read, so it is unknown whether that assembles a mirror"
        }
    };
    Err(format!("{cause}. The host would boot from one disk and leave the other behind; build the image with mdadm, set spec.mirrorDisk to none, or {}", super::system::to_override(ImageCheck::Mirror)).into())
}

fn check_ignition(
    disks: [&Disk; 2],
    hardware: &Hardware,
    image: &ImageFacts,
) -> Result<(), Rejection> {
    let has = |label: &str| image.signatures.iter().any(|it| it.label == label);
    if has("OEM") || !has("boot") {
        return Err("of the systems with Ignition, only CoreOS can mirror its boot disk; use that, or set spec.mirrorDisk to none".into());
    }
    if hardware.memory.physical_bytes < IGNITION_MEMORY {
        return Err("CoreOS needs 4 GiB of RAM to mirror its boot disk; add some, or set spec.mirrorDisk to none".into());
    }
    disks.iter().find(|disk| disk.by_id.is_empty()).map_or(Ok(()), |disk| {
        Err(format!("{} has no link in /dev/disk/by-id, so Ignition could take another disk for it; give it a serial number", disk.describe()).into())
    })
}

/// The kernel argument by which dracut assembles the array of `install`, which has the install's id as its UUID.
pub fn kernel_argument(install: &Install, image: &ImageFacts) -> Option<KernelArgument> {
    let is_needed = install.mirror.is_some()
        && install.first_boot != FirstBootKind::Ignition
        && image.system.mirror == Some(MirrorSupport::ByArgument)
        && image.system.boot_loader.is_some();
    let digits = install.id.replace('-', "");
    let groups = Vec::from_iter(digits.as_bytes().chunks(8).map(String::from_utf8_lossy));
    is_needed.then(|| KernelArgument {
        operation: KernelOperation::Append,
        value: format!("rd.md.uuid={}", groups.join(":")),
    })
}

/// Refuses to retire half of a mirror, as the other half would leave with all the data.
pub(super) fn check_retirement(
    erased: &[&Disk],
    hardware: &Hardware,
    request: &Request,
) -> Result<(), Rejection> {
    let is_left = |other: &&Disk| {
        !erased.contains(other)
            && other.is_nameable()
            && !request.protected_disks.iter().any(|name| other.has_name(name))
    };
    let pair = erased.iter().filter(|disk| request.retire && disk.install_id().is_some()).find_map(
        |disk| {
            Some((
                disk,
                hardware
                    .disks
                    .iter()
                    .filter(is_left)
                    .find(|other| other.install_id() == disk.install_id())?,
            ))
        },
    );
    pair.map_or(Ok(()), |(disk, other)| {
        Err(format!("{} is a mirror of {}, and would keep all of its data; name both, or put it in spec.protectedDisks", other.describe(), disk.describe()).into())
    })
}
