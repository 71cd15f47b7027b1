//! A cluster, in the words of the command line and the console.

use muster_assisted_api::resources::{Condition, HostedCluster};

/// Who runs its control plane.
pub fn kind(cluster: &HostedCluster) -> String {
    match (cluster.is_hosted(), cluster.spec.distribution.name()) {
        (true, _) => "hosted".into(),
        (false, name) if cluster.is_own() => format!("{name} on its servers"),
        (false, name) => format!("existing {name}"),
    }
}

/// Its version of Kubernetes, or nothing.
pub fn version(cluster: &HostedCluster) -> String {
    let hosted = cluster.control_plane().map(|it| it.version.clone());
    hosted.or_else(|| cluster.status.as_ref()?.version.clone()).unwrap_or_default()
}

/// Whether its API answers, and if not, why.
pub fn state(cluster: &HostedCluster) -> String {
    let conditions = cluster.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let remark = cluster.control_plane().map(|it| &it.message).filter(|it| !it.is_empty());
    match (Condition::find(conditions, "Available"), remark) {
        (Some(available), Some(remark)) if available.is_true() => {
            format!("Available, but {remark}")
        }
        (Some(available), None) if available.is_true() => "Available".into(),
        (Some(available), _) => format!("Not available: {}", available.message),
        (None, _) => "The service has not taken it up".into(),
    }
}
