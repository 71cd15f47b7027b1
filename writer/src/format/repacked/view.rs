//! A repacked file read as the disk that it holds.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::Mutex;

use super::{Chunk, Index};
use crate::buffer::{Buffer, Pool};
use crate::disk::ReadDisk;
use crate::job::lock;

/// A filesystem is read in small pieces, by turns from its inodes, its folders and a file.
const KEPT_CHUNKS: usize = 8;

pub(crate) struct View {
    index: Index,
    /// Where each chunk lies in the file.
    positions: Vec<u64>,
    sector_size: u32,
    reader: Mutex<Reader>,
}

struct Reader {
    file: File,
    pool: Pool,
    /// Decoded chunks with their offsets on the disk, the latest first.
    kept: VecDeque<(u64, Buffer)>,
}

impl View {
    pub(crate) fn new(file: File, index: Index, sector_size: u32) -> Self {
        let positions = index.positions();
        let reader = Reader { file, pool: Pool::default(), kept: VecDeque::new() }.into();
        Self { index, positions, sector_size, reader }
    }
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
        let Reader { file, pool, kept } = &mut *lock(&self.reader);
        let first = self.index.entries.partition_point(|entry| entry.on_disk().end <= offset);
        let chunks = self.index.entries[first..].iter().zip(&self.positions[first..]);
        for (entry, position) in chunks.take_while(|(entry, _)| entry.offset < end) {
            let known = kept.iter().position(|(start, _)| *start == entry.offset);
            let (start, data) = match known.and_then(|place| kept.remove(place)) {
                Some(chunk) => chunk,
                None => {
                    file.seek(SeekFrom::Start(*position))?;
                    Chunk::read(*entry, file, pool)?.decode(pool)?
                }
            };
            let (from, to) = (start.max(offset), entry.on_disk().end.min(end));
            buffer[(from - offset) as usize..(to - offset) as usize]
                .copy_from_slice(&data[(from - start) as usize..(to - start) as usize]);
            kept.truncate(KEPT_CHUNKS - 1);
            kept.push_front((start, data));
        }
        Ok(())
    }
}
