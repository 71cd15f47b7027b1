//! Muster's own format: an index, then chunks that are compressed and hashed one by one. What no chunk covers is zeros.

mod chunks;
mod index;
mod packer;
mod view;

use std::io::Read;

pub(crate) use self::chunks::open_supplied;
pub use self::chunks::{Chunks, Supplier, VerifiedChunk};
use self::index::Entry;
pub(crate) use self::index::Index;
pub(crate) use self::packer::Packer;
pub(crate) use self::view::View;
use super::{Content, Piece, Pieces, gaps};
use crate::Checksum;
use crate::buffer::{Buffer, Pool};
use crate::error::{Cause, Result};
use crate::source::{Stream, fill_exactly};

pub(crate) const MAGIC: &[u8] = b"MUSTER-REPACKED\n";

/// `checksum` is that of the index; `length` is the file's, where known.
pub(crate) fn open(
    mut stream: Stream,
    length: Option<u64>,
    checksum: &Checksum,
) -> Result<Content> {
    let (index, _) = Index::read(&mut stream, Some(checksum))?;
    let head = read_head(&index, &mut stream, length)?;
    let holes = gaps(index.entries.iter().map(Entry::on_disk), index.size);
    let pieces = Box::new(Reader { stream, entries: index.entries.into_iter().skip(1) });
    Ok(Content { head, size: Some(index.size), least_size: index.size, holes, pieces })
}

/// Decodes the first chunk, at which `input` stands, once the file's `length` has been found right.
pub(crate) fn read_head(
    index: &Index,
    input: &mut impl Read,
    length: Option<u64>,
) -> Result<Vec<u8>> {
    if let Some(length) = length.filter(|length| *length != index.file_size()) {
        return Err(Cause::Corrupt(format!(
            "it has {length} bytes and should have {}",
            index.file_size()
        )));
    }
    let pool = Pool::default();
    Ok(Chunk::read(index.entries[0], input, &pool)?.decode(&pool)?.1.to_vec())
}

struct Reader {
    stream: Stream,
    entries: std::iter::Skip<std::vec::IntoIter<Entry>>,
}

impl Pieces for Reader {
    fn next(&mut self, pool: &Pool) -> Result<Option<Piece>> {
        self.entries
            .next()
            .map(|entry| Chunk::read(entry, &mut self.stream, pool).map(Piece::Chunk))
            .transpose()
    }
}

pub(crate) struct Chunk {
    entry: Entry,
    stored: Buffer,
}

impl Chunk {
    fn read(entry: Entry, input: &mut impl Read, pool: &Pool) -> Result<Self> {
        let mut stored = pool.take(entry.stored as usize);
        fill_exactly(input, &mut stored, "a chunk")?;
        Ok(Self { entry, stored })
    }

    /// The offset on the disk and the verified bytes.
    pub(crate) fn decode(self, pool: &Pool) -> Result<(u64, Buffer)> {
        let Entry { offset, length, hash, .. } = self.entry;
        if blake3::hash(&self.stored) != hash {
            return Err(Cause::Corrupt(format!(
                "the chunk for offset {offset} does not match its hash"
            )));
        }
        let mut data = pool.take(length as usize);
        match zstd::bulk::decompress_to_buffer(&self.stored, &mut data) {
            Ok(count) if count == data.len() => Ok((offset, data)),
            _ => Err(Cause::Corrupt(format!("the chunk for offset {offset} does not decode"))),
        }
    }
}
