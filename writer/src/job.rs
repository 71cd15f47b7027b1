//! Watching and cancelling work from another thread.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::{Cause, Result};

/// A handle on one write or repack. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Job {
    cancelled: Arc<AtomicBool>,
    progress: Arc<Mutex<Progress>>,
}

/// How far a job has come within its current phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub phase: Phase,
    /// Bytes done in this phase; never more than `total`.
    pub done: u64,
    /// Bytes to do in this phase, where known.
    pub total: Option<u64>,
}

/// The phases of a job, in order. A job skips those that it does not need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Phase {
    /// Reading the image's headers.
    #[default]
    Opening,
    /// Checking a local file against its checksum.
    Checking,
    /// Downloading to the scratch folder.
    Spooling,
    /// Blanking the disk's partition table and old signatures.
    Clearing,
    /// Writing to the disk or the repacked file. Counts decoded bytes, zeros included.
    Writing,
    /// Comparing the disk with what was written.
    ReadingBack,
    /// Writing the first MiB, or the repacked file's index.
    Sealing,
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Opening => "opening",
            Self::Checking => "checking",
            Self::Spooling => "spooling",
            Self::Clearing => "clearing",
            Self::Writing => "writing",
            Self::ReadingBack => "reading back",
            Self::Sealing => "sealing",
        })
    }
}

impl Job {
    /// A job that has not started.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the job fail soon with [`Cause::Cancelled`].
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Where the job stands now.
    pub fn progress(&self) -> Progress {
        *lock(&self.progress)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Cause::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn begin(&self, phase: Phase, total: Option<u64>) {
        tracing::debug!(%phase, total);
        *lock(&self.progress) = Progress { phase, done: 0, total };
    }

    pub(crate) fn advance(&self, bytes: u64) {
        let mut progress = lock(&self.progress);
        progress.done = progress.done.saturating_add(bytes).min(progress.total.unwrap_or(u64::MAX));
    }
}

/// Ignores poisoning: a worker's panic already ends its whole job.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
