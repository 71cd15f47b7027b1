//! The running agent's own doctor: it corrects the clock, follows a service that has moved, and keeps the console current.

use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_assisted_api::config::AgentConfig;

use super::probe::Obstacle;
use super::verdict::skew;
use super::{Doctor, Finding, STANDING_PATH, describe, ntp};
use crate::blocking::blocking;
use crate::live::Live;
use crate::service::{Service, Standing};

/// The first calls come before the network is up, and states change in bursts.
const SETTLE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Someone who attaches a console late must not find it empty.
const REPEAT_TROUBLE: Duration = Duration::from_secs(60);
const REPEAT_HEALTH: Duration = Duration::from_secs(300);

/// Runs beside the session for as long as the agent does.
pub fn watch(
    service: Service,
    config: &AgentConfig,
    live: Option<Live>,
) -> impl Future<Output = ()> + use<> {
    let (doctor, servers) = (Doctor::new(config, service.route()), config.ntp_sources.clone());
    async move {
        if live.is_some() {
            tokio::spawn(publish(service.clone()));
            if !servers.is_empty() {
                tokio::spawn(ntp::set_once(servers, Arc::clone(&doctor.configured.trust.clock)));
            }
        }
        attend(&doctor, &service).await;
    }
}

/// Keeps the standing where `muster-agent doctor` finds it.
async fn publish(service: Service) {
    let (mut changes, draft) = (service.standing(), format!("{STANDING_PATH}.new"));
    loop {
        let json = serde_json::to_vec(&*changes.borrow_and_update()).unwrap_or_default();
        let written =
            std::fs::write(&draft, json).and_then(|()| std::fs::rename(&draft, STANDING_PATH));
        if let Err(error) = written {
            tracing::warn!("cannot write {STANDING_PATH}: {error}");
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// What is worth a new report. The state's details change often, and each gets a line of its own.
fn gist(standing: &Standing) -> impl PartialEq + use<> {
    (standing.id, standing.is_troubled(), standing.status.as_ref().map(|line| line.state.clone()))
}

async fn attend(doctor: &Doctor, service: &Service) {
    let mut changes = service.standing();
    let (mut pause, mut shown) = (SETTLE, (String::new(), Instant::now()));
    // There is nothing to say before the first call has ended, and a probe would only slow that down.
    let _ = changes.wait_for(|standing| *standing != Standing::default()).await;
    loop {
        tokio::time::sleep(SETTLE).await;
        let standing = changes.borrow().clone();
        let finding = if standing.is_cut_off {
            mend(doctor, service, &standing).await
        } else {
            Finding::of(service.route(), doctor.token(Some(&standing))).await
        };
        let mut report = describe(&finding, None).await;
        let latest = changes.borrow().clone();
        // What was found is out of date if the session has got through meanwhile.
        if gist(&latest) != gist(&standing) {
            continue;
        }
        let is_well = finding.outcome.is_ok() && !standing.is_troubled();
        report.standing = Some(latest);
        let text = report.text();
        if text != shown.0 || shown.1.elapsed() >= REPEAT_TROUBLE {
            eprint!("{text}");
            shown = (text, Instant::now());
        }
        let wait = if is_well { REPEAT_HEALTH } else { pause };
        pause = if is_well { SETTLE } else { (pause * 2).min(LONGEST_PAUSE) };
        let news = changes.wait_for(|latest| gist(latest) != gist(&standing));
        let _ = tokio::time::timeout(wait, news).await;
    }
}

/// Looks for a route that works, with the clock corrected if need be, and has the session take it.
async fn mend(doctor: &Doctor, service: &Service, standing: &Standing) -> Finding {
    let mut finding = doctor.search(Some(standing)).await;
    // Once for an HTTPS proxy, and once for the service.
    for _ in 0..2 {
        let Err(Obstacle::Dates { time: Some(time), .. }) = finding.outcome else { break };
        let Some(skew) = skew(time.as_second() - finding.now) else { break };
        let clock = Arc::clone(&finding.route.trust.clock);
        let remedy = match blocking(move || clock.correct(time)).await {
            true => "it is set now",
            false => "it is left alone, and certificates are checked by the site's time",
        };
        tracing::warn!("this machine's clock was {skew} the site's time; {remedy}");
        finding = Finding::of(finding.route, doctor.token(Some(standing))).await;
    }
    if finding.is_the_service() && finding.route.to_string() != service.route().to_string() {
        match service.switch_to(finding.route.clone()) {
            Ok(()) => tracing::info!("the service is at {}", finding.route),
            Err(error) => tracing::warn!("cannot use {}: {error:#}", finding.route),
        }
    }
    finding
}
