//! Reading what is stored, and storing a plan.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use muster_assisted_api::resources::{BareMetalHost, Condition, NmStateConfig};
use muster_service::{agent_config, check_networks, merge_patch, settled_infra_env};
use serde_json::json;

use super::objects::Settings;
use super::plan::ImportPlan;
use super::stored::Stored;
use crate::connection::{Kind, Site};

const WRITES_AT_ONCE: usize = 8;
const ISO_PATIENCE: Duration = Duration::from_secs(30);

/// The namespace's objects of a kind, by name.
pub(super) async fn all<K: Kind>(site: &Site) -> Result<BTreeMap<String, K>> {
    let list =
        site.list::<K>().await.with_context(|| format!("cannot list the {}s", K::kind(&())))?;
    Ok(list.into_iter().map(|object| (object.name_any(), object)).collect())
}

pub(super) async fn load(site: &Site, infra_env: &str) -> Result<Stored> {
    let infra_env = settled_infra_env(&site.client, &site.namespace, infra_env).await?.spec;
    let everywhere = Api::<BareMetalHost>::all(site.client.clone());
    let mut elsewhere = match everywhere.list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 403 => Vec::new(),
        other => other.context("cannot list the BareMetalHosts")?.items,
    };
    elsewhere.retain(|host| host.namespace().as_ref() != Some(&site.namespace));
    let (hosts, secrets, networks, agents) =
        tokio::try_join!(all(site), all(site), all(site), all(site))?;
    Ok(Stored { infra_env, hosts, secrets, networks, agents, elsewhere })
}

/// By name, each NMStateConfig that `plan` stores, and `None` for each that it deletes.
fn changed_networks(plan: &ImportPlan) -> HashMap<String, Option<&NmStateConfig>> {
    let reconnected = plan.edits.iter().filter(|edit| edit.changes_network());
    reconnected
        .map(|edit| (edit.after.host.name_any(), edit.after.network.as_ref()))
        .chain(plan.leftovers.iter().map(|name| (name.clone(), None)))
        .collect()
}

/// Refuses a plan whose networks the InfraEnv's ISO could not carry.
pub(super) async fn check(
    site: &Site,
    plan: &ImportPlan,
    infra_env: &str,
    stored: &Stored,
) -> Result<()> {
    let changed = changed_networks(plan);
    if changed.is_empty() {
        return Ok(());
    }
    let kept = stored.networks.iter().filter(|(name, _)| !changed.contains_key(*name));
    let all = kept.map(|(_, config)| config).chain(changed.values().copied().flatten());
    let object = settled_infra_env(&site.client, &site.namespace, infra_env).await?;
    check_networks(&site.client, &object, all.cloned().collect(), |name| {
        changed.keys().any(|it| *it == name)
    })
    .await
    .with_context(|| format!("nothing was imported, as the InfraEnv {infra_env} would have no ISO"))
}

/// The BareMetalHosts go last: a machine boots as soon as it has one, and its ISO must hold its network by then.
pub(super) async fn store(
    site: &Site,
    plan: &ImportPlan,
    settings: &Settings,
    stored: &Stored,
) -> Result<()> {
    let networks = changed_networks(plan);
    for (name, _) in networks.iter().filter(|(_, wanted)| wanted.is_none()) {
        site.api::<NmStateConfig>().delete(name, &DeleteParams::default()).await?;
    }
    put(site, networks.values().copied().flatten(), &stored.networks).await?;
    if !networks.is_empty() {
        await_iso(site, &settings.infra_env, &networks).await?;
    }
    let (ca, wanted) = (settings.ca_secret(), || plan.edits.iter().map(|edit| &edit.after));
    put(site, wanted().flat_map(|it| &it.secret).chain(&ca), &stored.secrets).await?;
    put(site, wanted().map(|it| &it.host), &stored.hosts).await
}

/// Patches only what differs from `stored`, so that what others have changed since it was read stays.
async fn put<'a, K: Kind + 'a>(
    site: &Site,
    wanted: impl Iterator<Item = &'a K>,
    stored: &BTreeMap<String, K>,
) -> Result<()> {
    let api = site.api::<K>();
    let put_one = async |object: &K| {
        let name = object.name_any();
        let outcome = match stored.get(&name) {
            None => api.create(&PostParams::default(), object).await,
            Some(old) => {
                let mut patch = merge_patch(&json!(old), json!(object));
                // One that is made afresh lacks what the API has added to the stored one.
                if let Some(fields) = patch.as_object_mut().filter(|_| object.uid().is_none()) {
                    fields.retain(|field, _| matches!(field.as_str(), "data" | "spec"));
                }
                if patch == json!({}) {
                    return Ok(());
                }
                patch["metadata"]["uid"] = json!(old.uid());
                api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await
            }
        };
        outcome.map(drop).with_context(|| format!("cannot store the {} {name}", K::kind(&())))
    };
    stream::iter(wanted).map(put_one).buffer_unordered(WRITES_AT_ONCE).try_collect().await
}

/// Waits until the InfraEnv's ISO carries each of `networks` as it is wanted, or lacks it.
async fn await_iso(
    site: &Site,
    infra_env: &str,
    networks: &HashMap<String, Option<&NmStateConfig>>,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let object = settled_infra_env(&site.client, &site.namespace, infra_env).await?;
        let carried = agent_config(&site.client, &object, None).await?.static_networks;
        let carried: HashMap<_, _> =
            carried.iter().map(|network| (&network.name, network)).collect();
        let is_carried = |(name, wanted): (&String, &Option<&NmStateConfig>)| {
            carried.get(name).copied() == wanted.map(NmStateConfig::network).as_ref()
        };
        if networks.iter().all(is_carried) {
            return Ok(());
        }
        let conditions = object.status.unwrap_or_default().conditions;
        let created = Condition::find(&conditions, "ImageCreated");
        ensure!(
            start.elapsed() < ISO_PATIENCE,
            "the ISO of the InfraEnv {infra_env} has not taken the networks: {}",
            created.map_or("", |condition| &condition.message)
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
