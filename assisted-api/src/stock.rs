//! Being the agent of a stock assisted-service: its messages, and which of its installs Muster's agent takes on.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Secret;
use crate::inventory::Disk;
use crate::orders::Warrant;
use crate::pin::{DiskIdentity, PinnedDisk};
use crate::rest::Step;

/// The kernel argument by which an operator names the install that a disk may lose. It reaches no kernel.
const REPLACE_ARGUMENT: &str = "muster.replace=";

/// What an ISO for a stock service carries beside the service's address and token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StockConfig {
    /// The CoreOS image for bare metal. Its URL may hold a token.
    pub image_url: Secret,
    /// Its checksum, or the URL of a sums file.
    pub image_checksum: String,
}

/// The answer to a poll.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Steps {
    /// How long to wait before the next poll.
    pub next_instruction_seconds: Option<u64>,
    /// `exit` asks the agent to register again.
    pub post_step_action: Option<String>,
    /// What to do now.
    pub instructions: Option<Vec<Step>>,
}

/// The argument of the step `install`, as far as it bears on a worker's disk.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct InstallRequest {
    /// What the host is to become.
    pub role: String,
    /// The disk to write.
    pub boot_device: String,
    /// Disks that the service wants cleared.
    pub disks_to_format: Option<Vec<String>>,
    /// Arguments for coreos-installer, as a JSON list.
    pub installer_args: Option<String>,
    /// Given only for the hosts of a new cluster.
    pub mco_image: Option<String>,
    /// Given only to install over the running system.
    pub coreos_image: Option<String>,
}

/// An install that may go ahead.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted {
    /// The one disk to write, as the service last saw it.
    pub warrant: Warrant,
    /// The other disks that the service wants cleared, which stay as they are.
    pub spared: Vec<String>,
    added_arguments: Vec<String>,
    deleted_arguments: Vec<String>,
}

/// The disks that the service has been told of.
#[derive(Clone, Debug, Default)]
pub struct ReportedDisks {
    latest: Vec<Disk>,
    ever_eligible: Vec<Disk>,
}

impl ReportedDisks {
    /// Takes the disks of an inventory that the service has accepted.
    pub fn note(&mut self, disks: Vec<Disk>) {
        for disk in disks.iter().filter(|disk| disk.installation_eligibility.eligible) {
            if !self.ever_eligible.iter().any(|known| is_same(known, disk)) {
                self.ever_eligible.push(disk.clone());
            }
        }
        self.latest = disks;
    }

    /// The one disk that the service calls `name`.
    pub fn named(&self, name: &str) -> Result<&Disk, String> {
        let mut matching = self.latest.iter().filter(|disk| has_name(disk, name));
        matching.next().filter(|_| matching.next().is_none()).ok_or_else(|| {
            let ids: Vec<_> = self.latest.iter().map(|disk| disk.id.as_str()).collect();
            format!("{name} is not one of the disks that were reported: {}", ids.join(", "))
        })
    }

    fn pin(&self, name: &str) -> Result<PinnedDisk, String> {
        let is_there = |old: &&Disk| {
            let mut now = self.latest.iter();
            now.any(|disk| is_same(old, disk) && disk.installation_eligibility.eligible)
        };
        // The service then picks another disk by itself, and its request looks like any other.
        if let Some(lost) = self.ever_eligible.iter().find(|old| !is_there(old)) {
            return Err(format!(
                "the disk {} has gone or is no longer eligible, so {name} may be the service's fallback; boot the \
                 ISO again, and check the installation disk",
                lost.id
            ));
        }
        let disk = self.named(name)?;
        let all: Vec<_> = self.latest.iter().map(DiskIdentity::from).collect();
        let identity = DiskIdentity::from(disk).among(&all).ok_or_else(|| {
            format!("{name} has no serial number, WWN or slot to be recognised by; give it one")
        })?;
        let contents = disk.contents.as_ref();
        let contents = contents.ok_or_else(|| format!("what {name} holds could not be read"))?;
        Ok(PinnedDisk { id: disk.id.clone(), identity, fingerprint: contents.fingerprint.clone() })
    }
}

fn is_same(one: &Disk, other: &Disk) -> bool {
    DiskIdentity::from(one) == DiskIdentity::from(other)
}

fn has_name(disk: &Disk, name: &str) -> bool {
    let mut names =
        [&disk.id, &disk.path, &disk.by_id, &disk.by_path].into_iter().chain(&disk.aliases);
    !name.is_empty() && names.any(|known| known == name)
}

impl InstallRequest {
    /// Decides on the request, or says why nothing may be written.
    pub fn judge(
        &self,
        disks: &ReportedDisks,
        has_static_network: bool,
    ) -> Result<Accepted, String> {
        let is_given = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
        if self.role != "worker" || is_given(&self.mco_image) {
            return Err(format!(
                "Muster's agent does not install a new OpenShift control plane or its cluster, and this host is to \
                 be a {} of one; it only adds workers to a cluster that runs. Boot the stock discovery ISO",
                self.role
            ));
        }
        if is_given(&self.coreos_image) {
            return Err(
                "the service asks to install over the running system; boot the host from the ISO"
                    .into(),
            );
        }
        let mut accepted = Accepted::default();
        accepted.read_arguments(self.installer_args.as_deref(), has_static_network)?;
        accepted.warrant.disk = disks.pin(&self.boot_device)?;

        let chosen = disks.named(&self.boot_device)?;
        let mark = chosen.contents.as_ref().and_then(|contents| contents.install_id.as_ref());
        if let Some(id) = mark.filter(|id| !accepted.warrant.replaces.contains(id)) {
            return Err(format!(
                "{} holds the install {id}; to overwrite it, give the host the installer arguments \
                 [\"--append-karg\",\"{REPLACE_ARGUMENT}{id}\"]",
                chosen.id
            ));
        }
        let to_clear = self.disks_to_format.iter().flatten();
        accepted.spared = to_clear.filter(|name| !has_name(chosen, name)).cloned().collect();
        Ok(accepted)
    }
}

impl Accepted {
    fn read_arguments(
        &mut self,
        json: Option<&str>,
        has_static_network: bool,
    ) -> Result<(), String> {
        let list: Option<Vec<String>> =
            serde_json::from_str(json.filter(|json| !json.is_empty()).unwrap_or("null"))
                .map_err(|_| "the host's installer arguments are not a JSON list of strings")?;
        let mut words = list.into_iter().flatten();
        while let Some(flag) = words.next() {
            let mut value =
                || words.next().ok_or(format!("the installer argument {flag} has no value"));
            match flag.as_str() {
                "--append-karg" => {
                    let argument = value()?;
                    match argument.strip_prefix(REPLACE_ARGUMENT) {
                        Some(id) => self.warrant.replaces.push(id.into()),
                        None => self.added_arguments.push(argument),
                    }
                }
                "--delete-karg" => self.deleted_arguments.push(value()?),
                "-n" | "--copy-network" if has_static_network => {}
                "-n" | "--copy-network" => {
                    return Err(
                        "the service asks to keep a static network, and the ISO has none; make it \
                        with `muster iso --manifests`, giving the NMStateConfigs"
                            .into(),
                    );
                }
                _ => {
                    return Err(format!(
                        "Muster's agent does not implement the installer argument {flag}; remove it, or boot the \
                         stock discovery ISO"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The host's Ignition config, with the kernel arguments that the service asked for.
    pub fn ignition(&self, from_service: &[u8]) -> Result<Vec<u8>, String> {
        let mut config = parse_ignition(from_service)?;
        if self.added_arguments.is_empty() && self.deleted_arguments.is_empty() {
            return Ok(from_service.into());
        }
        // Each minor version only adds fields, and 3.3 added this one.
        let version = &mut config["ignition"]["version"];
        if matches!(version.as_str(), Some("3.0.0" | "3.1.0" | "3.2.0")) {
            *version = "3.3.0".into();
        }
        let mut arguments = json!({});
        for (key, asked) in
            [("shouldExist", &self.added_arguments), ("shouldNotExist", &self.deleted_arguments)]
        {
            let mut all = config["kernelArguments"][key].as_array().cloned().unwrap_or_default();
            for argument in asked.iter().map(|argument| json!(argument)) {
                if !all.contains(&argument) {
                    all.push(argument);
                }
            }
            arguments[key] = all.into();
        }
        config["kernelArguments"] = arguments;
        Ok(config.to_string().into())
    }
}

/// Errors quote nothing, as a config holds secrets.
fn parse_ignition(bytes: &[u8]) -> Result<Value, String> {
    let config: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let is_known = config["ignition"]["version"].as_str().is_some_and(|it| it.starts_with("3."));
    let is_sound = matches!(config["kernelArguments"], Value::Null | Value::Object(_));
    if is_known && is_sound {
        Ok(config)
    } else {
        Err("the answer is not an Ignition config of version 3".into())
    }
}

/// The part of a cluster's Ignition config that the service reads: disk encryption, and how nodes find the API.
pub fn ignition_summary(bytes: &[u8]) -> Result<String, String> {
    const TELLING_FILES: [&str; 3] = [
        "/etc/kubernetes/manifests/coredns.yaml",
        "/etc/kubernetes/manifests/keepalived.yaml",
        "/etc/kubernetes/kubeconfig",
    ];
    let config = parse_ignition(bytes)?;
    let files = config["storage"]["files"].as_array().into_iter().flatten();
    let files: Vec<_> =
        files.filter(|file| TELLING_FILES.iter().any(|path| file["path"] == *path)).collect();
    let luks = config["storage"]["luks"].as_array().cloned().unwrap_or_default();
    // The service parses nothing newer.
    Ok(json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files, "luks": luks}})
        .to_string())
}
