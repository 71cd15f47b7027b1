//! The install mark: a record in a small partition of Muster's own.
//!
//! It is found through the partition table, so it outlives a grown root and a new disk GUID, and ends
//! with the table.

use std::io;

use uuid::{Uuid, uuid};

use crate::disk::{MIB, ReadDisk, read_span};
use crate::fields::{array, has, le32};
use crate::table::{Partition, PartitionType};

/// A type of its own keeps systemd-repart from adopting the partition and desktops from mounting it.
pub(crate) const GPT_TYPE: Uuid = uuid!("6d757374-6572-4d61-a26b-5f0c1e7b93d4");
/// "Non-filesystem data".
pub(crate) const MBR_TYPE: u8 = 0xda;
pub(crate) const PARTITION_BYTES: u64 = 4 * MIB;
/// Within the partition: in the reserved sectors of the FAT, where there is one.
pub(crate) const OFFSET: usize = 4096;

const MAGIC: &[u8; 16] = b"MUSTER-INSTALL\0\0";
const VERSION: u32 = 1;
const ID: usize = 20;
const CRC: usize = 36;

/// Magic, version, id and a CRC-32 of those. A later version may only add to the end, so that an older
/// agent still respects a newer one's mark.
pub(crate) fn record(id: Uuid) -> Vec<u8> {
    let mut record = [MAGIC.as_slice(), &VERSION.to_le_bytes(), id.as_bytes()].concat();
    record.extend(crc32fast::hash(&record).to_le_bytes());
    record
}

pub(crate) fn is_ours(partition: &Partition) -> bool {
    match partition.kind {
        PartitionType::Gpt(kind) => kind == GPT_TYPE,
        PartitionType::Mbr(kind) => kind == MBR_TYPE && partition.size_bytes == PARTITION_BYTES,
    }
}

pub(super) fn find(disk: &dyn ReadDisk, partitions: &[Partition]) -> io::Result<Option<Uuid>> {
    for partition in partitions.iter().filter(|partition| is_ours(partition)) {
        let record = read_span(disk, partition.start_bytes.saturating_add(OFFSET as u64), CRC + 4)?;
        if has(&record, 0, MAGIC)
            && crc32fast::hash(&array::<CRC>(&record, 0)) == le32(&record, CRC)
        {
            return Ok(Some(Uuid::from_bytes(array(&record, ID))));
        }
    }
    Ok(None)
}
