//! The agent's conversation with Muster's service, the same for a real machine and an imaginary one.

mod callback;
mod install;
mod jobs;
mod reach;
mod site_settings;

use std::sync::Mutex;
use std::time::Duration;

use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::rest::{StatusLine, Step, step};
use muster_assisted_api::text::plain;
use tokio::sync::{Notify, mpsc};

use self::jobs::Worker;
use crate::locked::locked;
use crate::machine::Machine;
use crate::retry::Retry;
use crate::service::{Fault, Link, Service};

/// How long the first poll waits for the first inventory. A host that does not poll within 15 s can lose its record.
const FIRST_REPORT: Duration = Duration::from_secs(10);

/// Speaks for `machine` until it leaves for its installed system. Nothing else ends it.
pub async fn attend(service: &Service, config: &AgentConfig, machine: &impl Machine) {
    loop {
        let link = enrol(service, machine).await;
        // The inventory is on its way unasked.
        let running = Running(Mutex::new(vec![step::INVENTORY.into()]));
        let first_report = Notify::new();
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
            let worker = Worker::new(&link, config, machine);
            jobs::work(&worker, survey.inventory, steps, &running, &first_report).await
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
        match service.enrol(&machine.survey_without_disks().await.identity).await {
            Ok(link) => {
                retry.succeed();
                return link;
            }
            Err(fault) => retry.pause(&fault).await,
        }
    }
}

/// The ids of the steps that are queued or under way, which the service need not offer again.
struct Running(Mutex<Vec<String>>);

impl Running {
    fn with<T>(&self, work: impl FnOnce(&mut Vec<String>) -> T) -> T {
        work(&mut locked(&self.0))
    }
}

/// Polls, which is also the heartbeat, until the service does not know this host any more.
async fn listen(link: &Link, queue: mpsc::UnboundedSender<Step>, running: &Running) -> Fault {
    let (mut retry, mut status_tag) = (Retry::default(), String::new());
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
