//! A repacked file read as the disk that it holds.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::Mutex;

use super::{Chunk, Index};
use crate::buffer::Pool;
use crate::disk::ReadDisk;
use crate::job::lock;

pub(crate) struct View {
    pub(crate) file: Mutex<File>,
    pub(crate) index: Index,
    pub(crate) sector_size: u32,
}

impl ReadDisk for View {
    fn size(&self) -> u64 {
        self.index.size
    }

    fn sector_size(&self) -> u32 {
        self.sector_size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let end = offset.checked_add(buffer.len() as u64).filter(|end| *end <= self.size());
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        buffer.fill(0);
        let (pool, mut file) = (Pool::default(), lock(&self.file));
        // The chunks end the file, in order.
        let mut position = self.index.file_size();
        for entry in self.index.entries.iter().rev() {
            position -= u64::from(entry.stored);
            let (from, to) = (entry.on_disk().start.max(offset), entry.on_disk().end.min(end));
            if from < to {
                file.seek(SeekFrom::Start(position))?;
                let (start, data) = Chunk::read(*entry, &mut *file, &pool)?.decode(&pool)?;
                buffer[(from - offset) as usize..(to - offset) as usize]
                    .copy_from_slice(&data[(from - start) as usize..(to - start) as usize]);
            }
        }
        Ok(())
    }
}
