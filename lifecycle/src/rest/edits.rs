//! From upstream's request bodies to changes of a spec.

use std::collections::BTreeMap;

use muster_assisted_api::hardware::Disk;
use muster_assisted_api::hostname;
use muster_assisted_api::resources::{Agent, InfraEnvSpec, KernelArgument, Proxy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Why an edit is refused.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// The request is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The host's state does not allow it.
    #[error("{0}")]
    Conflict(String),
}

/// An infra-env's settings. One that is left out stays as it is, and an empty one is removed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InfraEnvEdit {
    /// Needed to create one. It must suit a Kubernetes object.
    pub name: Option<String>,
    /// Neither used nor stored.
    pub pull_secret: Option<String>,
    /// Stored as NMStateConfigs.
    pub static_network_config: Option<Vec<HostNetwork>>,
    ssh_authorized_key: Option<String>,
    proxy: Option<ProxySettings>,
    /// Separated by commas.
    additional_ntp_sources: Option<String>,
    /// Separated by commas.
    ntp_sources: Option<String>,
    additional_trust_bundle: Option<String>,
    kernel_arguments: Option<Vec<KernelArgument>>,
    cpu_architecture: Option<String>,
    /// Stored, with no effect.
    image_type: Option<ImageType>,
    /// Stored, with no effect.
    openshift_version: Option<String>,
    /// Stored, and not applied. One that bears on disks, logins or the network holds every install.
    ignition_config_override: Option<String>,
    /// Stored, with no effect.
    network_discovery_delay_seconds: Option<i64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum ImageType {
    #[serde(rename = "full-iso")]
    Full,
    #[serde(rename = "minimal-iso")]
    Minimal,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ProxySettings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) http_proxy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) https_proxy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) no_proxy: Option<String>,
}

/// One host's static network.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostNetwork {
    /// An nmstate document.
    pub network_yaml: String,
    /// The ports that it names.
    pub mac_interface_map: Vec<NamedPort>,
}

/// A port of a static network.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedPort {
    /// Its address.
    pub mac_address: String,
    /// Its name in the nmstate document.
    pub logical_nic_name: String,
}

impl InfraEnvEdit {
    /// Makes the changes to `spec`.
    pub fn apply(&self, spec: &mut InfraEnvSpec) {
        for (given, field) in [
            (&self.ssh_authorized_key, &mut spec.ssh_authorized_key),
            (&self.additional_trust_bundle, &mut spec.additional_trust_bundle),
            (&self.cpu_architecture, &mut spec.cpu_architecture),
            (&self.openshift_version, &mut spec.os_image_version),
            (&self.ignition_config_override, &mut spec.ignition_config_override),
        ] {
            if let Some(text) = given {
                *field = Some(text.clone()).filter(|text| !text.is_empty());
            }
        }
        for (given, field) in [
            (&self.additional_ntp_sources, &mut spec.additional_ntp_sources),
            (&self.ntp_sources, &mut spec.ntp_sources),
        ] {
            if let Some(text) = given {
                *field = (!text.is_empty())
                    .then(|| text.split(',').map(|item| item.trim().into()).collect());
            }
        }
        if let Some(ProxySettings { http_proxy, https_proxy, no_proxy }) = self.proxy.clone() {
            spec.proxy = Some(Proxy { http_proxy, https_proxy, no_proxy });
        }
        if let Some(kind) = self.image_type {
            let name = match kind {
                ImageType::Full => "full-iso",
                ImageType::Minimal => "minimal-iso",
            };
            spec.image_type = Some(name.into());
        }
        spec.kernel_arguments = self.kernel_arguments.clone().or(spec.kernel_arguments.take());
        spec.network_discovery_delay_seconds =
            self.network_discovery_delay_seconds.or(spec.network_discovery_delay_seconds);
    }
}

/// A host's settings. One that is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostEdit {
    host_name: Option<String>,
    #[schemars(extend("enum" = ["auto-assign", "master", "arbiter", "worker", null]))]
    host_role: Option<String>,
    disks_selected_config: Option<Vec<DiskChoice>>,
    /// A disk that is skipped is never written. No other but the installation disk is, whatever this says.
    disks_skip_formatting: Option<Vec<DiskFormatting>>,
    machine_config_pool_name: Option<String>,
    node_labels: Option<Vec<Pair>>,
    ignition_endpoint_http_headers: Option<Vec<Pair>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiskChoice {
    /// A disk's id, device node or link.
    id: String,
    role: Option<DiskRole>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DiskRole {
    None,
    Install,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiskFormatting {
    disk_id: String,
    skip_formatting: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pair {
    key: String,
    value: String,
}

fn state(agent: &Agent) -> &str {
    agent.status.as_ref().map_or("unknown", |status| &status.debug_info.state)
}

/// The one disk of `agent` that has this name.
pub(super) fn disk_named<'a>(agent: &'a Agent, name: &str) -> Option<&'a Disk> {
    let mut matching = disks(agent).iter().filter(|disk| disk.has_name(name));
    matching.next().filter(|_| matching.next().is_none())
}

fn disks(agent: &Agent) -> &[Disk] {
    agent.hardware().map_or(&[], |hardware| &hardware.disks)
}

impl HostEdit {
    /// The merge patch for the spec of `agent`.
    pub fn spec_patch(&self, agent: &Agent) -> Result<Value, EditError> {
        if agent.record().is_some_and(|record| record.running_install().is_some()) {
            return Err(EditError::Conflict(format!(
                "cannot update host in state {}",
                state(agent)
            )));
        }
        let mut patch = json!({});
        if let Some(name) = &self.host_name {
            hostname::check(name).map_err(|why| EditError::Invalid(why.to_string()))?;
        }
        for (given, field) in [
            (&self.host_name, "hostname"),
            (&self.host_role, "role"),
            (&self.machine_config_pool_name, "machineConfigPool"),
        ] {
            if let Some(text) = given {
                patch[field] = json!(text);
            }
        }
        for (given, former, field) in [
            (&self.node_labels, &agent.spec.node_labels, "nodeLabels"),
            (
                &self.ignition_endpoint_http_headers,
                &agent.spec.ignition_endpoint_http_headers,
                "ignitionEndpointHTTPHeaders",
            ),
        ] {
            let Some(pairs) = given else { continue };
            let removed = former.iter().flatten().map(|(key, _)| (key, None));
            let set = pairs.iter().map(|pair| (&pair.key, Some(&pair.value)));
            patch[field] = json!(removed.chain(set).collect::<BTreeMap<_, _>>());
        }
        if let Some(choices) = &self.disks_skip_formatting {
            patch["protectedDisks"] = json!(protected_disks(agent, choices)?);
        }
        if let Some(id) = self.disk(agent)? {
            (patch["installation_disk_id"], patch["installation_disk_path"]) = (id, Value::Null);
        }
        Ok(patch)
    }

    /// The id of the disk to install to, or null to choose none; `None` where that stays as it is.
    fn disk(&self, agent: &Agent) -> Result<Option<Value>, EditError> {
        let (mut chosen, mut is_unchosen) = (None, false);
        for choice in self.disks_selected_config.iter().flatten() {
            let disk = disk_named(agent, &choice.id).ok_or_else(|| {
                let known: Vec<_> = disks(agent).iter().map(Disk::describe).collect();
                EditError::Invalid(format!(
                    "{} names no one disk of this host, which has {}",
                    choice.id,
                    known.join(", ")
                ))
            })?;
            let eligibility = &disk.installation_eligibility;
            if choice.role != Some(DiskRole::Install) {
                is_unchosen |= disk_named(agent, agent.spec.disk()) == Some(disk);
            } else if !disk.is_nameable() {
                return Err(EditError::Invalid(format!(
                    "{} is not eligible: {}",
                    disk.describe(),
                    eligibility.not_eligible_reasons.join("; ")
                )));
            } else if chosen.replace(json!(disk.id)).is_some() {
                return Err(EditError::Invalid("only one disk can have the role install".into()));
            }
        }
        Ok(chosen.or(is_unchosen.then_some(Value::Null)))
    }
}

/// The disks that `agent` protects once `choices` are made, unless there are none.
fn protected_disks(
    agent: &Agent,
    choices: &[DiskFormatting],
) -> Result<Option<Vec<String>>, EditError> {
    let mut protected = agent.spec.protected_disks.clone().unwrap_or_default();
    for DiskFormatting { disk_id, skip_formatting } in choices {
        // By its id, since a device node may be another disk's after a reboot.
        let id = disk_named(agent, disk_id).map_or(disk_id, |disk| &disk.id);
        let was_protected = protected.contains(id);
        protected.retain(|name| name != id);
        if *skip_formatting {
            protected.push(id.clone());
        } else if !was_protected {
            return Err(EditError::Invalid(format!(
                "Muster writes only the installation disk; to clear {disk_id}, name it in the Agent's spec.erase"
            )));
        }
    }
    Ok(Some(protected).filter(|all| !all.is_empty()))
}

/// The merge patch that approves `agent`. Its role, disk and profile may follow, as a pool gives them.
pub fn approval(agent: &Agent) -> Result<Value, EditError> {
    let refuse = |why: &str| {
        Err(EditError::Conflict(format!("cannot install host in state {}: {why}", state(agent))))
    };
    if agent.status.as_ref().is_some_and(|status| status.progress.is_some()) {
        return refuse(
            "its install is spent; to install again, raise the Agent's spec.installGeneration",
        );
    }
    let mut unmet =
        ["Validated", "SpecSynced"].into_iter().filter_map(|kind| agent.condition(kind));
    if let Some(condition) = unmet.find(|condition| !condition.is_true()) {
        return refuse(&condition.message);
    }
    match agent.record().and_then(|record| record.approval.as_ref()?.suspended.as_ref()) {
        Some(why) => {
            refuse(&format!("its approval is suspended: {why}; set spec.approved to false first"))
        }
        None => Ok(json!({"approved": true})),
    }
}
