//! The gauges of hosts' health, pools, rollouts, BMCs, profiles and certificates.

use std::sync::Arc;

use kube::ResourceExt;
use muster_assisted_api::record::Health;
use muster_assisted_api::resources::{Agent, RolloutState};
use muster_lifecycle::Profile;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::platform::Platform;
use crate::platform::site::pki::{self, Trust};

type Labels = Vec<(&'static str, String)>;

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Gauge> {
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

/// `namespace` is the label that Prometheus gives to the service's own pod.
fn named(kind: &'static str, object: &impl ResourceExt) -> Labels {
    vec![("object_namespace", object.namespace().unwrap_or_default()), (kind, object.name_any())]
}

fn word(label: &'static str, value: impl std::fmt::Debug) -> (&'static str, String) {
    (label, format!("{value:?}"))
}

pub(super) fn register(
    registry: &mut Registry,
    platform: &Platform,
    agents: &[Arc<Agent>],
    trust: &Trust,
) {
    hosts(registry, agents);
    pools(registry, platform);
    let bmcs = gauges(registry, "bmcs", "BMCs that Muster manages, by whether they work");
    let machines = platform.bare_metal_hosts.all();
    let managed =
        || machines.iter().filter(|it| it.is_managed()).filter_map(|it| it.status.as_ref());
    for (state, has_error) in [("ok", false), ("error", true)] {
        let count = managed().filter(|status| status.error_type.is_some() == has_error).count();
        bmcs.get_or_create(&vec![("state", state.into())]).set(count as i64);
    }
    let ready = gauges(registry, "profile_ready", "Whether an InstallProfile can be installed");
    for profile in platform.profiles.all() {
        ready
            .get_or_create(&named("profile", &*profile))
            .set(Profile::of(&profile).image.is_ok().into());
    }
    let expiry = gauges(
        registry,
        "certificate_expiry_seconds",
        "When the site's CA, or the first certificate of a cluster's kubeconfig, expires",
    );
    let site = pki::expiry(trust.authority().certificate_pem.as_bytes())
        .map(|time| (vec![("of", "site".into())], time));
    let clusters = platform.hosted_clusters.all().into_iter().filter_map(|cluster| {
        let labels = [vec![("of", "cluster".into())], named("cluster", &*cluster)].concat();
        Some((labels, cluster.status.as_ref()?.certificate_expiry?))
    });
    for (labels, time) in clusters.chain(site) {
        expiry.get_or_create(&labels).set(time.as_second());
    }
}

fn hosts(registry: &mut Registry, agents: &[Arc<Agent>]) {
    let records = || agents.iter().filter_map(|agent| agent.record());
    let (resting, serving): (Vec<_>, Vec<_>) = records().partition(|it| it.maintenance.is_some());
    let verdicts = gauges(
        registry,
        "host_health",
        "Running hosts that are not in maintenance, by their health",
    );
    for health in [Health::Healthy, Health::Unhealthy, Health::Unknown] {
        let count =
            serving.iter().filter(|it| it.verdict().is_some_and(|(own, _)| own == health)).count();
        verdicts.get_or_create(&vec![word("health", health)]).set(count as i64);
    }
    let findings =
        gauges(registry, "host_findings", "What those hosts' Nodes, BMCs and residents say");
    for finding in serving.iter().flat_map(|record| &record.health) {
        findings
            .get_or_create(&vec![word("source", finding.source), word("health", finding.health)])
            .inc();
    }
    let is_outdated = |agent: &&Arc<Agent>| {
        agent.condition("ImageUpToDate").is_some_and(|it| it.status == "False")
    };
    for (name, help, count) in [
        (
            "hosts_outdated",
            "Running hosts that would get another image now",
            agents.iter().filter(is_outdated).count(),
        ),
        ("hosts_in_maintenance", "Hosts that are in maintenance", resting.len()),
    ] {
        let gauge: Gauge = Gauge::default();
        gauge.set(count as i64);
        registry.register(name, help, gauge);
    }
}

fn pools(registry: &mut Registry, platform: &Platform) {
    use RolloutState::*;
    let nodes = gauges(
        registry,
        "pool_nodes",
        "How many nodes a pool wants, has Ready, and has up to date",
    );
    let rollouts = gauges(registry, "pool_rollout", "1 for the state of a pool's latest rollout");
    let withheld = gauges(
        registry,
        "pool_repair_withheld",
        "Whether autoRepair leaves a Node of a pool unrepaired",
    );
    for pool in platform.pools.all() {
        let (Some(status), own) = (&pool.status, named("pool", &*pool)) else { continue };
        let with = |label| [own.clone(), vec![label]].concat();
        for (kind, count) in [
            ("wanted", Some(pool.spec.replicas)),
            ("ready", Some(status.replicas)),
            ("updated", status.updated_replicas),
        ] {
            count.into_iter().for_each(|count| {
                _ = nodes.get_or_create(&with(("kind", kind.into()))).set(count.into())
            });
        }
        if let Some(rollout) = &status.rollout {
            for state in [Running, Paused, Stopped, Cancelled, Completed] {
                rollouts
                    .get_or_create(&with(word("state", state)))
                    .set((state == rollout.state).into());
            }
        }
        withheld.get_or_create(&own).set(status.withheld_repair.is_some().into());
    }
}
