//! The steps that touch disks, run one at a time, and the reports on them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::orders::{EraseOrder, InstallBundle, InstallOrder};
use muster_assisted_api::rest::{Stage, Step, StepReply, step};
use muster_assisted_api::text::plain;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc};

use super::retry::{Retry, insist};
use super::{Machine, Running};
use crate::service::{Fault, Link};

const RESTART_PAUSE: Duration = Duration::from_secs(5);

/// How one attempt at a job ended. [`Fault::Passing`] has it tried again.
pub type Attempt<T> = Result<T, Fault>;

/// Reports on one job.
#[derive(Clone)]
pub struct Reporter {
    pub link: Link,
    job: Job,
    has_begun: Arc<AtomicBool>,
}

#[derive(Clone)]
enum Job {
    Install(String),
    Erase(String),
}

impl Reporter {
    fn new(link: &Link, job: Job) -> Self {
        Self { link: link.clone(), job, has_begun: Arc::default() }
    }

    /// Asks for leave to write. The service stores that it was given, so that the job can resume after a power cut.
    pub async fn begin(&self) -> Result<(), Fault> {
        insist(|| self.send("0%", 0)).await?;
        self.has_begun.store(true, Ordering::SeqCst);
        Ok(())
    }

    /// Says how far the writing has come. An error means that the job must stop.
    pub async fn progress(&self, info: &str, percent: u8) -> Result<(), Fault> {
        match self.send(info, percent).await {
            Err(Fault::Passing(_)) => Ok(()),
            settled => settled,
        }
    }

    async fn send(&self, info: &str, percent: u8) -> Result<(), Fault> {
        match &self.job {
            Job::Install(id) => self.link.install_progress(id, Stage::Writing, info, percent).await,
            Job::Erase(step_id) => self.link.step_progress(step_id, percent).await,
        }
    }
}

pub(super) fn argument<T: DeserializeOwned>(step: &Step) -> Result<T, Fault> {
    let parsed = serde_json::from_str(step.args.first().map_or("", String::as_str));
    parsed.map_err(|error| {
        Fault::Final(format!("this agent cannot read the step {}: {error}", step.step_id))
    })
}

/// Runs steps and reports hardware changes until `steps` closes or the service forgets the host.
/// True if the machine has left for its installed system.
pub(super) async fn work(
    link: &Link,
    machine: &impl Machine,
    inventory: Inventory,
    mut steps: mpsc::UnboundedReceiver<Step>,
    running: &Running,
    first_report: &Notify,
) -> bool {
    let mut worker = Worker { link, machine, reported: None };
    let (mut outcome, mut step_id) =
        (worker.report(inventory).await.map(|()| false), step::INVENTORY.to_owned());
    first_report.notify_one();
    loop {
        match outcome {
            Ok(true) => return true,
            Ok(false) => {}
            Err(Fault::Unknown(_)) => return false,
            Err(fault) => {
                tracing::error!("{}", plain(&fault.to_string()));
                if step_id != step::INVENTORY {
                    machine.upload_log(link).await;
                }
                // The service may offer the same step again at once.
                tokio::time::sleep(RESTART_PAUSE).await;
            }
        }
        running.with(|ids| ids.retain(|id| *id != step_id));
        let next = tokio::select! {
            step = steps.recv() => Some(step),
            () = machine.changed() => None,
        };
        outcome = match next {
            None => {
                step_id = step::INVENTORY.into();
                worker.report_changes().await.map(|()| false)
            }
            Some(None) => return false,
            Some(Some(step)) => {
                step_id.clone_from(&step.step_id);
                worker.run(&step).await
            }
        };
    }
}

struct Worker<'a, M> {
    link: &'a Link,
    machine: &'a M,
    reported: Option<Inventory>,
}

impl<M: Machine> Worker<'_, M> {
    async fn run(&mut self, step: &Step) -> Result<bool, Fault> {
        match step.step_type.as_str() {
            step::INSTALL => return self.install(argument(step)?).await,
            step::ERASE => self.erase(step).await?,
            step::REACH => {
                let outcome =
                    super::reach::check(&argument::<Vec<_>>(step)?).await.map_err(Fault::Final);
                outcome.iter().for_each(|()| tracing::info!("the control plane can be reached"));
                self.reply(step::REACH, &step.step_id, outcome.as_ref()).await?;
            }
            step::INVENTORY => self.report(self.machine.survey().await.inventory).await?,
            other => return Err(Fault::Final(format!("this agent has no step {other:?}"))),
        }
        Ok(false)
    }

    async fn report_changes(&mut self) -> Result<(), Fault> {
        let inventory = self.machine.survey().await.inventory;
        if self.reported.as_ref() == Some(&inventory) {
            Ok(())
        } else {
            self.report(inventory).await
        }
    }

    async fn report(&mut self, inventory: Inventory) -> Result<(), Fault> {
        self.reply(step::INVENTORY, step::INVENTORY, Ok(&inventory)).await?;
        self.reported = Some(inventory);
        Ok(())
    }

    async fn reply(
        &self,
        step_type: &str,
        step_id: &str,
        outcome: Result<&(impl serde::Serialize + Sync), &Fault>,
    ) -> Result<(), Fault> {
        let reply = StepReply {
            step_type: step_type.into(),
            step_id: step_id.into(),
            exit_code: outcome.is_err().into(),
            output: outcome
                .ok()
                .and_then(|output| serde_json::to_string(output).ok())
                .unwrap_or_default(),
            error: outcome.err().map(Fault::to_string).unwrap_or_default(),
        };
        insist(|| self.link.reply(&reply)).await
    }

    async fn install(&mut self, mut order: InstallOrder) -> Result<bool, Fault> {
        let outcome = self.write(&mut order).await;
        // First, so that whoever sees the outcome also sees what the disk now holds.
        if let Err(fault) = self.report_changes().await {
            tracing::warn!("{}", plain(&fault.to_string()));
        }
        let (stage, info) = match &outcome {
            Ok((note, _)) => (Stage::Rebooting, note.clone()),
            Err(fault) => (Stage::Failed, fault.to_string()),
        };
        let acknowledged =
            insist(|| self.link.install_progress(&order.install_id, stage, &info, 100)).await;
        let (_, bundle) =
            outcome.map_err(|fault| Fault::Final(format!("the install failed: {fault}")))?;
        acknowledged?;
        Ok(self.machine.leave(self.link, &bundle).await)
    }

    async fn write(&self, order: &mut InstallOrder) -> Attempt<(String, InstallBundle)> {
        let reporter = Reporter::new(self.link, Job::Install(order.install_id.clone()));
        let mut retry = Retry::default();
        loop {
            let attempt = async {
                let bundle = self.link.bundle(&order.install_id).await?;
                Ok((self.machine.install(order, &bundle, &reporter).await?, bundle))
            };
            match attempt.await {
                Err(fault @ Fault::Passing(_)) => {
                    order.warrant.begun |= reporter.has_begun.load(Ordering::SeqCst);
                    let info = format!("Trying again: {fault}");
                    insist(|| {
                        self.link.install_progress(&order.install_id, Stage::Starting, &info, 0)
                    })
                    .await?;
                    retry.pause(&fault).await;
                }
                settled => return settled,
            }
        }
    }

    async fn erase(&mut self, step: &Step) -> Result<(), Fault> {
        let order: EraseOrder = argument(step)?;
        let outcome = self
            .machine
            .erase(&order, &Reporter::new(self.link, Job::Erase(step.step_id.clone())))
            .await;
        if let Err(fault) = self.report_changes().await {
            tracing::warn!("{}", plain(&fault.to_string()));
        }
        self.reply(step::ERASE, &step.step_id, outcome.as_ref()).await?;
        outcome.map(drop).map_err(|fault| Fault::Final(format!("the disk was not erased: {fault}")))
    }
}
