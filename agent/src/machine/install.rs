//! Writing one install to the disk. All of this blocks.

use std::time::Duration;

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::InstallOrder;
use muster_writer::contents::{self, Contents, DiskReader};
use muster_writer::disk::ReadDisk;
use muster_writer::first_boot::{FirstBoot, Plan};
use muster_writer::{
    ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, ReadBack, boot_entry,
};
use tokio::runtime::Handle;
use uuid::Uuid;

use super::confirm;
use crate::live::Live;
use crate::service::Fault;
use crate::session::{Attempt, Reporter};

/// How long a download waits for a service that has gone, before the install starts over.
const PATIENCE: Duration = Duration::from_secs(600);

pub(super) struct Task {
    pub(super) order: InstallOrder,
    pub(super) first_boot: FirstBoot,
    pub(super) image_checksum: String,
    pub(super) disks: Vec<Disk>,
    pub(super) live: Option<Live>,
    pub(super) reporter: Reporter,
    pub(super) runtime: Handle,
    pub(super) job: Job,
}

fn failed(error: impl ToString) -> Fault {
    Fault::Final(error.to_string())
}

fn judged(error: muster_writer::Error) -> Fault {
    if error.is_retryable() { Fault::Passing(error.to_string()) } else { failed(error) }
}

impl Task {
    /// Gives what the operator should know about the next boot.
    pub(super) fn run(self) -> Attempt<String> {
        let id = &self.order.install_id;
        let (disk, held) = confirm::open(&self.order.warrant, Some(id), &self.disks)?;
        let chosen = self
            .order
            .warrant
            .disk
            .identity
            .find(&self.disks)
            .ok_or_else(|| failed("the disk is gone"))?;
        // The power may have gone between the write and its report, and the system may have run since.
        if held.install_id.as_ref() == Some(id) {
            drop(disk);
        } else {
            tracing::info!("installing to {} ({})", chosen.path, chosen.id);
            self.write(disk)?;
        }
        let label = self.first_boot.hostname.as_deref().unwrap_or("Muster");
        Ok(make_next_boot(self.live, label, chosen, &held, &self.disks))
    }

    fn write(&self, disk: ConfirmedDisk) -> Attempt<()> {
        let link = &self.reporter.link;
        let fetcher = Fetcher::new(link.client(), self.runtime.clone()).with_patience(PATIENCE);
        let location = Location::remote(&link.image_url(&self.order.install_id)).map_err(failed)?;
        let request = ImageRequest::new(location, self.image_checksum.parse().map_err(failed)?);
        let image = Image::open(&request, &fetcher, &self.job).map_err(judged)?;
        image.check_fits(&disk).map_err(failed)?;
        let plan = Plan::new(&self.first_boot, image.layout(), disk.size(), disk.sector_size())
            .map_err(failed)?;
        plan.check_machine().map_err(failed)?;

        self.runtime.block_on(self.reporter.begin())?;
        let unsealed = image.write(disk, ReadBack::Everything).map_err(judged)?;
        plan.place(&unsealed).map_err(failed)?;
        unsealed.seal().map_err(failed)
    }
}

/// Has the firmware boot the written disk, and gives what the operator should know about that.
pub fn make_next_boot(
    live: Option<Live>,
    label: &str,
    chosen: &Disk,
    before: &Contents,
    disks: &[Disk],
) -> String {
    add_boot_entry(live, label, chosen, before, disks).unwrap_or_else(|error| {
        format!("The disk is written, but has no UEFI boot entry: {error:#}. Choose it in the firmware's menu")
    })
}

fn add_boot_entry(
    live: Option<Live>,
    label: &str,
    chosen: &Disk,
    before: &Contents,
    disks: &[Disk],
) -> anyhow::Result<String> {
    let Some(variables) = live.and_then(Live::efi_variables) else {
        return Ok("The disk is written and verified".into());
    };
    let guids = |contents: &Contents| -> Vec<Uuid> {
        contents.partitions.iter().filter_map(|part| part.guid).collect()
    };
    let mut dead = guids(before);
    // Two copies of one image have the same GUIDs, and the other disk's entries are not ours to remove.
    let others = disks.iter().filter(|disk| *disk != chosen);
    for other in
        others.filter(|disk| disk.contents.as_ref().is_some_and(|held| !held.signatures.is_empty()))
    {
        let alive = DiskReader::open(&other.path).and_then(|disk| contents::probe(&disk));
        dead.retain(|guid| alive.as_ref().is_ok_and(|alive| !guids(alive).contains(guid)));
    }
    let entry = boot_entry::install(variables, &DiskReader::open(&chosen.path)?, label, &dead)?;
    Ok(format!(
        "The disk is written and verified, and is UEFI's first boot entry, Boot{:04X}",
        entry.number
    ))
}
