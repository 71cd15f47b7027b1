//! What the lifecycle is told: the operator's request, and the host's surroundings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::RootDeviceHints;
use crate::inventory::Signature;
use crate::orders::FirstBootKind;

/// What a host is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// Not decided. Such a host is never installed.
    AutoAssign,
    /// A control plane node.
    Master,
    /// A node that only votes.
    Arbiter,
    /// Any other host.
    Worker,
}

impl Role {
    /// Every role.
    pub const ALL: [Self; 4] = [Self::AutoAssign, Self::Master, Self::Arbiter, Self::Worker];

    /// Its name in manifests.
    pub fn name(self) -> &'static str {
        match self {
            Self::AutoAssign => "auto-assign",
            Self::Master => "master",
            Self::Arbiter => "arbiter",
            Self::Worker => "worker",
        }
    }

    /// Reads a role's name. An empty one is `auto-assign`.
    pub fn parse(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|role| role.name() == name);
        let unknown =
            || format!("{name:?} is not a role; set spec.role to worker, master or arbiter");
        known.or(name.is_empty().then_some(Self::AutoAssign)).ok_or_else(unknown)
    }
}

/// What the operator asks of a host: its Agent's spec.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Whether it may be installed.
    pub approved: bool,
    /// The role, as written.
    pub role: String,
    /// The name to give it; empty for the one that it reports.
    pub hostname: String,
    /// The disk to install to; empty for no choice.
    pub disk: String,
    /// Describes the disk where none is named.
    pub hints: RootDeviceHints,
    /// Its own InstallProfile.
    pub profile: Option<String>,
    /// An install needs this to be above the last one spent.
    pub generation: i64,
    /// The install that may be overwritten.
    pub replace_install_id: Option<String>,
    /// Whether to install although another disk has the image's labels.
    pub allow_label_clash: bool,
    /// Disks to erase.
    pub erase: Option<EraseRequest>,
    /// The older record that this machine is to take back.
    pub readopt: Option<String>,
}

/// A request to erase disks. Each request is carried out once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub struct EraseRequest {
    /// The disks, each named as in `installation_disk_id`.
    pub disks: Vec<String>,
    /// This Agent's `metadata.uid`, so that a saved manifest asks nothing of an Agent that was made again.
    #[serde(default, rename = "agentUID")]
    pub agent_uid: String,
    /// The ids of the Muster installs that those disks hold.
    #[serde(default, rename = "installIDs", skip_serializing_if = "Vec::is_empty")]
    pub install_ids: Vec<String>,
}

/// The least that a role needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Minimum {
    /// Logical processors.
    pub cpus: i64,
    /// Bytes of RAM.
    pub memory_bytes: u64,
    /// Bytes on the installation disk.
    pub disk_bytes: u64,
}

/// What the service found in an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ImageFacts {
    /// The checksum that the download matched.
    pub checksum: String,
    /// The smallest disk that takes it, with Muster's own partition.
    pub min_disk_bytes: u64,
    /// The sector size that its partition table was made for.
    pub sector_size: u32,
    /// `bios` and `uefi`, as far as its partition table tells.
    pub boot_modes: Vec<String>,
    /// Its partitions and filesystems.
    pub signatures: Vec<Signature>,
}

/// An InstallProfile, as far as the lifecycle needs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Its image, or why that cannot be installed now.
    pub image: Result<ImageFacts, String>,
    /// How the image takes its first-boot data.
    pub first_boot: FirstBootKind,
    /// Which disk to take where the Agent names none.
    pub hints: RootDeviceHints,
    /// What each role needs.
    pub minimums: BTreeMap<Role, Minimum>,
}

/// A host's surroundings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Context {
    /// The time.
    pub now: Timestamp,
    /// Whether the host has been heard from lately.
    pub connected: bool,
    /// Whether its first approval comes from a pairing or a manifest, which looked at no inventory.
    pub is_approved_unseen: bool,
    /// Its Agent's uid.
    pub agent_uid: String,
    /// The InstallProfile that the host's InfraEnv names now.
    pub infra_env_profile: Option<String>,
    /// Those of the profiles named here or in the request that exist.
    pub profiles: BTreeMap<String, Profile>,
    /// Another approved host that has the same hostname.
    pub hostname_rival: Option<String>,
    /// The static network that the InfraEnv's ISO now has for this host.
    pub static_network: Option<crate::static_network::AppliedNetwork>,
    /// Why an install that is otherwise ready cannot start now.
    pub delay: Option<String>,
}
