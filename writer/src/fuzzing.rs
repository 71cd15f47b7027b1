//! The parsers' entry points for writer/fuzz. Each panics if accepted input breaks a promise. Not a stable interface.

use std::io::{Cursor, Read};

use crate::buffer::Pool;
use crate::error::{During, Result};
use crate::fields::le32;
use crate::format::{Content, Piece, qcow2, repacked};
use crate::source::{Samples, Source, Stream};

/// Decoding more than this tells the fuzzer nothing new.
const MAX_PIECES: usize = 32;

/// Reads a qcow2 file.
pub fn qcow2(file: &[u8]) {
    qcow2::open(Box::new(Cursor::new(file.to_vec())), None).and_then(check_tiling).ok();
}

/// Reads a repacked file, whose hashes are first made right, as no fuzzer could guess them.
pub fn repacked(file: &[u8]) {
    let mut file = file.to_vec();
    let index_end = (160 + le32(&file, 20) as usize * 48).min(file.len());
    let (index, mut chunks) = file.split_at_mut(index_end);
    for entry in index.get_mut(160..).unwrap_or_default().chunks_exact_mut(48) {
        let (stored, rest) = chunks.split_at_mut((le32(entry, 12) as usize).min(chunks.len()));
        entry[16..].copy_from_slice(blake3::hash(stored).as_bytes());
        chunks = rest;
    }
    let checksum = crate::Checksum::sha256_of(index);
    let stream = Stream::start(Vec::new(), Box::new(Cursor::new(file)), None, Samples::default());
    stream.and_then(|stream| repacked::open(stream, None, &checksum)).and_then(check_tiling).ok();
}

/// Looks an image up in a sums file.
pub fn sums(file: &[u8]) {
    if let Ok(checksum) = crate::sums::find(file, "/amd64/os.img", true) {
        let narrow: Vec<_> = file.iter().copied().filter(|byte| *byte != 0).collect();
        assert!(String::from_utf8_lossy(&narrow).to_lowercase().contains(&checksum.hex()));
    }
}

/// Holes and pieces must cover all that follows the head exactly once, and pieces must agree with the head.
fn check_tiling(content: Content) -> Result<()> {
    let Content { head, size, holes: mut ranges, mut pieces, .. } = content;
    let pool = Pool::default();
    for _ in 0..MAX_PIECES {
        let (offset, data) = match pieces.next(&pool)? {
            Some(Piece::Clusters(clusters)) => clusters.decode(&pool)?,
            Some(Piece::Chunk(chunk)) => chunk.decode(&pool)?,
            Some(Piece::Plain { offset, data }) => (offset, data),
            Some(Piece::Zeros(range)) => {
                ranges.push(range);
                continue;
            }
            None => {
                ranges.retain(|range| range.end > head.len() as u64);
                ranges.sort_by_key(|range| range.start);
                assert!(ranges.first().is_none_or(|first| first.start <= head.len() as u64));
                assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].start));
                assert_eq!(Some(ranges.last().map_or(head.len() as u64, |last| last.end)), size);
                break;
            }
        };
        let in_head = head.get(offset as usize..).unwrap_or_default();
        let shared = in_head.len().min(data.len());
        assert!(in_head[..shared] == data[..shared]);
        ranges.push(offset..offset + data.len() as u64);
    }
    Ok(())
}

impl Source for Cursor<Vec<u8>> {
    fn length(&self) -> Option<u64> {
        Some(self.get_ref().len() as u64)
    }

    fn select(&mut self, position: u64, _: Option<u64>) {
        self.set_position(position);
    }

    fn read_range(&mut self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.set_position(offset);
        Read::read_exact(self, buffer).during("read the input")
    }
}
