//! Storing an operator's decision about a host, but only while it would do what the operator was shown.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use muster_assisted_api::resources::{Agent, BareMetalHost, InfraEnv, InstallProfile};
use muster_lifecycle::bare_metal::is_paired_with;
use muster_lifecycle::managers;
use muster_lifecycle::operator::{self, Intent, Proposal, Surroundings};
use muster_lifecycle::statuses::classification::LABEL_PREFIX;
use serde_json::{Value, json};

use crate::platform::k8s;

/// How long the service gets to take up an edit.
const PATIENCE: Duration = Duration::from_secs(30);

/// An edit is made again if the host reported something else at the same moment.
const ATTEMPTS: usize = 5;

pub(crate) const CHANGED: &str =
    "it has changed since the preview, and is left as it is; look at it again";

/// What `intent` would do to `agent`, or why it cannot be done.
pub async fn propose(client: &Client, agent: &Agent, intent: &Intent) -> anyhow::Result<Proposal> {
    let surroundings = surroundings(client, agent, intent).await?;
    Ok(operator::propose(agent, &surroundings, intent)?)
}

async fn surroundings(
    client: &Client,
    agent: &Agent,
    intent: &Intent,
) -> kube::Result<Surroundings> {
    let mut surroundings = Surroundings::default();
    if let Some(name) = agent.infra_env() {
        surroundings.infra_env =
            k8s::namespaced_api::<InfraEnv>(client, agent).get_opt(name).await?;
    }
    if let Some(name) = surroundings.profile_name(agent, intent) {
        let profiles = match agent.binding() {
            Some(binding) => Api::<InstallProfile>::namespaced(client.clone(), &binding.namespace),
            None => k8s::namespaced_api(client, agent),
        };
        surroundings.profile = profiles.get_opt(&name).await?;
    }
    if let Some(name) = agent.paired_with() {
        let host = k8s::namespaced_api::<BareMetalHost>(client, agent).get_opt(name).await?;
        surroundings.bare_metal_host = host.filter(|host| is_paired_with(host, agent));
    }
    if agent.labels().keys().any(|key| key.starts_with(LABEL_PREFIX)) {
        // One who may not read them still decides, and the service applies them.
        let classes = k8s::namespaced_api(client, agent).list(&ListParams::default()).await;
        surroundings.classes = classes.map(|list| list.items).unwrap_or_default();
    }
    Ok(surroundings)
}

/// Does what `shown` says, if the same decision would still do exactly that. Gives the Agent with its new status.
pub async fn carry_out(client: &Client, shown: &Proposal) -> anyhow::Result<Agent> {
    carry_out_as(client, shown, managers::COMMAND_LINE).await
}

/// The same, under the field manager `manager`.
pub(crate) async fn carry_out_as(
    client: &Client,
    shown: &Proposal,
    manager: &str,
) -> anyhow::Result<Agent> {
    let options = &k8s::managed_by(manager);
    let api = Api::<Agent>::namespaced(client.clone(), &shown.host.namespace);
    let mut agent = settled(&api, &shown.host.id).await?;
    let surroundings = surroundings(client, &agent, &shown.intent).await?;
    let fresh = operator::propose(&agent, &surroundings, &shown.intent);
    let fresh = fresh.context(CHANGED)?;
    ensure!(fresh.seal == shown.seal, CHANGED);
    let seen = agent.clone();
    for patch in &fresh.spec_patches {
        agent = store(&api, options, &seen, agent, patch).await?;
    }
    if let Some((patch, host)) = fresh.bare_metal_patch.zip(surroundings.bare_metal_host) {
        tell(&k8s::namespaced_api(client, &seen), options, &host, patch).await.with_context(
            || {
                format!(
                    "the decision is stored, and the BareMetalHost {} is not told",
                    host.name_any()
                )
            },
        )?;
    }
    Ok(agent)
}

/// Patches a BareMetalHost, unless its spec is no longer that of `seen`: it may now name another machine.
async fn tell(
    api: &Api<BareMetalHost>,
    options: &PatchParams,
    seen: &BareMetalHost,
    mut patch: Value,
) -> anyhow::Result<()> {
    for _ in 0..ATTEMPTS {
        let host = api.get(&seen.name_any()).await?;
        ensure!(
            (host.uid(), host.metadata.generation) == (seen.uid(), seen.metadata.generation),
            "it has been edited meanwhile"
        );
        patch["metadata"]["resourceVersion"] = host.resource_version().into();
        match api.patch(&seen.name_any(), options, &Patch::Merge(&patch)).await {
            Err(error) if k8s::has_code(&error, 409) => {}
            stored => return Ok(stored.map(drop)?),
        }
    }
    bail!("it keeps changing")
}

/// Patches the spec of `agent`, unless someone else has, or its disks are no longer those of `seen`.
async fn store(
    api: &Api<Agent>,
    options: &PatchParams,
    seen: &Agent,
    mut agent: Agent,
    spec: &Value,
) -> anyhow::Result<Agent> {
    let facts = |agent: &Agent| {
        let install = agent.record().and_then(|record| record.install());
        let disks = agent.hardware().map(|hardware| hardware.disks.clone());
        (agent.uid(), disks, install.map(|install| install.id.clone()), agent.binding().cloned())
    };
    let (name, generation) = (agent.name_any(), agent.metadata.generation);
    for _ in 0..ATTEMPTS {
        ensure!(
            facts(&agent) == facts(seen) && agent.metadata.generation == generation,
            "it changed while the decision was being stored; look at it, and decide again"
        );
        let patch =
            json!({"metadata": {"resourceVersion": agent.resource_version()}, "spec": spec});
        match api.patch(&name, options, &Patch::Merge(patch)).await {
            Err(error) if k8s::has_code(&error, 409) => agent = settled(api, &name).await?,
            stored => {
                stored?;
                return settled(api, &name).await;
            }
        }
    }
    bail!("it keeps changing; try again")
}

/// The Agent, once its status reflects its spec.
async fn settled(api: &Api<Agent>, name: &str) -> anyhow::Result<Agent> {
    let poll = async {
        let mut pause = Duration::from_millis(50);
        loop {
            let agent = api.get_opt(name).await?.context("its Agent has been deleted")?;
            if agent.is_settled() {
                return Ok(agent);
            }
            tokio::time::sleep(pause).await;
            // Many decisions at once would otherwise keep a busy service from taking up any.
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    };
    let slow = "the service has not taken up the host's latest edit; is it running?";
    tokio::time::timeout(PATIENCE, poll).await.context(slow)?
}
