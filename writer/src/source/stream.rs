//! The one pass over a file that downloads and hashes it, on a thread of its own.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::{Source, fill};
use crate::Checksum;
use crate::buffer::{Buffer, Pool};
use crate::error::{Cause, During, Result};

pub(crate) const BLOCK: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 32;

/// Hashes of the blocks that were read out of order, by block number.
///
/// The checksum vouches only for the pass in order, so that pass must meet the same bytes.
#[derive(Default)]
pub(crate) struct Samples(BTreeMap<u64, blake3::Hash>);

/// Reads a source out of order, noting what it saw.
pub(crate) struct Sampler<'a> {
    source: &'a mut dyn Source,
    length: u64,
    samples: Samples,
    cached: Option<u64>,
    block: Vec<u8>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(source: &'a mut dyn Source) -> Result<Self> {
        let length = source
            .length()
            .ok_or(Cause::NeedsScratch("the server does not tell the qcow2 image's size"))?;
        Ok(Self { source, length, samples: Samples::default(), cached: None, block: Vec::new() })
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    /// The `length` bytes at `offset`, which hold `what`.
    pub(crate) fn read(&mut self, offset: u64, length: usize, what: &str) -> Result<Vec<u8>> {
        if offset.checked_add(length as u64).is_none_or(|end| end > self.length) {
            return Err(Cause::Corrupt(format!("{what} lies beyond its end")));
        }
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let position = offset + bytes.len() as u64;
            self.load(position / BLOCK as u64)?;
            let available = &self.block[(position % BLOCK as u64) as usize..];
            bytes.extend_from_slice(&available[..available.len().min(length - bytes.len())]);
        }
        Ok(bytes)
    }

    fn load(&mut self, number: u64) -> Result<()> {
        if self.cached == Some(number) {
            return Ok(());
        }
        let start = number * BLOCK as u64;
        self.block.resize((self.length - start).min(BLOCK as u64) as usize, 0);
        self.source.read_range(&mut self.block, start)?;
        self.cached = Some(number);
        let hash = blake3::hash(&self.block);
        if *self.samples.0.entry(number).or_insert(hash) == hash {
            Ok(())
        } else {
            Err(Cause::Changed)
        }
    }

    pub(crate) fn finish(self) -> Samples {
        self.source.rewind();
        self.samples
    }
}

/// A file's bytes in order. It reports its end only if the checksum matched.
pub(crate) struct Stream {
    blocks: Receiver<Result<Option<Buffer>>>,
    current: Option<Buffer>,
    consumed: usize,
    ended: bool,
    abandoned: Arc<AtomicBool>,
}

impl Stream {
    /// Yields `prefix`, which was read from `source` already, and then the rest.
    pub(crate) fn start(
        prefix: Vec<u8>,
        source: Box<dyn Source>,
        checksum: Option<Checksum>,
        samples: Samples,
    ) -> Result<Self> {
        let abandoned = source.abandon_flag();
        let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
        let work = move || {
            let outcome = pump(io::Cursor::new(prefix).chain(source), checksum, samples, &sender);
            // Nobody listens if the job has ended already.
            sender.send(outcome.map(|()| None)).ok();
        };
        std::thread::Builder::new().name("fetch".into()).spawn(work).during("start a thread")?;
        Ok(Self { blocks, current: None, consumed: 0, ended: false, abandoned })
    }

    /// Passes over `count` bytes, or all that are left.
    pub(crate) fn skip(&mut self, mut count: u64) -> Result<()> {
        while count > 0 {
            let step = count.min(self.fill_buf().map_err(Cause::from_stream)?.len() as u64);
            if step == 0 {
                break;
            }
            self.consume(step as usize);
            count -= step;
        }
        Ok(())
    }
}

fn pump(
    mut input: impl Read,
    checksum: Option<Checksum>,
    mut samples: Samples,
    sender: &SyncSender<Result<Option<Buffer>>>,
) -> Result<()> {
    let pool = Pool::default();
    let mut verifier = checksum.as_ref().map(Checksum::verifier);
    for number in 0.. {
        let mut block = pool.take(BLOCK);
        let count = fill(&mut input, &mut block)?;
        if count == 0 {
            break;
        }
        block.truncate(count);
        if samples.0.remove(&number).is_some_and(|seen| seen != blake3::hash(&block)) {
            return Err(Cause::Changed);
        }
        if let Some(verifier) = &mut verifier {
            verifier.update(&block);
        }
        sender.send(Ok(Some(block))).map_err(|_| Cause::Cancelled)?;
        if count < BLOCK {
            break;
        }
    }
    if !samples.0.is_empty() {
        return Err(Cause::Changed);
    }
    verifier.map_or(Ok(()), |verifier| verifier.finish())
}

impl BufRead for Stream {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if !self.ended && self.current.as_ref().is_none_or(|block| self.consumed == block.len()) {
            self.current =
                self.blocks.recv().map_err(io::Error::other).during("read the image")??;
            self.consumed = 0;
            self.ended = self.current.is_none();
        }
        Ok(self.current.as_ref().map_or(&[], |block| &block[self.consumed..]))
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }
}
