//! The seam between what is written and the device that takes it.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

/// One mebibyte. The first one of a disk decides whether it boots.
pub const MIB: u64 = 1 << 20;

/// A disk that can be read. Offsets and lengths need no alignment.
pub trait ReadDisk: Send + Sync {
    /// The size in bytes.
    fn size(&self) -> u64;

    /// The logical sector size in bytes.
    fn sector_size(&self) -> u32;

    /// Fills `buffer` from `offset`, or fails.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
}

/// A disk that can be written. Offsets and lengths need no alignment.
pub trait Disk: ReadDisk {
    /// Writes all of `data` at `offset`, or fails.
    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<()>;

    /// Makes `range` read as zeros.
    fn zero(&self, range: Range<u64>) -> io::Result<()>;

    /// Returns once everything written so far would survive a power cut.
    fn flush(&self) -> io::Result<()>;

    /// The open device, for work that only the kernel can do, such as mounting or a secure erase.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

pub(crate) fn read_head(disk: &dyn ReadDisk) -> io::Result<Vec<u8>> {
    read_span(disk, 0, MIB as usize)
}

/// Reads up to `length` bytes: fewer, or none, where the disk ends first.
pub(crate) fn read_span(disk: &dyn ReadDisk, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; disk.size().saturating_sub(offset).min(length as u64) as usize];
    if !bytes.is_empty() {
        disk.read_at(&mut bytes, offset)?;
    }
    Ok(bytes)
}
