//! The NodePool: a number of hosts of one kind in one cluster.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, LocalReference, Management, RolloutRequest, RolloutStatus};

/// How many hosts, which ones, and what they become.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "muster.internal",
    version = "v1",
    kind = "NodePool",
    namespaced,
    shortname = "musternp"
)]
#[kube(status = "NodePoolStatus", doc = "Turns approved hosts into Nodes of a HostedCluster.")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#)]
#[kube(printcolumn = r#"{"name":"Desired Nodes","type":"integer","jsonPath":".spec.replicas"}"#)]
#[kube(printcolumn = r#"{"name":"Current Nodes","type":"integer","jsonPath":".status.replicas"}"#)]
#[kube(
    printcolumn = r#"{"name":"Autoscaling","type":"string","jsonPath":".status.conditions[?(@.type==\"AutoscalingEnabled\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Autorepair","type":"string","jsonPath":".status.conditions[?(@.type==\"AutorepairEnabled\")].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"UpdatingVersion","type":"string","jsonPath":".status.conditions[?(@.type==\"UpdatingVersion\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"UpdatingConfig","type":"string","jsonPath":".status.conditions[?(@.type==\"UpdatingConfig\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Up-to-date","type":"integer","jsonPath":".status.updatedReplicas","priority":1}"#
)]
#[kube(
    printcolumn = r#"{"name":"Rollout","type":"string","jsonPath":".status.rollout.state","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// The HostedCluster, in this namespace.
    pub cluster_name: String,
    /// How many hosts. With `autoscaling`, Muster sets this.
    #[serde(default)]
    #[schemars(range(min = 0, max = 5000))]
    pub replicas: i32,
    /// `worker`, or `master` for the servers of RKE2 and k3s.
    #[serde(default = "worker")]
    #[schemars(extend("enum" = ["worker", "master"]))]
    pub role: String,
    /// What to install, in this namespace. Its image must hold the distribution's programs, or `preJoinCommands` fetch them.
    pub install_profile_ref: LocalReference,
    /// Which Agents it may bind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_label_selector: Option<LabelSelector>,
    /// The fewest logical processors.
    #[serde(rename = "minCPU", skip_serializing_if = "Option::is_none")]
    pub min_cpu: Option<i64>,
    /// The least RAM, such as `8Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_memory: Option<IntOrString>,
    /// The Agents' label to spread hosts over; without it, `topology.kubernetes.io/zone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_key: Option<String>,
    /// Labels for its Nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_labels: Option<BTreeMap<String, String>>,
    /// Taints for its Nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taints: Option<Vec<Taint>>,
    /// Shell commands to run as root before the host joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_join_commands: Option<Vec<String>>,
    /// Shell commands to run as root after it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub post_join_commands: Option<Vec<String>>,
    /// How long a drain waits for disruption budgets and pods, such as `30m`; without it, 10 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_drain_timeout: Option<String>,
    /// Lets Muster set `replicas`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// Asks for one rollout, which **erases the installation disk** of each outdated host. Removing it cancels that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutRequest>,
    /// What Muster may do to running hosts unasked. Without it, nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management: Option<Management>,
    /// Holds rollouts: `true`, or until a time such as `2027-01-31T22:00:00Z`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused_until: Option<String>,
}

fn worker() -> String {
    "worker".into()
}

/// Keeps pods that do not tolerate it off a Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// Its key.
    pub key: String,
    /// Its value.
    #[serde(default)]
    pub value: String,
    /// What it does.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

/// The bounds and the pace of autoscaling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The fewest hosts.
    #[serde(default)]
    #[schemars(range(min = 0, max = 5000))]
    pub min_replicas: i32,
    /// The most hosts.
    #[schemars(range(min = 0, max = 5000))]
    pub max_replicas: i32,
    /// The pauses.
    #[serde(default)]
    pub cooldown_period: Cooldown,
}

/// The pauses of autoscaling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Cooldown {
    /// From one change of size until the pool may grow.
    #[schemars(range(min = 0))]
    pub scale_up_seconds: i64,
    /// From one change of size until it may shrink, and how long a Node must have been empty.
    #[schemars(range(min = 0))]
    pub scale_down_seconds: i64,
}

impl Default for Cooldown {
    fn default() -> Self {
        Self { scale_up_seconds: 300, scale_down_seconds: 300 }
    }
}

/// How a pool stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What its hosts know it by. Unlike the uid, this survives a restore.
    pub id: String,
    /// How many of its Nodes are Ready.
    pub replicas: i32,
    /// How many of its hosts run what it would install now, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i32>,
    /// Its latest rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
    /// With `autoRepair`: why an unhealthy Node is not being repaired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld_repair: Option<String>,
    /// The kubelet version of one of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// While hosts are lacking: why each free one does not fit, for the 100 that come nearest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unfit: Vec<Unfit>,
    /// When autoscaling last changed its size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scale_time: Option<Timestamp>,
    /// `Ready` says what it waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// A host that a pool cannot have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Unfit {
    /// Its Agent.
    pub agent: String,
    /// Why not.
    pub reason: String,
}

impl NodePool {
    /// Empty until the service has taken it up.
    pub fn id(&self) -> &str {
        self.status.as_ref().map_or("", |status| &status.id)
    }

    /// Whether its hosts run the control plane.
    pub fn is_master(&self) -> bool {
        self.spec.role == "master"
    }

    /// Its latest rollout.
    pub fn rollout(&self) -> Option<&RolloutStatus> {
        self.status.as_ref()?.rollout.as_ref()
    }

    /// Whether that may yet take a host.
    pub fn is_rolling_out(&self) -> bool {
        self.rollout().is_some_and(RolloutStatus::is_active)
    }
}
