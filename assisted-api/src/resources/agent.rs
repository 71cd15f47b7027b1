//! The Agent: one machine that booted a discovery ISO.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, LocalReference, Reference};
use crate::enrolment::Enrolment;
use crate::hardware::Hardware;
use crate::record::{Binding, EraseRequest, Record, RootDeviceHints, Validation};
use crate::shared::Shared;

/// What the operator asks of a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "agent-install.openshift.io",
    version = "v1beta1",
    kind = "Agent",
    namespaced,
    status = "AgentStatus"
)]
#[kube(doc = "A machine that booted an InfraEnv's discovery ISO.")]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".status.binding.cluster"}"#)]
#[kube(printcolumn = r#"{"name":"Approved","type":"boolean","jsonPath":".spec.approved"}"#)]
#[kube(printcolumn = r#"{"name":"Role","type":"string","jsonPath":".status.role"}"#)]
#[kube(
    printcolumn = r#"{"name":"Stage","type":"string","jsonPath":".status.progress.currentStage"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Hostname","type":"string","jsonPath":".status.inventory.hostname","priority":1}"#
)]
#[kube(
    printcolumn = r#"{"name":"Requested Hostname","type":"string","jsonPath":".spec.hostname","priority":1}"#
)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase","priority":1}"#)]
#[kube(
    printcolumn = r#"{"name":"Healthy","type":"string","jsonPath":".status.conditions[?(@.type==\"Healthy\")].status","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    /// Whether the host may be installed. Approving pins the chosen disk and what it holds.
    #[serde(default)]
    pub approved: bool,
    /// What the host is for. While this is empty or `auto-assign`, the host is installed only by a pool, or as a
    /// worker if it has a BareMetalHost and a profile.
    #[serde(default)]
    #[schemars(extend("enum" = ["", "auto-assign", "master", "arbiter", "worker"]))]
    pub role: String,
    /// The name of the installed system. Without it, the name that the host reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The disk to install to: its id, device node, link under /dev/disk, serial number or WWN.
    #[serde(rename = "installation_disk_id", skip_serializing_if = "Option::is_none")]
    pub installation_disk_id: Option<String>,
    /// The same as `installation_disk_id`, and used in its place if both are set.
    #[serde(rename = "installation_disk_path", skip_serializing_if = "Option::is_none")]
    pub installation_disk_path: Option<String>,
    /// Describes the disk, where none is named. Without it, the profile's hints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<Box<RootDeviceHints>>,
    /// The chosen disk's `contents.fingerprint`. The disk is written only while it has this one, and with it an
    /// approval from a manifest covers a disk that is not blank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_fingerprint: Option<String>,
    /// A second disk, to be one RAID 1 array with the first, named as in `installation_disk_id`. Without it, the
    /// profile's `mirrorDeviceHints`; `none` overrules those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror_disk: Option<String>,
    /// The same as `diskFingerprint`, for that disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror_disk_fingerprint: Option<String>,
    /// Disks that are neither installed to nor erased, each named as in `installation_disk_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected_disks: Option<Vec<String>>,
    /// Partitions of the installation disk that an install keeps. Each item is a label in the GPT, which may be a glob
    /// such as `data*`, or a number or range such as `5`, `5-7` or `5-`. An erasure does not keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_partitions: Option<Vec<String>>,
    /// What to install. Without it, the InfraEnv's profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install_profile_ref: Option<LocalReference>,
    /// Each install spends this number, which is 1 unless set. Raise it to install again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub install_generation: Option<i64>,
    /// The id of the Muster install on the chosen disk. Such a disk is overwritten only if this names it.
    #[serde(rename = "replaceInstallID", skip_serializing_if = "Option::is_none")]
    pub replace_install_id: Option<String>,
    /// Install although another disk holds a filesystem with one of the image's labels or UUIDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_label_clash: Option<bool>,
    /// Install although the image seems to lack a driver for the installation disk or for a NIC that is in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_missing_drivers: Option<bool>,
    /// Take the host out of service: it next boots the discovery image, is not installed, and is to stay off once
    /// `erase` has been carried out. This erases and restarts nothing by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retire: Option<bool>,
    /// Erase these disks, once. The receipts are in `status.erasure`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase: Option<EraseRequest>,
    /// The Agent that this same machine had before its hardware changed. The machine goes back to that one, whose
    /// approval is suspended, and this one is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readopt: Option<String>,
    /// Why the host is in maintenance. Its Node is drained, and no pool, rollout or repair touches it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub maintenance: Option<String>,
    /// The `status.resident.report.bootID` of the running system. For as long as that boot lasts, the resident
    /// restarts the host into the discovery image if a reinstall or a retirement wants it there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recall: Option<String>,
    /// In a pool: the name of its Node. Without it, the hostname.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// In a pool: which of its addresses its Node has. For two families, give two with a comma between.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_address: Option<String>,
    /// In a pool: labels for its Node, beside the pool's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_labels: Option<BTreeMap<String, String>>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_deployment_name: Option<Reference>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_config_pool: Option<String>,
    /// `--save-partlabel` and `--save-partindex` add to `keepPartitions`. The others are not applied, and those that
    /// bear on disks or the network hold the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer_args: Option<String>,
    /// It is not applied. One that bears on disks, logins or the network holds the install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignition_config_overrides: Option<String>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignition_endpoint_token_reference: Option<Reference>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(rename = "ignitionEndpointHTTPHeaders", skip_serializing_if = "Option::is_none")]
    pub ignition_endpoint_http_headers: Option<BTreeMap<String, String>>,
    /// Accepted for upstream's sake; it has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fencing_credentials_secret_ref: Option<String>,
}

impl AgentSpec {
    /// The name of the disk to install to; empty if none is given.
    pub fn disk(&self) -> &str {
        let names = [&self.installation_disk_path, &self.installation_disk_id];
        names.into_iter().flatten().find(|name| !name.is_empty()).map_or("", String::as_str)
    }

    /// The fields that Muster does not act on, each with whether it is set.
    pub fn ignored_fields(&self) -> [(&str, bool); 7] {
        [
            ("clusterDeploymentName", self.cluster_deployment_name.is_some()),
            ("machineConfigPool", self.machine_config_pool.is_some()),
            ("installerArgs", self.installer_args.is_some()),
            ("ignitionConfigOverrides", self.ignition_config_overrides.is_some()),
            ("ignitionEndpointTokenReference", self.ignition_endpoint_token_reference.is_some()),
            ("ignitionEndpointHTTPHeaders", self.ignition_endpoint_http_headers.is_some()),
            ("fencingCredentialsSecretRef", self.fencing_credentials_secret_ref.is_some()),
        ]
    }
}

/// What Muster knows of a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The role in effect.
    #[serde(default)]
    pub role: String,
    /// The id of the pinned disk.
    #[serde(rename = "installation_disk_id", skip_serializing_if = "Option::is_none")]
    pub installation_disk_id: Option<String>,
    /// The hardware that the host last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Hardware>,
    /// The checks made of the host, by category.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Vec<Validation>>")]
    pub validations_info: Shared<BTreeMap<String, Vec<Validation>>>,
    /// How far the install has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<InstallProgress>,
    /// The host's state.
    #[serde(default)]
    pub debug_info: DebugInfo,
    /// `RequirementsMet` says all that the host waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What an operator can do with the host now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
    /// The Events of the latest changes, so that a service that is killed before it has stored them can do so later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<StoredNotice>,
    /// Which replica of the service hears from the host.
    #[serde(default)]
    pub presence: Presence,
    /// What has been decided and done.
    #[serde(flatten)]
    pub record: Record,
}

/// Something that an operator can do with a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// Let it be installed.
    Approve,
    /// Try its failed install again.
    Retry,
    /// Overwrite the system that Muster has installed.
    Reinstall,
    /// Erase its disks, and keep it off.
    Retire,
    /// Stop or call off what was asked of it.
    Withdraw,
    /// Take it out of its pool.
    Replace,
}

/// An Event that may not have been stored yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredNotice {
    /// When it happened, to the nanosecond. That also names the Event.
    pub time: Timestamp,
    /// Whether it needs attention.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_warning: bool,
    /// One word, in CamelCase.
    pub reason: String,
    /// What happened.
    pub message: String,
}

/// What the replicas of the service tell each other about a host. It does not change while the host waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Presence {
    /// The replica that last held its poll.
    pub replica: String,
    /// How often it has been asked to show that it is alive, because another boot wants its record.
    pub probes: i64,
    /// The last of those that it has answered.
    pub answered: i64,
}

/// How far an install has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallProgress {
    /// The stage.
    pub current_stage: String,
    /// What the host is doing, or why it failed.
    pub progress_info: String,
    /// The stages of an install that succeeds.
    pub progress_stages: Vec<String>,
    /// How much of the whole is done.
    pub installation_percentage: i64,
    /// When the stage began.
    pub stage_start_time: Timestamp,
    /// When the host last reported something new.
    pub stage_update_time: Timestamp,
}

/// A host's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DebugInfo {
    /// One of upstream's states, such as `known-unbound` or `installed`.
    pub state: String,
    /// The state in words.
    pub state_info: String,
}

impl Agent {
    /// Its processors, as it last reported them.
    pub fn architecture(&self) -> crate::Architecture {
        self.hardware()
            .and_then(|it| crate::Architecture::parse(&it.cpu.architecture))
            .unwrap_or_default()
    }

    /// The addresses of all its ports as it reported them, each with its prefix length.
    pub fn addresses(&self) -> impl Iterator<Item = &String> {
        let ports = self.hardware().into_iter().flat_map(|hardware| &hardware.interfaces);
        ports.flat_map(|port| port.ip_v4_addresses.iter().chain(&port.ip_v6_addresses))
    }

    /// What has been decided and done, if anything.
    pub fn record(&self) -> Option<&Record> {
        Some(&self.status.as_ref()?.record)
    }

    /// What it last reported.
    pub fn hardware(&self) -> Option<&Hardware> {
        self.status.as_ref()?.inventory.as_ref()
    }

    /// The machine that holds it, if any does.
    pub fn enrolment(&self) -> Option<&Enrolment> {
        self.record()?.enrolment.as_ref()
    }

    /// The InfraEnv that it came from.
    pub fn infra_env(&self) -> Option<&str> {
        let labelled = || self.metadata.labels.as_ref()?.get(super::labels::INFRA_ENV);
        let name = self.enrolment().map(|enrolment| &enrolment.infra_env).or_else(labelled)?;
        (!name.is_empty()).then_some(name)
    }

    /// What a pool has made of it, if any has.
    pub fn binding(&self) -> Option<&Binding> {
        self.record()?.binding.as_deref()
    }

    /// The name that it would be installed with.
    pub fn hostname(&self) -> String {
        let asked = self.spec.hostname.as_ref().filter(|name| !name.is_empty());
        let asked = asked.or(self.binding().and_then(|binding| binding.kept_hostname.as_ref()));
        asked.or(self.hardware().map(|hardware| &hardware.hostname)).cloned().unwrap_or_default()
    }

    /// Which replica hears from it.
    pub fn presence(&self) -> Presence {
        self.status.as_ref().map(|status| status.presence.clone()).unwrap_or_default()
    }

    /// Whether its status says that it is connected.
    pub fn shows_connected(&self) -> bool {
        self.condition("Connected").is_some_and(Condition::is_true)
    }

    /// Whether it is in the live image, and its inventory is from this boot.
    pub fn is_live(&self) -> bool {
        let is_there = |record: &Record| record.inventory_is_current && !record.has_left();
        self.shows_connected() && self.record().is_some_and(is_there)
    }

    /// Whether its status reflects its spec.
    pub fn is_settled(&self) -> bool {
        self.status.as_ref().is_some_and(|status| {
            status.observed_generation == self.metadata.generation
                && status.record.life.is_settled()
        })
    }

    /// The BareMetalHost that it is paired with.
    pub fn paired_with(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(super::labels::PAIRED_WITH).map(String::as_str)
    }

    /// The condition of this kind.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.as_ref()?.conditions, kind)
    }
}
