//! A disk opened for reading only.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::buffer::{ALIGNMENT, Pool};
use crate::disk::ReadDisk;

/// A block device or plain file, opened read-only and without claiming it.
///
/// A device is read past the page cache, which does not see what was written through a partition,
/// another path or another host.
pub struct DiskReader {
    file: File,
    size: u64,
    sector_size: u32,
    buffers: Pool,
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
        Ok(Self { file, size, sector_size, buffers: Pool::default() })
    }
}

impl std::fmt::Debug for DiskReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("DiskReader").field("file", &self.file).finish_non_exhaustive()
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
        let block = u64::from(self.sector_size).max(ALIGNMENT as u64);
        let start = offset - offset % block;
        let mut aligned =
            self.buffers.take((end.next_multiple_of(block).min(self.size) - start) as usize);
        self.file.read_exact_at(&mut aligned, start)?;
        buffer.copy_from_slice(&aligned[(offset - start) as usize..][..buffer.len()]);
        Ok(())
    }
}
