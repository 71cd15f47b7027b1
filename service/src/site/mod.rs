//! What makes one installation of Muster itself: its folder, addresses, CA and operator's token.

pub(crate) mod access;
pub(crate) mod addresses;
pub(crate) mod announcement;
pub(crate) mod data_dir;
pub(crate) mod pki;
pub(crate) mod restore;

use anyhow::Context;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::cluster;

/// Where the site's own Secrets are.
const NAMESPACE: &str = "muster-system";

/// The site's own Secrets, whose namespace is made if need be.
pub(crate) async fn secrets(client: &Client) -> anyhow::Result<Api<Secret>> {
    let metadata = ObjectMeta { name: Some(NAMESPACE.into()), ..ObjectMeta::default() };
    match Api::all(client.clone())
        .create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() })
        .await
    {
        Err(error) if !cluster::has_code(&error, 409) => {
            Err(error).context("cannot create the service's namespace")
        }
        _ => Ok(Api::namespaced(client.clone(), NAMESPACE)),
    }
}
