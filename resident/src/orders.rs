//! Reporting to the service, and carrying out what it answers.

use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use hyper::Method;
use muster_assisted_api::resident::{Order, POLL_ROUTE, Poll, SystemReport};
use muster_assisted_api::rest::POLL_SECONDS;

use crate::discovery;
use crate::service::{Connection, PATIENCE, Service};
use crate::survey::Survey;

pub struct Attendant {
    survey: Survey,
    /// The order that it has acted on, and why that has failed.
    order: Option<Order>,
    failure: Option<String>,
}

impl Attendant {
    pub fn start() -> Self {
        discovery::clean_up();
        Self { survey: Survey::start(), order: None, failure: None }
    }

    /// Polls over one connection, for as long as that lasts.
    pub async fn poll(&mut self, service: &Service) -> anyhow::Result<()> {
        let mut connection = service.connect().await?;
        loop {
            let (cannot_return, failure) = (discovery::obstacle(), self.failure.clone());
            let report = SystemReport { cannot_return, failure, ..self.survey.report() };
            let (body, mut answer) =
                (serde_json::to_vec(&Poll { report, order: self.order })?, Vec::new());
            let patience = Duration::from_secs(POLL_SECONDS) + PATIENCE;
            connection.fetch((Method::POST, POLL_ROUTE), body, patience, &mut answer).await?;
            let order = serde_json::from_slice(&answer)?;
            if std::mem::replace(&mut self.order, order) != order {
                self.failure =
                    carry_out(order, &mut connection).await.err().map(|why| format!("{why:#}"));
                if let Some(why) = &self.failure {
                    eprintln!("cannot carry out the order: {why}");
                    discovery::clean_up();
                }
            }
        }
    }
}

async fn carry_out(order: Option<Order>, connection: &mut Connection<'_>) -> anyhow::Result<()> {
    let verb = match order {
        None => return Ok(()),
        Some(Order::Reboot) => "reboot",
        Some(Order::ReturnToDiscovery) => discovery::prepare(connection).await?,
    };
    let outcome = restart(verb);
    // The system's own next reboot might start a kernel that stays loaded.
    if outcome.is_err() && verb == "kexec" {
        discovery::unload();
    }
    outcome
}

fn restart(verb: &str) -> anyhow::Result<()> {
    eprintln!("the service has ordered a restart, so this runs `systemctl {verb}`");
    let status = Command::new("systemctl").args([verb, "--no-block"]).status()?;
    ensure!(status.success(), "`systemctl {verb}` ended with {status}");
    Ok(())
}
