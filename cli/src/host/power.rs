//! `muster host power`.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::bare_metal::REBOOT;
use muster_assisted_api::resources::BareMetalHost;
use muster_assisted_api::text;
use muster_lifecycle::operator::{Switch, power_patch};

use super::select::{self, Known, Selection};
use crate::ask::confirm;
use crate::connection::Site;
use crate::output::print;

/// An operating system gets two minutes to shut down, and a slow BMC needs as long again.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A host that is not installed comes on with the ISO
    action: Action,
    #[command(flatten)]
    selection: Selection,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Do not wait for the BMCs
    #[arg(long)]
    no_wait: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    On,
    Off,
    Restart,
}

pub(super) async fn run(site: &Site, arguments: Arguments) -> anyhow::Result<()> {
    let (switch, verb) = match arguments.action {
        Action::On => (Switch::On, "Switch on"),
        Action::Off => (Switch::Off, "Switch off"),
        Action::Restart => (Switch::Restart, "Restart"),
    };
    let (mut names, mut patches) = (Vec::new(), Vec::new());
    // A name may also be that of a host that is expected and has not appeared.
    let mut hosts = arguments.selection.names.clone();
    if hosts.is_empty() {
        hosts.extend(arguments.selection.required(site).await?.iter().map(ResourceExt::name_any));
    }
    for Known { name, bare_metal_host, .. } in select::known(site, &hosts).await? {
        let host = bare_metal_host
            .with_context(|| format!("{name} has no BMC that Muster knows; import one"))?;
        let patch = power_patch(&host, switch).map_err(anyhow::Error::msg).context(name.clone())?;
        patches.push((host.name_any(), host.has_bmc(), Patch::Merge(patch)));
        names.push(name);
    }
    let question = format!("{verb} {}?", names.join(", "));
    ensure!(confirm(&question, arguments.yes || switch == Switch::On)?, "nothing is changed");
    for (host, _, patch) in &patches {
        site.api::<BareMetalHost>().patch(host, &PatchParams::default(), patch).await?;
    }
    for ((host, has_bmc, _), name) in patches.iter().zip(names).filter(|_| !arguments.no_wait) {
        if !has_bmc {
            print(&format!(
                "{name} has no BMC. A service that runs with --netboot sends it Wake-on-LAN's packet, which nothing confirms.\n"
            ))?;
            continue;
        }
        await_power(site, host, switch != Switch::Off).await.context(name.clone())?;
        print(&format!("{name} is {}.\n", if switch == Switch::Off { "off" } else { "on" }))?;
    }
    Ok(())
}

/// Waits until the BMC of the BareMetalHost `name` shows that power, so that switching off is a fence.
pub(super) async fn await_power(site: &Site, name: &str, is_on: bool) -> anyhow::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let host = site.api::<BareMetalHost>().get(name).await?;
        let status = host.status.clone().unwrap_or_default();
        if status.observed_generation == host.metadata.generation {
            let why = text::plain(&status.error_message);
            ensure!(
                why.is_empty(),
                "its power is not confirmed, and the service goes on trying: {why}"
            );
            if status.powered_on == is_on && !host.annotations().contains_key(REBOOT) {
                return Ok(());
            }
        }
        ensure!(
            Instant::now() < deadline,
            "its BMC has not switched it; `muster host missing` may say why"
        );
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
