//! Putting an opened image on a confirmed disk, all but its first MiB.

use std::ops::Range;
use std::sync::Mutex;

use crate::buffer::{PIECE, Pool, is_zero, steps};
use crate::disk::{Disk, ReadDisk};
use crate::error::{Cause, During, Error, Result};
use crate::image::check_complete;
use crate::job::lock;
use crate::keep::Sparing;
use crate::pipeline::{self, Sink};
use crate::table::TableError;
use crate::unsealed::{blank_tables, give_up};
use crate::{ConfirmedDisk, Image, Job, Phase, Unsealed, table, wipe};

/// Whether what was written is read from the device again and compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadBack {
    /// All of it, except ranges that the device zeroed itself.
    #[default]
    Everything,
    /// Only the partition tables.
    TablesOnly,
}

impl Image {
    /// Erases `disk`, but for the partitions that it [keeps](ConfirmedDisk::keep), and writes the image to it. Blocks, so call it from a plain thread.
    ///
    /// On success the image has matched its checksum and the GPT fits the disk, but the disk does not boot until
    /// [`Unsealed::seal`].
    pub fn write(self, disk: ConfirmedDisk, read_back: ReadBack) -> Result<Unsealed, Error> {
        let old_signatures = self.survey(&disk)?;
        let (head, job) = (self.head().to_vec(), self.job.clone());
        let last_sector = match self.write_body(&disk, &old_signatures, read_back) {
            Ok(last_sector) => last_sector,
            Err(cause) => return Err(give_up(&disk, cause)),
        };
        let unsealed = Unsealed::new(disk, head, read_back, job);
        let tables = || {
            if let Some(sector) = last_sector {
                unsealed
                    .write_at(&sector, unsealed.size() - sector.len() as u64)
                    .during("write the last sector")?;
            }
            table::fit_to_disk(&unsealed).or_else(|error| match error {
                TableError::Io(error) => Err(error).during("move the backup GPT"),
                other => Err(other.into()),
            })
        };
        match tables() {
            Ok(()) => Ok(unsealed),
            Err(cause) => Err(unsealed.give_up(cause)),
        }
    }

    /// Refuses all that can be refused before the first write, and finds what is to be cleared on `disk`.
    pub(crate) fn survey(&self, disk: &ConfirmedDisk) -> Result<wipe::Plan, Error> {
        self.check_fits(disk)?;
        self.check_keeps(disk)?;
        if self.location.path().is_some_and(|path| disk.is_at(path)) {
            return Err(disk.refusal("it is the image itself".into()).into());
        }
        let old = wipe::Plan::survey(disk).during(format_args!("read {}", disk.name()))?;
        self.job.check()?;
        Ok(old)
    }

    /// Returns the image's bytes for the disk's last sector, if it has any.
    fn write_body(
        self,
        disk: &ConfirmedDisk,
        old: &wipe::Plan,
        read_back: ReadBack,
    ) -> Result<Option<Vec<u8>>> {
        let job = &self.job;
        job.begin(Phase::Clearing, None);
        blank_tables(disk)
            .and_then(|()| old.clear(&Sparing(disk)))
            .during(format_args!("clear {}", disk.name()))?;

        job.begin(Phase::Writing, Some(self.expected_size()));
        let sink =
            DiskSink { disk, read_back, written: Mutex::default(), last_sector: Mutex::default() };
        check_complete(&self.layout, pipeline::run(self.content, &sink, job)?)?;
        if read_back == ReadBack::Everything {
            disk.flush().during(format_args!("flush {}", disk.name()))?;
            compare(disk, std::mem::take(&mut lock(&sink.written)), job)?;
        }
        Ok(lock(&sink.last_sector).take())
    }
}

/// A range that was sent to the device.
struct Written {
    range: Range<u64>,
    /// `None` for zeros.
    hash: Option<blake3::Hash>,
}

struct DiskSink<'a> {
    disk: &'a ConfirmedDisk,
    read_back: ReadBack,
    written: Mutex<Vec<Written>>,
    /// Kept off the disk: in an image of just the disk's size it is the backup GPT, from which firmware would boot.
    last_sector: Mutex<Option<Vec<u8>>>,
}

impl DiskSink<'_> {
    fn check_fits(&self, end: u64) -> Result<()> {
        self.disk.keeping().map_or(Ok(()), |kept| kept.check_image_end(end))?;
        if end > self.disk.size() {
            Err(Cause::TooLarge { image: end, disk: self.disk.size() })
        } else {
            Ok(())
        }
    }

    fn note(&self, range: Range<u64>, hash: impl FnOnce() -> Option<blake3::Hash>) {
        if self.read_back == ReadBack::Everything && !range.is_empty() {
            let written = Written { range, hash: hash() };
            lock(&self.written).push(written);
        }
    }
}

impl Sink for DiskSink<'_> {
    fn data(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.check_fits(offset + data.len() as u64)?;
        let sector_size = self.disk.sector_size();
        let last_start = self.disk.size() - u64::from(sector_size);
        let (data, held) =
            data.split_at(last_start.saturating_sub(offset).min(data.len() as u64) as usize);
        if !held.is_empty() {
            let within = offset.saturating_sub(last_start) as usize;
            let mut sector = lock(&self.last_sector);
            sector.get_or_insert_with(|| vec![0; sector_size as usize])[within..][..held.len()]
                .copy_from_slice(held);
        }
        self.note(offset..offset + data.len() as u64, || Some(blake3::hash(data)));
        self.disk
            .write_at(data, offset)
            .during(format_args!("write to {} at offset {offset}", self.disk.name()))
    }

    fn zeros(&self, range: Range<u64>) -> Result<()> {
        self.check_fits(range.end)?;
        let start = range.start;
        let written = self
            .disk
            .zero_reporting(range)
            .during(format_args!("zero {} at offset {start}", self.disk.name()))?;
        written.into_iter().for_each(|part| self.note(part, || None));
        Ok(())
    }
}

fn compare(disk: &ConfirmedDisk, mut written: Vec<Written>, job: &Job) -> Result<()> {
    written.sort_unstable_by_key(|written| written.range.start);
    job.begin(
        Phase::ReadingBack,
        Some(written.iter().map(|written| written.range.end - written.range.start).sum()),
    );
    let pool = Pool::default();
    // Only runs of zeros are longer than one piece.
    let parts = written
        .into_iter()
        .flat_map(|Written { range, hash }| steps(range, PIECE).map(move |part| (part, hash)));
    pipeline::for_each(parts, job, |(range, hash)| {
        let (offset, length) = (range.start, range.end - range.start);
        let mut found = pool.take(length as usize);
        disk.read_at(&mut found, offset)
            .during(format_args!("read {} back at offset {offset}", disk.name()))?;
        job.advance(length);
        let same = hash.map_or_else(|| is_zero(&found), |hash| hash == blake3::hash(&found));
        if same { Ok(()) } else { Err(Cause::ReadBack { offset, length }) }
    })
}
