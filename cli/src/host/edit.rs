//! Changes to hosts that erase nothing.

use anyhow::{Context, ensure};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use muster_assisted_api::operator::HostSummary;
use muster_assisted_api::resources::{Agent, Machine};
use serde_json::{Map, Value, json};

use super::select::{self, Selection};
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
    patch_all(site, &arguments.selection, json!({"metadata": {"labels": labels}}), "Labelled").await
}

pub(super) async fn withdraw(site: &Site, selection: &Selection) -> anyhow::Result<()> {
    patch_all(site, selection, json!({"spec": {"approved": false}}), "Withdrew the approval of")
        .await
}

async fn patch_all(
    site: &Site,
    selection: &Selection,
    patch: Value,
    done: &str,
) -> anyhow::Result<()> {
    let agents = selection.required(site).await?;
    for agent in &agents {
        let (api, name) = (site.api::<Agent>(), words::name(&HostSummary::of(agent)));
        let stored =
            api.patch(&agent.name_any(), &PatchParams::default(), &Patch::Merge(&patch)).await;
        stored.with_context(|| format!("cannot change {name}"))?;
    }
    print(&format!("{done} {}.\n", count(agents.len(), "host")))
}

pub(super) async fn replace(site: &Site, name: &str, is_agreed: bool) -> anyhow::Result<()> {
    let agent = select::one(site, name).await?;
    let name = words::name(&HostSummary::of(&agent));
    let binding = agent.binding().with_context(|| format!("{name} is in no pool"))?;
    let question = format!(
        "Drain {name}, take it out of the cluster {}, and let another host join?",
        binding.cluster
    );
    ensure!(confirm(&question, is_agreed)?, "nothing is changed");
    let machines = Api::<Machine>::namespaced(site.client.clone(), &binding.namespace);
    machines.delete(&binding.machine, &DeleteParams::default()).await?;
    print(&format!(
        "{name} is leaving. `muster pool describe {}` shows how far that is.\n",
        binding.pool
    ))
}
