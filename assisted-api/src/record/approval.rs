//! What an approval covers, and who gave leave to destroy what a disk holds.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::pin::PinnedDisk;

/// An approval, with what it covered when it was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Approval {
    /// When it was given.
    pub time: Timestamp,
    /// Who gave it.
    pub requester: Requester,
    /// The profile that the InfraEnv named then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infra_env_profile: Option<String>,
    /// The disk that the spec named when it was last read.
    pub requested_disk: String,
    /// Its `mirrorDisk` then.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub requested_mirror: String,
    /// The install generation that the spec had when it was last read.
    pub generation: i64,
    /// The disk that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// The `spec.diskFingerprint` that the spec had when it was last read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The filters for partitions to keep that the spec had when it was last read. It does not cover what they name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep_filters: Vec<String>,
    /// The leave that it gives. The first write spends that, and the disk stays pinned for a reinstall.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorisation: Option<Authorisation>,
    /// The id of the only cluster that may still use it, after it has served there.
    #[serde(rename = "keptForClusterID", skip_serializing_if = "Option::is_none")]
    pub kept_for: Option<String>,
    /// Whether hints may choose a disk for it as udev spells it, or one that has to be named. An approval from a release
    /// that did neither must not start an install by an upgrade alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reads_hints_broadly: bool,
    /// Whether a BareMetalHost's machine that has no role may be installed as a worker. An approval from a release that
    /// left such a host waiting must not start an install by an upgrade alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_default_role: bool,
    /// Why it must be given again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<String>,
}

/// A disk, and the words that chose it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Choice {
    /// The name or the hints that chose it; empty where it was the only disk.
    pub chosen_by: String,
    /// The disk.
    pub disk: PinnedDisk,
    /// The name or the hints that chose its mirror.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mirror_chosen_by: String,
    /// Its mirror.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<PinnedDisk>,
}

impl Choice {
    /// The disk, and then its mirror.
    pub fn disks(&self) -> impl Iterator<Item = &PinnedDisk> + Clone {
        std::iter::once(&self.disk).chain(&self.mirror)
    }
}

/// Leave to destroy what some disks hold. It is stored before any of them is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Authorisation {
    /// What may be done.
    pub action: DiskAction,
    /// The disks, each with the fingerprint of what it held.
    pub disks: Vec<PinnedDisk>,
    /// Who asked.
    pub requester: Requester,
    /// When the service took the request up.
    pub time: Timestamp,
    /// Why the request covers what the disks hold.
    pub basis: Basis,
}

impl Authorisation {
    /// Whether it names no disk, and so allows nothing.
    pub fn is_empty(&self) -> bool {
        self.disks.is_empty()
    }
}

/// What an authorisation allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum DiskAction {
    /// Writing a system.
    #[default]
    Install,
    /// Erasing.
    Erase,
}

/// Why a request covers what a disk holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum Basis {
    /// It was a deliberate act on the host, whose inventory could be read.
    Seen,
    /// It names the disk's fingerprint.
    Fingerprint,
    /// An operator consented, on the BareMetalHost, to lose whatever the disk holds.
    Consent,
    /// A pool overwrites what a pool has written.
    PoolPolicy,
    /// Nobody looked at the disk, so it covers only a blank one.
    #[default]
    Unseen,
    /// It is from a release that kept no basis.
    Unrecorded,
}

/// Who made a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Requester {
    /// The operator's token. A Kubernetes cluster does not tell a controller who the user was; its audit log does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The program that the request came through, such as `kubectl-patch`; empty if that is not known.
    pub field_manager: String,
}

impl fmt::Display for Requester {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.user, self.field_manager.as_str()) {
            (Some(user), manager) => write!(out, "the token {user}, through {manager}"),
            (None, "") => write!(out, "someone who was not recorded"),
            (None, manager) => {
                write!(out, "the field manager {manager}, for a user who is not known here")
            }
        }
    }
}

impl fmt::Display for Authorisation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let basis = match self.basis {
            Basis::Seen => "with the disks in sight",
            Basis::Fingerprint => "by the disks' fingerprints",
            Basis::Consent => "by a consent on the BareMetalHost",
            Basis::Unseen => "sight unseen, for blank disks",
            Basis::PoolPolicy => {
                return write!(
                    out,
                    "authorised at {} by {}",
                    self.time, self.requester.field_manager
                );
            }
            Basis::Unrecorded => return write!(out, "authorised under an earlier release"),
        };
        write!(out, "authorised at {} {basis}, by {}", self.time, self.requester)
    }
}
