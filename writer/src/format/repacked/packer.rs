//! The sink that makes a repacked file.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::index::{Entry, Index, MAX_CHUNKS, MAX_STORED};
use crate::Checksum;
use crate::error::{Cause, During, Result};
use crate::job::{Job, Phase, lock};
use crate::pipeline::Sink;

const LEVEL: i32 = 3;

/// Collects chunks in the order in which threads finish them, and sorts them at the end, so that the file's bytes
/// depend on the image alone.
pub(crate) struct Packer {
    heap: File,
    heap_size: AtomicU64,
    space_limit: u64,
    /// Each with its offset in `heap`.
    entries: Mutex<Vec<(Entry, u64)>>,
    compressors: Mutex<Vec<zstd::bulk::Compressor<'static>>>,
}

impl Packer {
    /// `heap` is an empty temporary file.
    pub(crate) fn new(heap: File, space_limit: u64) -> Self {
        Self {
            heap,
            heap_size: AtomicU64::new(0),
            space_limit,
            entries: Mutex::default(),
            compressors: Mutex::default(),
        }
    }

    pub(crate) fn finish(
        self,
        size: u64,
        image_checksum: Checksum,
        output: &mut File,
        job: &Job,
    ) -> Result<()> {
        job.begin(Phase::Sealing, Some(self.heap_size.into_inner()));
        let mut chunks = lock(&self.entries);
        chunks.sort_unstable_by_key(|(entry, _)| entry.offset);
        let index = Index {
            size,
            image_checksum,
            entries: chunks.iter().map(|(entry, _)| *entry).collect(),
        };
        output.write_all(&index.to_bytes()).during("write the repacked image")?;
        let mut buffer = vec![0; MAX_STORED];
        for (entry, in_heap) in chunks.iter() {
            job.check()?;
            let stored = &mut buffer[..entry.stored as usize];
            self.heap.read_exact_at(stored, *in_heap).during("read a temporary file")?;
            output.write_all(stored).during("write the repacked image")?;
            job.advance(entry.stored.into());
        }
        output.sync_all().during("write the repacked image")
    }
}

impl Sink for Packer {
    fn data(&self, offset: u64, data: &[u8]) -> Result<()> {
        let spare = lock(&self.compressors).pop();
        let mut compressor =
            spare.map_or_else(|| zstd::bulk::Compressor::new(LEVEL), Ok).during("start zstd")?;
        let stored = compressor.compress(data).during("compress a chunk")?;
        lock(&self.compressors).push(compressor);

        let in_heap = self.heap_size.fetch_add(stored.len() as u64, Ordering::Relaxed);
        if in_heap + stored.len() as u64 > self.space_limit {
            return Err(Cause::SpaceLimit(self.space_limit));
        }
        self.heap.write_all_at(&stored, in_heap).during("write the repacked image")?;
        let entry = Entry {
            offset,
            length: data.len() as u32,
            stored: stored.len() as u32,
            hash: blake3::hash(&stored),
        };
        let mut entries = lock(&self.entries);
        if entries.len() == MAX_CHUNKS {
            return Err(Cause::Unsupported(format!(
                "its data takes more than {MAX_CHUNKS} chunks of up to 1 MiB"
            )));
        }
        entries.push((entry, in_heap));
        Ok(())
    }

    fn zeros(&self, _: Range<u64>) -> Result<()> {
        Ok(())
    }
}
