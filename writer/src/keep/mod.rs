//! Partitions that stay on a disk while an image is written around them.
//!
//! The disk refuses every write to their bytes. Until it is sealed it has a table that lists them alone.

mod interim;

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use crate::disk::{Disk, MIB, ReadDisk, read_head, read_span};
use crate::error::{Cause, During, Error, Result};
use crate::table::Partition;
use crate::table::gpt::{Gpt, USUAL_SLOTS};
use crate::table::mbr::Mbr;
use crate::{ConfirmedDisk, Image};

/// The partitions of one disk that are kept.
pub(crate) struct Kept {
    /// In the order in which they lie on the disk. There is at least one.
    partitions: Vec<Partition>,
    /// The table that lists only them, under their old numbers.
    table: Gpt,
}

fn refusal(partition: &Partition, reason: impl Into<String>) -> Cause {
    Cause::CannotKeep { number: partition.number, reason: reason.into() }
}

impl Kept {
    /// `None` if there are no `numbers`.
    pub(crate) fn read(disk: &ConfirmedDisk, numbers: &[u32]) -> Result<Option<Self>> {
        let Some(&number) = numbers.first() else { return Ok(None) };
        let old = old_table(disk).during(format_args!("read {}", disk.name()))?;
        let old = old.ok_or_else(|| Cause::CannotKeep {
            number,
            reason: format!(
                "the disk has no GPT for its {}-byte sectors; convert an MBR with `sgdisk --mbrtogpt`",
                disk.sector_size()
            ),
        })?;
        let mut partitions = old.partitions();
        partitions.retain(|partition| numbers.contains(&partition.number));
        partitions.sort_by_key(|partition| partition.start_bytes);
        if let Some(&number) =
            numbers.iter().find(|number| partitions.iter().all(|it| it.number != **number))
        {
            return Err(Cause::CannotKeep { number, reason: "the disk has none such".into() });
        }
        let mut table = Gpt::empty(old.disk_guid(), disk.size(), disk.sector_size());
        for partition in &partitions {
            if partition.number > USUAL_SLOTS {
                let reason = format!("its number is above {USUAL_SLOTS}; give it a lower one");
                return Err(refusal(partition, reason));
            }
            if partition.size_bytes == 0 || partition.start_bytes < MIB {
                let reason = "it is empty, or starts in the first MiB, which every image takes";
                return Err(refusal(partition, reason));
            }
            table.copy_entry(partition.number, &old, partition.number);
        }
        let kept = Self { partitions, table };
        kept.check_tail(disk.size(), kept.table.backup_bytes())?;
        Ok(Some(kept))
    }

    pub(crate) fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        self.partitions.iter().map(|partition| partition.start_bytes..partition.end_bytes())
    }

    /// The last defence, below all that decides where to write.
    pub(crate) fn guard(&self, range: Range<u64>) -> io::Result<()> {
        let is_hit = |it: &&Partition| range.start < it.end_bytes() && it.start_bytes < range.end;
        self.partitions.iter().find(is_hit).map_or(Ok(()), |partition| {
            let reason = format!("a write at offset {} would reach it", range.start);
            Err(refusal(partition, reason).into())
        })
    }

    /// Refuses an image that reaches `end`, if a kept partition starts before that.
    pub(crate) fn check_image_end(&self, end: u64) -> Result<()> {
        let overlapped = self.partitions.iter().find(|partition| partition.start_bytes < end);
        overlapped.map_or(Ok(()), |partition| {
            let start = partition.start_bytes;
            let reason = format!(
                "it starts at byte {start}, and the image would overlap it, as that takes at least {end} bytes; \
                 move the partition, or use a smaller image or another disk"
            );
            Err(refusal(partition, reason))
        })
    }

    fn check_tail(&self, disk_size: u64, backup_bytes: u64) -> Result<()> {
        let limit = disk_size.saturating_sub(backup_bytes);
        self.partitions.iter().find(|it| it.end_bytes() > limit).map_or(Ok(()), |partition| {
            let reason = format!(
                "it reaches into the disk's last {backup_bytes} bytes, which the backup GPT needs; shrink it"
            );
            Err(refusal(partition, reason))
        })
    }

    /// How much of the disk's end the backup GPT takes, before or after the image with this `head` is sealed.
    pub(crate) fn tail_bytes(&self, head: &[u8]) -> u64 {
        Gpt::parse(head).map_or(0, |image| image.backup_bytes()).max(self.table.backup_bytes())
    }

    /// Adds the kept entries to `table`. Each retains its number if that is free, and else takes the next one after
    /// the image's.
    pub(crate) fn merge_into(&self, table: &mut Gpt) -> Result<()> {
        let used = table.partitions();
        let mut taken: Vec<u32> = used.iter().map(|partition| partition.number).collect();
        let images = used.iter().filter(|partition| !partition.is_install_mark());
        let (highest, slots) = (images.map(|it| it.number).max().unwrap_or(0), table.slots());
        let (staying, moving): (Vec<_>, Vec<_>) = self
            .partitions
            .iter()
            .partition(|it| it.number <= slots && !taken.contains(&it.number));
        for partition in staying.into_iter().chain(moving) {
            let number = std::iter::once(partition.number)
                .chain(highest + 1..=slots)
                .chain(1..highest)
                .find(|number| *number <= slots && !taken.contains(number))
                .ok_or_else(|| refusal(partition, NO_SLOT))?;
            table.copy_entry(number, &self.table, partition.number);
            taken.push(number);
        }
        Ok(())
    }
}

const NO_SLOT: &str = "the image's partition table has no entry left for it; keep fewer partitions";

/// The table that [`probe`](crate::contents::probe) reports, if it is a GPT in the disk's own sectors.
fn old_table(disk: &dyn ReadDisk) -> io::Result<Option<Gpt>> {
    if !Mbr::parse(&read_span(disk, 0, 512)?).is_some_and(|mbr| mbr.is_protective()) {
        return Ok(None);
    }
    Gpt::read_either(disk, disk.sector_size())
}

/// Adds the kept entries to the image's table on an unsealed `disk`.
pub(crate) fn merge(kept: &Kept, disk: &dyn Disk) -> Result<()> {
    const ACTION: &str = "add the kept partitions to the table";
    let mut table = Gpt::parse(&read_head(disk).during(ACTION)?)?;
    kept.merge_into(&mut table)?;
    table.write(disk).during(ACTION)
}

impl Image {
    /// Refuses a disk whose [kept](ConfirmedDisk::keep) partitions cannot stay beside this image. [`Image::write`]
    /// checks this too.
    pub fn check_keeps(&self, disk: &ConfirmedDisk) -> Result<(), Error> {
        let Some(kept) = disk.keeping() else { return Ok(()) };
        let Some(first) = kept.partitions.first() else { return Ok(()) };
        if self.layout.scheme != crate::table::Scheme::Gpt {
            let reason =
                "the image has an MBR, and only a GPT can list it; use an image with a GPT";
            return Err(refusal(first, reason).into());
        }
        self.check_fits(disk)?;
        kept.check_image_end(self.expected_size().max(self.layout.required_bytes))?;
        kept.check_tail(disk.size(), kept.tail_bytes(self.head()))?;
        let images = || self.layout.partitions.iter().filter(|it| !it.is_install_mark());
        if let Some(twin) =
            kept.partitions.iter().find(|it| images().any(|new| new.guid == it.guid))
        {
            let reason = "a partition of the image has the same GUID; change it with `sgdisk --partition-guid`";
            return Err(refusal(twin, reason).into());
        }
        // One entry is left for the install mark.
        if images().count() + kept.partitions.len() >= self.layout.slots as usize {
            return Err(refusal(first, NO_SLOT).into());
        }
        Ok(())
    }
}

/// A disk on which zeroing passes over the kept partitions and the table that lists them.
pub(crate) struct Sparing<'a>(pub(crate) &'a ConfirmedDisk);

impl ReadDisk for Sparing<'_> {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn sector_size(&self) -> u32 {
        self.0.sector_size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_at(buffer, offset)
    }
}

impl Disk for Sparing<'_> {
    fn write_at(&self, data: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_at(data, offset)
    }

    fn zero(&self, range: Range<u64>) -> io::Result<()> {
        let Some(kept) = self.0.keeping() else { return self.0.zero(range) };
        let backup = self.size() - kept.table.backup_bytes()..self.size();
        let mut next = range.start.max(MIB);
        for spared in kept.extents().chain(std::iter::once(backup)) {
            let gap = next..spared.start.min(range.end);
            if !gap.is_empty() {
                self.0.zero(gap)?;
            }
            next = next.max(spared.end);
        }
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        self.0.flush()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
