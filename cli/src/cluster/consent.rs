//! The Secret by which the hosts' namespace lets another's pools take them. Only one with rights there can make it.

use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use muster_lifecycle::pools::consent_secret;
use serde_json::{Value, json};

use crate::connection::Site;
use crate::objects;
use crate::output::print;

/// Its label has backups carry it.
pub(super) fn object(hosts: &str, pools: &str) -> Value {
    let labels = json!({"muster.internal/secret": "consent"});
    let metadata = json!({"name": consent_secret(pools), "namespace": hosts, "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"version": "1"}})
}

/// Lets the pools of the site's namespace take the hosts of `hosts`, or says who can.
pub(super) async fn give(site: &Site, hosts: &str) -> anyhow::Result<()> {
    let (own, api) = (&site.namespace, Api::<Secret>::namespaced(site.client.clone(), hosts));
    let secret: Secret = serde_json::from_value(object(hosts, own))?;
    let name = secret.name_any();
    objects::create_namespace(site, hosts).await?;
    match api.create(&PostParams::default(), &secret).await {
        Ok(_) => print(&format!(
            "secret/{name} created in {hosts}, so the pools of {own} may take its approved hosts\n"
        )),
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            eprintln!(
                "You have no rights in {hosts}. Its owner can let you have its hosts with: kubectl create secret generic {name} -n {hosts}"
            );
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}
