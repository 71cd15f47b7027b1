//! An install that a stock service orders: its plan, and the reports on it.
//!
//! That service checks a host's status only when the stage changes, and offers a host that was reset no step. So only
//! the host's record tells whether the install is still wanted.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use crate::install::Download;
use muster_assisted_api::plan::InstallPlan;
use muster_assisted_api::stock::InstallRequest;
use muster_assisted_api::text::plain;
use serde_json::Value;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::judge::{ReportedDisks, judge};
use super::status::InstallStatus;
use super::steps::Task;
use crate::install::{self, Orderer, Overseer};
use crate::machine::Machine;
use crate::retry::insist;
use crate::service::{Attempt, Fault, VERSION, client_for_others};

const INSTALLING: &str = "Installing";
const WRITING: &str = "Writing image to disk";

const STATUS_CHECK: Duration = Duration::from_secs(5);

/// The record comes in a list of all the InfraEnv's hosts. One that is slow to come is asked for that much less often.
const PAUSE_PER_CHECK_TIME: u32 = 20;
const LONGEST_STATUS_CHECK: Duration = Duration::from_secs(60);

/// Replies to the step, if it succeeds.
pub(super) async fn run(task: &Task<impl Machine>) -> Attempt<()> {
    let conversation = Conversation {
        task,
        reported: &*task.host.disks.lock().await,
        plan: OnceCell::new(),
        has_begun: AtomicBool::default(),
        tenths_shown: AtomicU8::default(),
    };
    install::execute(&*task.machine, &conversation).await
}

struct Conversation<'a, M> {
    task: &'a Task<M>,
    reported: &'a ReportedDisks,
    /// Made once, as the stages that go with it cannot be reported again.
    plan: OnceCell<InstallPlan>,
    has_begun: AtomicBool,
    tenths_shown: AtomicU8,
}

impl<M: Machine> Conversation<'_, M> {
    async fn report(&self, stage: &str, info: &str) -> Attempt<()> {
        insist(|| self.task.link.progress(stage, info)).await
    }

    async fn accept(&self) -> Attempt<InstallPlan> {
        let refuse = |why: anyhow::Error| Fault::Final(format!("nothing was written: {why}"));
        let host = &self.task.host;
        let request: InstallRequest = self.task.argument().map_err(refuse)?;
        let has_static_network = !host.config.static_networks.is_empty();
        let accepted = judge(&request, self.reported, has_static_network).map_err(refuse)?;
        for name in &accepted.spared {
            tracing::warn!(
                "{} is left alone: the service asks to clear it, and only the installation disk is written",
                plain(name)
            );
        }
        let info = format!("{}, by {VERSION}", request.role);
        self.report("Starting installation", &info).await?;
        self.report(INSTALLING, &info).await?;
        let ignition = insist(|| self.task.link.ignition()).await?;
        accepted.plan(Uuid::new_v4(), &host.image, &ignition).map_err(refuse)
    }

    async fn status(&self) -> Attempt<InstallStatus> {
        let link = &self.task.link;
        Ok(InstallStatus::of(link.id, &link.hosts().await?))
    }

    async fn check_wanted(&self) -> Attempt<()> {
        match self.status().await? {
            InstallStatus::Ended(why) => Err(Fault::Final(why)),
            _ if *self.task.is_stopped.borrow() => Err(stopped()),
            InstallStatus::Running => Ok(()),
            InstallStatus::Finished => {
                Err(Fault::Final("the service counts the host as installed already".into()))
            }
        }
    }

    async fn watch_status(&self) -> Fault {
        let mut pause = STATUS_CHECK;
        loop {
            tokio::time::sleep(pause).await;
            let start = Instant::now();
            match self.check_wanted().await {
                Ok(()) | Err(Fault::Passing(_)) => {}
                Err(refusal) => return refusal,
            }
            pause =
                (start.elapsed() * PAUSE_PER_CHECK_TIME).clamp(STATUS_CHECK, LONGEST_STATUS_CHECK);
        }
    }
}

fn stopped() -> Fault {
    Fault::Final("the service has stopped the install".into())
}

impl<M: Machine> Overseer for Conversation<'_, M> {
    async fn begin(&self) -> Attempt<()> {
        self.confirm().await?;
        self.report(WRITING, "0%").await?;
        self.has_begun.store(true, Ordering::Relaxed);
        self.tenths_shown.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// Only each tenth, since every report becomes an event.
    async fn progress(&self, _: &str, percent: u8) -> Attempt<()> {
        if self.tenths_shown.fetch_max(percent / 10, Ordering::Relaxed) >= percent / 10 {
            return Ok(());
        }
        self.task.link.progress(WRITING, &format!("{percent}%")).await
    }

    async fn ended(&self) -> Fault {
        let mut is_stopped = self.task.is_stopped.clone();
        tokio::select! {
            _ = is_stopped.wait_for(|is_stopped| *is_stopped) => stopped(),
            refusal = self.watch_status() => refusal,
        }
    }
}

impl<M: Machine> Orderer for Conversation<'_, M> {
    fn host_id(&self) -> Uuid {
        self.task.link.id
    }

    async fn plan(&self) -> Attempt<(InstallPlan, Download)> {
        let plan = self.plan.get_or_try_init(|| self.accept()).await?;
        let client = client_for_others(&self.task.host.config, None);
        Ok((plan.clone(), client.map_err(|error| Fault::Final(format!("{error:#}")))?.into()))
    }

    async fn confirm(&self) -> Attempt<()> {
        insist(|| self.check_wanted()).await
    }

    async fn retrying(&self, info: &str) -> Attempt<()> {
        self.confirm().await?;
        // The service refuses a stage that is lower than the last.
        let stage = if self.has_begun.load(Ordering::Relaxed) { WRITING } else { INSTALLING };
        self.report(stage, &plain(info)).await
    }

    async fn written(&self, note: &str) -> Attempt<()> {
        if self.report("Rebooting", note).await.is_ok() {
            return Ok(());
        }
        // The service gives the same 409 to a host that was reset, and to a repeat of the report that it has taken.
        match insist(|| self.status()).await? {
            InstallStatus::Running | InstallStatus::Finished => Ok(()),
            InstallStatus::Ended(why) => Err(Fault::Final(why)),
        }
    }

    async fn failed(&self, why: &str) {
        let _ = self.report("Failed", &plain(why)).await;
    }

    async fn farewell(&self) {
        self.task.note_loss(self.task.reply(Ok(Value::Null)).await);
    }
}
