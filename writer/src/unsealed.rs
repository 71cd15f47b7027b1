//! A written disk whose partition tables are still held back.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;

use crate::buffer::{PIECE, is_zero};
use crate::disk::{Disk, MIB, ReadDisk};
use crate::error::{Cause, DiskState, During, Error, Result};
use crate::job::lock;
use crate::table::gpt;
use crate::{ConfirmedDisk, Job, Phase, ReadBack, keep};

/// A disk that holds a verified image and does not boot yet. Dropping it leaves it so.
///
/// Its first MiB and the backup GPT's header are in memory. They can be read and written through [`Disk`], but not
/// through [`Disk::descriptor`], which shows them as zeros. Kept partitions are not in its table until it is sealed.
pub struct Unsealed {
    disk: ConfirmedDisk,
    head: Mutex<Vec<u8>>,
    /// The last sector, for as long as it is a GPT header. Anything else there may belong to a filesystem.
    /// Where partitions are kept it is the whole backup GPT, as the one on the disk must go on listing them.
    backup: Mutex<Option<Vec<u8>>>,
    /// The length of that.
    tail_bytes: u64,
    read_back: ReadBack,
    job: Job,
}

impl Unsealed {
    pub(crate) fn new(
        disk: ConfirmedDisk,
        mut head: Vec<u8>,
        read_back: ReadBack,
        job: Job,
    ) -> Self {
        head.resize(PIECE, 0);
        let held = disk.keeping().map(|kept| kept.tail_bytes(&head));
        let tail_bytes = held.unwrap_or(disk.sector_size().into());
        let backup = Mutex::new(held.map(|length| vec![0; length as usize]));
        Self { disk, head: Mutex::new(head), backup, tail_bytes, read_back, job }
    }

    /// Makes the disk bootable, and releases it. After a failure it does not boot.
    pub fn seal(self) -> Result<(), Error> {
        Self::seal_all(&[self])
    }

    /// Seals each in turn. A failure gives up all of them, also those that were already sealed.
    pub(crate) fn seal_all(all: &[Self]) -> Result<(), Error> {
        let disks = || all.iter().map(|it| &it.disk);
        all.iter().try_for_each(Self::write_tables).map_err(|cause| give_up_all(disks(), cause))?;
        disks().for_each(ConfirmedDisk::announce_table);
        Ok(())
    }

    /// Writes, flushes and compares `data` past the end that the disk has been given, on a device of `capacity` bytes.
    pub(crate) fn write_beyond(&mut self, data: &[u8], offset: u64, capacity: u64) -> Result<()> {
        let size = self.size();
        self.disk.resize(capacity);
        let written = self.disk.write_at(data, offset).and_then(|()| self.disk.flush());
        let outcome = written
            .during(format_args!("write to {}", self.disk.name()))
            .and_then(|()| self.compare(data, offset));
        self.disk.resize(size);
        outcome
    }

    pub(crate) fn give_up(&self, cause: Cause) -> Error {
        give_up(&self.disk, cause)
    }

    /// Each step is durable before the next, and the first sector comes last: no firmware boots a disk without it,
    /// so a power cut leaves either all of the image or nothing that boots.
    ///
    /// A disk with kept partitions has a first sector throughout, and there the primary header decides. The old backup
    /// lists those partitions until that header is in place.
    fn write_tables(&self) -> Result<()> {
        self.job.begin(Phase::Sealing, None);
        self.disk.keeping().map_or(Ok(()), |kept| keep::merge(kept, self))?;
        let (head, backup) = (lock(&self.head), lock(&self.backup));
        let (first, rest) = head.split_at(self.sector_size() as usize);
        let backup = Vec::from_iter(backup.as_deref().map(|held| (held, self.tail().start)));
        let (header, rest) = rest.split_at(first.len());
        let (header, rest) = ((header, first.len() as u64), (rest, MIB - rest.len() as u64));
        let steps = match self.disk.keeping() {
            None => vec![vec![rest], [vec![header], backup].concat(), vec![(first, 0)]],
            Some(_) => vec![vec![rest], vec![(first, 0)], vec![header], backup],
        };
        for step in steps {
            self.job.check()?;
            let written =
                step.iter().try_for_each(|(data, offset)| self.disk.write_at(data, *offset));
            written
                .and_then(|()| self.disk.flush())
                .during(format_args!("finish writing {}", self.disk.name()))?;
            step.iter().try_for_each(|(data, offset)| self.compare(data, *offset))?;
        }
        Ok(())
    }

    fn compare(&self, data: &[u8], offset: u64) -> Result<()> {
        let mut found = vec![0; data.len()];
        self.disk
            .read_at(&mut found, offset)
            .during(format_args!("read {} back", self.disk.name()))?;
        if found == data {
            Ok(())
        } else {
            Err(Cause::ReadBack { offset, length: data.len() as u64 })
        }
    }

    fn write_through(&self, data: &[u8], offset: u64) -> io::Result<()> {
        self.disk.write_at(data, offset)?;
        let near_backup_gpt = offset + data.len() as u64 + MIB > self.size();
        if self.read_back == ReadBack::Everything || near_backup_gpt {
            self.compare(data, offset)?;
        }
        Ok(())
    }

    fn tail(&self) -> Range<u64> {
        self.size() - self.tail_bytes..self.size()
    }

    /// The parts of `length` bytes at `offset` that fall in the head, the body and the tail.
    fn split(&self, offset: u64, length: u64) -> io::Result<[Range<u64>; 3]> {
        let end = offset.checked_add(length).filter(|end| *end <= self.size());
        let end = end
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "beyond the disk's end"))?;
        let last = self.tail();
        Ok([0..MIB, MIB..last.start, last]
            .map(|zone| offset.clamp(zone.start, zone.end)..end.clamp(zone.start, zone.end)))
    }

    fn change_tail(&self, part: &Range<u64>, change: impl FnOnce(&mut [u8])) -> io::Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        let start = self.tail().start;
        let mut sector = vec![0; self.tail_bytes as usize];
        self.read_at(&mut sector, start)?;
        change(&mut sector[relative(part, start)]);
        if self.disk.keeping().is_some() {
            *lock(&self.backup) = Some(sector);
            return Ok(());
        }
        let held = sector.starts_with(gpt::MAGIC).then(|| sector.clone());
        if held.is_some() {
            sector.fill(0);
        }
        *lock(&self.backup) = held;
        self.write_through(&sector, start)
    }
}

/// `range` as indices into a slice that begins at `start`.
fn relative(range: &Range<u64>, start: u64) -> Range<usize> {
    if range.is_empty() {
        0..0
    } else {
        (range.start - start) as usize..(range.end - start) as usize
    }
}

impl ReadDisk for Unsealed {
    fn size(&self) -> u64 {
        self.disk.size()
    }

    fn sector_size(&self) -> u32 {
        self.disk.sector_size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let [head, body, last] = self.split(offset, buffer.len() as u64)?;
        buffer[relative(&head, offset)].copy_from_slice(&lock(&self.head)[relative(&head, 0)]);
        self.disk.read_at(&mut buffer[relative(&body, offset)], body.start)?;
        let target = &mut buffer[relative(&last, offset)];
        match &*lock(&self.backup) {
            Some(header) => target.copy_from_slice(&header[relative(&last, self.tail().start)]),
            None => self.disk.read_at(target, last.start)?,
        }
        Ok(())
    }
}

impl Disk for Unsealed {
    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<()> {
        let [head, body, last] = self.split(offset, data.len() as u64)?;
        lock(&self.head)[relative(&head, 0)].copy_from_slice(&data[relative(&head, offset)]);
        self.write_through(&data[relative(&body, offset)], body.start)?;
        self.change_tail(&last, |bytes| bytes.copy_from_slice(&data[relative(&last, offset)]))
    }

    fn zero(&self, range: Range<u64>) -> io::Result<()> {
        let [head, body, last] = self.split(range.start, range.end.saturating_sub(range.start))?;
        lock(&self.head)[relative(&head, 0)].fill(0);
        self.disk.zero(body)?;
        self.change_tail(&last, |bytes| bytes.fill(0))
    }

    fn flush(&self) -> io::Result<()> {
        self.disk.flush()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.disk.descriptor()
    }
}

/// Durably removes all that firmware could boot from: the first MiB, and the last sector with its backup GPT.
/// Where partitions are kept, a table of those takes their place.
pub(crate) fn blank_tables(disk: &ConfirmedDisk) -> io::Result<()> {
    if let Some(kept) = disk.keeping() {
        return kept.write_interim_table(disk);
    }
    let sector = disk.sector_size() as usize;
    let mut bytes = vec![0; PIECE];
    // All three are tried, whichever fails.
    let head = disk.write_at(&bytes, 0);
    let tail = disk.write_at(&bytes[..sector], disk.size() - sector as u64);
    head.and(tail).and(disk.flush())?;
    for (length, offset) in [(PIECE, 0), (sector, disk.size() - sector as u64)] {
        disk.read_at(&mut bytes[..length], offset)?;
        if !is_zero(&bytes) {
            return Err(Cause::ReadBack { offset, length: length as u64 }.into());
        }
    }
    Ok(())
}

/// The one way out after the first write.
pub(crate) fn give_up(disk: &ConfirmedDisk, cause: Cause) -> Error {
    give_up_all([disk], cause)
}

fn give_up_all<'a>(disks: impl IntoIterator<Item = &'a ConfirmedDisk>, cause: Cause) -> Error {
    let mut state = DiskState::Unbootable;
    for disk in disks {
        if blank_tables(disk).is_err() {
            state = DiskState::Unknown;
        }
        disk.announce_table();
    }
    Error::leaving(state, cause)
}
