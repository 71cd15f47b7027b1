//! What makes one installation of Muster itself: its folder, addresses and CA.

pub(crate) mod addresses;
pub(crate) mod announcement;
pub(crate) mod data_dir;
pub(crate) mod kubeconfig;
pub(crate) mod links;
pub(crate) mod pki;
pub(crate) mod witness;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::platform::k8s;

/// Where the site's own Secrets and Leases are.
pub(crate) const NAMESPACE: &str = "muster-system";

/// The name of the Deployment, of its Service, and of what else the manifest makes.
pub(crate) const NAME: &str = "muster";

/// The site's own Secrets.
pub(crate) fn secrets(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), NAMESPACE)
}

pub(crate) async fn ensure_namespace(client: &Client, name: &str) -> kube::Result<()> {
    let namespaces = Api::<Namespace>::all(client.clone());
    if namespaces.get_opt(name).await?.is_some() {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    match namespaces
        .create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() })
        .await
    {
        Err(error) if !k8s::has_code(&error, 409) => Err(error),
        _ => Ok(()),
    }
}

/// For the operator's commands. No controller asks.
pub(crate) async fn is_embedded(client: &Client) -> kube::Result<bool> {
    Ok(client.apiserver_version().await?.git_version.contains("+kube-store-"))
}
