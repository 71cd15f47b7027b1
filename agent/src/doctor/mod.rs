//! Finding out why the service cannot be reached, mending what an agent may, and saying the rest.
//!
//! [`probe`] gathers facts, [`verdict`] names the first failing check, and [`report`] lays it out.

mod mdns;
mod ntp;
mod probe;
mod report;
mod verdict;
mod watch;

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use jiff::Timestamp;
use muster_assisted_api::config::{AgentConfig, CONFIG_PATH};
pub use ntp::seconds_behind;
use tokio::task::JoinSet;
pub use watch::watch;

use self::probe::{Obstacle, Peer, Token};
use self::report::Report;
use self::verdict::Scene;
use crate::blocking::blocking;
use crate::service::{Clock, Route, Standing, endpoint};
use crate::{inventory, static_network};

/// Where the live image's agent leaves its [`Standing`]. Only the same program reads it, in the same boot.
const STANDING_PATH: &str = "/run/muster/standing";

/// Say why this machine cannot enrol, and what to do about it. It enrols nothing and changes nothing.
#[derive(clap::Args)]
pub struct Arguments {
    /// What `muster infraenv config` prints
    #[arg(long, value_name = "FILE", default_value = CONFIG_PATH)]
    config: PathBuf,
}

/// `muster-agent doctor`.
pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = crate::config::load(&arguments.config)?;
    let doctor = Doctor::new(&config, Route::configured(&config, Clock::new(None).into())?);
    let standing: Option<Standing> =
        std::fs::read(STANDING_PATH).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(async {
        let finding = doctor.search(standing.as_ref()).await;
        describe(&finding, standing).await
    });
    // A name server that is silent still holds a thread.
    runtime.shutdown_background();
    std::io::stdout().write_all(report.text().as_bytes())?;
    if let Some(failure) = report.failure {
        bail!("the {} check fails", failure.check.name());
    }
    ensure!(report.network_problems.is_empty(), "the static network is not as configured");
    Ok(())
}

/// A route, and the service's time if it leads there.
struct Finding {
    route: Route,
    outcome: Result<Option<Timestamp>, Obstacle>,
    /// The agent's clock at that moment.
    now: i64,
}

impl Finding {
    async fn of(route: Route, token: Option<Token>) -> Self {
        let outcome = probe::reach(&route, token.as_ref()).await;
        Self { now: route.trust.clock.now(), outcome, route }
    }

    /// Whether the other end has proved to hold a certificate from the ISO's CA.
    fn is_the_service(&self) -> bool {
        matches!(
            self.outcome,
            Ok(_)
                | Err(Obstacle::Token(_) | Obstacle::Dates { peer: Peer::Service, time: Some(_) })
        )
    }
}

struct Doctor {
    configured: Route,
    token: Token,
    site_tag: String,
}

impl Doctor {
    fn new(config: &AgentConfig, configured: Route) -> Self {
        let site_tag = muster_assisted_api::config::mdns::site_tag(&config.ca);
        Self { configured, token: Token::of(config), site_tag }
    }

    /// An enrolled host has a key of its own, and outlives its ISO's token. A stock service cannot be asked about one.
    fn token(&self, standing: Option<&Standing>) -> Option<Token> {
        let is_new = standing.is_none_or(|standing| standing.id.is_none());
        (is_new && !self.configured.trust.is_stock).then(|| self.token.clone())
    }

    /// Tries the configured route, and if that fails, those that are announced.
    async fn search(&self, standing: Option<&Standing>) -> Finding {
        let configured = || Finding::of(self.configured.clone(), self.token(standing));
        let first = configured().await;
        if first.is_the_service() || self.configured.trust.is_stock || own_addresses().is_empty() {
            return first;
        }
        let site_tag = self.site_tag.clone();
        let announced = blocking(move || mdns::browse(&site_tag)).await.unwrap_or_else(|error| {
            tracing::debug!("cannot use mDNS: {error}");
            Default::default()
        });
        let routes = announced.into_iter().filter_map(|address| self.configured.announced(address));
        let mut tries: JoinSet<_> =
            routes.map(|route| Finding::of(route, self.token(standing))).collect();
        while let Some(tried) = tries.join_next().await {
            if let Some(found) = tried.ok().filter(Finding::is_the_service) {
                // A service that was only restarting is announced too, and its configured address is the better one.
                return Some(configured().await).filter(Finding::is_the_service).unwrap_or(found);
            }
        }
        first
    }
}

fn own_addresses() -> Vec<(String, IpAddr)> {
    let all = if_addrs::get_if_addrs().unwrap_or_default().into_iter();
    let usable = all.filter(|address| !address.is_loopback() && !address.is_link_local());
    usable.map(|address| (address.name.clone(), address.ip())).collect()
}

async fn describe(finding: &Finding, standing: Option<Standing>) -> Report {
    let (machine, addresses) = (blocking(inventory::survey_without_disks).await, own_addresses());
    let problems = std::fs::read_to_string(static_network::PROBLEMS_PATH).unwrap_or_default();
    let Finding { route, outcome, now } = finding;
    let scene = Scene {
        inventory: &machine.inventory,
        addresses: &addresses,
        service: endpoint(&route.url),
        proxy: route.proxy.as_ref().map(endpoint),
        now: *now,
    };
    let behind = outcome.as_ref().ok().copied().flatten().map_or(0, |time| time.as_second() - now);
    Report {
        failure: outcome.as_ref().err().map(|obstacle| verdict::judge(obstacle, &scene)),
        network_problems: problems
            .lines()
            .filter(|line| !line.is_empty())
            .map(Into::into)
            .collect(),
        route: route.to_string(),
        behind: (route.trust.clock.correction(), behind),
        machine,
        addresses,
        standing,
    }
}
