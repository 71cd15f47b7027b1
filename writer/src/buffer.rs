//! Reusable memory that is aligned for direct I/O.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use crate::job::lock;

pub(crate) const ALIGNMENT: usize = 4096;

/// The unit in which images move through the pipeline.
pub(crate) const PIECE: usize = crate::disk::MIB as usize;

/// Hands out buffers and takes them back when they are dropped, which saves faulting in fresh pages.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<Vec<Vec<u8>>>>);

impl Pool {
    /// A buffer of `length` bytes with arbitrary content.
    pub(crate) fn take(&self, length: usize) -> Buffer {
        let spare = lock(&self.0).pop().filter(|memory| memory.len() >= length + ALIGNMENT);
        let memory = spare.unwrap_or_else(|| vec![0; length.max(PIECE) + ALIGNMENT]);
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Buffer { memory, start, length, pool: self.clone() }
    }
}

pub(crate) struct Buffer {
    memory: Vec<u8>,
    start: usize,
    length: usize,
    pool: Pool,
}

impl Buffer {
    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..self.start + self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.start + self.length]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        lock(&self.pool.0).push(std::mem::take(&mut self.memory));
    }
}

pub(crate) fn is_zero(data: &[u8]) -> bool {
    // Comparing slices is a memcmp, which is fast in unoptimised builds too.
    static ZEROS: [u8; 4096] = [0; 4096];
    data.chunks(ZEROS.len()).all(|block| block == &ZEROS[..block.len()])
}

/// Cuts `range` into consecutive parts of at most `step` bytes.
pub(crate) fn steps(
    range: std::ops::Range<u64>,
    step: usize,
) -> impl Iterator<Item = std::ops::Range<u64>> + Send {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start.saturating_add(step as u64)))
}
