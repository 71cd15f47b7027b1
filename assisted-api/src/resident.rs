//! What the resident of an installed system and the service say to each other. A resident is never upgraded, so
//! fields are only ever added here.

use serde::{Deserialize, Serialize};

/// The resident, as the service names it among the programs that it serves.
pub const PROGRAM: &str = "muster-resident";

/// Its systemd unit.
pub const UNIT: &str = "muster-resident.service";

/// The route that takes a [`Poll`], beside that of the call back.
pub const POLL_ROUTE: &str = "resident";

/// How an installed system stands. It is stored, so nothing here changes by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct SystemReport {
    /// The kernel's id for this boot.
    #[serde(rename = "bootID")]
    pub boot_id: String,
    /// The kernel's version.
    pub kernel: String,
    /// The disks that are built in.
    pub disks: Vec<DiskReport>,
    /// The network ports that have a link.
    pub links: Vec<String>,
    /// The RAID arrays that run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arrays: Vec<ArrayReport>,
    /// Why it has no way back to the discovery image, if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cannot_return: Option<String>,
    /// Why it could not carry out the order that it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A disk of an installed system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct DiskReport {
    /// Its serial number or WWN, or else its name.
    pub id: String,
    /// What it says is wrong with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
}

/// One of Linux's RAID arrays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ArrayReport {
    /// The kernel's name for it.
    pub name: String,
    /// Whether one of its disks is missing, has failed or is being rebuilt.
    pub is_degraded: bool,
}

/// All that a resident can be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Restart the installed system.
    Reboot,
    /// Boot the discovery image, once.
    ReturnToDiscovery,
}

/// A report, and a wait for another order. The answer is the order that stands then, or null.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Poll {
    /// How the system stands.
    pub report: SystemReport,
    /// The order that the last answer gave.
    pub order: Option<Order>,
}
