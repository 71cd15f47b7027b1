//! The machine that the agent runs on.

mod callback;
pub mod confirm;
mod first_boot;
mod install;
mod site_settings;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context;
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::{EraseOrder, InstallBundle, InstallOrder, Receipt};
use muster_assisted_api::rest::MAX_LOG;
use muster_assisted_api::text::plain;
use muster_writer::erase::{self, Method, Stage};
use muster_writer::{Job, Phase};
use tokio::runtime::Handle;

pub use self::install::make_next_boot;
use crate::live::Live;
use crate::service::{Clock, Fault, Link, Service};
use crate::session::{self, Attempt, Machine, Reporter};
use crate::{doctor, inventory};

const HARDWARE_CHECK: Duration = Duration::from_secs(2);
const PROGRESS_REPORT: Duration = Duration::from_secs(1);
const LOG_UPLOAD: Duration = Duration::from_secs(5);

/// `muster-agent run`.
pub fn run(config: &Path) -> anyhow::Result<()> {
    let config = crate::config::load(config)?;
    let live = Live::detect();
    let key = live
        .map_or_else(|| Ok(Secret::generate()), Live::key)
        .context("cannot keep this boot's key")?;
    if let Some(Err(error)) = live.map(|live| live.trust(&config.additional_trust_bundle)) {
        tracing::warn!("cannot add the trust bundle to the live system's CAs: {error}");
    }
    let service = Service::new(&config, &key, Clock::new(live).into())?;
    tracing::info!("muster-agent {} is enrolling at {}", env!("CARGO_PKG_VERSION"), config.url);
    // Two, so that decrypting an image leaves one for the heartbeat.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.spawn(doctor::watch(service.clone(), &config, live));
    if let Some(image) = config.stock.clone() {
        runtime.block_on(crate::stock::attend(&service, config, image, live));
        return Ok(());
    }
    runtime.block_on(session::attend(
        &service,
        &ThisMachine { config, live, surveyed: AtomicU64::default() },
    ));
    Ok(())
}

struct ThisMachine {
    config: AgentConfig,
    live: Option<Live>,
    /// The hardware's change token at the last survey.
    surveyed: AtomicU64,
}

/// Runs `work` on a thread of its own. A panic there is a bug, and the live image starts the agent again.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Reports `progress` while `work` runs, and calls `stop` if the service says that it must not go on.
async fn supervise<T>(
    work: impl Future<Output = Attempt<T>>,
    reporter: &Reporter,
    progress: impl Fn() -> Option<(String, u8)>,
    stop: impl Fn(),
) -> Attempt<T> {
    let report = async {
        let mut shown = None;
        loop {
            tokio::time::sleep(PROGRESS_REPORT).await;
            let Some((info, percent)) = progress() else { continue };
            if shown.replace(percent / 10) != Some(percent / 10) {
                tracing::info!("{info}");
            }
            if let Err(fault) = reporter.progress(&info, percent).await {
                return fault;
            }
        }
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        outcome = &mut work => outcome,
        fault = report => {
            stop();
            work.await.map_err(|_| fault)
        }
    }
}

fn percent(done: u64, total: u64) -> u8 {
    (u128::from(done) * 100).checked_div(total.into()).map_or(0, |percent| percent.min(100) as u8)
}

/// How far the whole write has come, in words and in percent, once it has begun.
pub fn write_progress(job: &Job) -> Option<(String, u8)> {
    let progress = job.progress();
    let part = percent(progress.done, progress.total.unwrap_or(0));
    let whole = match progress.phase {
        Phase::Clearing => 0,
        Phase::Writing => (u16::from(part) * 7 / 10) as u8,
        Phase::ReadingBack => 70 + (u16::from(part) * 3 / 10) as u8,
        Phase::Sealing => 100,
        _ => return None,
    };
    Some((format!("{whole}% ({})", progress.phase), whole))
}

impl Machine for ThisMachine {
    async fn survey(&self) -> inventory::Machine {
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
        let (disks, warrant) = (self.survey().await.inventory.disks, order.warrant.clone());
        let (disk, _) = blocking(move || confirm::open(&warrant, None, &disks)).await?;
        reporter.begin().await?;
        let done = Arc::new(AtomicU8::new(0));
        let shown = Arc::clone(&done);
        let work = move || {
            let receipt = erase::erase(&disk, |progress| {
                let half = percent(progress.done_bytes, progress.total_bytes) / 2;
                done.store(
                    if progress.stage == Stage::Verify { 50 + half } else { half },
                    Ordering::Relaxed,
                );
            });
            let receipt = receipt.map_err(|error| Fault::Final(error.to_string()))?;
            let because = receipt.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let verification = "every byte was read back as zero".into();
            let method = match receipt.method {
                Method::NvmeFormat => "NVMe format with user data erase".into(),
                Method::SecureDiscard => "secure discard".into(),
                Method::Overwrite => format!("overwritten with zeros{because}"),
                other => format!("{other:?}"),
            };
            Ok(Receipt { method, erased_bytes: receipt.verified_bytes, verification })
        };
        let progress = || {
            Some(shown.load(Ordering::Relaxed))
                .map(|percent| (format!("{percent}% (erasing)"), percent))
        };
        // Stopping half way would save nothing, and leave data with no receipt.
        supervise(blocking(work), reporter, progress, || {}).await
    }

    async fn leave(&self, link: &Link, _: &InstallBundle) -> bool {
        boot_disk(self.live, self.upload_log(link)).await;
        false
    }
}

/// Ejects the ISO and reboots. Returns outside the live image, and if that fails.
pub async fn boot_disk(live: Option<Live>, last_words: impl Future<Output = ()>) {
    let Some(live) = live else {
        tracing::info!(
            "the disk is written and verified. This is not the live image, so boot it yourself"
        );
        return;
    };
    let disks = blocking(inventory::survey).await.inventory.disks;
    for drive in disks.iter().filter(|disk| disk.is_installation_media && disk.drive_type == "ODD")
    {
        if let Err(error) = live.eject(&drive.path) {
            tracing::warn!(
                "cannot eject {}: {error}; take the ISO out if it boots again",
                drive.path
            );
        }
    }
    tracing::info!("the disk is written and verified; rebooting");
    last_words.await;
    if let Err(error) = live.reboot() {
        tracing::error!("cannot reboot: {error}; reset the machine");
    }
}
