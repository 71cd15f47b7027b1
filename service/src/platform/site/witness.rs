//! Noticing that the data folder is a copy, whose approvals may have been withdrawn since it was made.

use std::os::unix::fs::MetadataExt;

use anyhow::Context;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::bare_metal::{ERASE_ONCE, REBOOT};
use muster_assisted_api::resources::{Agent, BareMetalHost, NodePool};
use muster_lifecycle as lifecycle;
use serde_json::json;

use super::data_dir::DataDir;
use crate::platform::k8s;

const WITNESS: &str = "witness";

/// Suspends every unspent approval, stops every rollout and drops every one-time consent if the folder was copied here, by whatever tool.
///
/// The witness holds the time at which the file `version` last changed. A copy has the same witness and a newer file,
/// as no tool can set that time. Both are rewritten at each start, so that no tool skips them as unchanged.
pub(crate) async fn suspend_if_copied(folder: &DataDir, client: &Client) -> anyhow::Result<()> {
    let changed = || {
        let metadata =
            folder.path("version").metadata().context("cannot read the data folder's version")?;
        anyhow::Ok(format!("{}.{:09}\n", metadata.ctime(), metadata.ctime_nsec()))
    };
    if std::fs::read_to_string(folder.path(WITNESS)).ok() != Some(changed()?) {
        for agent in Api::<Agent>::all(client.clone()).list(&ListParams::default()).await? {
            let mut status = agent.status.clone().unwrap_or_default();
            let notices =
                lifecycle::restore(&mut status.record, &lifecycle::Request::of(&agent), k8s::now());
            let api: Api<Agent> = k8s::namespaced_api(client, &agent);
            k8s::store_status(client, &agent, &status).await?;
            if agent.spec.recall.is_some() {
                api.patch(
                    &agent.name_any(),
                    &PatchParams::default(),
                    &Patch::Merge(json!({"spec": {"recall": null}})),
                )
                .await?;
            }
            notices.into_iter().for_each(|notice| k8s::publish(client, &agent, notice));
        }
        for pool in Api::<NodePool>::all(client.clone()).list(&ListParams::default()).await? {
            if let Some(status) = lifecycle::pools::restore(&pool) {
                k8s::store_status(client, &pool, &status).await?;
            }
        }
        for host in Api::<BareMetalHost>::all(client.clone()).list(&ListParams::default()).await? {
            if host.has_consent() || host.annotations().contains_key(REBOOT) {
                let (api, name) =
                    (k8s::namespaced_api::<BareMetalHost>(client, &host), host.name_any());
                let patch = json!({"metadata": {"annotations": {REBOOT: null, ERASE_ONCE: null}}, "spec": {"eraseOnce": null}});
                api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
            }
        }
    }
    folder.write_version()?;
    folder.write(WITNESS, &changed()?).map(drop)
}
