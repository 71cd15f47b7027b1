//! Changes to hosts that erase nothing.

use anyhow::{Context, ensure};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams};
use muster_assisted_api::resources::{Agent, BareMetalHost, Machine};
use muster_lifecycle::bare_metal::{is_paired_with, relabel};
use muster_lifecycle::operator::{self, HostSummary, Withdrawal};
use serde_json::{Map, Value, json};

use super::select::Selection;
use super::words;
use crate::ask::confirm;
use crate::connection::Site;
use crate::objects;
use crate::output::{count, print};

#[derive(clap::Args)]
pub(super) struct LabelArguments {
    #[command(flatten)]
    selection: Selection,
    /// A label to set. It can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = objects::label, required_unless_present = "remove")]
    set: Vec<(String, String)>,
    /// A label to remove. It can be repeated
    #[arg(long, value_name = "KEY")]
    remove: Vec<String>,
}

pub(super) async fn label(site: &Site, arguments: LabelArguments) -> anyhow::Result<()> {
    let set = arguments.set.into_iter().map(|(key, value)| (key, value.into()));
    let labels: Map<_, _> =
        arguments.remove.into_iter().map(|key| (key, Value::Null)).chain(set).collect();
    let agents = arguments.selection.required(site).await?;
    let machines = site.api::<BareMetalHost>();
    for agent in &agents {
        if let Some(name) = agent.paired_with()
            && let Some(change) = machines.get_opt(name).await?.and_then(|it| relabel(&it, &labels))
        {
            machines.patch(name, &PatchParams::default(), &Patch::Merge(change)).await?;
        }
        patch(site, agent, json!({"metadata": {"labels": labels}})).await?;
    }
    print(&format!("Labelled {}.\n", count(agents.len(), "host")))
}

pub(super) async fn withdraw(site: &Site, selection: &Selection) -> anyhow::Result<()> {
    let (agents, machines) = (selection.required(site).await?, site.api::<BareMetalHost>());
    for agent in &agents {
        let Withdrawal { spec_patch, bare_metal_patch } = operator::withdraw(agent);
        patch(site, agent, json!({"spec": spec_patch})).await?;
        if let Some((name, change)) = agent.paired_with().zip(bare_metal_patch)
            && machines.get_opt(name).await?.is_some_and(|host| is_paired_with(&host, agent))
        {
            machines.patch(name, &PatchParams::default(), &Patch::Merge(change)).await?;
        }
    }
    print(&format!("Withdrew what was asked of {}.\n", count(agents.len(), "host")))
}

pub(super) async fn patch(site: &Site, agent: &Agent, change: Value) -> anyhow::Result<()> {
    let (api, change) = (site.api::<Agent>(), Patch::Merge(change));
    let stored = api.patch(&agent.name_any(), &PatchParams::default(), &change).await;
    stored.with_context(|| format!("cannot change {}", words::name(&HostSummary::of(agent))))?;
    Ok(())
}

pub(super) async fn replace(
    site: &Site,
    selection: &Selection,
    is_agreed: bool,
) -> anyhow::Result<()> {
    let (agents, mut nodes) = (selection.required(site).await?, Vec::new());
    for agent in &agents {
        let name = words::name(&HostSummary::of(agent));
        let binding = agent.binding().with_context(|| format!("{name} is in no pool"))?;
        nodes.push((name, binding));
    }
    let names = Vec::from_iter(
        nodes.iter().map(|(name, it)| format!("{name} out of the cluster {}", it.cluster)),
    );
    let question = format!("Drain and take {}, and let other hosts join?", names.join(", "));
    ensure!(confirm(&question, is_agreed)?, "nothing is changed");
    for (done, (name, binding)) in nodes.iter().enumerate() {
        let site = Site {
            client: site.client.clone(),
            config: site.config.clone(),
            namespace: binding.namespace.clone(),
        };
        site.api::<Machine>().delete(&binding.machine, &DeleteParams::default()).await?;
        print(&format!(
            "{name} is leaving. `muster pool describe {}` shows how far that is.\n",
            binding.pool
        ))?;
        if done + 1 < nodes.len() {
            crate::pool::wait(&site, std::slice::from_ref(&binding.pool)).await?;
        }
    }
    Ok(())
}
