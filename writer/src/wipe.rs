//! Clears the signatures that a disk's earlier life left, so that nothing assembles or refuses it later.
//!
//! The places where signatures live are zeroed whether or not one is recognised there: that is a few
//! MiB for each old partition, and covers formats that nobody here has heard of.

use std::io;
use std::ops::Range;

use crate::disk::{Disk, MIB, ReadDisk, read_span};
use crate::table::Partition;
use crate::table::gpt::{Gpt, SECTOR_SIZES};
use crate::table::mbr::Mbr;

const GIB: u64 = 1 << 30;

/// Offsets and lengths from the start of a volume.
const FROM_START: [(u64, u64); 7] = [
    // Nearly every superblock, VMFS at 1 and 2 MiB, and LUKS2's second header at up to 4 MiB.
    (0, 5 * MIB),
    // The mirrors of a btrfs superblock.
    (64 * MIB, 4096),
    (256 * GIB, 4096),
    // The copies of a Ceph label, which lie 1 MiB further on where the OSD was a logical volume.
    (GIB, MIB + 4096),
    (10 * GIB, MIB + 4096),
    (100 * GIB, MIB + 4096),
    (1000 * GIB, MIB + 4096),
];

/// The backup GPT, md 0.90 and 1.0, two ZFS labels and firmware RAID. Promise's lies deepest, at 1.5 MiB.
const FROM_END: u64 = 2 * MIB;

/// The ranges to clear, worked out while the old partition table can still be read.
#[derive(Clone, Debug)]
pub struct Plan {
    partitions: Vec<Partition>,
}

impl Plan {
    /// Reads the old partitions from the MBR and both copies of the GPT. Writes nothing.
    pub fn survey(disk: &dyn ReadDisk) -> io::Result<Self> {
        let mut partitions = match Mbr::parse(&read_span(disk, 0, 512)?) {
            Some(mbr) if !mbr.is_protective() => mbr.all_partitions(disk)?,
            _ => Vec::new(),
        };
        for sector in SECTOR_SIZES {
            let copies = [Gpt::read(disk, sector, 1)?, Gpt::read_backup(disk, sector)?];
            for partition in copies.iter().flatten().flat_map(Gpt::partitions) {
                if !partitions.contains(&partition) {
                    partitions.push(partition);
                }
            }
        }
        Ok(Self { partitions })
    }

    /// The old partitions, whose boot entries die with them.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Zeroes the signatures of each old partition and of the whole disk. Call it before the image is written.
    pub fn clear(&self, disk: &dyn Disk) -> io::Result<()> {
        let old = self
            .partitions
            .iter()
            .map(|partition| partition.start_bytes..partition.end_bytes().min(disk.size()));
        // The backup GPT goes last, so that a run that is cut short can find the partitions again.
        for range in old.chain(std::iter::once(0..disk.size())).flat_map(signature_places) {
            disk.zero(range)?;
        }
        Ok(())
    }
}

fn signature_places(volume: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let Range { start, end } = volume;
    let from_start = FROM_START.into_iter().map(move |(offset, length)| {
        let at = start.saturating_add(offset);
        at..at.saturating_add(length).min(end)
    });
    from_start
        .chain(std::iter::once(end.saturating_sub(FROM_END).max(start)..end))
        .filter(|range| !range.is_empty())
}
