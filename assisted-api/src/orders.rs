//! What the service tells a host to do to a disk, and the host's own check before it obeys.

use serde::{Deserialize, Serialize};

use crate::config::Secret;
use crate::inventory::DiskContents;
use crate::keep::Keep;
use crate::pin::{DiskIdentity, PinnedDisk};

/// Leave to destroy what one disk holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Warrant {
    /// The disk, and what it held.
    pub disk: PinnedDisk,
    /// The ids of installs that the operator named for overwriting.
    pub replaces: Vec<String>,
    /// Whether an earlier attempt at this job may have started writing.
    pub begun: bool,
    /// The partitions that it does not cover.
    #[serde(skip_serializing_if = "Keep::is_empty")]
    pub keep: Keep,
}

/// What the agent found on the device that it opened.
#[derive(Clone, Debug)]
pub struct Found {
    /// Which disk it is.
    pub identity: DiskIdentity,
    /// What it holds.
    pub contents: DiskContents,
    /// Whether it starts with zeros and no filesystem, as an unfinished job leaves it.
    pub head_is_blank: bool,
}

/// Why a disk must not be written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It is another disk.
    #[error("the opened device is not the disk that was chosen")]
    OtherDisk,
    /// It holds an install that the request does not name.
    #[error("the disk holds install {0}, which the request does not name")]
    Marked(String),
    /// Someone else has changed it.
    #[error("what the disk holds has changed since it was chosen")]
    Changed,
}

impl Warrant {
    /// Checks the opened device against the operator's choice. It trusts nothing else that the service says.
    pub fn covers(&self, found: &Found) -> Result<(), Refusal> {
        if !self.disk.identity.matches(&found.identity) {
            return Err(Refusal::OtherDisk);
        }
        if let Some(id) =
            found.contents.install_id.as_ref().filter(|id| !self.replaces.contains(id))
        {
            return Err(Refusal::Marked(id.clone()));
        }
        let is_unfinished = match self.keep.is_empty() {
            true => found.head_is_blank,
            false => found.contents.has_only(&self.keep.partitions),
        };
        let is_our_unfinished_work = self.begun && is_unfinished;
        if found.contents.fingerprint != self.disk.fingerprint && !is_our_unfinished_work {
            return Err(Refusal::Changed);
        }
        Ok(())
    }
}

/// The argument of an install step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InstallOrder {
    /// The id to leave on the disk.
    pub install_id: String,
    /// The disk to write.
    pub warrant: Warrant,
    /// A second one, to be one RAID 1 array with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Warrant>,
}

/// The argument of an erase step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EraseOrder {
    /// The disk to erase.
    pub warrant: Warrant,
}

/// The record of one erased disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Receipt {
    /// How it was erased.
    pub method: String,
    /// How much was erased.
    pub erased_bytes: u64,
    /// How the result was checked.
    pub verification: String,
}

/// How the installed system is configured at its first boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum FirstBootKind {
    /// By a NoCloud seed.
    #[default]
    CloudInit,
    /// By an Ignition config.
    Ignition,
    /// Not at all.
    None,
}

/// What the host being installed fetches, and no other may: the first-boot data, and how to trust the image.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallBundle {
    /// The checksum of the image as the service serves it.
    pub image_checksum: String,
    /// The processors that it was chosen for. Without this, they are x86-64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// Who reads the rest.
    pub first_boot: FirstBootKind,
    /// The host's name.
    pub hostname: String,
    /// Who may log in.
    pub ssh_authorized_keys: Vec<String>,
    /// The user's own user data, in Base64.
    pub user_data: Option<Secret>,
    /// Where the installed system calls back, below the service's address.
    pub callback_path: String,
    /// The token for that call.
    pub callback_token: Secret,
    /// More files for the installed system.
    pub files: Vec<BundleFile>,
    /// Those of them that are systemd units to enable.
    pub units: Vec<String>,
    /// Files to change in the image before it boots.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub image_files: Vec<ImageFile>,
    /// Whether the installed system keeps the means to call the service after its call back, in `/etc/muster/service`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_route: bool,
    /// Whether the host may take the image's chunks from other hosts, and pass them on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shares_image: bool,
}

/// A text file in one of an image's filesystems, such as its boot loader's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImageFile {
    /// The number of the partition.
    pub partition: u32,
    /// Its path from that filesystem's root, with no link in it.
    pub path: String,
    /// Its text.
    pub contents: String,
}

/// A file for the installed system, owned by root.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BundleFile {
    /// An absolute path.
    pub path: String,
    /// Its permission bits.
    pub mode: u32,
    /// Its text.
    pub contents: Secret,
}
