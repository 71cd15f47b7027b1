//! A disk or one of its partitions, as the recognisers see it.

use std::io;

use uuid::Uuid;

use super::{Signature, filesystems, members};
use crate::disk::{ReadDisk, read_span};
use crate::fat::Fat;
use crate::fields::array;
use crate::table::Partition;

/// Reaches the btrfs superblock, the deepest of those that are looked for near the start.
const HEAD: usize = 68 << 10;

pub(super) type Recogniser = fn(&Volume) -> io::Result<Option<Found>>;

/// What a recogniser found.
pub(super) struct Found {
    pub(super) kind: &'static str,
    pub(super) label: Option<String>,
    pub(super) uuid: Option<String>,
}

pub(super) struct Volume<'a> {
    disk: &'a dyn ReadDisk,
    partition: Option<u32>,
    start: u64,
    /// Parts that belong to other volumes.
    foreign: &'a [Partition],
    pub(super) size: u64,
    pub(super) head: Vec<u8>,
}

impl<'a> Volume<'a> {
    pub(super) fn whole(disk: &'a dyn ReadDisk) -> io::Result<Self> {
        Self::new(disk, None, 0, disk.size())
    }

    pub(super) fn of(disk: &'a dyn ReadDisk, partition: &Partition) -> io::Result<Self> {
        Self::new(disk, Some(partition.number), partition.start_bytes, partition.size_bytes)
    }

    fn new(
        disk: &'a dyn ReadDisk,
        partition: Option<u32>,
        start: u64,
        size: u64,
    ) -> io::Result<Self> {
        let mut volume = Self { disk, partition, start, foreign: &[], size, head: Vec::new() };
        volume.head = volume.read(0, HEAD)?;
        Ok(volume)
    }

    /// Keeps a partition's superblock from being taken for the whole disk's as well.
    pub(super) fn excluding(self, foreign: &'a [Partition]) -> Self {
        Self { foreign, ..self }
    }

    pub(super) fn as_fat(&self) -> Option<Fat<'a>> {
        Fat::open(self.disk, self.start, &self.head)
    }

    pub(super) fn sector_size(&self) -> u64 {
        self.disk.sector_size().into()
    }

    /// Up to `length` bytes: fewer, or none, where the volume ends first.
    pub(super) fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        if self
            .foreign
            .iter()
            .any(|partition| (partition.start_bytes..partition.end_bytes()).contains(&offset))
        {
            return Ok(Vec::new());
        }
        let length = self.size.saturating_sub(offset).min(length as u64) as usize;
        read_span(self.disk, self.start.saturating_add(offset), length)
    }

    pub(super) fn signature(&self, Found { kind, label, uuid }: Found) -> Signature {
        let (partition, start_bytes, size_bytes) = (self.partition, self.start, self.size);
        Signature { kind: kind.to_owned(), partition, start_bytes, size_bytes, label, uuid }
    }

    /// All of them: a RAID 1 member also shows the filesystem that it mirrors.
    pub(super) fn signatures(&self) -> io::Result<Vec<Signature>> {
        let mut found = Vec::new();
        for recognise in members::ALL {
            found.extend(recognise(self)?);
        }
        found.extend(filesystems::recognise(self)?);
        Ok(found.into_iter().map(|found| self.signature(found)).collect())
    }
}

pub(super) fn uuid_at(record: &[u8], at: usize) -> Option<String> {
    let uuid = Uuid::from_bytes(array(record, at));
    (!uuid.is_nil()).then(|| uuid.to_string())
}
