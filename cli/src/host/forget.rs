//! `muster host forget`.

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use muster_assisted_api::resources::{Agent, BareMetalHost, NmStateConfig, labels};
use muster_lifecycle::operator::unconfirmed_fence;
use serde_json::json;

use super::describe;
use super::select::{self, Known};
use crate::ask::confirm;
use crate::connection::{Kind, Site};
use crate::output::{count, print};
use crate::table::indented;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The hosts, also those that were expected and never came
    #[arg(required = true, value_name = "HOST")]
    hosts: Vec<String>,
    /// Only free its name and its row of the rack list for another machine. Its record stays, unapproved, as old-NAME
    #[arg(long)]
    keep_record: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(site: &Site, arguments: Arguments) -> anyhow::Result<()> {
    let hosts = select::known(site, &arguments.hosts).await?;
    for Known { name, agent, bare_metal_host } in &hosts {
        agent.iter().try_for_each(|agent| check_idle(name, agent))?;
        let agent = agent.as_ref().filter(|_| !arguments.keep_record);
        if let Some(binding) = agent.and_then(Agent::binding) {
            bail!(
                "{name} is a node of the pool {}; first replace it, which drains it",
                binding.pool
            );
        }
        if let Some(host) = bare_metal_host {
            // A token that may not do all of it must do none.
            let rehearsal = delete_imported(site, host, true).await;
            rehearsal.with_context(|| {
                format!("cannot forget {name}, whose login or network was imported with it")
            })?;
        }
        let receipts = agent.map(describe::receipts).unwrap_or_default();
        print(&format!("{name}\n{}", indented(&receipts)))?;
        if let Some(warning) = bare_metal_host.as_ref().and_then(unconfirmed_fence) {
            eprintln!("Warning: {name}: {warning}.");
        }
    }
    let what = if arguments.keep_record { "the name, BMC and network of " } else { "" };
    let what = format!("{what}{}", count(hosts.len(), "host"));
    ensure!(confirm(&format!("Forget {what}?"), arguments.yes)?, "nothing is changed");
    for Known { agent, bare_metal_host, .. } in &hosts {
        // This first: it would boot a machine that has no Agent, and approve the one that appears.
        if let Some(host) = bare_metal_host {
            delete(site, host, false).await?;
            delete_imported(site, host, false).await?;
        }
        match agent {
            Some(agent) if arguments.keep_record => {
                let spec =
                    json!({"approved": false, "hostname": format!("old-{}", agent.hostname())});
                let unpaired = json!({
                    "annotations": {labels::PAIRED_WITH: null}, "labels": {labels::BARE_METAL_HOST: null},
                });
                let patch = Patch::Merge(json!({"metadata": unpaired, "spec": spec}));
                site.api::<Agent>()
                    .patch(&agent.name_any(), &PatchParams::default(), &patch)
                    .await?;
            }
            Some(agent) => delete(site, agent, false).await?,
            None => {}
        }
    }
    print(&format!("Forgot {what}.\n"))
}

fn check_idle(name: &str, agent: &Agent) -> anyhow::Result<()> {
    let is_writing =
        agent.record().is_some_and(|it| it.is_erasing() || it.running_install().is_some());
    ensure!(
        !(is_writing && agent.shows_connected()),
        "{name} is writing a disk; wait for that, or withdraw its approval"
    );
    Ok(())
}

/// Deletes what `muster import` made beside `host`. A Secret or network of the operator's own stays.
async fn delete_imported(site: &Site, host: &BareMetalHost, dry_run: bool) -> anyhow::Result<()> {
    let imported = |name: &str| {
        ListParams::default().labels(labels::IMPORTED_INTO).fields(&format!("metadata.name={name}"))
    };
    for network in site.api::<NmStateConfig>().list(&imported(&host.name_any())).await? {
        delete(site, &network, dry_run).await?;
    }
    let login = |host: &BareMetalHost| Some(host.spec.bmc.as_ref()?.credentials_name.clone());
    let others = site.list::<BareMetalHost>().await?;
    let is_shared = others.iter().any(|it| it.uid() != host.uid() && login(it) == login(host));
    if let Some(name) = login(host).filter(|_| !is_shared) {
        for secret in site.api::<Secret>().list(&imported(&name)).await? {
            delete(site, &secret, dry_run).await?;
        }
    }
    Ok(())
}

/// Deletes `object`, and not a later one of its name.
async fn delete<K: Kind>(site: &Site, object: &K, dry_run: bool) -> anyhow::Result<()> {
    let only = Preconditions { uid: object.uid(), resource_version: None };
    site.api::<K>()
        .delete(
            &object.name_any(),
            &DeleteParams { dry_run, ..DeleteParams::default() }.preconditions(only),
        )
        .await?;
    Ok(())
}
