//! The agent's conversation with the service, the same for a real machine and an imaginary one.

mod jobs;
mod reach;
mod retry;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

pub use jobs::{Attempt, Reporter};
use muster_assisted_api::identity::Identity;
use muster_assisted_api::orders::{EraseOrder, InstallBundle, InstallOrder, Receipt};
use muster_assisted_api::rest::{StatusLine, Step, step};
use muster_assisted_api::text::plain;
pub use retry::{Retry, insist};
use tokio::sync::{Notify, mpsc};

use crate::inventory::Survey;
use crate::service::{Fault, Link, Service};

/// How long the first poll waits for the first inventory. A host that does not poll within 15 s can lose its record.
const FIRST_REPORT: Duration = Duration::from_secs(10);

/// What a session needs of the machine that it speaks for.
pub trait Machine: Sync {
    /// Looks the hardware over.
    fn survey(&self) -> impl Future<Output = Survey> + Send;

    /// What tells it from other machines. This is asked at every retry, so it must trouble no disk.
    fn identity(&self) -> impl Future<Output = Identity> + Send {
        async { self.survey().await.identity }
    }

    /// Gives the service its log, if it keeps one. This takes a few seconds at most.
    fn upload_log(&self, _: &Link) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Completes when the hardware may differ from the last survey.
    fn changed(&self) -> impl Future<Output = ()> + Send;

    /// Writes and verifies the disk, and gives what the operator should know about the next boot.
    fn install(
        &self,
        order: &InstallOrder,
        bundle: &InstallBundle,
        reporter: &Reporter,
    ) -> impl Future<Output = Attempt<String>> + Send;

    /// Erases one disk.
    fn erase(
        &self,
        order: &EraseOrder,
        reporter: &Reporter,
    ) -> impl Future<Output = Attempt<Receipt>> + Send;

    /// Boots the installed disk. True if the session is over.
    fn leave(&self, link: &Link, bundle: &InstallBundle) -> impl Future<Output = bool> + Send;
}

/// Speaks for `machine` until it leaves for its installed system. Nothing else ends it.
pub async fn attend(service: &Service, machine: &impl Machine) {
    loop {
        let link = enrol(service, machine).await;
        let (running, first_report) = (Running::default(), Notify::new());
        let (queue, steps) = mpsc::unbounded_channel();
        // Beside the poll, since a disk that hangs must not make the host look silent.
        let mut work = std::pin::pin!(async {
            let survey = machine.survey().await;
            let addresses = survey
                .inventory
                .interfaces
                .iter()
                .flat_map(|nic| nic.ipv4_addresses.iter().chain(&nic.ipv6_addresses));
            tracing::info!(
                "enrolled as {} from {}",
                link.id,
                addresses.cloned().collect::<Vec<_>>().join(", ")
            );
            jobs::work(&link, machine, survey.inventory, steps, &running, &first_report).await
        });
        let listening = async {
            // One after the other they share a connection, and that is all that a waiting host costs the service.
            let _ = tokio::time::timeout(FIRST_REPORT, first_report.notified()).await;
            listen(&link, queue, &running).await
        };
        tokio::select! {
            has_left = &mut work => if has_left { return },
            fault = listening => {
                tracing::warn!("{}", plain(&fault.to_string()));
                // A job under way learns the same from its next report, and lets go of its disk.
                if work.await {
                    return;
                }
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn enrol(service: &Service, machine: &impl Machine) -> Link {
    let mut retry = Retry::default();
    loop {
        match service.enrol(&machine.identity().await).await {
            Ok(link) => {
                retry.succeed();
                return link;
            }
            Err(fault) => retry.pause(&fault).await,
        }
    }
}

/// The ids of the steps that are queued or under way, which the service need not offer again.
#[derive(Default)]
struct Running(Mutex<Vec<String>>);

impl Running {
    fn with<T>(&self, work: impl FnOnce(&mut Vec<String>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Polls, which is also the heartbeat, until the service does not know this host any more.
async fn listen(link: &Link, queue: mpsc::UnboundedSender<Step>, running: &Running) -> Fault {
    let (mut retry, mut status_tag) = (Retry::default(), String::new());
    // The inventory is on its way unasked.
    running.with(|ids| ids.push(step::INVENTORY.into()));
    loop {
        let answer = match link.poll(&running.with(|ids| ids.join(",")), &status_tag).await {
            Ok(answer) => answer,
            Err(unknown @ Fault::Unknown(_)) => return unknown,
            Err(fault) => {
                retry.pause(&fault).await;
                continue;
            }
        };
        retry.succeed();
        for step in answer.instructions {
            if step.step_type == step::STATUS {
                let line: StatusLine = jobs::argument(&step).unwrap_or_default();
                tracing::info!(
                    "Agent {}/{} is {}. {}",
                    plain(&line.namespace),
                    link.id,
                    plain(&line.state),
                    plain(&line.info)
                );
                link.note_status(&line);
                status_tag = line.tag;
            } else {
                running.with(|ids| ids.push(step.step_id.clone()));
                let _ = queue.send(step);
            }
        }
        tokio::time::sleep(Duration::from_secs(answer.next_instruction_seconds.min(60))).await;
    }
}
