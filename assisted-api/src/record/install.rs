//! One install.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Authorisation;
use crate::keep::Keep;
use crate::orders::FirstBootKind;
use crate::pin::{DiskIdentity, PinnedDisk};
use crate::rest::Stage;

/// One install, with all that was frozen when it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Install {
    /// The id that it leaves on the disk.
    pub id: String,
    /// The `spec.installGeneration` that it spent.
    pub generation: i64,
    /// The InstallProfile.
    pub profile: String,
    /// The image's checksum.
    pub image_checksum: String,
    /// The processors that the host had when the image was found to suit them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// How the image takes its first-boot data.
    pub first_boot: FirstBootKind,
    /// The host's name.
    pub hostname: String,
    /// The host's role.
    pub role: String,
    /// The disk.
    pub disk: PinnedDisk,
    /// A second disk, which is one RAID 1 array with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<PinnedDisk>,
    /// The leave to write those.
    #[serde(skip_serializing_if = "Authorisation::is_empty")]
    pub authorisation: Authorisation,
    /// The filters for partitions to keep that it was started with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep_filters: Vec<String>,
    /// What it keeps of that disk.
    #[serde(skip_serializing_if = "Keep::is_empty")]
    pub keep: Keep,
    /// How many requests to erase disks came before it, if any did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasures_before: Option<i64>,
    /// Whether an erasure has begun on its disk since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_overwritten: bool,
    /// The install that it may overwrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// The id of the cluster that it joins.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// Whether its system is given the resident.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_resident: bool,
    /// Whether it has called back, where that is not yet the end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_booted: bool,
    /// Why its latest attempt to join its cluster failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_failure: Option<String>,
    /// The hash of the token that the installed system calls back with.
    pub callback_hash: String,
    /// How far it has come.
    pub stage: Stage,
    /// What the host is doing, or why it failed.
    pub info: String,
    /// How much of the whole is done.
    pub percent: u8,
    /// Whether the host has been given leave to write.
    pub begun: bool,
    /// Whether the host booted the discovery image after the write.
    #[serde(rename = "returnedToISO", skip_serializing_if = "std::ops::Not::not")]
    pub returned_to_iso: bool,
    /// When the stage began.
    pub stage_start_time: Timestamp,
    /// When the host last reported something new.
    pub stage_update_time: Timestamp,
}

impl Install {
    /// The disk, and then its mirror.
    pub fn disks(&self) -> impl Iterator<Item = &PinnedDisk> + Clone {
        std::iter::once(&self.disk).chain(&self.mirror)
    }

    /// The one of those that is `disk`.
    pub fn pin_of(&self, disk: &DiskIdentity) -> Option<&PinnedDisk> {
        self.disks().find(|pin| pin.identity.matches(disk))
    }

    /// Whether the disk is written and verified.
    pub fn is_written(&self) -> bool {
        matches!(self.stage, Stage::Rebooting | Stage::Done)
    }
}
