//! The second disk of an install.

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::Warrant;
use muster_writer::ConfirmedDisk;
use muster_writer::contents::Contents;
use muster_writer::first_boot::{FirstBoot, Kind};

use super::confirm;

/// It is open, and holds what its warrant covers.
pub(super) struct Second {
    pub(super) disk: ConfirmedDisk,
    pub(super) chosen: Disk,
    pub(super) held_before: Contents,
}

/// Opens the mirror of `first`. Ignition builds its own, and is told which disks those are.
pub(super) fn open(
    warrant: &Warrant,
    first: &Disk,
    disks: &[Disk],
    data: &mut FirstBoot,
) -> anyhow::Result<Second> {
    let (disk, held_before) = confirm::open(warrant, Some(&data.install_id.to_string()), disks)?;
    let chosen = warrant
        .disk
        .identity
        .find(disks)
        .ok_or_else(|| anyhow::anyhow!("the mirror disk is gone"))?
        .clone();
    if data.kind == Kind::Ignition {
        let links = [first, &chosen].map(|it| it.by_id.clone());
        anyhow::ensure!(
            links.iter().all(|it| !it.is_empty()),
            "a disk of the mirror has no link in /dev/disk/by-id, by which Ignition would find it"
        );
        data.ignition_mirror = Some(links);
    }
    Ok(Second { disk, chosen, held_before })
}
