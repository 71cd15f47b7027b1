//! The Machine: one replica of a NodePool.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whose replica it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "muster.internal",
    version = "v1",
    kind = "Machine",
    namespaced,
    shortname = "musterma"
)]
#[kube(
    status = "MachineStatus",
    doc = "One replica of a NodePool. Deleting it replaces its host with another."
)]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#)]
#[kube(printcolumn = r#"{"name":"NodeName","type":"string","jsonPath":".status.nodeName"}"#)]
#[kube(printcolumn = r#"{"name":"ProviderID","type":"string","jsonPath":".status.providerID"}"#)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.message","priority":1}"#
)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// The HostedCluster.
    pub cluster_name: String,
    /// That cluster's `status.id`.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    /// The `status.id` of its NodePool.
    #[serde(rename = "poolID")]
    pub pool_id: String,
}

/// How far a Machine has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// It has no host.
    #[default]
    Pending,
    /// Its host is being installed.
    Provisioning,
    /// Its host is installed, and its Node is not Ready.
    Provisioned,
    /// Its Node is Ready.
    Running,
    /// Its host is leaving the cluster.
    Deleting,
    /// It needs an operator.
    Failed,
    /// The cluster does not answer.
    Unknown,
}

/// How a Machine stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    /// How far it has come.
    pub phase: Phase,
    /// What it waits for.
    pub message: String,
    /// Its host's Agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Its Node's provider id, from when its host begins to write.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// Its Node, once that has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// That Node's kubelet version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether its host runs what its pool would install now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_date: Option<bool>,
    /// Whether its host is in maintenance, and its Node has no pods left.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_drained: bool,
    /// In an autoscaled pool: since when its Node has had no work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_since: Option<Timestamp>,
}
