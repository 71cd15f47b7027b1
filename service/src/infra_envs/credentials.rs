//! The Secret in which an InfraEnv keeps its id, its token and a copy of what its ISO carries.

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::config::{AgentConfig, Secret};
use muster_assisted_api::resources::{Condition, InfraEnv};
use serde_json::json;

use crate::cluster;

pub(super) const PURPOSE: &str = "enrolment";
const CONFIG_ENTRY: &str = "config.json";

/// What lets a host enrol in one InfraEnv.
pub(crate) struct Credentials {
    pub(crate) id: String,
    pub(crate) token: Secret,
    /// The part of the media URLs that is hard to guess. It dies with the token, and does not give it away.
    pub(crate) media_key: String,
}

fn secret_name(infra_env: &str) -> String {
    format!("{infra_env}-muster-enrolment")
}

fn secrets(client: &Client, object: &InfraEnv) -> Api<SecretObject> {
    Api::namespaced(client.clone(), &object.namespace().unwrap_or_default())
}

impl Credentials {
    /// Loads them, making them first if need be.
    pub(super) async fn ensure(client: &Client, object: &InfraEnv) -> anyhow::Result<Self> {
        let (secrets, name) = (secrets(client, object), secret_name(&object.name_any()));
        let make = || {
            let id = object.uid().unwrap_or_default();
            let mut secret = cluster::new_secret(
                name.clone(),
                PURPOSE,
                &[("id", &id), ("token", Secret::generate().expose())],
            );
            secret.owner_references_mut().extend(object.controller_owner_ref(&()));
            Ok(secret)
        };
        let mut secret = cluster::ensure_secret(&secrets, &name, make).await?;
        let is_ours =
            secret.labels().get(cluster::SECRET_LABEL).is_some_and(|purpose| purpose == PURPOSE);
        ensure!(is_ours, "the Secret {name} is in the way; rename it or the InfraEnv");
        // A token that a deleted InfraEnv of the same name left behind must not come back to life.
        if secret
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) != object.metadata.uid.as_ref())
        {
            let only_that_one = Preconditions { uid: secret.uid(), resource_version: None };
            secrets.delete(&name, &DeleteParams::default().preconditions(only_that_one)).await?;
            secret = cluster::ensure_secret(&secrets, &name, make).await?;
        }
        let token = Secret::new(cluster::secret_entry(&secret, "token")?);
        let mut media_key = Secret::new(format!("media {}", token.expose())).hash();
        media_key.truncate(40);
        Ok(Self { id: cluster::secret_entry(&secret, "id")?.into(), token, media_key })
    }
}

/// Keeps `config` where [`agent_config`] finds it.
pub(super) async fn store_config(
    client: &Client,
    object: &InfraEnv,
    config: &AgentConfig,
) -> anyhow::Result<()> {
    let patch = json!({"stringData": {CONFIG_ENTRY: serde_json::to_string(config)?}});
    let name = secret_name(&object.name_any());
    secrets(client, object).patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}

/// What the ISO of the InfraEnv `name` carries.
pub async fn agent_config(
    client: Client,
    namespace: &str,
    name: &str,
) -> anyhow::Result<AgentConfig> {
    let infra_envs = Api::<InfraEnv>::namespaced(client.clone(), namespace);
    let missing = || {
        format!(
            "there is no InfraEnv {name} in the namespace {namespace}; name its namespace with -n"
        )
    };
    infra_envs.get_opt(name).await?.with_context(missing)?;
    // It may have been created or edited a moment ago.
    let is_reconciled = |object: Option<&InfraEnv>| {
        object.is_none_or(|object| {
            object
                .status
                .as_ref()
                .is_some_and(|s| s.observed_generation == object.metadata.generation)
        })
    };
    let reconciled = kube::runtime::wait::await_condition(infra_envs, name, is_reconciled);
    let object = tokio::time::timeout(std::time::Duration::from_secs(30), reconciled).await;
    let object = object
        .context("the service has not taken up the InfraEnv; is it running?")??
        .with_context(missing)?;

    let secret = secrets(&client, &object).get_opt(&secret_name(name)).await?;
    let config = secret
        .as_ref()
        .and_then(|secret| cluster::secret_entry(secret, CONFIG_ENTRY).ok())
        .with_context(|| {
            let condition = object
                .status
                .as_ref()
                .and_then(|status| Condition::find(&status.conditions, "ImageCreated"));
            format!(
                "the InfraEnv has no configuration: {}",
                condition.map_or("", |condition| &condition.message)
            )
        })?;
    Ok(serde_json::from_str(config)?)
}
