//! The machine that the agent runs on.

mod callback;
pub mod confirm;
mod erase;
mod first_boot;
mod install;
mod next_boot;
mod progress;
mod site_settings;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::{EraseOrder, InstallBundle, InstallOrder, Receipt};
use muster_assisted_api::rest::MAX_LOG;
use muster_assisted_api::text::plain;
use muster_writer::Job;
use tokio::runtime::Handle;

pub use self::next_boot::{boot_disk, make_next_boot};
use self::progress::supervise;
pub use self::progress::write_progress;
use crate::blocking::blocking;
use crate::inventory;
use crate::live::Live;
use crate::service::Link;
use crate::session::{Attempt, Machine, Reporter};

const HARDWARE_CHECK: Duration = Duration::from_secs(2);
const LOG_UPLOAD: Duration = Duration::from_secs(5);

pub struct ThisMachine {
    config: AgentConfig,
    live: Option<Live>,
    /// The hardware's change token at the last survey.
    surveyed: AtomicU64,
}

impl ThisMachine {
    pub fn new(config: AgentConfig, live: Option<Live>) -> Self {
        Self { config, live, surveyed: AtomicU64::default() }
    }
}

impl Machine for ThisMachine {
    async fn survey(&self) -> inventory::Survey {
        self.surveyed.store(blocking(inventory::change_token).await, Ordering::Relaxed);
        let mut machine = blocking(inventory::survey).await;
        machine.inventory.static_network =
            crate::static_network::report(&self.config.static_networks, &machine);
        machine
    }

    async fn identity(&self) -> Identity {
        blocking(inventory::survey_without_disks).await.identity
    }

    async fn upload_log(&self, link: &Link) {
        let Some(live) = self.live else { return };
        // The last line is still on its way to the log and the consoles.
        tokio::time::sleep(Duration::from_secs(1)).await;
        match tokio::time::timeout(LOG_UPLOAD, link.upload_log(live.log(MAX_LOG))).await {
            Ok(Ok(())) => {}
            Ok(Err(fault)) => {
                tracing::warn!("the log is not uploaded: {}", plain(&fault.to_string()))
            }
            Err(_) => tracing::warn!("the log is not uploaded: the service does not answer"),
        }
    }

    async fn changed(&self) {
        loop {
            tokio::time::sleep(HARDWARE_CHECK).await;
            if blocking(inventory::change_token).await != self.surveyed.load(Ordering::Relaxed) {
                return;
            }
        }
    }

    async fn install(
        &self,
        order: &InstallOrder,
        bundle: &InstallBundle,
        reporter: &Reporter,
    ) -> Attempt<String> {
        let machine = self.survey().await;
        let job = Job::new();
        let task = install::Task {
            first_boot: first_boot::gather(
                order,
                bundle,
                &machine,
                &self.config,
                &reporter.link.route(),
            )?,
            order: order.clone(),
            image_checksum: bundle.image_checksum.clone(),
            disks: machine.inventory.disks,
            live: self.live,
            reporter: reporter.clone(),
            runtime: Handle::current(),
            job: job.clone(),
        };
        let progress = || write_progress(&job);
        supervise(blocking(move || task.run()), reporter, progress, || job.cancel()).await
    }

    async fn erase(&self, order: &EraseOrder, reporter: &Reporter) -> Attempt<Receipt> {
        let disks = self.survey().await.inventory.disks;
        erase::run(order.warrant.clone(), disks, self.live, reporter).await
    }

    async fn leave(&self, link: &Link, _: &InstallBundle) -> bool {
        boot_disk(self.live, self.upload_log(link)).await;
        false
    }
}
