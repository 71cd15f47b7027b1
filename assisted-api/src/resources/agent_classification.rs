//! The AgentClassification: a label for every host whose inventory passes a query.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;

/// A label, and the hosts that get it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "agent-install.openshift.io",
    version = "v1beta1",
    kind = "AgentClassification",
    namespaced
)]
#[kube(
    status = "AgentClassificationStatus",
    doc = "Labels the Agents of this namespace by their hardware."
)]
#[kube(printcolumn = r#"{"name":"Matched","type":"integer","jsonPath":".status.matchedCount"}"#)]
#[kube(printcolumn = r#"{"name":"Errors","type":"integer","jsonPath":".status.errorCount"}"#)]
#[serde(rename_all = "camelCase")]
pub struct AgentClassificationSpec {
    /// The label's name, after `agentclassification.agent-install.openshift.io/`.
    pub label_key: String,
    /// The label's value.
    pub label_value: String,
    /// A jq program that takes an Agent's `status.inventory` and gives true or false.
    pub query: String,
    /// What those hosts must have. One that differs fails a validation, and is not installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_hardware: Option<ExpectedHardware>,
}

/// A machine's parts, each in words, as `muster host expect` takes them from a good one. A list that is left out is not compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExpectedHardware {
    /// The number of logical processors, and their model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<Vec<String>>,
    /// Each module with its slot, or the whole where the firmware lists none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Vec<String>>,
    /// Each disk's size and kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disks: Option<Vec<String>>,
    /// Each port's PCI ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nics: Option<Vec<String>>,
    /// Each card's PCI ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<Vec<String>>,
    /// The ports on which a switch announces itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch_ports: Option<Vec<String>>,
}

/// How many hosts a classification has met.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentClassificationStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Agents that have the label.
    pub matched_count: i64,
    /// Agents on which the query failed. Their label's value starts with `QUERYERROR-`.
    pub error_count: i64,
    /// `QueryErrors` says whether anything is wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
