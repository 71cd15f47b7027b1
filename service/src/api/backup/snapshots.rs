//! The data of hosted control planes. In a backup, each snapshot is compressed and cut into lines.

use std::io::Write;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, Resource, ResourceExt};
use muster_assisted_api::resources::HostedCluster;
use serde_json::json;

use super::file::{Contents, Writer};
use crate::api::control_plane_calls::{put_snapshot, take_snapshot};
use crate::controllers::control_planes::keys_secret;
use crate::platform::k8s;

/// The kind of those lines. No API has it.
pub(super) const KIND: &str = "EtcdSnapshotPart";

const PART_BYTES: usize = 1 << 20;

/// The compressed snapshot of `cluster`.
pub(super) async fn take(client: &Client, cluster: &HostedCluster) -> anyhow::Result<Vec<u8>> {
    let mut packed = zstd::Encoder::new(Vec::new(), 0)?;
    take_snapshot(client, cluster, &mut packed).await?;
    Ok(packed.finish()?)
}

pub(super) fn add(
    writer: &mut Writer<impl Write>,
    cluster: &HostedCluster,
    packed: &[u8],
) -> std::io::Result<()> {
    packed.chunks(PART_BYTES).try_for_each(|part| {
        let (metadata, data) = (json!({"name": cluster.id()}), BASE64_STANDARD.encode(part));
        writer.add(&json!({"apiVersion": "muster.internal/v1", "kind": KIND, "metadata": metadata, "data": data}))
    })
}

/// Hands the service each snapshot whose cluster is here. Returns the clusters that start from theirs, and the others.
pub(super) async fn restore(
    client: &Client,
    contents: &Contents,
) -> anyhow::Result<(Vec<String>, Vec<String>)> {
    let (mut used, mut unused) = (Vec::new(), Vec::new());
    for saved in contents.objects("HostedCluster") {
        let saved: HostedCluster = saved?.try_parse()?;
        let mut packed = Vec::new();
        for part in contents.objects(KIND).flatten().filter(|part| part.name_any() == saved.id()) {
            BASE64_STANDARD
                .decode_vec(part.data["data"].as_str().unwrap_or_default(), &mut packed)?;
        }
        if packed.is_empty() {
            continue;
        }
        let (namespace, name) = k8s::address(&saved);
        let here =
            Api::<HostedCluster>::namespaced(client.clone(), &namespace).get_opt(&name).await?;
        let is_used = match here.filter(|it| k8s::is_restoring(it) || it.id() == saved.id()) {
            Some(here) => {
                restore_keys(client, contents, &here).await?;
                let failed = || format!("cannot restore the data of the cluster {name}");
                put_snapshot(client, saved.id(), zstd::decode_all(&packed[..])?)
                    .await
                    .with_context(failed)?
            }
            None => false,
        };
        if is_used { &mut used } else { &mut unused }.push(format!("{namespace}/{name}"));
    }
    Ok((used, unused))
}

/// Unlike other Secrets of an owner that was kept, these cannot have been revoked: its data is of no use without them.
async fn restore_keys(
    client: &Client,
    contents: &Contents,
    cluster: &HostedCluster,
) -> anyhow::Result<()> {
    let address = (cluster.namespace().unwrap_or_default(), keys_secret(&cluster.name_any()));
    if let Some(saved) = contents.objects("Secret").flatten().find(|it| k8s::address(it) == address)
    {
        let mut secret: Secret = saved.try_parse()?;
        secret.metadata = super::restore::fresh(&secret.metadata);
        secret.owner_references_mut().extend(cluster.controller_owner_ref(&()));
        k8s::ensure_secret(
            &k8s::namespaced_api(client, cluster),
            &address.1,
            || Ok(secret.clone()),
        )
        .await?;
    }
    Ok(())
}
