//! A disk opened for reading only.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::disk::ReadDisk;
use crate::fields::aligned;

/// A block device or plain file, opened read-only and without claiming it.
///
/// A device is read past the page cache, which does not see what was written through a partition,
/// another path or another host.
#[derive(Debug)]
pub struct DiskReader {
    file: File,
    size: u64,
    sector_size: u32,
}

impl DiskReader {
    /// Opens `path`. A plain file counts as a disk with 512-byte sectors.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        // Without NONBLOCK, opening a drive would close its tray and opening a pipe would hang.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let mut file = File::from(rustix::fs::open(path.as_ref(), flags, Mode::empty())?);
        let kind = file.metadata()?.file_type();
        let sector_size = if kind.is_block_device() {
            rustix::fs::fcntl_setfl(&file, OFlags::DIRECT)?;
            rustix::fs::ioctl_blksszget(&file)?
        } else if kind.is_file() {
            512
        } else {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "neither a block device nor a plain file",
            ));
        };
        let size = file.seek(SeekFrom::End(0))?;
        Ok(Self { file, size, sector_size })
    }
}

impl ReadDisk for DiskReader {
    fn size(&self) -> u64 {
        self.size
    }

    fn sector_size(&self) -> u32 {
        self.sector_size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let end = offset.checked_add(buffer.len() as u64).filter(|&end| end <= self.size);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        let alignment = self.sector_size.max(4096) as usize;
        let start = offset - offset % alignment as u64;
        let length = (end.next_multiple_of(alignment as u64).min(self.size) - start) as usize;
        let mut memory = Vec::new();
        let aligned = aligned(&mut memory, length, alignment);
        self.file.read_exact_at(aligned, start)?;
        buffer.copy_from_slice(&aligned[(offset - start) as usize..][..buffer.len()]);
        Ok(())
    }
}
