//! `muster host power`.

use anyhow::{Context, ensure};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::operator::Switch;
use muster_assisted_api::resources::BareMetalHost;

use super::select::{self, Known};
use crate::ask::confirm;
use crate::connection::Site;
use crate::output::print;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A host that is not installed comes on with the ISO
    action: Action,
    /// The hosts, also those that are expected and have not appeared
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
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
    for Known { name, bare_metal_host, .. } in select::known(site, &arguments.hosts).await? {
        let host = bare_metal_host
            .with_context(|| format!("{name} has no BMC that Muster knows; import one"))?;
        let patch = host.power_patch(switch).map_err(anyhow::Error::msg).context(name.clone())?;
        patches.push((host.name_any(), Patch::Merge(patch)));
        names.push(name);
    }
    let question = format!("{verb} {}?", names.join(", "));
    ensure!(confirm(&question, arguments.yes || switch == Switch::On)?, "nothing is changed");
    for ((host, patch), name) in patches.iter().zip(names) {
        site.api::<BareMetalHost>().patch(host, &PatchParams::default(), patch).await?;
        print(&format!("{name}: asked for; the service tells its BMC.\n"))?;
    }
    Ok(())
}
