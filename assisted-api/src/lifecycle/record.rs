//! What has been decided and done for a host. It is stored in the Agent's status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Binding, EraseRequest, Reach, RefusedReadoption, Released, Request, Resemblance};
use crate::enrolment::Enrolment;
use crate::orders::{FirstBootKind, Receipt};
use crate::pin::PinnedDisk;
use crate::rest::Stage;

/// The lifecycle's memory of one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// The machine that holds this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enrolment: Option<Enrolment>,
    /// Whether the inventory is from the machine's present boot.
    pub inventory_is_current: bool,
    /// The record of another machine that proposed the same id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collides_with: Option<String>,
    /// Whether another machine has all the same identity facts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_twin: bool,
    /// Whether it has ever been approved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_approved: bool,
    /// The older record that had the most of this machine's facts when it first enrolled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resembles: Option<Resemblance>,
    /// The present `spec.readopt`, if it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_readoption: Option<RefusedReadoption>,
    /// The standing approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The disk of the last withdrawn approval, by which a name that has since moved to another disk is noticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_choice: Option<Choice>,
    /// What a pool has made of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    /// Set from the end of a binding until the host is used again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<Released>,
    /// The id of the cluster that its disk may have formed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub founded: Option<String>,
    /// Its checks of control planes, the newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// The latest install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
    /// The latest request to erase disks, with its receipts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Erasure>,
}

impl Record {
    /// The install that may still write its disk.
    pub fn running_install(&self) -> Option<&Install> {
        self.install.as_ref().filter(|install| install.stage.may_write())
    }

    /// Whether `generation` is above the last one that an install spent.
    pub fn can_spend(&self, generation: i64) -> bool {
        generation > self.spent_generation()
    }

    pub(super) fn spent_generation(&self) -> i64 {
        self.install.as_ref().map_or(0, |install| install.generation)
    }

    /// The disk that the approval covers.
    pub fn approved_disk(&self) -> Option<&PinnedDisk> {
        Some(&self.approval.as_ref()?.choice.as_ref()?.disk)
    }

    /// Whether the disk of `install` has been erased since.
    pub fn has_erased(&self, install: &Install) -> bool {
        self.erasure.iter().flat_map(|erasure| &erasure.disks).any(|gone| {
            gone.receipt.is_some()
                && gone.disk.identity == install.disk.identity
                && gone.end_time >= Some(install.stage_start_time)
        })
    }

    /// Whether the latest install was written, and has not been erased.
    pub fn is_installed(&self) -> bool {
        self.install
            .as_ref()
            .is_some_and(|install| install.is_written() && !self.has_erased(install))
    }

    /// Whether the host is installed, and `request` asks nothing more of it.
    pub fn belongs_on_disk(&self, request: &Request) -> bool {
        let is_approved =
            self.approval.as_ref().is_some_and(|approval| approval.suspended.is_none());
        let is_wanted_back =
            self.released.as_ref().is_some_and(|released| is_approved || !released.runs_old_system);
        self.is_installed()
            && !self.can_spend(self.effective(request).generation)
            && !is_wanted_back
            && !self.wants_erasing()
    }

    /// Whether an erasure is asked for and not done. One that was refused because the host ran its own system needs
    /// it in the live image.
    pub fn wants_erasing(&self) -> bool {
        self.is_erasing() || self.erasure.as_ref().is_some_and(|erasure| erasure.refused.is_some())
    }

    /// Whether a disk is still to be erased.
    pub fn is_erasing(&self) -> bool {
        self.erasure.iter().flat_map(|erasure| &erasure.disks).any(DiskErasure::is_pending)
    }
}

/// An approval, with what it covered when it was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// When it was given.
    pub time: Timestamp,
    /// The profile that the InfraEnv named then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infra_env_profile: Option<String>,
    /// The disk that the spec named when it was last read.
    pub requested_disk: String,
    /// The install generation that the spec had when it was last read.
    pub generation: i64,
    /// The disk that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// The id of the only cluster that may still use it, after it has served there.
    #[serde(rename = "keptForClusterID", skip_serializing_if = "Option::is_none")]
    pub kept_for: Option<String>,
    /// Why it must be given again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<String>,
}

/// A disk, and the words that chose it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Choice {
    /// The name or the hints that chose it; empty where it was the only disk.
    pub chosen_by: String,
    /// The disk.
    pub disk: PinnedDisk,
}

/// One install, with all that was frozen when it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Install {
    /// The id that it leaves on the disk.
    pub id: String,
    /// The `spec.installGeneration` that it spent.
    pub generation: i64,
    /// The InstallProfile.
    pub profile: String,
    /// The image's checksum.
    pub image_checksum: String,
    /// How the image takes its first-boot data.
    pub first_boot: FirstBootKind,
    /// The host's name.
    pub hostname: String,
    /// The host's role.
    pub role: String,
    /// The disk.
    pub disk: PinnedDisk,
    /// The install that it may overwrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// The id of the cluster that it joins.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// Whether it has called back, where that is not yet the end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_booted: bool,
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
    /// Whether the disk is written and verified.
    pub fn is_written(&self) -> bool {
        matches!(self.stage, Stage::Rebooting | Stage::Done)
    }
}

/// A request to erase disks, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Erasure {
    /// The request; absent once it has been taken out of the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<EraseRequest>,
    /// Counts the requests.
    pub sequence: i64,
    /// Why the request was refused as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// Each disk of this request, after those of earlier ones that have a receipt.
    pub disks: Vec<DiskErasure>,
}

/// The erasing of one disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiskErasure {
    /// The step that the host is given for it.
    #[serde(rename = "stepID")]
    pub step_id: String,
    /// The disk.
    pub disk: PinnedDisk,
    /// How much is done; absent until the host has been given leave to write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<u8>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Timestamp>,
    /// How it was erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    /// Why it was not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl DiskErasure {
    /// Whether it has neither succeeded nor failed.
    pub fn is_pending(&self) -> bool {
        self.receipt.is_none() && self.error.is_none()
    }
}
