//! The InfraEnv: a discovery ISO, and the namespace that its hosts appear in.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, EnrolmentToken, EnrolmentTokenStatus, LocalReference, Reference, labels};
use crate::Architecture;

/// What goes into the ISO, and what its hosts start with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "agent-install.openshift.io", version = "v1beta1", kind = "InfraEnv", namespaced)]
#[kube(
    status = "InfraEnvStatus",
    doc = "A discovery ISO. Machines that boot it appear as Agents in this namespace."
)]
#[kube(
    printcolumn = r#"{"name":"ISO Created At","type":"string","jsonPath":".status.createdTime"}"#
)]
#[kube(
    printcolumn = r#"{"name":"ISO URL","type":"string","jsonPath":".status.isoDownloadURL","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct InfraEnvSpec {
    /// What to install on hosts that are approved after this is set, unless their Agent names another profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install_profile_ref: Option<LocalReference>,
    /// Public keys, one a line, that may log in to the live system as root and to installed ones as the default user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_authorized_key: Option<String>,
    /// The tokens that let hosts enrol; without this, one named `default`. Taking one out revokes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub enrolment_tokens: Option<Vec<EnrolmentToken>>,
    /// Labels for its Agents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_labels: Option<BTreeMap<String, String>>,
    /// Other namespaces whose NodePools may bind its hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_pool_namespaces: Option<Vec<String>>,
    /// Whether new hosts start approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_approval: Option<AgentApproval>,
    /// Overwrite or erase a disk that holds anything only on a request that names its fingerprint, whoever makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_disk_fingerprint: Option<bool>,
    /// Changes to the live system's kernel command line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_arguments: Option<Vec<KernelArgument>>,
    /// The hosts' architecture: `x86_64`, which is the default, or `arm64`. `amd64` and `aarch64` mean the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_architecture: Option<String>,
    /// Who is offered this InfraEnv by a service that runs with `--netboot`. The default is `KnownMachines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_boot: Option<NetworkBootPolicy>,
    /// With `Peers`, hosts that are installing listen on a port, and take the image's chunks from each other. The default is `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_sharing: Option<ImageSharing>,
    /// The proxy that hosts reach the service through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// More CA certificates for hosts to trust, as PEM. They vouch for an HTTPS proxy, but never for the service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_trust_bundle: Option<String>,
    /// Time servers for hosts.
    #[serde(rename = "additionalNTPSources", skip_serializing_if = "Option::is_none")]
    pub additional_ntp_sources: Option<Vec<String>>,
    /// Time servers for hosts, as `additionalNTPSources`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ntp_sources: Option<Vec<String>>,
    /// Selects the NMStateConfigs that go into the ISO.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nm_state_config_label_selector: Option<LabelSelector>,
    /// An installed host that boots by iPXE is sent on to its disk, unless this is `DiscoveryImageAlways`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["", "DiscoveryImageAlways", "BootOrderControl"]))]
    pub ipxe_script_type: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret_ref: Option<LocalReference>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_ref: Option<Reference>,
    /// It is not applied. One that bears on disks, logins or the network holds every install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignition_config_override: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_type: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os_image_version: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror_registry_ref: Option<Reference>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_discovery_delay_seconds: Option<i64>,
    /// Upstream has moved this to the status, and it has no effect. `agentLabels` gives Agents their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_label_selector: Option<LabelSelector>,
}

/// Who is offered an InfraEnv by network boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NetworkBootPolicy {
    /// Nobody.
    Off,
    /// The machines of its BareMetalHosts.
    #[default]
    KnownMachines,
    /// Also every machine that no BareMetalHost has, and that Muster has not installed.
    AnyMachine,
}

/// With `Peers`, hosts that are installing pass the image to each other, on TCP port 8471. With `Off`, the default, each takes it from the service. `None` means the same, and needs no quotes in YAML.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageSharing {
    /// Each from the service.
    #[default]
    Off,
    /// The same. YAML reads a bare `Off` as false.
    None,
    /// From each other, where they can.
    Peers,
}

impl InfraEnvSpec {
    /// The hosts' architecture, or else the name that is not one.
    pub fn architecture(&self) -> Result<Architecture, &str> {
        let name = self.cpu_architecture.as_deref().filter(|name| !name.is_empty());
        name.map_or(Ok(Architecture::default()), |name| Architecture::parse(name).ok_or(name))
    }

    /// The public keys, without blank lines and comments.
    pub fn ssh_keys(&self) -> Vec<String> {
        let lines = self.ssh_authorized_key.iter().flat_map(|keys| keys.lines());
        let lines = lines.map(|line| line.trim_start_matches('\u{feff}').trim());
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
    }

    /// The fields that Muster does not act on, each with whether it is set.
    pub fn ignored_fields(&self) -> Vec<(&str, bool)> {
        vec![
            ("pullSecretRef", self.pull_secret_ref.is_some()),
            ("clusterRef", self.cluster_ref.is_some()),
            ("ignitionConfigOverride", self.ignition_config_override.is_some()),
            ("imageType", self.image_type.is_some()),
            ("osImageVersion", self.os_image_version.is_some()),
            ("mirrorRegistryRef", self.mirror_registry_ref.is_some()),
            ("networkDiscoveryDelaySeconds", self.network_discovery_delay_seconds.is_some()),
            ("agentLabelSelector", self.agent_label_selector.is_some()),
        ]
    }
}

impl InfraEnv {
    /// The labels that its Agents get. One that is not valid is left out; `ImageCreated` names it.
    pub fn agent_labels(&self) -> BTreeMap<String, String> {
        let mut all = self.spec.agent_labels.clone().unwrap_or_default();
        all.insert(labels::INFRA_ENV.into(), self.metadata.name.clone().unwrap_or_default());
        all.retain(|key, value| labels::check(key, value).is_ok());
        all
    }
}

/// Whether new hosts start approved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentApproval {
    /// Approve each host as it enrols. Such an approval covers only a blank disk.
    pub auto_approve: bool,
}

/// One change to the kernel command line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KernelArgument {
    /// What to do.
    pub operation: KernelOperation,
    /// The argument, such as `console=ttyS1`.
    pub value: String,
}

/// What to do with a kernel argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KernelOperation {
    /// Add it.
    #[default]
    Append,
    /// Put it in place of those with the same name.
    Replace,
    /// Take it out.
    Delete,
}

/// An HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy's URL, which may hold a login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_proxy: Option<String>,
    /// The proxy's URL for HTTPS, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https_proxy: Option<String>,
    /// Names, domains and networks to reach directly, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_proxy: Option<String>,
}

/// Where an InfraEnv's boot media are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InfraEnvStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The ISO with the first token that has not expired. Whoever has this URL can enrol hosts.
    #[serde(rename = "isoDownloadURL", skip_serializing_if = "Option::is_none")]
    pub iso_download_url: Option<String>,
    /// Changes whenever the ISO's bytes do.
    #[serde(rename = "isoETag", skip_serializing_if = "Option::is_none")]
    pub iso_etag: Option<String>,
    /// When the ISO last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<Timestamp>,
    /// Selects this InfraEnv's Agents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_label_selector: Option<LabelSelector>,
    /// The same system as the ISO, for booting over the network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_artifacts: Option<BootArtifacts>,
    /// Each token, with its own ISO.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub enrolment_tokens: Vec<EnrolmentTokenStatus>,
    /// `ImageCreated` says whether the ISO can be downloaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// The URLs for booting over the network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BootArtifacts {
    /// The kernel.
    pub kernel: String,
    /// The initramfs, with the InfraEnv's configuration.
    pub initrd: String,
    /// An iPXE script that boots the two.
    pub ipxe_script: String,
}
