//! One image on two disks, as a RAID 1 array of Linux's.
//!
//! The array is the whole disks, with its superblock at their ends (mdadm's metadata 1.0), so firmware and boot
//! loaders see two ordinary disks.

use std::ops::Range;
use std::time::SystemTime;

use uuid::Uuid;

use crate::buffer::{PIECE, Pool, is_zero, steps};
use crate::disk::{Disk, MIB, ReadDisk};
use crate::error::{DiskState, During, Error, Result};
use crate::fields::put;
use crate::first_boot::Plan;
use crate::unsealed::{blank_tables, give_up};
use crate::{ConfirmedDisk, Image, Job, Phase, ReadBack, Unsealed};

/// md counts in these, whatever the disk's own.
const SECTOR: u64 = 512;

/// mdadm takes an array of the host `any` for every machine's own.
const NAME: &[u8] = b"any:muster";

/// Two disks that are to hold the same.
pub struct Mirror {
    /// Each ends where the array does.
    disks: [ConfirmedDisk; 2],
    capacities: [u64; 2],
}

impl Mirror {
    /// The array is a little smaller than the smaller disk.
    pub fn new(mut disks: [ConfirmedDisk; 2]) -> Result<Self, Error> {
        let [first, second] = &disks;
        if first.sector_size() != second.sector_size() {
            return Err(second
                .refusal(format!("its sectors are not the size of those of {}", first.name()))
                .into());
        }
        if let Some(disk) = disks.iter().find(|disk| disk.keeping().is_some()) {
            return Err(disk.refusal("a mirror can keep no partition".into()).into());
        }
        let capacities = [first.size(), second.size()];
        let size = (first.size().min(second.size()) / MIB).saturating_sub(1) * MIB;
        disks.iter_mut().for_each(|disk| disk.resize(size));
        Ok(Self { disks, capacities })
    }

    /// The array as a disk, to check an image against and to plan a first boot for.
    pub fn as_disk(&self) -> &ConfirmedDisk {
        &self.disks[0]
    }

    /// Erases both disks, and writes and verifies the image on the first, as [`Image::write`] does.
    pub fn write(mut self, image: Image) -> Result<UnsealedMirror, Error> {
        image.check_fits(self.as_disk())?;
        let (size, job) = (self.as_disk().size(), image.job.clone());
        self.disks.iter_mut().zip(self.capacities).for_each(|(disk, all)| disk.resize(all));
        let old = [image.survey(&self.disks[0])?, image.survey(&self.disks[1])?];
        for (disk, old) in self.disks.iter_mut().zip(old) {
            blank_tables(disk)
                .and_then(|()| old.clear(disk))
                .and_then(|()| disk.flush())
                .during(format_args!("clear {}", disk.name()))
                .map_err(|cause| give_up(disk, cause))?;
            disk.resize(size);
        }
        let [first, second] = self.disks;
        let first =
            image.write(first, ReadBack::Everything).map_err(|error| match error.disk_state() {
                // Both disks have been cleared by now.
                DiskState::Untouched => Error::leaving(DiskState::Unbootable, error.into_cause()),
                _ => error,
            })?;
        let second = Unsealed::new(second, Vec::new(), ReadBack::Everything, job.clone());
        Ok(UnsealedMirror { members: [first, second], capacities: self.capacities, job })
    }
}

/// Two disks of which neither boots yet. Dropping it leaves them so.
pub struct UnsealedMirror {
    members: [Unsealed; 2],
    capacities: [u64; 2],
    job: Job,
}

impl UnsealedMirror {
    /// The disk that holds the image, on which the first boot is to be placed.
    pub fn first(&self) -> &Unsealed {
        &self.members[0]
    }

    /// Once `plan` is placed, copies the first disk to the second and makes an array of them, whose UUID is the
    /// install's id. Where Ignition is to build the mirror, the second disk gets only the install's mark.
    ///
    /// The copy is read back. A second install of the image would differ wherever a filesystem was mounted.
    pub fn complete(&mut self, plan: &Plan) -> Result<(), Error> {
        let (size, [image, mark]) = (self.first().size(), plan.extents());
        let outcome = match plan.ignition_config() {
            Some(_) => self.copy(&[mark]),
            None => self.copy(&[image, mark, size - MIB..size]).and_then(|()| {
                self.members.iter_mut().zip(self.capacities).zip(0..).try_for_each(
                    |((member, capacity), role)| {
                        let offset = (capacity - 16 * SECTOR) / 4096 * 4096;
                        member.write_beyond(
                            &superblock(plan.install_id(), role, size, offset),
                            offset,
                            capacity,
                        )
                    },
                )
            }),
        };
        outcome.map_err(|cause| self.members[1].give_up(cause))
    }

    fn copy(&self, ranges: &[Range<u64>]) -> Result<()> {
        let ([first, second], pool) = (&self.members, Pool::default());
        self.job.begin(Phase::ReadingBack, Some(ranges.iter().map(|it| it.end - it.start).sum()));
        for range in ranges.iter().flat_map(|range| steps(range.clone(), PIECE)) {
            self.job.check()?;
            let mut bytes = pool.take((range.end - range.start) as usize);
            first.read_at(&mut bytes, range.start).during("read the first disk of the mirror")?;
            let written = if is_zero(&bytes) {
                second.zero(range.clone())
            } else {
                second.write_at(&bytes, range.start)
            };
            written.during("write the second disk of the mirror")?;
            self.job.advance(bytes.len() as u64);
        }
        second.flush().during("flush the second disk of the mirror")
    }

    /// Makes both disks bootable, and releases them. After a failure neither boots.
    pub fn seal(self) -> Result<(), Error> {
        Unsealed::seal_all(&self.members)
    }
}

/// `struct mdp_superblock_1` of <linux/raid/md_p.h>, for an array of `size` bytes.
///
/// It leaves the array to be synchronised, as `mdadm --create` does, since free space differs. Until then Linux reads
/// the first disk, which is also the first to be sealed.
fn superblock(id: Uuid, role: u32, size: u64, offset: u64) -> Vec<u8> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut block = vec![0; 4096];
    let (magic, major, level, disks, number, slots) =
        ((0, 0xa92b_4efc), (4, 1), (72, 1), (92, 2), (160, role), (220, 2));
    for (at, value) in [magic, major, level, disks, number, slots] {
        put(&mut block, at, &u32::to_le_bytes(value));
    }
    let (created, used, usable, own, updated) =
        ((64, now), (80, size / SECTOR), (136, size / SECTOR), (144, offset / SECTOR), (192, now));
    for (at, value) in [created, used, usable, own, updated] {
        put(&mut block, at, &value.to_le_bytes());
    }
    put(&mut block, 16, id.as_bytes());
    put(&mut block, 32, NAME);
    put(&mut block, 168, Uuid::new_v4().as_bytes());
    // The role of each device's number.
    put(&mut block, 256, &[0, 0, 1, 0]);
    let sum: u64 =
        block.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word))).sum();
    put(&mut block, 216, &(sum as u32).wrapping_add((sum >> 32) as u32).to_le_bytes());
    block
}
