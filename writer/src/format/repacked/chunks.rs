//! A repacked image whose chunks come from anywhere, in any order. Only its index must come from where it is.

use std::ops::Range;
use std::sync::Arc;

use super::index::{Entry, HEADER_BYTES};
use super::{Chunk, Index, read_head};
use crate::buffer::Pool;
use crate::error::{Cause, Error, Result};
use crate::format::{Content, Piece, Pieces, gaps};
use crate::source::{Source, fill_exactly};
use crate::{Checksum, Job};

/// A chunk as it is stored, which has matched its image's index.
#[derive(Clone)]
pub struct VerifiedChunk {
    number: usize,
    bytes: Arc<Vec<u8>>,
}

impl VerifiedChunk {
    /// Its place in the index.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its bytes, compressed.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Finds an image's chunks for [`Image::open_supplied`](crate::Image::open_supplied). It is dropped once none is lacking.
pub trait Supplier: Send {
    /// Any chunk, be it lacking or not. It should return within seconds, if need be with none, so that the job can be cancelled.
    fn next(&mut self, chunks: &mut Chunks) -> Result<Option<VerifiedChunk>, Error>;
}

/// The chunks of one image: which are lacking, what each must be, and the place that has them all.
pub struct Chunks {
    entries: Vec<Entry>,
    positions: Vec<u64>,
    is_lacking: Vec<bool>,
    lacking: usize,
    latest: usize,
    origin: Box<dyn Source>,
    /// The chunks that the origin is sending.
    coming: Range<usize>,
}

impl Chunks {
    /// How many bytes the chunk with this number has, if there is one.
    pub fn length(&self, number: usize) -> Option<usize> {
        self.entries.get(number).map(|entry| entry.stored as usize)
    }

    /// The chunk, if `bytes` are that chunk.
    pub fn verify(&self, number: usize, bytes: Vec<u8>) -> Option<VerifiedChunk> {
        let is_genuine = self.entries.get(number)?.hash == blake3::hash(&bytes);
        is_genuine.then(|| VerifiedChunk { number, bytes: bytes.into() })
    }

    /// Fetches from the image's own location the first chunk that is lacking after the latest one, going round at the end.
    pub fn fetch(&mut self) -> Result<VerifiedChunk, Error> {
        let count = self.entries.len();
        let mut round = (self.latest + 1..count).chain(0..count);
        let number = round.find(|number| self.is_lacking[*number]).unwrap_or_default();
        if self.coming.is_empty() || self.coming.start != number {
            let end = (number + 1..count).find(|it| !self.is_lacking[*it]).unwrap_or(count);
            self.origin.select(self.positions[number], Some(self.positions[end]));
            self.coming.end = end;
        }
        self.coming.start = number + 1;
        let mut bytes = vec![0; self.entries[number].stored as usize];
        fill_exactly(&mut self.origin, &mut bytes, "a chunk")?;
        let offset = self.entries[number].offset;
        let wrong =
            || Cause::Corrupt(format!("the chunk for offset {offset} does not match its hash"));
        Ok(self.verify(number, bytes).ok_or_else(wrong)?)
    }

    /// Ends the download that [`Chunks::fetch`] keeps open.
    pub fn stop_fetching(&mut self) {
        self.origin.rewind();
        self.coming = 0..0;
    }
}

pub(crate) fn open_supplied(
    mut origin: Box<dyn Source>,
    checksum: &Checksum,
    supplier: Box<dyn Supplier>,
    job: &Job,
) -> Result<Content> {
    // In ranges, or every host would be sent as much of the rest as its connection holds.
    let mut header = [0; HEADER_BYTES];
    origin.read_range(&mut header, 0)?;
    origin.select(0, Some(Index::length(&header)));
    let (index, _) = Index::read(&mut origin, Some(checksum))?;
    let (positions, length) = (index.positions(), origin.length());
    origin.select(positions[0], Some(positions[1]));
    let head = read_head(&index, &mut origin, length)?;

    let (count, size) = (index.entries.len(), index.size);
    let holes = gaps(index.entries.iter().map(Entry::on_disk), size);
    let is_lacking = Vec::from_iter((0..count).map(|number| number > 0));
    let (entries, lacking) = (index.entries, count - 1);
    let chunks =
        Chunks { entries, positions, is_lacking, lacking, latest: 0, origin, coming: 0..0 };
    let pieces = Box::new(Supplied { chunks, supplier: Some(supplier), job: job.clone() });
    Ok(Content { head, size: Some(size), least_size: size, holes, pieces })
}

struct Supplied {
    chunks: Chunks,
    supplier: Option<Box<dyn Supplier>>,
    job: Job,
}

impl Pieces for Supplied {
    fn next(&mut self, pool: &Pool) -> Result<Option<Piece>> {
        let chunks = &mut self.chunks;
        while let Some(supplier) = self.supplier.as_mut().filter(|_| chunks.lacking > 0) {
            self.job.check()?;
            let Some(chunk) = supplier.next(chunks).map_err(Error::into_cause)? else { continue };
            let Some(is_lacking) = chunks.is_lacking.get_mut(chunk.number) else { continue };
            chunks.latest = chunk.number;
            if std::mem::take(is_lacking) {
                chunks.lacking -= 1;
                // Decoding checks the hash again, since a supplier could have the chunk from another image.
                let read = Chunk::read(chunks.entries[chunk.number], &mut chunk.bytes(), pool);
                return read.map(|chunk| Some(Piece::Chunk(chunk)));
            }
        }
        self.supplier = None;
        Ok(None)
    }
}
