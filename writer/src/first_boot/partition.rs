//! Where Muster's own partition goes.
//!
//! growpart, systemd-repart and cgpt all grow a partition up to the start of the next one, whatever its
//! number. So ours takes the very end of the disk, and the highest number, which leaves the next ones
//! to the user.

use uuid::Uuid;

use super::FirstBootError;
use crate::contents::mark;
use crate::disk::MIB;
use crate::table::gpt::SECTOR_SIZES;
use crate::table::{ImageLayout, Partition, PartitionType, Scheme, TableError};

/// How much larger than the image a disk must be: Muster's partition, the backup GPT and alignment.
pub const RESERVED_BYTES: u64 = mark::PARTITION_BYTES + 2 * MIB;

/// The usual size of a GPT, and so the highest number that every tool expects.
const HIGHEST_NUMBER: u32 = 128;

pub(super) fn choose(
    image: &ImageLayout,
    disk_size: u64,
    sector_size: u32,
) -> Result<Partition, FirstBootError> {
    let data_end =
        image.partitions.iter().map(Partition::end_bytes).fold(image.required_bytes, u64::max);
    let needed = data_end.saturating_add(RESERVED_BYTES);
    if sector_size != image.sector_size || !SECTOR_SIZES.contains(&sector_size) {
        return Err(TableError::SectorSize { image: image.sector_size, disk: sector_size }.into());
    }
    let (reach, kind, guid, name) = match image.scheme {
        Scheme::Gpt => {
            (disk_size, PartitionType::Gpt(mark::GPT_TYPE), Some(Uuid::new_v4()), "muster")
        }
        Scheme::Mbr => (
            disk_size.min(u64::from(sector_size) << 32),
            PartitionType::Mbr(mark::MBR_TYPE),
            None,
            "",
        ),
    };
    if needed > reach {
        return Err(TableError::TooLarge { needed, available: reach }.into());
    }

    // An image taken from an installed host brings a mark and a seed, which must not outlive this install.
    let inherited = image
        .partitions
        .iter()
        .find(|partition| mark::is_ours(partition))
        .map(|partition| partition.number);
    let is_free =
        |number: &u32| image.partitions.iter().all(|partition| partition.number != *number);
    let number = inherited.or_else(|| (1..=image.slots.min(HIGHEST_NUMBER)).rev().find(is_free)).ok_or_else(|| {
        let slots = image.slots;
        FirstBootError::Image(format!("uses all {slots} entries of its partition table; leave one free for the install mark"))
    })?;
    let start_bytes = (reach / MIB - 1) * MIB - mark::PARTITION_BYTES;
    Ok(Partition {
        number,
        start_bytes,
        size_bytes: mark::PARTITION_BYTES,
        kind,
        guid,
        name: name.to_owned(),
    })
}

/// The partitions other than Muster's.
pub(super) fn of_image(layout: &ImageLayout) -> impl Iterator<Item = &Partition> {
    layout.partitions.iter().filter(|partition| !mark::is_ours(partition))
}
