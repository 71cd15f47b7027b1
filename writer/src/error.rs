//! Why a job failed, whether to try again, and what became of the disk.

use std::io;

use crate::Checksum;
use crate::table::TableError;

pub(crate) type Result<T, E = Cause> = std::result::Result<T, E>;

/// A failed job. Its text is complete and holds no credentials.
#[derive(Debug, thiserror::Error)]
#[error("{cause}{}", self.disk.remark())]
pub struct Error {
    cause: Cause,
    disk: DiskState,
}

impl Error {
    pub(crate) fn leaving(disk: DiskState, cause: Cause) -> Self {
        Self { cause, disk }
    }

    pub(crate) fn into_cause(self) -> Cause {
        self.cause
    }

    /// What went wrong.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// What became of the disk.
    pub fn disk_state(&self) -> DiskState {
        self.disk
    }

    /// Whether the same request may succeed later with nothing put right by a person.
    pub fn is_retryable(&self) -> bool {
        matches!(self.cause, Cause::Unreachable { .. } | Cause::Changed | Cause::DiskInUse { .. })
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self::leaving(DiskState::Untouched, cause)
    }
}

/// What a failed job left on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskState {
    /// Nothing was written.
    Untouched,
    /// It was written to, and does not boot.
    Unbootable,
    /// It was written to, and then refused to have its first MiB blanked.
    Unknown,
}

impl DiskState {
    fn remark(self) -> &'static str {
        match self {
            Self::Untouched => "",
            Self::Unbootable => ". The disk is partly written and does not boot",
            Self::Unknown => {
                ". The disk may be partly written, and its partition table could not be cleared"
            }
        }
    }
}

/// What went wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what it and its fields mean")]
pub enum Cause {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("cannot fetch {location}: {reason}; gave up after retrying")]
    Unreachable { location: String, reason: String },
    #[error("cannot fetch {location}: {reason}")]
    Unavailable { location: String, reason: String },
    #[error(
        "the image changed while it was being read; try again, with a URL that names a fixed version"
    )]
    Changed,
    #[error("cannot take a checksum from {location}: {reason}")]
    Sums { location: String, reason: String },
    #[error(
        "the image's checksum is {actual}, not {expected}; give the checksum of the file as it is published, before any decompression"
    )]
    ChecksumMismatch { expected: Checksum, actual: Checksum },
    #[error("the image is damaged: {0}; fetch or build it again")]
    Corrupt(String),
    #[error("the image cannot be used: {0}")]
    Unsupported(String),
    #[error(
        "{0}, so it cannot be read in place; give a scratch folder with room for it (--scratch DIR)"
    )]
    NeedsScratch(&'static str),
    #[error(
        "storing the image takes more than the {0} bytes allowed; raise that limit or use a smaller image"
    )]
    SpaceLimit(u64),
    #[error("{0}")]
    Table(TableError),
    #[error("the image needs at least {image} bytes and the disk has {disk}; choose a larger disk")]
    TooLarge { image: u64, disk: u64 },
    #[error("cannot keep partition {number}: {reason}")]
    CannotKeep { number: u32, reason: String },
    #[error("{disk} is in use: {reason}")]
    DiskInUse { disk: String, reason: String },
    #[error("cannot write to {disk}: {reason}")]
    DiskRefused { disk: String, reason: String },
    #[error("cannot {action}: {error}")]
    Io { action: String, error: io::Error },
    #[error(
        "the {length} bytes at offset {offset} read back differently from what was written; check the disk, its cable and its controller"
    )]
    ReadBack { offset: u64, length: u64 },
    #[error("cancelled")]
    Cancelled,
}

impl Cause {
    /// Recovers a cause that travelled through a [`io::Read`]. Any other error is a decoder's.
    pub(crate) fn from_stream(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Corrupt(error.to_string()))
    }
}

impl From<TableError> for Cause {
    fn from(error: TableError) -> Self {
        Self::Table(error)
    }
}

impl From<Cause> for io::Error {
    fn from(cause: Cause) -> Self {
        Self::other(cause)
    }
}

/// Names the action that an I/O error interrupted.
pub(crate) trait During<T> {
    fn during(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            error.downcast().unwrap_or_else(|error| Cause::Io { action: action.to_string(), error })
        })
    }
}
