//! The API address that the servers of k3s or RKE2 hold themselves, through kube-vip.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, HostedCluster};
use serde_json::json;

use crate::Rejection;
use crate::pools::Endpoint;

const IMAGE: &str = "ghcr.io/kube-vip/kube-vip:v1.2.3";
const NAME: &str = "muster-kube-vip";

/// The address that the servers of `cluster` are to hold, if any.
pub fn address(cluster: &HostedCluster) -> Result<Option<IpAddr>, Rejection> {
    if cluster.spec.virtual_ip.is_none() {
        return Ok(None);
    }
    let endpoint = Endpoint::of(cluster, None)?;
    let address =
        endpoint.host().parse().ok().filter(|_| cluster.is_own() && endpoint.port() == 6443);
    address.map(Some).ok_or(
        "spec.virtualIP needs a cluster that Muster forms, and a free IP address with no port as spec.apiServerAddress".into(),
    )
}

fn networks(agent: &Agent) -> impl Iterator<Item = IpNet> {
    agent.addresses().filter_map(|text| text.parse().ok())
}

/// Refuses the virtual IP of `cluster` if one of `hosts` has it, or an older one of the namespace's `clusters`.
pub fn check_free(
    cluster: &HostedCluster,
    hosts: &[Arc<Agent>],
    clusters: &[Arc<HostedCluster>],
) -> Result<(), Rejection> {
    let Some(wanted) = address(cluster)? else { return Ok(()) };
    let host = hosts.iter().find(|host| networks(host).any(|it| it.addr() == wanted));
    let age = |it: &HostedCluster| (it.creation_timestamp(), it.name_any());
    let rival = clusters.iter().find(|it| {
        it.namespace() == cluster.namespace()
            && age(it) < age(cluster)
            && address(it) == Ok(Some(wanted))
    });
    let holder = host.map(|it| format!("the host {}", it.hostname()));
    match holder.or(rival.map(|it| format!("the cluster {}", it.name_any()))) {
        Some(holder) => Err(format!(
            "the virtual IP {wanted} is the address of {holder}; give the cluster a free one"
        )
        .into()),
        None => Ok(()),
    }
}

/// Refuses a server that could not announce `address` to its neighbours.
pub fn check_server(agent: &Agent, address: IpAddr) -> Result<(), Rejection> {
    let own = Vec::from_iter(networks(agent));
    // DHCPv6 gives an address without its network.
    let is_near = |network: &IpNet| match network.addr() {
        IpAddr::V6(_) => IpNet::new(network.addr(), network.prefix_len().min(64))
            .is_ok_and(|it| it.contains(&address)),
        IpAddr::V4(_) => network.contains(&address),
    };
    if own.iter().any(|network| network.addr() == address) {
        Err(format!(
            "the virtual IP {address} is the host's own address; give the cluster a free one"
        )
        .into())
    } else if own
        .iter()
        .any(|it| it.prefix_len() < 31 && [it.network(), it.broadcast()].contains(&address))
    {
        Err(format!("the virtual IP {address} stands for the host's whole network; give the cluster a free one").into())
    } else if own.iter().any(is_near) {
        Ok(())
    } else {
        Err(format!("the host has no address in the network of the virtual IP {address}").into())
    }
}

/// What a server applies when it starts. kube-vip only elects the holder, so it may keep nothing but Leases.
pub(super) fn manifest(cluster: &HostedCluster, address: IpAddr) -> String {
    let settings = cluster.spec.virtual_ip.clone().unwrap_or_default();
    let values = [
        ("address", address.to_string()),
        ("vip_subnet", if address.is_ipv4() { "32" } else { "128" }.into()),
        ("vip_interface", settings.interface.unwrap_or_default()),
        ("cp_namespace", "kube-system".into()),
    ];
    let switches = ["cp_enable", "vip_arp", "vip_leaderelection"].map(|name| (name, "true".into()));
    let env = values
        .into_iter()
        .chain(switches)
        .map(|(name, value)| json!({"name": name, "value": value}));
    let node =
        json!({"name": "vip_nodename", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
    let container = json!({
        "name": "kube-vip", "image": settings.image.as_deref().unwrap_or(IMAGE), "args": ["manager"],
        "env": Vec::from_iter(env.chain([node])),
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"]}},
    });
    let pod = json!({
        "serviceAccountName": NAME, "hostNetwork": true, "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"node-role.kubernetes.io/control-plane": "true"},
        "tolerations": [{"operator": "Exists"}], "containers": [container],
    });
    let (metadata, labels, rbac) = (
        json!({"name": NAME, "namespace": "kube-system"}),
        json!({"app.kubernetes.io/name": NAME}),
        "rbac.authorization.k8s.io",
    );
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "list", "watch", "create", "update"]});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata, "rules": [rule]}),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}],
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata,
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }),
    ];
    objects.map(|object| format!("---\n{object}\n")).concat()
}
