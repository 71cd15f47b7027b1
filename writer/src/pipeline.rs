//! Moves an opened image into a sink, with decoding and writing spread over the cores.
//!
//! One thread downloads and hashes, the caller's thread cuts the stream into pieces, and workers decode and write them.
//! One more zeroes the holes that are known in advance.

use std::ops::Range;
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, OnceLock};

use crate::buffer::{PIECE, Pool, is_zero, steps};
use crate::disk::MIB;
use crate::error::{Cause, Result};
use crate::format::{Content, Piece};
use crate::job::{Job, lock};

/// Each holds two buffers, so this bounds the memory.
const MAX_WORKERS: usize = 16;

/// Workers beyond one a core, to decode while others wait for the device.
const SPARE_WORKERS: usize = 2;

const QUEUED_PIECES: usize = 4;

/// Holes are zeroed in steps of this size, between which the job can be cancelled.
const HOLE_STEP: usize = 256 << 20;

/// Takes each byte beyond the head once, from many threads and in any order.
pub(crate) trait Sink: Sync {
    /// At most [`PIECE`] bytes.
    fn data(&self, offset: u64, data: &[u8]) -> Result<()>;

    fn zeros(&self, range: Range<u64>) -> Result<()>;
}

/// Returns the image's size, once all of it has matched its checksum.
pub(crate) fn run(content: Content, sink: &dyn Sink, job: &Job) -> Result<u64> {
    let Content { head, holes, mut pieces, .. } = content;
    let pool = Pool::default();
    let delivery = Delivery { sink, job, end: Mutex::new(head.len() as u64) };
    job.advance(head.len() as u64);

    let crew = Crew { job, failure: OnceLock::new() };
    std::thread::scope(|scope| {
        let holes = holes.into_iter().flat_map(|hole| steps(hole, HOLE_STEP));
        scope.spawn(|| {
            holes
                .take_while(|_| crew.is_working())
                .for_each(|hole| crew.attempt(|| delivery.zeros(hole)))
        });
        crew.share(std::iter::from_fn(|| pieces.next(&pool).transpose()), |piece| {
            delivery.piece(piece, &pool)
        });
    });
    crew.outcome().map(|()| *lock(&delivery.end))
}

/// Does `work` on every item, on all cores.
pub(crate) fn for_each<T: Send>(
    items: impl Iterator<Item = T>,
    job: &Job,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let crew = Crew { job, failure: OnceLock::new() };
    crew.share(items.map(Ok), work);
    crew.outcome()
}

/// Threads that stop together at the first failure.
struct Crew<'a> {
    job: &'a Job,
    failure: OnceLock<Cause>,
}

impl Crew<'_> {
    fn is_working(&self) -> bool {
        self.failure.get().is_none()
    }

    fn attempt(&self, step: impl FnOnce() -> Result<()>) {
        if self.is_working()
            && let Err(cause) = self.job.check().and_then(|()| step())
        {
            self.failure.get_or_init(|| cause);
        }
    }

    fn share<T: Send>(
        &self,
        items: impl Iterator<Item = Result<T>>,
        work: impl Fn(T) -> Result<()> + Sync,
    ) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (sender, receiver) = sync_channel(QUEUED_PIECES);
        // The workers own the receiver, so that sending cannot wait for ever should they all panic.
        let receiver = std::sync::Arc::new(Mutex::new(receiver));
        let work = &work;
        std::thread::scope(|scope| {
            for receiver in std::iter::repeat_n(receiver, MAX_WORKERS.min(cores + SPARE_WORKERS)) {
                let queue = std::iter::from_fn(move || lock(&receiver).recv().ok());
                scope.spawn(move || queue.for_each(|item| self.attempt(|| work(item))));
            }
            for item in items {
                self.attempt(|| sender.send(item?).map_err(|_| Cause::Cancelled));
                if !self.is_working() {
                    break;
                }
            }
            drop(sender);
        });
    }

    fn outcome(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }
}

struct Delivery<'a> {
    sink: &'a dyn Sink,
    job: &'a Job,
    end: Mutex<u64>,
}

impl Delivery<'_> {
    fn piece(&self, piece: Piece, pool: &Pool) -> Result<()> {
        let (offset, data) = match piece {
            Piece::Zeros(range) => return self.zeros(range),
            Piece::Plain { offset, data } => (offset, data),
            Piece::Clusters(clusters) => clusters.decode(pool)?,
            Piece::Chunk(chunk) => chunk.decode(pool)?,
        };
        steps(offset.max(MIB)..offset + data.len() as u64, PIECE).try_for_each(|range| {
            let part = &data[(range.start - offset) as usize..(range.end - offset) as usize];
            if is_zero(part) {
                return self.zeros(range);
            }
            self.sink.data(range.start, part).map(|()| self.count(range))
        })
    }

    fn zeros(&self, range: Range<u64>) -> Result<()> {
        let range = range.start.max(MIB)..range.end;
        if range.is_empty() {
            return Ok(());
        }
        self.sink.zeros(range.clone()).map(|()| self.count(range))
    }

    fn count(&self, range: Range<u64>) {
        self.job.advance(range.end - range.start);
        let mut end = lock(&self.end);
        *end = range.end.max(*end);
    }
}
