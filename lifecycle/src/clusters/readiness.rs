//! How far a StatefulSet or a Deployment has come, and what holds its pods back.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use muster_assisted_api::text;
use serde_json::Value;

/// The counts of a workload's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// How many are ready.
    pub ready: i64,
    /// Whether none is left of an earlier spec, and enough are ready to serve: for a StatefulSet, most of them.
    pub is_rolled_out: bool,
}

impl Readiness {
    /// `workload` is the whole object.
    pub fn of(workload: &Value) -> Self {
        let count = |name: &str| workload["status"][name].as_i64().unwrap_or(0);
        let wanted = workload["spec"]["replicas"].as_i64().unwrap_or(1);
        let needed = if workload["kind"] == "StatefulSet" { wanted / 2 + 1 } else { 1 };
        let is_rolled_out = workload["metadata"]["generation"] == count("observedGeneration")
            && count("updatedReplicas") == count("replicas")
            && count("readyReplicas") >= needed;
        Self { ready: count("readyReplicas"), is_rolled_out }
    }
}

/// Whether one of the pod's containers keeps ending.
pub fn keeps_ending(pod: &Pod) -> bool {
    let mut all = pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
    all.any(|container| !container.ready && container.restart_count >= 3)
}

/// Why `pod` is not ready, if it says.
pub fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let container = status.container_statuses.iter().flatten().find(|it| !it.ready);
    let last_words = container.and_then(|container| {
        let message = container.last_state.as_ref()?.terminated.as_ref()?.message.as_ref()?;
        Some(message.trim_end().lines().next_back()?.to_owned())
    });
    let waiting =
        container.and_then(|container| container.state.as_ref()?.waiting.as_ref()?.message.clone());
    let condition = |kind: &str| {
        status.conditions.iter().flatten().find(|it| it.type_ == kind)?.message.clone()
    };
    let why = last_words.or(waiting).or(condition("PodScheduled")).or(condition("Ready"))?;
    Some(format!("the pod {} says: {}", pod.name_any(), text::plain(&why)))
}
