//! A host's membership of a node pool. It is part of the host's own record, so it can have only one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Install, Record};
use crate::rest::Stage;

/// What a pool has made of a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    /// The namespace of the cluster, the pool, the Machine and the profile.
    pub namespace: String,
    /// The HostedCluster.
    pub cluster: String,
    /// Tells it from a later one of the same name.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    /// The NodePool.
    pub pool: String,
    /// Tells it from a later one of the same name.
    #[serde(rename = "poolID")]
    pub pool_id: String,
    /// The Machine.
    pub machine: String,
    /// The role.
    pub role: String,
    /// The InstallProfile.
    pub profile: String,
    /// Whether it was bound to form the cluster.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub initialises: bool,
    /// Whether it is to take its programs from the service.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_programs: bool,
    /// Whether its cluster's API server reaches it through its resident.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_hosted: bool,
    /// The version of the release that it takes its programs from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The number of its pool's latest rollout when it was bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<u32>,
    /// Once it is being reimaged: the hostname that it had, which it keeps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_hostname: Option<String>,
    /// The latest repair that it has had, until its Node has been Ready for an hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<RenewalCause>,
    /// Set while its pool restarts, reimages or fences it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewal: Option<Renewal>,
    /// The install generation that the binding gave it.
    pub generation: i64,
    /// The install of an earlier binding that it may overwrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Set once it is being taken out of the cluster, which nothing undoes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Leaving>,
}

/// What a pool is doing to a host that it keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Renewal {
    /// What for.
    pub cause: RenewalCause,
    /// How far it has come.
    pub step: RenewalStep,
    /// When that step began.
    pub since: Timestamp,
    /// For a rollout, its number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<u32>,
    /// While it is being fenced: when its BMC confirmed that it is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fenced_at: Option<Timestamp>,
}

/// A rollout, or one of the three steps of a repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum RenewalCause {
    /// It is reimaged by a rollout.
    #[default]
    Rollout,
    /// It is restarted, as its Node is not Ready.
    Restart,
    /// It is reimaged, as that has not helped.
    Reimage,
    /// It is replaced by a spare, as that has not helped either.
    Replace,
}

/// One step of a [`Renewal`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum RenewalStep {
    /// Its Node is being drained.
    #[default]
    Draining,
    /// Its BMC switches it off, and its pods are moved.
    Fencing,
    /// It starts its installed system again.
    Restarting,
    /// It is on its way to the discovery image. Its disk and its Node are as they were.
    Recalling,
    /// It is being installed, and has not joined again.
    Installing,
}

/// Since when, and why, a host is being taken out of its cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Leaving {
    /// When it began.
    pub since: Timestamp,
    /// Whether the pool shrank. Otherwise its Machine was deleted.
    pub is_scale_down: bool,
}

/// What is remembered of a binding that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Released {
    /// The cluster that it was taken out of, and whose work it must not get should it come back as a Node.
    #[serde(rename = "removedFromClusterID", skip_serializing_if = "Option::is_none")]
    pub removed_from: Option<String>,
    /// Whether it has yet to boot the discovery image.
    pub runs_old_system: bool,
    /// Whether its BMC or its resident is to restart it for that.
    pub is_recalled: bool,
    /// Whether a repair has switched it off, so that it stays off until an operator sees to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fenced: bool,
}

impl Record {
    /// The install that the present binding has started.
    pub fn bound_install(&self) -> Option<&Install> {
        let binding = self.binding.as_ref()?;
        self.install().filter(|install| install.generation >= binding.generation)
    }

    /// Whether the present binding may have put a system on the disk.
    pub fn may_have_joined(&self) -> bool {
        // An operator's retry follows an install that may have been written.
        let is_retry = |install: &Install| {
            self.binding.as_ref().is_some_and(|binding| install.generation > binding.generation)
        };
        self.bound_install().is_some_and(|install| install.begun || is_retry(install))
    }

    /// What its pool is doing to it.
    pub fn renewal(&self) -> Option<&Renewal> {
        self.binding.as_ref()?.renewal.as_ref()
    }

    /// Whether its pool has it at this step.
    pub fn is_at(&self, step: RenewalStep) -> bool {
        self.renewal().is_some_and(|renewal| renewal.step == step)
    }

    /// Whether its pool has bound it again, to reimage it.
    pub fn is_rebound(&self) -> bool {
        self.binding.as_ref().is_some_and(|binding| binding.kept_hostname.is_some())
    }

    /// Whether its Node has been Ready.
    pub fn has_joined(&self) -> bool {
        self.bound_install().is_some_and(|install| install.stage == Stage::Done)
    }
}
