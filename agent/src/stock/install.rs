//! Making this host a worker for a stock service: CoreOS on the named disk, with the host's Ignition config.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use muster_assisted_api::stock::{Accepted, InstallRequest};
use muster_assisted_api::text::plain;
use muster_writer::disk::ReadDisk;
use muster_writer::first_boot::{FirstBoot, Kind, Plan};
use muster_writer::{Checksum, Fetcher, Image, ImageRequest, Job, Location, ReadBack};
use tokio::runtime::Handle;
use uuid::Uuid;

use super::Host;
use crate::blocking::blocking;
use crate::machine::{self, confirm};
use crate::service::{Fault, StockLink, VERSION, client_for_others};
use crate::session::insist;
use crate::{inventory, static_network};

const WRITING: &str = "Writing image to disk";
const PROGRESS_CHECK: Duration = Duration::from_secs(1);
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(300);

/// Succeeds once the disk is verified and the service knows it.
pub(super) async fn run(
    host: &Arc<Host>,
    link: &StockLink,
    request: anyhow::Result<InstallRequest>,
    job: &Job,
) -> anyhow::Result<()> {
    let report = async |stage, info: &str| insist(|| link.progress(stage, info)).await;
    let attempt = async {
        let reported = host.disks.lock().await;
        let request = request?;
        let accepted = request.judge(&reported, !host.config.static_networks.is_empty());
        let accepted = accepted.map_err(|why| anyhow!("nothing was written: {why}"))?;
        for name in &accepted.spared {
            tracing::warn!(
                "{} is left alone: the service asks to clear it, and only the installation disk is written",
                plain(name)
            );
        }
        let info = format!("{}, by {VERSION}", request.role);
        report("Starting installation", &info).await?;
        report("Installing", &info).await?;
        let ignition =
            accepted.ignition(&insist(|| link.ignition()).await?).map_err(|why| anyhow!(why))?;
        let task = Task {
            host: Arc::clone(host),
            link: link.clone(),
            job: job.clone(),
            runtime: Handle::current(),
            accepted,
            ignition,
        };
        let mut work = std::pin::pin!(blocking(move || task.write()));
        tokio::select! {
            outcome = &mut work => outcome,
            refusal = follow(link, job) => {
                job.cancel();
                work.await.context(refusal)
            }
        }
    };
    match attempt.await {
        Ok(note) => Ok(report("Rebooting", &note).await?),
        Err(error) => {
            // The service refuses this if it ended the install itself, and the step's reply says the same.
            let _ = report("Failed", &plain(&format!("{error:#}"))).await;
            Err(error)
        }
    }
}

/// Reports each tenth of the write, since every report becomes an event. Returns if the service has ended the install.
async fn follow(link: &StockLink, job: &Job) -> Fault {
    let mut shown = 0;
    loop {
        tokio::time::sleep(PROGRESS_CHECK).await;
        let Some((info, percent)) = machine::write_progress(job) else { continue };
        if percent / 10 > shown {
            shown = percent / 10;
            tracing::info!("{info}");
            match link.progress(WRITING, &format!("{percent}%")).await {
                Ok(()) | Err(Fault::Passing(_)) => {}
                Err(refusal) => return refusal,
            }
        }
    }
}

struct Task {
    host: Arc<Host>,
    link: StockLink,
    job: Job,
    runtime: Handle,
    accepted: Accepted,
    ignition: Vec<u8>,
}

impl Task {
    /// Blocks, and gives what the operator should know about the next boot.
    fn write(self) -> anyhow::Result<String> {
        let (machine, config) = (inventory::survey(), &self.host.config);
        let (warrant, disks) = (&self.accepted.warrant, &machine.inventory.disks);
        let (disk, held) = confirm::open(warrant, None, disks)?;
        let chosen = warrant.disk.identity.find(disks).context("the disk is gone")?;

        let prepare = || {
            let mut first_boot = FirstBoot::new(Uuid::new_v4(), Kind::Ignition);
            first_boot.user_data.clone_from(&self.ignition);
            if let Some(network) = static_network::carried(&config.static_networks, &machine) {
                first_boot.network = network.context("the static network cannot be installed")?;
            }
            let image = self.open_image()?;
            image.check_fits(&disk)?;
            let plan = Plan::new(&first_boot, image.layout(), disk.size(), disk.sector_size())?;
            plan.check_machine()?;
            // This is the leave to write: the service refuses it for an install that it has ended.
            self.runtime.block_on(insist(|| self.link.progress(WRITING, "0%")))?;
            anyhow::Ok((image, plan))
        };
        let (image, plan) = prepare().context("nothing was written")?;

        tracing::info!("installing to {} ({})", chosen.path, chosen.id);
        let unsealed = image.write(disk, ReadBack::Everything)?;
        plan.place(&unsealed)?;
        unsealed.seal()?;
        Ok(machine::make_next_boot(self.host.live, "CoreOS", chosen, &held, disks))
    }

    fn open_image(&self) -> anyhow::Result<Image> {
        let client = client_for_others(&self.host.config, None)?;
        let fetcher = Fetcher::new(client, self.runtime.clone()).with_patience(DOWNLOAD_PATIENCE);
        let location = Location::remote(self.host.image.image_url.expose())?;
        let checksum =
            Checksum::resolve(&self.host.image.image_checksum, &location, &fetcher, &self.job)?;
        Ok(Image::open(&ImageRequest::new(location, checksum), &fetcher, &self.job)?)
    }
}
