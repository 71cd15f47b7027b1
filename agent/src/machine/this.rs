//! The machine that the agent runs on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use muster_assisted_api::orders::{Receipt, Warrant};
use muster_assisted_api::plan::InstallPlan;
use muster_assisted_api::rest::MAX_LOG;
use muster_assisted_api::static_network::StaticNetwork;
use muster_assisted_api::text::plain;
use muster_writer::Job;

use super::install::{self, Ready, Unsealed};
use super::{Checked, Machine, erase, latency, next_boot};
use crate::blocking::blocking;
use crate::install::{Download, Overseer};
use crate::inventory::{self, Survey};
use crate::live::Live;
use crate::service::{Attempt, Link};

const HARDWARE_CHECK: Duration = Duration::from_secs(2);
const LOG_UPLOAD: Duration = Duration::from_secs(5);

pub struct ThisMachine {
    networks: Arc<[StaticNetwork]>,
    live: Option<Live>,
    /// The hardware's change token at the last survey.
    surveyed: AtomicU64,
}

impl ThisMachine {
    pub fn new(networks: Vec<StaticNetwork>, live: Option<Live>) -> Self {
        Self { networks: networks.into(), live, surveyed: AtomicU64::default() }
    }
}

impl Machine for ThisMachine {
    type Job = Job;
    type Ready = Ready;
    type Unsealed = Unsealed;

    async fn survey(&self) -> Survey {
        self.surveyed.store(blocking(inventory::change_token).await, Ordering::Relaxed);
        let mut machine = blocking(inventory::survey).await;
        machine.inventory.static_network = crate::static_network::report(&self.networks, &machine);
        machine
    }

    async fn survey_without_disks(&self) -> Survey {
        blocking(inventory::survey_without_disks).await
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

    async fn latency(&self, path: String) -> std::io::Result<Duration> {
        blocking(move || latency::measure(&path)).await
    }

    async fn check(
        &self,
        plan: InstallPlan,
        target: Warrant,
        survey: Survey,
        download: Download,
        job: &Job,
    ) -> Attempt<Checked<Ready>> {
        let (networks, live, job) = (Arc::clone(&self.networks), self.live, job.clone());
        blocking(move || install::check(plan, &target, survey, &networks, live, download, &job))
            .await
    }

    async fn write(&self, ready: Ready, _: &Job) -> Attempt<Unsealed> {
        blocking(move || ready.write()).await
    }

    async fn seal(&self, disk: Unsealed) -> Attempt<String> {
        blocking(move || disk.seal()).await
    }

    async fn boot_disk(&self, last_words: impl Future<Output = ()> + Send) {
        next_boot::boot_disk(self.live, last_words).await;
    }

    async fn erase(&self, warrant: Warrant, overseer: &impl Overseer) -> Attempt<Receipt> {
        erase::run(warrant, self.survey().await.inventory.disks, self.live, overseer).await
    }
}
