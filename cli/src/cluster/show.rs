//! `muster cluster list` and `describe`.

use kube::ResourceExt;
use muster_assisted_api::resources::{HostedCluster, NodePool};
use muster_lifecycle::operator::cluster::{kind, state, version};
use serde_json::json;

use crate::connection::Site;
use crate::output::Output;
use crate::{pool, table};

pub(super) async fn list(site: &Site, output: Output) -> anyhow::Result<()> {
    let clusters = site.list::<HostedCluster>().await?;
    let pools = site.list::<NodePool>().await?;
    let row = |cluster: &HostedCluster| {
        let own = || pools.iter().filter(|pool| pool.spec.cluster_name == cluster.name_any());
        let ready: i64 =
            own().filter_map(|pool| pool.status.as_ref()).map(|it| i64::from(it.replicas)).sum();
        let wanted: i64 = own().map(|pool| i64::from(pool.spec.replicas)).sum();
        [
            cluster.name_any(),
            kind(cluster),
            version(cluster),
            format!("{ready} of {wanted}"),
            state(cluster),
        ]
    };
    output.print(&clusters, |all| {
        table::render(["NAME", "CONTROL PLANE", "VERSION", "NODES", "STATE"], all.iter().map(row))
    })
}

pub(super) async fn describe(site: &Site, name: &str, output: Output) -> anyhow::Result<()> {
    let (cluster, pools) = (super::get(site, name).await?, super::pools_of(site, name).await?);
    let plane = cluster.control_plane().cloned().unwrap_or_default();
    let address =
        Some(plane.url).filter(|url| !url.is_empty()).or(cluster.spec.api_server_address.clone());
    let facts = [
        ("Name", name.into()),
        ("State", state(&cluster)),
        ("Control plane", kind(&cluster)),
        ("Version", version(&cluster)),
        ("Release", cluster.release().unwrap_or_default().into()),
        ("API", address.unwrap_or_default()),
        (
            "Port",
            Some(plane.port)
                .filter(|port| *port != 0)
                .map(|port| port.to_string())
                .unwrap_or_default(),
        ),
        ("Pods and Services", plane.networks),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let mut parts = vec![table::headless(known.map(|(label, value)| [label.into(), value]))];
    for pool in &pools {
        parts.push(pool::describe(site, pool).await?.0);
    }
    output.print(&json!({"cluster": cluster, "pools": pools}), |_| parts.join("\n"))
}
