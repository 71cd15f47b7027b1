//! The operating system in an image, as far as its files tell.

use serde::{Deserialize, Serialize};

/// What was read from an image's filesystems. A field that is absent is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct SystemFacts {
    /// Its own name for its release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The processors that it runs on, as `uname -m` names them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// The version of its newest kernel, which the drivers belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// That kernel's drivers for disks and NICs, built in or as modules, separated by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drivers: Option<String>,
    /// Those of them that are built in or in the initramfs, and so can find the root filesystem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_drivers: Option<String>,
    /// Those of them that cannot start a card without firmware files that the image lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drivers_without_firmware: Vec<String>,
    /// Whether its initramfs would assemble a mirror of two whole disks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<MirrorSupport>,
    /// Whether cloud-init would read Muster's seed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_init: Option<FirstBootTool>,
    /// Whether Ignition would read Muster's config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignition: Option<FirstBootTool>,
    /// Which it has of the programs that make a node: `systemctl`, `kubeadm`, `k3s` and `rke2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub programs: Option<Vec<String>>,
    /// The boot loader whose kernel arguments Muster can change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_loader: Option<BootLoader>,
    /// What could not be read, each with the cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
}

impl SystemFacts {
    /// Whether nothing is known.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What an initramfs does with two disks that are one RAID 1 array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum MirrorSupport {
    /// It lacks mdadm, its udev rules or the driver raid1, or is set to assemble no array that it does not know.
    Absent,
    /// It assembles them.
    Automatic,
    /// It is dracut's, and assembles the array that a kernel argument names.
    ByArgument,
}

/// The state of cloud-init or Ignition in an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum FirstBootTool {
    /// It is there, and nothing was found against it.
    Present,
    /// It is not installed.
    Absent,
    /// It is switched off.
    Disabled,
    /// It does not look where Muster puts its data.
    LooksElsewhere,
}

/// Where an image keeps its kernel arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum BootLoader {
    /// In GRUB's script.
    Grub,
    /// In entries of the Boot Loader Specification, which GRUB or systemd-boot reads.
    Entries,
    /// In Flatcar's own GRUB script, which can only be added to.
    Flatcar,
}

/// A comparison of an image's files with a host or a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ImageCheck {
    /// It is built for the host's processors.
    Architecture,
    /// It has drivers for the installation disk and the NICs.
    Drivers,
    /// It can consume the profile's `firstBoot`.
    FirstBoot,
    /// It can boot from a mirror.
    Mirror,
}
