//! The steps that touch disks, run one at a time, and the reports on them.

use std::sync::Mutex;
use std::time::Duration;

use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::inventory::Inventory;
use muster_assisted_api::orders::EraseOrder;
use muster_assisted_api::rest::{Step, StepReply, step};
use muster_assisted_api::text::plain;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc};

use super::{Running, install};
use crate::install::Overseer;
use crate::locked::locked;
use crate::machine::Machine;
use crate::retry::insist;
use crate::service::{Attempt, Fault, Link};

const RESTART_PAUSE: Duration = Duration::from_secs(5);

/// Reports on one erasure.
struct Erasure<'a> {
    link: &'a Link,
    step_id: &'a str,
}

impl Overseer for Erasure<'_> {
    /// The service stores that it gave leave, so that the erasure can resume after a power cut.
    async fn begin(&self) -> Attempt<()> {
        insist(|| self.link.step_progress(self.step_id, 0)).await
    }

    async fn progress(&self, _: &str, percent: u8) -> Attempt<()> {
        self.link.step_progress(self.step_id, percent).await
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
    worker: &Worker<'_, impl Machine>,
    inventory: Inventory,
    mut steps: mpsc::UnboundedReceiver<Step>,
    running: &Running,
    first_report: &Notify,
) -> bool {
    let Worker { link, machine, .. } = worker;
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

pub(super) struct Worker<'a, M> {
    pub(super) link: &'a Link,
    pub(super) config: &'a AgentConfig,
    pub(super) machine: &'a M,
    reported: Mutex<Option<Inventory>>,
}

impl<'a, M: Machine> Worker<'a, M> {
    pub(super) fn new(link: &'a Link, config: &'a AgentConfig, machine: &'a M) -> Self {
        Self { link, config, machine, reported: Mutex::default() }
    }

    async fn run(&self, step: &Step) -> Result<bool, Fault> {
        match step.step_type.as_str() {
            step::INSTALL => return Box::pin(install::run(self, argument(step)?)).await,
            step::ERASE => self.erase(step).await?,
            step::REACH => {
                let outcome = super::reach::check(&argument::<Vec<_>>(step)?).await;
                let outcome = outcome.map_err(|error| Fault::Final(error.to_string()));
                outcome.iter().for_each(|()| tracing::info!("the control plane can be reached"));
                self.reply(step::REACH, &step.step_id, outcome.as_ref()).await?;
            }
            step::INVENTORY => self.report(self.machine.survey().await.inventory).await?,
            other => return Err(Fault::Final(format!("this agent has no step {other:?}"))),
        }
        Ok(false)
    }

    async fn report_changes(&self) -> Result<(), Fault> {
        let inventory = self.machine.survey().await.inventory;
        if locked(&self.reported).as_ref() == Some(&inventory) {
            Ok(())
        } else {
            self.report(inventory).await
        }
    }

    async fn report(&self, inventory: Inventory) -> Result<(), Fault> {
        self.reply(step::INVENTORY, step::INVENTORY, Ok(&inventory)).await?;
        *locked(&self.reported) = Some(inventory);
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

    /// Comes before a job's outcome, so that whoever sees that also sees what the disk now holds.
    pub(super) async fn report_disks(&self) {
        if let Err(fault) = self.report_changes().await {
            tracing::warn!("{}", plain(&fault.to_string()));
        }
    }

    async fn erase(&self, step: &Step) -> Result<(), Fault> {
        let order: EraseOrder = argument(step)?;
        let erasure = Erasure { link: self.link, step_id: &step.step_id };
        let outcome = self.machine.erase(order.warrant, &erasure).await;
        self.report_disks().await;
        self.reply(step::ERASE, &step.step_id, outcome.as_ref()).await?;
        outcome.map(drop).map_err(|fault| Fault::Final(format!("the disk was not erased: {fault}")))
    }
}
