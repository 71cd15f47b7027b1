//! The secret half of what is frozen when an install starts. It lives in a Secret until the disk is written.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret as SecretObject;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::orders::BundleFile;
use muster_assisted_api::resources::{Agent, InfraEnv, InstallProfile, KernelArgument};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::controllers::cluster_credentials::ticket;
use crate::controllers::profiles::{self, Origin};
use crate::platform::k8s;

pub(crate) const PURPOSE: &str = "install";
const ENTRY: &str = "install.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Frozen {
    /// It may hold a login.
    image_url: Secret,
    /// The Secret's name. What it holds is read when it is needed, as a registry's password may have changed by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image_pull_secret: Option<String>,
    pub(crate) ssh_authorized_keys: Vec<String>,
    /// In Base64.
    pub(crate) user_data: Option<Secret>,
    pub(crate) callback_token: Secret,
    /// What joins it to its cluster.
    #[serde(default)]
    pub(crate) join_files: Vec<BundleFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) kernel_arguments: Vec<KernelArgument>,
}

const PREFIX: &str = "muster-install-";

fn name(install_id: &str) -> String {
    format!("{PREFIX}{install_id}")
}

/// The install that the Secret `name` is for.
pub(super) fn install_id(name: &str) -> Option<&str> {
    name.strip_prefix(PREFIX)
}

impl Frozen {
    /// Stores the data for a new install, and gives the install's id and the hash of its call-back token.
    pub(super) async fn freeze(
        client: &Client,
        agent: &Agent,
        profile: &InstallProfile,
        infra_env: Option<&InfraEnv>,
    ) -> anyhow::Result<(String, String)> {
        let user_data = profiles::user_data(client, profile).await?;
        let origin = Origin::of(profile, agent.architecture());
        let frozen = Self {
            image_url: origin.url,
            image_pull_secret: origin.pull_secret,
            ssh_authorized_keys: infra_env.map(|object| object.spec.ssh_keys()).unwrap_or_default(),
            user_data: user_data.map(|bytes| Secret::new(BASE64_STANDARD.encode(bytes))),
            callback_token: Secret::generate(),
            kernel_arguments: profile.spec.kernel_arguments.clone(),
            join_files: match agent.binding() {
                Some(binding) => ticket::files(client, agent, binding).await?,
                None => Vec::new(),
            },
        };
        let install_id = Uuid::new_v4().to_string();
        let mut secret = k8s::new_secret(
            name(&install_id),
            PURPOSE,
            &[(ENTRY, &serde_json::to_string(&frozen)?)],
        );
        secret.owner_references_mut().extend(agent.owner_ref(&()));
        let secrets = k8s::namespaced_api::<SecretObject>(client, agent);
        secrets.create(&PostParams::default(), &secret).await?;
        Ok((install_id, frozen.callback_token.hash()))
    }

    /// Where the image of this install, which runs in `namespace`, comes from.
    pub(crate) fn origin(&self, namespace: &str) -> Origin {
        let (url, pull_secret) = (self.image_url.clone(), self.image_pull_secret.clone());
        Origin { url, namespace: namespace.into(), pull_secret }
    }

    /// `None` if someone has deleted it.
    pub(crate) async fn load(
        client: &Client,
        namespace: &str,
        install_id: &str,
    ) -> anyhow::Result<Option<Self>> {
        let secret = Api::<SecretObject>::namespaced(client.clone(), namespace)
            .get_opt(&name(install_id))
            .await?;
        let Some(secret) = secret else { return Ok(None) };
        // The parser's own message could quote a secret.
        let damaged = |_| anyhow::anyhow!("the Secret {} is damaged", name(install_id));
        serde_json::from_str(k8s::secret_entry(&secret, ENTRY)?).map_err(damaged)
    }

    /// Deletes it in the background. One that stays is never served, and is swept up later.
    pub(super) fn discard(client: &Client, namespace: &str, install_id: &str) {
        let (secrets, name) =
            (Api::<SecretObject>::namespaced(client.clone(), namespace), name(install_id));
        tokio::spawn(async move {
            match secrets.delete(&name, &DeleteParams::default()).await {
                Err(error) if !k8s::has_code(&error, 404) => {
                    tracing::warn!("cannot delete the Secret {name}: {error}")
                }
                _ => {}
            }
        });
    }
}
