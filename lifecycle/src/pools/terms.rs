//! A pool's and a cluster's specs, checked.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::core::Selector;
use url::Url;

use crate::Rejection;
use crate::clusters::virtual_ip;
use muster_assisted_api::resources::{Agent, Distribution, HostedCluster, NodePool, labels};
use muster_assisted_api::{hostname, quantity};

const API_PORT: u16 = 6443;

/// Where RKE2's servers take new nodes.
const SUPERVISOR_PORT: u16 = 9345;

/// A control plane as hosts dial it.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    host: String,
    port: u16,
    distribution: Distribution,
}

impl Endpoint {
    /// The cluster's `apiServerAddress`, else `server`, which is that of its kubeconfig.
    pub fn of(cluster: &HostedCluster, server: Option<&str>) -> Result<Self, Rejection> {
        let given = cluster
            .spec
            .api_server_address
            .as_deref()
            .map(str::trim)
            .filter(|text| !text.is_empty());
        let text = given.or(server).ok_or(
            "spec.apiServerAddress is missing; give the name that will lead to the servers",
        )?;
        let own_port = cluster.control_plane().map_or(API_PORT, |it| it.port);
        let (bare, usual) =
            text.strip_prefix("https://").map_or((text, own_port), |rest| (rest, 443));
        let bare = if bare.parse::<std::net::Ipv6Addr>().is_ok() {
            format!("[{bare}]")
        } else {
            bare.trim_end_matches('/').into()
        };
        // Under a scheme with no port of its own, every port that is given is kept.
        let url = Url::parse(&format!("api://{bare}"))
            .ok()
            .filter(|url| url.path().is_empty() && url.query().is_none() && !bare.contains('@'));
        let is_host = |host: &&str| {
            host.starts_with('[')
                || hostname::is_dns_name(host)
                || host.parse::<std::net::Ipv4Addr>().is_ok()
        };
        let host = url.as_ref().and_then(|url| url.host_str().filter(is_host));
        let host = host.ok_or("spec.apiServerAddress must be a name or an address, with a port if that is not 6443")?.to_ascii_lowercase();
        Ok(Self {
            host,
            port: url.and_then(|url| url.port()).unwrap_or(usual),
            distribution: cluster.spec.distribution,
        })
    }

    /// Its name or address, without brackets.
    pub fn host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.port)
    }

    fn join_port(&self) -> u16 {
        if self.distribution == Distribution::Rke2 { SUPERVISOR_PORT } else { self.port }
    }

    pub(super) fn join_url(&self) -> String {
        format!("https://{}:{}", self.host, self.join_port())
    }

    /// Each `HOST:PORT` that a joining host must reach.
    pub fn targets(&self) -> Vec<String> {
        let mut targets: Vec<_> =
            [self.port, self.join_port()].map(|port| format!("{}:{port}", self.host)).into();
        targets.dedup();
        targets
    }
}

/// What a pool asks of a host.
pub(super) struct Terms {
    pub(super) selector: Selector,
    pub(super) cpus: i64,
    pub(super) memory_bytes: u64,
    /// The address that it must be able to hold.
    pub(super) virtual_ip: Option<std::net::IpAddr>,
}

impl Terms {
    pub(super) fn of(pool: &NodePool, cluster: &HostedCluster) -> Result<Self, Rejection> {
        let spec = &pool.spec;
        if pool.is_master() && cluster.spec.distribution == Distribution::Kubeadm {
            return Err("a kubeadm cluster takes only pools of the role worker".into());
        }
        match &spec.autoscaling {
            Some(_) if pool.is_master() => {
                return Err("a pool of the role master cannot have spec.autoscaling".into());
            }
            Some(bounds) if bounds.min_replicas > bounds.max_replicas => {
                return Err("spec.autoscaling.minReplicas is above maxReplicas".into());
            }
            _ => {}
        }
        super::policy::Policy::of(pool)?;
        for (key, value) in &node_labels(pool, None) {
            labels::check(key, value).map_err(|why| {
                format!("its Nodes' labels hold its name, its cluster's and spec.nodeLabels: {why}")
            })?;
        }
        for taint in spec.taints.iter().flatten() {
            labels::check(&taint.key, &taint.value).map_err(|why| format!("spec.taints: {why}"))?;
        }
        let memory_bytes = quantity::of_field(&spec.min_memory);
        let selector = Selector::try_from(spec.agent_label_selector.clone().unwrap_or_default());
        Ok(Self {
            selector: selector.map_err(|why| format!("spec.agentLabelSelector: {why}"))?,
            cpus: spec.min_cpu.unwrap_or(0),
            memory_bytes: memory_bytes.map_err(|why| format!("spec.minMemory: {why}"))?,
            virtual_ip: virtual_ip::address(cluster)?.filter(|_| pool.is_master()),
        })
    }
}

/// Refuses a pool that could bind no host for `cluster`, whichever hosts there are.
pub fn check(pool: &NodePool, cluster: &HostedCluster) -> Result<(), Rejection> {
    Terms::of(pool, cluster).map(drop)
}

/// The labels of a Node of `pool`, with those that its Agent adds.
pub(super) fn node_labels(pool: &NodePool, agent: Option<&Agent>) -> BTreeMap<String, String> {
    let mut all = pool.spec.node_labels.clone().unwrap_or_default();
    all.extend(agent.and_then(|agent| agent.spec.node_labels.clone()).unwrap_or_default());
    all.insert(labels::CLUSTER.into(), pool.spec.cluster_name.clone());
    all.insert(labels::POOL.into(), pool.name_any());
    all.extend(
        (!pool.is_master()).then(|| ("node-role.kubernetes.io/worker".into(), String::new())),
    );
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_assisted_api::resources::HostedClusterSpec;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        let targets = |address: &str| {
            let spec = HostedClusterSpec {
                api_server_address: Some(address.into()),
                distribution: Distribution::Rke2,
                ..Default::default()
            };
            Endpoint::of(&HostedCluster::new("a", spec), None)
                .map(|endpoint| endpoint.targets().join(" "))
        };
        for (address, expected) in [
            (" API.example.test ", "api.example.test:6443 api.example.test:9345"),
            ("192.0.2.1:443", "192.0.2.1:443 192.0.2.1:9345"),
            ("https://a.test/", "a.test:443 a.test:9345"),
            ("2001:db8::1", "[2001:db8::1]:6443 [2001:db8::1]:9345"),
            ("https://[2001:db8::1]:7443", "[2001:db8::1]:7443 [2001:db8::1]:9345"),
        ] {
            assert_eq!(targets(address).as_deref(), Ok(expected));
        }
        for address in
            ["", "http://a.test", "a.test/api", "me:secret@a.test", "a b", "a.test:99999"]
        {
            assert!(
                targets(address).is_err_and(|why| why.0.starts_with("spec.apiServerAddress")),
                "{address}"
            );
        }
    }
}
