//! The real disk: any offset and length, on top of a device that wants them aligned.

pub(crate) mod medium;
mod open;

use std::fmt;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Mutex;

use self::medium::Medium;
use crate::buffer::{ALIGNMENT, Buffer, PIECE, Pool, steps};
use crate::disk::{Disk, ReadDisk};
use crate::error::{Cause, During, Error};
use crate::job::lock;
use crate::keep::Kept;
use crate::table::Partition;

/// A block device's number, by which `/sys/dev/block/MAJOR:MINOR` describes it. It prints in that form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceNumber {
    /// The driver's part.
    pub major: u32,
    /// The device's part.
    pub minor: u32,
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.major, self.minor)
    }
}

/// A disk opened exclusively, which the caller approved after it was opened.
/// Kernel names move between boots, so nothing but this type may be written to.
pub struct ConfirmedDisk {
    medium: Box<dyn Medium>,
    name: String,
    size: u64,
    sector_size: u32,
    number: Option<DeviceNumber>,
    node: Option<open::Node>,
    pool: Pool,
    /// Held while a block is read, patched and written, as two threads may each own a part of it.
    patching: Mutex<()>,
    kept: Option<Box<Kept>>,
}

impl ConfirmedDisk {
    /// Opens a whole block device, or an existing plain file as a disk of that size with 512-byte sectors.
    ///
    /// A disk that is in use or read-only is refused. So is one for which `approve` gives a reason; it sees the open
    /// device and its number, which a file lacks.
    pub fn open(
        path: &Path,
        approve: impl FnOnce(&dyn ReadDisk, Option<DeviceNumber>) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let disk = open::exclusively(path)?;
        approve(&disk, disk.number).map_err(|reason| disk.refusal(reason))?;
        Ok(disk)
    }

    pub(crate) fn on(medium: Box<dyn Medium>, name: String, size: u64, sector_size: u32) -> Self {
        let (pool, patching) = Default::default();
        Self {
            medium,
            name,
            size,
            sector_size,
            number: None,
            node: None,
            pool,
            patching,
            kept: None,
        }
    }

    /// Keeps the GPT partitions with these numbers through [`Image::write`](crate::Image::write), whether that
    /// succeeds, fails or loses its power. From now on a write to their bytes is an error.
    ///
    /// Each retains its entry, and its number unless the image uses that.
    pub fn keep(mut self, numbers: &[u32]) -> Result<Self, Error> {
        self.kept = Kept::read(&self, numbers)?.map(Box::new);
        if self.kept.is_some() {
            // A partition may end in the same page as the backup GPT begins.
            self.medium.narrow(self.sector_size).during(format_args!("open {}", self.name))?;
        }
        Ok(self)
    }

    /// The partitions that are kept, in the order in which they lie on the disk.
    pub fn kept(&self) -> &[Partition] {
        self.keeping().map_or(&[], Kept::partitions)
    }

    /// From now on it ends at `size`, which must not be beyond the device's end.
    pub(crate) fn resize(&mut self, size: u64) {
        self.size = size;
    }

    pub(crate) fn keeping(&self) -> Option<&Kept> {
        self.kept.as_deref()
    }

    fn guard(&self, range: Range<u64>) -> io::Result<()> {
        self.keeping().map_or(Ok(()), |kept| kept.guard(range))
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn refusal(&self, reason: String) -> Cause {
        Cause::DiskRefused { disk: self.name.clone(), reason }
    }

    pub(crate) fn is_at(&self, path: &Path) -> bool {
        self.node.is_some() && self.node == open::Node::at(path)
    }

    /// Tells the kernel of a new partition table. Some devices have no partitions, and the disk is sound either way.
    pub(crate) fn announce_table(&self) {
        if let Some(Err(error)) = self.number.and(self.descriptor()).map(medium::reread_table) {
            tracing::debug!(
                "the kernel did not read the partition table of {} again: {error}",
                self.name
            );
        }
    }

    /// Zeroes `range`, and returns the parts of it to which zeros had to be written.
    pub(crate) fn zero_reporting(&self, range: Range<u64>) -> io::Result<[Range<u64>; 2]> {
        self.check_bounds(range.start, range.end.saturating_sub(range.start))?;
        self.guard(range.clone())?;
        let block = self.medium.alignment().max(ALIGNMENT) as u64;
        let inner = range.start.next_multiple_of(block)..range.end / block * block;
        let written = if !inner.is_empty() && self.medium.offload_zeroing(inner.clone())? {
            [range.start..inner.start, inner.end..range.end]
        } else {
            let middle = inner.start.min(range.end).max(range.start);
            [range.start..middle, middle..range.end]
        };
        for part in written.iter().filter(|part| !part.is_empty()) {
            let mut zeros = self.pool.take((part.end - part.start).min(PIECE as u64) as usize);
            zeros.fill(0);
            for step in steps(part.clone(), PIECE) {
                self.write_at(&zeros[..(step.end - step.start) as usize], step.start)?;
            }
        }
        Ok(written)
    }

    fn check_bounds(&self, offset: u64, length: u64) -> io::Result<()> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            let message = format!("{length} bytes at offset {offset} lie beyond the disk's end");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(())
    }

    fn is_aligned(&self, bytes: &[u8], offset: u64) -> bool {
        let alignment = self.medium.alignment();
        offset.is_multiple_of(alignment as u64)
            && bytes.len().is_multiple_of(alignment)
            && bytes.as_ptr().addr().is_multiple_of(alignment.min(ALIGNMENT))
    }

    /// A buffer for the whole blocks around `length` bytes at `offset`, and how far into it those begin.
    fn blocks_around(&self, offset: u64, length: usize) -> (Buffer, usize) {
        let alignment = self.medium.alignment();
        let lead = (offset % alignment as u64) as usize;
        (self.pool.take((lead + length).next_multiple_of(alignment)), lead)
    }

    fn read_aligned(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.transfer(buffer.len(), |done| {
            self.medium.read(&mut buffer[done..], offset + done as u64)
        })
    }

    fn write_aligned(&self, data: &[u8], offset: u64) -> io::Result<()> {
        self.guard(offset..offset + data.len() as u64)?;
        self.transfer(data.len(), |done| self.medium.write(&data[done..], offset + done as u64))
    }

    /// Repeats `step` until `length` bytes are done. A short transfer is taken up again at a block's start.
    fn transfer(
        &self,
        length: usize,
        mut step: impl FnMut(usize) -> io::Result<usize>,
    ) -> io::Result<()> {
        let mut done = 0;
        while done < length {
            match step(done).map(|count| count - count % self.medium.alignment()) {
                Ok(0) => return Err(io::Error::other("the device transferred nothing")),
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl ReadDisk for ConfirmedDisk {
    fn size(&self) -> u64 {
        self.size
    }

    fn sector_size(&self) -> u32 {
        self.sector_size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.check_bounds(offset, buffer.len() as u64)?;
        if self.is_aligned(buffer, offset) {
            return self.read_aligned(buffer, offset);
        }
        buffer.chunks_mut(PIECE).zip((offset..).step_by(PIECE)).try_for_each(|(part, offset)| {
            let (mut blocks, lead) = self.blocks_around(offset, part.len());
            self.read_aligned(&mut blocks, offset - lead as u64)?;
            part.copy_from_slice(&blocks[lead..lead + part.len()]);
            Ok(())
        })
    }
}

impl Disk for ConfirmedDisk {
    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<()> {
        self.check_bounds(offset, data.len() as u64)?;
        if self.is_aligned(data, offset) {
            return self.write_aligned(data, offset);
        }
        data.chunks(PIECE).zip((offset..).step_by(PIECE)).try_for_each(|(part, offset)| {
            let (mut blocks, lead) = self.blocks_around(offset, part.len());
            let start = offset - lead as u64;
            let patching = (blocks.len() > part.len()).then(|| lock(&self.patching));
            if patching.is_some() {
                self.read_aligned(&mut blocks, start)?;
            }
            blocks[lead..lead + part.len()].copy_from_slice(part);
            self.write_aligned(&blocks, start)
        })
    }

    fn zero(&self, range: Range<u64>) -> io::Result<()> {
        self.zero_reporting(range).map(drop)
    }

    fn flush(&self) -> io::Result<()> {
        self.medium.sync()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.medium.descriptor()
    }
}
