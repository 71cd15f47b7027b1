//! The front of a repacked file, which vouches for all the rest. docs/writer.md gives the layout.

use std::io::Read;
use std::ops::Range;

use super::MAGIC;
use crate::Checksum;
use crate::buffer::PIECE;
use crate::disk::MIB;
use crate::error::{Cause, Result};
use crate::fields::{array, le32, le64};
use crate::format::check_size;
use crate::source::fill_exactly;

const VERSION: u32 = 1;
pub(super) const HEADER_BYTES: usize = 160;
const ENTRY_BYTES: usize = 48;

/// 24 MiB of index, for up to 512 GiB of data that is not zeros.
pub(super) const MAX_CHUNKS: usize = 1 << 19;

/// zstd's bound for a chunk that does not compress.
pub(super) const MAX_STORED: usize = PIECE + PIECE / 256;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) offset: u64,
    pub(super) length: u32,
    pub(super) stored: u32,
    /// Of the stored bytes, so that nothing unverified reaches the decoder.
    pub(super) hash: blake3::Hash,
}

impl Entry {
    pub(super) fn on_disk(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.length.into())
    }
}

pub(crate) struct Index {
    pub(crate) size: u64,
    /// That of the image which was repacked.
    pub(crate) image_checksum: Checksum,
    /// In the order of both disk and file. The first is the head.
    pub(super) entries: Vec<Entry>,
}

impl Index {
    /// The index and its checksum, which must be `expected` if that is given.
    pub(crate) fn read(
        input: &mut impl Read,
        expected: Option<&Checksum>,
    ) -> Result<(Self, Checksum)> {
        let mut bytes = vec![0; HEADER_BYTES];
        fill_exactly(input, &mut bytes, "its header")?;
        if !bytes.starts_with(MAGIC) {
            return Err(Cause::Corrupt("it is not a repacked image".into()));
        }
        let version = le32(&bytes, 16);
        if version != VERSION {
            let advice =
                "use a newer Muster, or a discovery image made by the service that repacked it";
            return Err(Cause::Unsupported(format!(
                "it is repacked in format {version}, not {VERSION}; {advice}"
            )));
        }
        let count = le32(&bytes, 20) as usize;
        if count > MAX_CHUNKS {
            return Err(Cause::Corrupt(format!("it claims {count} chunks")));
        }
        bytes.resize(HEADER_BYTES + count * ENTRY_BYTES, 0);
        fill_exactly(input, &mut bytes[HEADER_BYTES..], "its index")?;
        if let Some(expected) = expected {
            let mut verifier = expected.verifier();
            verifier.update(&bytes);
            verifier.finish()?;
        }
        Ok((Self::parse(&bytes)?, Checksum::sha256_of(&bytes)))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        let (header, entries) = bytes.split_at(HEADER_BYTES);
        let size = check_size(le64(header, 24))?;
        let digits = str::from_utf8(&header[32..]).unwrap_or_default().trim_end_matches('\0');
        let image_checksum = Checksum::from_hex(digits)
            .ok_or_else(|| Cause::Corrupt("it names no source".into()))?;
        let entries = entries.chunks_exact(ENTRY_BYTES).map(|entry| Entry {
            offset: le64(entry, 0),
            length: le32(entry, 8),
            stored: le32(entry, 12),
            hash: blake3::Hash::from_bytes(array(entry, 16)),
        });
        let entries: Vec<_> = entries.collect();

        let is_sound = |entry: &Entry| {
            (1..=PIECE).contains(&(entry.length as usize))
                && entry.stored as usize <= MAX_STORED
                && entry.on_disk().end <= size
        };
        if entries.first().is_none_or(|head| head.on_disk() != (0..size.min(MIB)))
            || !entries.iter().all(is_sound)
            || entries.windows(2).any(|pair| pair[0].on_disk().end > pair[1].offset)
        {
            return Err(Cause::Corrupt(
                "its index has chunks that overlap or are out of bounds".into(),
            ));
        }
        Ok(Self { size, image_checksum, entries })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend((self.entries.len() as u32).to_le_bytes());
        bytes.extend(self.size.to_le_bytes());
        bytes.extend(self.image_checksum.hex().bytes());
        bytes.resize(HEADER_BYTES, 0);
        for entry in &self.entries {
            bytes.extend(entry.offset.to_le_bytes());
            bytes.extend(entry.length.to_le_bytes());
            bytes.extend(entry.stored.to_le_bytes());
            bytes.extend(entry.hash.as_bytes());
        }
        bytes
    }

    /// The size of the index that begins with `header`.
    pub(super) fn length(header: &[u8; HEADER_BYTES]) -> u64 {
        HEADER_BYTES as u64 + u64::from(le32(header, 20)) * ENTRY_BYTES as u64
    }

    /// Where each chunk lies in the file, and then the file's end.
    pub(super) fn positions(&self) -> Vec<u64> {
        let mut positions = vec![(HEADER_BYTES + self.entries.len() * ENTRY_BYTES) as u64];
        for entry in &self.entries {
            positions.push(positions[positions.len() - 1] + u64::from(entry.stored));
        }
        positions
    }

    /// The size of the whole file.
    pub(crate) fn file_size(&self) -> u64 {
        self.positions()[self.entries.len()]
    }
}
