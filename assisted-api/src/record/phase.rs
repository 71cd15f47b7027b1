//! Where a host is in its life, who was last heard from it, and what it should boot.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Erasure, Install};
use crate::rest::Stage;

/// Where a host is in its life.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    /// It has not reported its hardware since it booted the discovery image.
    #[default]
    Discovering,
    /// Its hardware is known, and it waits to be installed or erased.
    Available,
    /// This install may write its disk.
    Installing(Box<Install>),
    /// The disk is written and verified, and the installed system has not called back.
    Booting(Box<Install>),
    /// The installed system has called back, and its Node is not Ready.
    Joining(Box<Install>),
    /// The install is done.
    Running(Box<Install>),
    /// It is wanted in the discovery image, and is not there.
    Recalling(Purpose),
    /// A disk of this erasure is still to be erased.
    Erasing(Box<Erasure>),
    /// The disks that were named are erased.
    Retired,
    /// Work on its disks has failed.
    Failed(Failure),
}

/// Why a host is wanted in the discovery image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To overwrite its system.
    Reinstall,
    /// To erase its disks.
    Retirement,
    /// Its pool has released it.
    Release,
    /// Its pool reimages it, in a rollout or a repair.
    Rollout,
}

/// The work that failed, which holds the cause.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// An install.
    Install(Box<Install>),
    /// An erasure.
    Erasure(Box<Erasure>),
}

impl Phase {
    /// The name in `status.phase`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Discovering => "Discovering",
            Self::Available => "Available",
            Self::Installing(_) => "Installing",
            Self::Booting(_) => "Booting",
            Self::Joining(_) => "Joining",
            Self::Running(_) => "Running",
            Self::Recalling(_) => "Recalling",
            Self::Erasing(_) => "Erasing",
            Self::Retired => "Retired",
            Self::Failed(_) => "Failed",
        }
    }
}

impl From<Box<Install>> for Phase {
    fn from(install: Box<Install>) -> Self {
        match install.stage {
            Stage::Starting | Stage::Writing => Self::Installing(install),
            Stage::Rebooting if install.has_booted => Self::Joining(install),
            Stage::Rebooting => Self::Booting(install),
            Stage::Done => Self::Running(install),
            Stage::Failed => Self::Failed(Failure::Install(install)),
        }
    }
}

/// Who was last heard from a host, and when. It does not change while the host waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Contact {
    /// Who, and whether they are still heard.
    pub state: ContactState,
    /// Since when that is so.
    pub time: Timestamp,
}

/// Who was last heard from a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum ContactState {
    /// The live image is heard now.
    Connected,
    /// The live image has fallen silent.
    #[default]
    Silent,
    /// The live image said that it boots the disk.
    Left,
    /// The installed system called back.
    InstalledSystem,
    /// Its cluster said that its Node was Ready.
    Node,
}

/// What a host should boot next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum BootTarget {
    /// The discovery image.
    #[default]
    Discovery,
    /// Its installed system.
    Disk,
    /// Nothing: it is to stay off.
    Nothing,
}
