//! The KubernetesRelease: the programs of one version of Kubernetes, k3s or RKE2.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Distribution};
use crate::plan::DEFAULT_ARCHITECTURE;

/// Where a version's programs come from. The service runs some of them, so the kind belongs to no namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "muster.internal", version = "v1", kind = "KubernetesRelease", shortname = "krel")]
#[kube(
    status = "KubernetesReleaseStatus",
    doc = "The programs that make a control plane, and that make a host a node."
)]
#[kube(printcolumn = r#"{"name":"Distribution","type":"string","jsonPath":".spec.distribution"}"#)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct KubernetesReleaseSpec {
    /// What its hosts join with.
    #[serde(default)]
    pub distribution: Distribution,
    /// The version of Kubernetes, such as `1.34.3`. If the release has a kube-apiserver, the service asks that, and the two must agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What to download.
    #[schemars(length(min = 1, max = 128))]
    pub programs: Vec<Download>,
    /// The namespaces whose clusters may use it. Without it, all may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_namespaces: Option<Vec<String>>,
}

/// One file to download.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Download {
    /// A program's usual name, or that of a `.tar.gz` of programs, an archive of container images, or a `.yaml` manifest.
    pub name: String,
    /// The processors that it is for, as `uname -m` names them.
    #[serde(default = "default_architecture")]
    pub architecture: String,
    /// An HTTP or HTTPS URL that the service can reach. Hosts need not reach it. Every operator can read it.
    pub url: String,
    /// `sha256:HEX`, `sha512:HEX`, or the URL of a sums file. Only a manifest at an HTTPS URL may go without.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
}

fn default_architecture() -> String {
    DEFAULT_ARCHITECTURE.into()
}

/// Whether a release can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubernetesReleaseStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The version of Kubernetes, where it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What the service has fetched, checked and unpacked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ReleaseFile>,
    /// `Ready` says whether clusters can use it, and if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// One file in the service's cache.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReleaseFile {
    /// Its usual name.
    pub name: String,
    /// The processors that it is for.
    pub architecture: String,
    /// Its SHA-256, in hex.
    pub sha256: String,
}
