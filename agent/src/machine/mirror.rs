//! The second disk of an install.

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::Warrant;
use muster_writer::first_boot::{FirstBoot, Kind};

use super::confirm::{self, Opened};

/// Opens the mirror of `first`. Ignition builds its own, and is told which disks those are.
pub(super) fn open(
    warrant: &Warrant,
    first: &Disk,
    disks: &[Disk],
    data: &mut FirstBoot,
) -> anyhow::Result<Opened> {
    let second = confirm::open(warrant, Some(&data.install_id.to_string()), disks)?;
    if data.kind == Kind::Ignition {
        let links = [first, &second.chosen].map(|it| it.by_id.clone());
        anyhow::ensure!(
            links.iter().all(|it| !it.is_empty()),
            "a disk of the mirror has no link in /dev/disk/by-id, by which Ignition would find it"
        );
        data.ignition_mirror = Some(links);
    }
    Ok(second)
}
