//! A file to serve, pieced together from the base ISO and from memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use sha2::{Digest, Sha256};

use crate::BaseImage;
use crate::manifest::Extent;

pub(crate) enum Piece {
    Base(Extent),
    Bytes(Arc<[u8]>),
}

impl Piece {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Base(extent) => extent.size,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }
}

/// An ISO, a kernel or an initrd. Cloning is cheap.
#[derive(Clone)]
pub struct Medium {
    base: Arc<File>,
    pieces: Arc<[Piece]>,
    etag: Arc<str>,
}

impl Medium {
    pub(crate) fn new(base: &BaseImage, pieces: Vec<Piece>) -> Self {
        Self::within(Arc::clone(&base.iso), &base.manifest.iso_sha256, pieces)
    }

    /// All of a file that was built together with the ISO whose digest is `edition`.
    pub(crate) fn of_file(path: &Path, edition: &str) -> io::Result<Self> {
        let file = File::open(path)?;
        let whole = Extent { offset: 0, size: file.metadata()?.len() };
        Ok(Self::within(file.into(), edition, vec![Piece::Base(whole)]))
    }

    /// A text that is served among the files of `base`.
    pub(crate) fn of_text(base: &Self, text: &str) -> Self {
        Self::within(Arc::clone(&base.base), "", vec![Piece::Bytes(text.as_bytes().into())])
    }

    fn within(base: Arc<File>, edition: &str, pieces: Vec<Piece>) -> Self {
        let mut digest = Sha256::new_with_prefix(edition);
        for piece in &pieces {
            digest.update(piece.size().to_le_bytes());
            match piece {
                Piece::Base(extent) => digest.update(extent.offset.to_le_bytes()),
                Piece::Bytes(bytes) => digest.update(bytes),
            }
        }
        let etag = format!("\"{}\"", hex::encode(&digest.finalize()[..16]));
        Self { base, pieces: pieces.into(), etag: etag.into() }
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
    }

    /// A strong HTTP entity tag, with its double quotes. It changes whenever the content does.
    pub fn etag(&self) -> &str {
        &self.etag
    }

    /// Fills all of `buffer` from `offset`, blocking on the disk. A range that passes the end is an error.
    pub fn read_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        if offset.checked_add(buffer.len() as u64).is_none_or(|end| end > self.size()) {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the range passes the end of the medium",
            ));
        }
        for piece in self.pieces.iter() {
            if offset >= piece.size() {
                offset -= piece.size();
                continue;
            }
            let length = (piece.size() - offset).min(buffer.len() as u64) as usize;
            let (part, rest) = buffer.split_at_mut(length);
            match piece {
                Piece::Base(extent) => self.base.read_exact_at(part, extent.offset + offset)?,
                Piece::Bytes(bytes) => part.copy_from_slice(&bytes[offset as usize..][..length]),
            }
            (buffer, offset) = (rest, 0);
        }
        Ok(())
    }
}

/// Leaves the content out, as it holds a token.
impl fmt::Debug for Medium {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Medium").field("size", &self.size()).finish_non_exhaustive()
    }
}
