//! Erasing disks, and retiring a host.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Authorisation, Install, Requester};
use crate::orders::Receipt;
use crate::pin::PinnedDisk;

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
    /// The fingerprints of what those disks hold. A request from a manifest needs them, unless the disks are blank.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fingerprints: Vec<String>,
}

/// A request to erase disks, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Erasure {
    /// The request; absent once it has been taken out of the spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<EraseRequest>,
    /// Counts the requests.
    pub sequence: i64,
    /// Why the request was refused as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// The leave to erase the disks of the latest request that was not refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorisation: Option<Authorisation>,
    /// Each disk of this request, after those of earlier ones that have a receipt.
    pub disks: Vec<DiskErasure>,
}

impl Erasure {
    /// The disk that is being erased, or is next.
    pub fn pending(&self) -> Option<&DiskErasure> {
        self.disks.iter().find(|disk| disk.is_pending())
    }

    /// The first disk that was not erased, and why.
    pub fn failure(&self) -> Option<String> {
        self.disks
            .iter()
            .find_map(|disk| Some(format!("{}: {}", disk.disk.id, disk.error.as_ref()?)))
    }

    /// Whether each disk of `install` has got a receipt since it was written.
    pub fn has_erased(&self, install: &Install) -> bool {
        install.disks().all(|pin| {
            self.disks.iter().any(|gone| {
                gone.receipt.is_some()
                    && gone.disk.identity == pin.identity
                    && gone.end_time >= Some(install.stage_start_time)
            })
        })
    }
}

/// The erasing of one disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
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

/// A request to take a host out of service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Retirement {
    /// Who asked.
    pub requester: Requester,
    /// When.
    pub time: Timestamp,
    /// Whether the disks that were named for it are erased.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_done: bool,
}
