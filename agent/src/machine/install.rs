//! Writing one install to the disk. All of this blocks.

use std::time::Duration;

use muster_assisted_api::inventory::Disk;
use muster_assisted_api::orders::InstallOrder;
use muster_writer::disk::ReadDisk;
use muster_writer::first_boot::{FirstBoot, Plan};
use muster_writer::{ConfirmedDisk, Fetcher, Image, ImageRequest, Job, Location, ReadBack};
use tokio::runtime::Handle;

use super::{confirm, make_next_boot};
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
