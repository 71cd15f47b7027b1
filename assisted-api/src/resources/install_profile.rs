//! The InstallProfile: what to put on a disk.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, KernelArgument, LocalReference};
use crate::orders::FirstBootKind;
use crate::record::{ImageCheck, ImageFacts, Minimum, Role, RootDeviceHints};
use crate::{Architecture, quantity};

/// A disk image, and how it is configured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "muster.internal",
    version = "v1",
    kind = "InstallProfile",
    shortname = "iprof",
    namespaced
)]
#[kube(status = "InstallProfileStatus", doc = "What to put on a host's disk.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"First Boot","type":"string","jsonPath":".spec.firstBoot"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(
    printcolumn = r#"{"name":"Checksum","type":"string","jsonPath":".status.image.checksum","priority":1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct InstallProfileSpec {
    /// The whole-disk image.
    pub image: ImageSource,
    /// The image for arm64 hosts, where `image` is for x86-64 ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm64_image: Option<ImageSource>,
    /// How the image takes its hostname, keys and network.
    #[serde(default)]
    pub first_boot: FirstBootKind,
    /// A Secret with the user's own cloud-init user data or Ignition config, under the key `userData` or its only key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data_ref: Option<LocalReference>,
    /// Which disk to take on a host whose Agent names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<RootDeviceHints>,
    /// A second disk, to be one RAID 1 array with the first, on a host whose Agent has no `mirrorDisk`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror_device_hints: Option<RootDeviceHints>,
    /// What a host needs, by role. Without it only the disk's size counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirements: Option<BTreeMap<String, Requirements>>,
    /// Changes to the installed system's kernel arguments, in order. They apply from its first boot on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_arguments: Vec<KernelArgument>,
    /// The checks of the image that are to hold no host back, for an image that Muster misreads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip_checks: Vec<ImageCheck>,
    /// Give its hosts the resident, which reports their health and can bring them back to the discovery image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident: Option<bool>,
}

/// Where an image is, and what it must hash to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageSource {
    /// An HTTP or HTTPS URL, or `oci://REGISTRY/REPOSITORY:TAG` or `@DIGEST`, that the service can reach. Hosts need not reach it. `#NAME` at its end chooses among several disks.
    pub url: String,
    /// `sha256:HEX`, `sha512:HEX`, or the URL of a SHA256SUMS or SHA512SUMS file. Only an image in a registry needs none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub checksum: String,
    /// A Secret of the type `kubernetes.io/dockerconfigjson` with the login to the image's registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret_ref: Option<LocalReference>,
}

impl ImageSource {
    /// An image that needs no pull secret.
    pub fn new(url: String, checksum: String) -> Self {
        Self { url, checksum, pull_secret_ref: None }
    }

    /// What follows `oci://` or `docker://`, if `url` names an image in a registry.
    pub fn name_in_registry(url: &str) -> Option<&str> {
        ["oci://", "docker://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme))
    }
}

/// The least that a role needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    /// Logical processors.
    #[serde(rename = "minCPU", skip_serializing_if = "Option::is_none")]
    pub min_cpu: Option<i64>,
    /// RAM, such as `8Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_memory: Option<IntOrString>,
    /// The installation disk's size, such as `100G`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_disk: Option<IntOrString>,
}

/// Whether a profile can be installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallProfileStatus {
    /// The `metadata.generation` that this status reflects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What the service found in the image, once it has fetched and checked it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageFacts>,
    /// The same for `spec.arm64Image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm64_image: Option<ImageFacts>,
    /// A digest of the fields whose edit has a sums file or a tag read again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_for: Option<String>,
    /// `Ready` says whether hosts can install it, and if not, why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

/// What is wrong with a profile's requirements.
#[derive(Debug, thiserror::Error)]
pub enum RequirementsError {
    /// They are for a role that does not exist.
    #[error("spec.requirements: {0:?} is not a role; use worker, master or arbiter")]
    Role(String),
    /// A size cannot be read.
    #[error("spec.requirements: {0}")]
    Size(quantity::InvalidQuantity),
}

impl InstallProfileStatus {
    /// What was found in the image that [`InstallProfileSpec::images`] lists under `listed`.
    pub fn image_under(&self, listed: Architecture) -> Option<&ImageFacts> {
        if listed == Architecture::Aarch64 {
            self.arm64_image.as_ref()
        } else {
            self.image.as_ref()
        }
    }
}

impl InstallProfileSpec {
    /// Its images. `image` is listed under x86-64, whatever it holds.
    pub fn images(&self) -> impl Iterator<Item = (Architecture, &ImageSource)> {
        let arm = self.arm64_image.as_ref().map(|image| (Architecture::Aarch64, image));
        std::iter::once((Architecture::X86_64, &self.image)).chain(arm)
    }

    /// The one among those that a host of `architecture` gets.
    pub fn image_for(&self, architecture: Architecture) -> (Architecture, &ImageSource) {
        self.images()
            .find(|(listed, _)| *listed == architecture)
            .unwrap_or((Architecture::X86_64, &self.image))
    }

    /// The requirements as numbers, or what is wrong with them.
    pub fn minimums(&self) -> Result<BTreeMap<Role, Minimum>, RequirementsError> {
        let read = |(role, needs): (&String, &Requirements)| {
            let role = Role::parse(role).map_err(|_| RequirementsError::Role(role.clone()))?;
            let memory_bytes =
                quantity::of_field(&needs.min_memory).map_err(RequirementsError::Size)?;
            let disk_bytes =
                quantity::of_field(&needs.min_disk).map_err(RequirementsError::Size)?;
            Ok((role, Minimum { cpus: needs.min_cpu.unwrap_or(0), memory_bytes, disk_bytes }))
        };
        self.requirements.iter().flatten().map(read).collect()
    }
}
