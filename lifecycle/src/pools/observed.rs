//! What matters of a cluster's Nodes and pods.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    self as core, NodeSelectorRequirement, NodeSelectorTerm, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use muster_assisted_api::quantity;
use muster_assisted_api::resources::{Distribution, Taint};

/// Processors and bytes of RAM.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// Processors.
    pub cpus: f64,
    /// Bytes.
    pub memory: f64,
}

impl Size {
    pub(super) const BOUNDLESS: Self = Self { cpus: f64::INFINITY, memory: f64::INFINITY };

    fn of(amounts: Option<&BTreeMap<String, Quantity>>) -> Self {
        let amount = |name: &str| {
            let text = &amounts?.get(name)?.0;
            let thousandths = || Some(text.strip_suffix('m')?.parse::<f64>().ok()? / 1000.);
            text.parse()
                .ok()
                .or_else(thousandths)
                .or_else(|| Some(quantity::parse(text).ok()? as f64))
        };
        Self { cpus: amount("cpu").unwrap_or(0.), memory: amount("memory").unwrap_or(0.) }
    }

    pub(super) fn combine(self, other: Self, with: fn(f64, f64) -> f64) -> Self {
        Self { cpus: with(self.cpus, other.cpus), memory: with(self.memory, other.memory) }
    }

    pub(super) fn holds(self, other: Self) -> bool {
        self.cpus >= other.cpus && self.memory >= other.memory
    }
}

/// Where a Node stands in the etcd of RKE2 or k3s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    /// It is no member, or no longer.
    #[default]
    None,
    /// It votes.
    Member,
    /// Its removal has been asked for.
    Removing,
}

/// A Node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// The Agent that its provider id names.
    pub agent: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its kubelet's version.
    pub version: String,
    /// What it offers to pods.
    pub size: Size,
    /// Whether it is Ready.
    pub is_ready: bool,
    /// Whether it takes no new pods.
    pub is_cordoned: bool,
    /// When Muster cordoned it.
    pub cordoned_at: Option<Timestamp>,
    /// When Muster marked it as out of service.
    pub out_of_service_at: Option<Timestamp>,
    /// Whether it has been deleted, and a finalizer holds it.
    pub is_terminating: bool,
    /// Whether it is part of the control plane.
    pub is_server: bool,
    /// Its place in etcd.
    pub membership: Membership,
}

/// The annotation with the time at which Muster cordoned a Node.
pub const CORDONED_AT: &str = "muster.internal/cordoned-at";

/// The taint by which Kubernetes learns that a Node is off, and deletes its pods and detaches their volumes.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// The value that tells Muster's taint from another's.
pub const TAINT_VALUE: &str = "muster";

const PROVIDER: &str = "agent://";

/// The provider id of the Agent `name`'s Node.
pub(super) fn provider_id(name: &str) -> String {
    format!("{PROVIDER}{name}")
}

/// The annotation by which RKE2 and k3s are asked to take a Node out of etcd.
pub fn removal_annotation(distribution: Distribution) -> String {
    format!("etcd.{}.cattle.io/remove", distribution.name())
}

impl Node {
    /// Reads a Node of a cluster of this distribution.
    pub fn read(node: core::Node, distribution: Distribution) -> Self {
        let has_role =
            |role: &str| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}"));
        // k3s sets it to "false" when a member that was removed has joined again.
        let asked = node.annotations().get(&removal_annotation(distribution));
        let is_asked = asked.is_some_and(|value| value == "true");
        let removed = node
            .annotations()
            .get(&format!("etcd.{}.cattle.io/removed-node-name", distribution.name()));
        let membership =
            match (has_role("etcd"), is_asked, removed.is_some_and(|name| !name.is_empty())) {
                (false, ..) | (true, true, true) => Membership::None,
                (true, true, false) => Membership::Removing,
                (true, false, _) => Membership::Member,
            };
        let (name, is_server) = (node.name_any(), has_role("etcd") || has_role("control-plane"));
        let cordoned_at = node.annotations().get(CORDONED_AT).and_then(|time| time.parse().ok());
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let mut taints = spec.taints.iter().flatten();
        let own = taints.find(|taint| {
            taint.key == OUT_OF_SERVICE && taint.value.as_deref() == Some(TAINT_VALUE)
        });
        Self {
            out_of_service_at: own
                .map(|taint| taint.time_added.as_ref().map(|time| time.0).unwrap_or_default()),
            name,
            uid: node.metadata.uid.unwrap_or_default(),
            agent: spec.provider_id.and_then(|id| Some(id.strip_prefix(PROVIDER)?.into())),
            labels: node.metadata.labels.unwrap_or_default(),
            version: status
                .node_info
                .map(|info| muster_assisted_api::text::plain(&info.kubelet_version))
                .unwrap_or_default(),
            size: Size::of(status.allocatable.as_ref()),
            is_ready: status
                .conditions
                .iter()
                .flatten()
                .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            is_cordoned: spec.unschedulable == Some(true),
            cordoned_at,
            is_terminating: node.metadata.deletion_timestamp.is_some(),
            is_server,
            membership,
        }
    }
}

/// A pod that could run on some other Node too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Where it runs; empty if nowhere.
    pub node: String,
    /// Whether the scheduler has found no Node for it.
    pub is_unschedulable: bool,
    /// Whether it is being deleted.
    pub is_terminating: bool,
    /// What it requests.
    pub size: Size,
    selector: BTreeMap<String, String>,
    /// One of them must hold, if there are any.
    affinity: Vec<NodeSelectorTerm>,
    tolerations: Vec<Toleration>,
}

impl Pod {
    /// `None` for one that has ended, or that belongs to its Node: a DaemonSet's, or a static one.
    pub fn read(pod: core::Pod) -> Option<Self> {
        let is_the_nodes = pod
            .owner_references()
            .iter()
            .any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
            || pod.annotations().contains_key("kubernetes.io/config.mirror");
        let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
        let (spec, status) = (pod.spec?, pod.status.unwrap_or_default());
        if is_the_nodes || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let request = |container: &core::Container| {
            Size::of(container.resources.as_ref().and_then(|all| all.requests.as_ref()))
        };
        let is_sidecar =
            |container: &&core::Container| container.restart_policy.as_deref() == Some("Always");
        let first = || spec.init_containers.iter().flatten();
        let running = spec.containers.iter().chain(first().filter(is_sidecar)).map(request);
        let running = running.fold(Size::default(), |sum, one| sum.combine(one, |a, b| a + b));
        let required = spec.affinity.as_ref().and_then(|all| {
            all.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.clone()
        });
        let mut conditions = status.conditions.iter().flatten();
        Some(Self {
            namespace,
            name,
            is_unschedulable: conditions.any(|condition| {
                condition.type_ == "PodScheduled"
                    && condition.reason.as_deref() == Some("Unschedulable")
            }),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            size: first().map(request).fold(running, |most, one| most.combine(one, f64::max)),
            node: spec.node_name.unwrap_or_default(),
            selector: spec.node_selector.unwrap_or_default(),
            affinity: required.map(|selector| selector.node_selector_terms).unwrap_or_default(),
            tolerations: spec.tolerations.unwrap_or_default(),
        })
    }

    /// Whether it would go to a Node with these labels and taints, were that large enough.
    pub(super) fn accepts(&self, labels: &BTreeMap<String, String>, taints: &[Taint]) -> bool {
        let meets = |wanted: &NodeSelectorRequirement| {
            let (found, values) =
                (labels.get(&wanted.key), wanted.values.as_deref().unwrap_or_default());
            let order = || Some(found?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
            match wanted.operator.as_str() {
                "In" => found.is_some_and(|value| values.contains(value)),
                "NotIn" => found.is_none_or(|value| !values.contains(value)),
                "Exists" => found.is_some(),
                "DoesNotExist" => found.is_none(),
                "Gt" => order().is_some_and(std::cmp::Ordering::is_gt),
                "Lt" => order().is_some_and(std::cmp::Ordering::is_lt),
                _ => false,
            }
        };
        // A term on fields names a Node that exists.
        let holds = |term: &NodeSelectorTerm| {
            term.match_fields.is_none() && term.match_expressions.iter().flatten().all(meets)
        };
        let tolerates = |taint: &Taint| {
            self.tolerations.iter().any(|toleration| {
                let is_any_or = |given: &Option<String>, value: &str| {
                    given.as_deref().is_none_or(|given| given.is_empty() || given == value)
                };
                let takes_value = toleration.operator.as_deref() == Some("Exists")
                    || toleration.value.as_deref().unwrap_or_default() == taint.value;
                is_any_or(&toleration.key, &taint.key)
                    && is_any_or(&toleration.effect, &taint.effect)
                    && takes_value
            })
        };
        self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && (self.affinity.is_empty() || self.affinity.iter().any(holds))
            && taints.iter().filter(|taint| taint.effect != "PreferNoSchedule").all(tolerates)
    }
}
