//! The GUID partition table (UEFI specification, chapter 5).
//!
//! It is edited in place as bytes, so that attributes, names and entry sizes survive exactly. gptman is not used:
//! it panics on entries that are not 128 bytes long, and misplaces entries that do not start in the third sector.

use std::io;

use uuid::{Uuid, uuid};

use super::{Partition, PartitionType, TableError};
use crate::disk::{Disk, MIB, ReadDisk, read_span};
use crate::fields::{array, has, le32, le64, put, utf16};

pub(crate) const ESP: Uuid = uuid!("c12a7328-f81f-11d2-ba4b-00a0c93ec93b");
pub(crate) const SECTOR_SIZES: [u32; 2] = [512, 4096];

/// The usual size of a table, and so the highest number that every tool expects.
pub(crate) const USUAL_SLOTS: u32 = 128;

pub(crate) const MAGIC: &[u8] = b"EFI PART";
const REVISION: usize = 8;
const HEADER_SIZE: usize = 12;
const HEADER_CRC: usize = 16;
const OWN_LBA: usize = 24;
const OTHER_LBA: usize = 32;
const FIRST_USABLE: usize = 40;
const LAST_USABLE: usize = 48;
const DISK_GUID: usize = 56;
const ENTRIES_LBA: usize = 72;
const ENTRY_COUNT: usize = 80;
const ENTRY_SIZE: usize = 84;
const ENTRIES_CRC: usize = 88;

const ENTRY_GUID: usize = 16;
const ENTRY_FIRST: usize = 32;
const ENTRY_LAST: usize = 40;
const ENTRY_NAME: usize = 56;
/// What follows in a longer entry is reserved.
const ENTRY_BYTES: usize = 128;

pub(crate) struct Gpt {
    /// One whole sector.
    header: Vec<u8>,
    entries: Vec<u8>,
}

impl Gpt {
    /// A table of the usual size with no partitions, for a whole disk.
    pub(crate) fn empty(disk_guid: Uuid, disk_size: u64, sector: u32) -> Self {
        let entries = vec![0; USUAL_SLOTS as usize * ENTRY_BYTES];
        let mut gpt = Self { header: vec![0; sector as usize], entries };
        let (last, length) =
            ((disk_size / u64::from(sector)).saturating_sub(1), gpt.entry_sectors());
        put(&mut gpt.header, 0, MAGIC);
        put(&mut gpt.header, DISK_GUID, &disk_guid.to_bytes_le());
        for (at, value) in [
            (REVISION, 0x1_0000),
            (HEADER_SIZE, 92),
            (ENTRY_COUNT, USUAL_SLOTS),
            (ENTRY_SIZE, ENTRY_BYTES as u32),
        ] {
            put(&mut gpt.header, at, &value.to_le_bytes());
        }
        for (at, lba) in [
            (OTHER_LBA, last),
            (FIRST_USABLE, 2 + length),
            (LAST_USABLE, last.saturating_sub(length + 1)),
            (ENTRIES_LBA, 2),
        ] {
            put(&mut gpt.header, at, &lba.to_le_bytes());
        }
        gpt
    }

    /// The primary table in an image's first MiB.
    pub(crate) fn parse(head: &[u8]) -> Result<Self, TableError> {
        let sector = SECTOR_SIZES
            .into_iter()
            .find(|&sector| has(head, sector as usize, MAGIC))
            .ok_or(TableError::Damaged("the MBR announces a GPT that is not there"))?;
        Self::load(sector, 1, |offset, length| {
            let bytes = usize::try_from(offset).ok().and_then(|at| head.get(at..)?.get(..length));
            bytes
                .map(<[u8]>::to_vec)
                .ok_or(TableError::Damaged("the GPT does not end within the first MiB"))
        })
    }

    /// The copy whose header is at `lba`, if it is intact.
    pub(crate) fn read(disk: &dyn ReadDisk, sector: u32, lba: u64) -> io::Result<Option<Self>> {
        match Self::load(sector, lba, |offset, length| Ok(read_span(disk, offset, length)?)) {
            Ok(gpt) => Ok(Some(gpt)),
            Err(TableError::Io(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The copy in the disk's last sector, if it is intact.
    pub(crate) fn read_backup(disk: &dyn ReadDisk, sector: u32) -> io::Result<Option<Self>> {
        Self::read(disk, sector, (disk.size() / u64::from(sector)).saturating_sub(1))
    }

    /// The primary copy if it is intact, or else the backup.
    pub(crate) fn read_either(disk: &dyn ReadDisk, sector: u32) -> io::Result<Option<Self>> {
        match Self::read(disk, sector, 1)? {
            None => Self::read_backup(disk, sector),
            primary => Ok(primary),
        }
    }

    fn load(
        sector: u32,
        lba: u64,
        read: impl Fn(u64, usize) -> Result<Vec<u8>, TableError>,
    ) -> Result<Self, TableError> {
        let header = read(lba * u64::from(sector), sector as usize)?;
        let intact = header.len() == sector as usize
            && has(&header, 0, MAGIC)
            && (92..=sector).contains(&le32(&header, HEADER_SIZE))
            && header_crc(&header) == le32(&header, HEADER_CRC)
            && le64(&header, OWN_LBA) == lba;
        if !intact {
            return Err(TableError::Damaged("the GPT header fails its checks"));
        }
        let entry_size = le32(&header, ENTRY_SIZE);
        let length = u64::from(le32(&header, ENTRY_COUNT)) * u64::from(entry_size);
        if entry_size < 128 || length > MIB || le64(&header, ENTRIES_LBA) < 2 {
            return Err(TableError::Damaged(
                "the GPT's entries are misplaced, under 128 bytes each or over 1 MiB in all",
            ));
        }
        let entries =
            read(le64(&header, ENTRIES_LBA).saturating_mul(sector.into()), length as usize)?;
        if entries.len() as u64 != length || crc32fast::hash(&entries) != le32(&header, ENTRIES_CRC)
        {
            return Err(TableError::Damaged("the GPT's entries fail their checksum"));
        }
        Ok(Self { header, entries })
    }

    pub(crate) fn sector_size(&self) -> u32 {
        self.header.len() as u32
    }

    pub(crate) fn slots(&self) -> u32 {
        le32(&self.header, ENTRY_COUNT)
    }

    pub(crate) fn disk_guid(&self) -> Uuid {
        Uuid::from_bytes_le(array(&self.header, DISK_GUID))
    }

    fn bytes(&self, sectors: u64) -> u64 {
        sectors.saturating_mul(self.sector_size().into())
    }

    fn entry_sectors(&self) -> u64 {
        (self.entries.len() as u64).div_ceil(self.sector_size().into())
    }

    /// The length of one copy: its header and its entries.
    pub(crate) fn backup_bytes(&self) -> u64 {
        self.bytes(self.entry_sectors() + 1)
    }

    pub(crate) fn partitions(&self) -> Vec<Partition> {
        let entries = self.entries.chunks_exact(le32(&self.header, ENTRY_SIZE) as usize);
        (1..)
            .zip(entries)
            .filter(|(_, entry)| array(entry, 0) != [0; 16])
            .map(|(number, entry)| {
                let first = le64(entry, ENTRY_FIRST);
                Partition {
                    number,
                    start_bytes: self.bytes(first),
                    size_bytes: self
                        .bytes(le64(entry, ENTRY_LAST).saturating_add(1).saturating_sub(first)),
                    kind: PartitionType::Gpt(Uuid::from_bytes_le(array(entry, 0))),
                    guid: Some(Uuid::from_bytes_le(array(entry, ENTRY_GUID))),
                    name: utf16(&entry[ENTRY_NAME..128]),
                }
            })
            .collect()
    }

    /// The size of the image, given where its last partition ends.
    pub(crate) fn required_bytes(&self, data_end: u64) -> Result<u64, TableError> {
        let table_end = self.bytes(le64(&self.header, ENTRIES_LBA) + self.entry_sectors());
        if self
            .partitions()
            .iter()
            .any(|partition| partition.size_bytes == 0 || partition.start_bytes < table_end)
        {
            return Err(TableError::Damaged(
                "a partition ends before it starts, or covers the table",
            ));
        }
        let with_backup = data_end.saturating_add(self.backup_bytes());
        Ok(with_backup.max(self.bytes(le64(&self.header, OTHER_LBA).saturating_add(1))))
    }

    /// The disk must be at least `required_bytes` long.
    pub(crate) fn move_backup_to_end(&mut self, disk: &dyn Disk) -> io::Result<()> {
        let old = le64(&self.header, OTHER_LBA);
        let last = disk.size() / u64::from(self.sector_size()) - 1;
        let stale = self.bytes(old.saturating_sub(self.entry_sectors()))..self.bytes(old + 1);
        // A header may point anywhere, so never clear what a partition owns.
        if old != last
            && self.partitions().iter().all(|partition| partition.end_bytes() <= stale.start)
        {
            disk.zero(stale)?;
        }
        let last_usable = last - self.entry_sectors() - 1;
        put(&mut self.header, OTHER_LBA, &last.to_le_bytes());
        put(&mut self.header, LAST_USABLE, &last_usable.to_le_bytes());
        self.write(disk)
    }

    /// Fills the slot of `partition`, whose number must be at most `slots`.
    pub(crate) fn set(&mut self, partition: &Partition, kind: Uuid) {
        let (size, sector) =
            (le32(&self.header, ENTRY_SIZE) as usize, u64::from(self.sector_size()));
        let name: Vec<u8> =
            partition.name.encode_utf16().take(36).flat_map(u16::to_le_bytes).collect();
        let entry = &mut self.entries[(partition.number as usize - 1) * size..][..size];
        entry.fill(0);
        put(entry, 0, &kind.to_bytes_le());
        put(entry, ENTRY_GUID, &partition.guid.unwrap_or_default().to_bytes_le());
        put(entry, ENTRY_FIRST, &(partition.start_bytes / sector).to_le_bytes());
        put(entry, ENTRY_LAST, &(partition.end_bytes() / sector - 1).to_le_bytes());
        put(entry, ENTRY_NAME, &name);
    }

    /// Fills the slot `number` with the entry `from` of `other`, attributes and all. Both slots must exist.
    pub(crate) fn copy_entry(&mut self, number: u32, other: &Self, from: u32) {
        let offset = |gpt: &Self, number: u32| {
            (number as usize - 1) * le32(&gpt.header, ENTRY_SIZE) as usize
        };
        let at = offset(self, number);
        put(&mut self.entries, at, &other.entries[offset(other, from)..][..ENTRY_BYTES]);
    }

    /// The backup and the primary copy of a table that fits the disk: each its entries and its header, with offsets.
    pub(crate) fn copies(&self) -> [[(u64, Vec<u8>); 2]; 2] {
        let last = le64(&self.header, OTHER_LBA);
        let places =
            [(last, 1, last - self.entry_sectors()), (1, last, le64(&self.header, ENTRIES_LBA))];
        places.map(|(own, other, entries)| {
            let mut header = self.header.clone();
            put(&mut header, OWN_LBA, &own.to_le_bytes());
            put(&mut header, OTHER_LBA, &other.to_le_bytes());
            put(&mut header, ENTRIES_LBA, &entries.to_le_bytes());
            put(&mut header, ENTRIES_CRC, &crc32fast::hash(&self.entries).to_le_bytes());
            let crc = header_crc(&header);
            put(&mut header, HEADER_CRC, &crc.to_le_bytes());
            [(self.bytes(entries), self.entries.clone()), (self.bytes(own), header)]
        })
    }

    /// Writes both copies of a primary table that fits the disk.
    pub(crate) fn write(&self, disk: &dyn Disk) -> io::Result<()> {
        self.copies().iter().flatten().try_for_each(|(offset, data)| disk.write_at(data, *offset))
    }
}

fn header_crc(header: &[u8]) -> u32 {
    let mut covered = header[..le32(header, HEADER_SIZE) as usize].to_vec();
    put(&mut covered, HEADER_CRC, &[0; 4]);
    crc32fast::hash(&covered)
}
