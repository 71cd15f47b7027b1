//! The parts of a NodePool that have its running hosts reimaged or repaired.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One rollout that an operator asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutRequest {
    /// Any text. A rollout begins whenever it differs from the last.
    #[schemars(length(min = 1, max = 200))]
    pub id: String,
    /// How many of the pool's hosts may be out of service at once, for whatever reason. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5000))]
    pub max_unavailable: Option<u32>,
    /// Install spares first where there are some, and then release outdated hosts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub use_spares: bool,
    /// Reimage the hosts that are up to date too, as for new user data or join commands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// The checksum that the profile's image must have. If the profile has an `arm64Image`, give that of `image`, one space, and that of `arm64Image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_checksum: Option<String>,
}

/// A pool's policies, under HyperShift's names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Management {
    /// Roll out whenever the profile, its image or the cluster's release changes. `Replace` uses spares first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["InPlace", "Replace"]))]
    pub upgrade_type: Option<String>,
    /// The pace of `InPlace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_place: Option<Pace>,
    /// The settings of `Replace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace: Option<ReplaceUpgrade>,
    /// Restart a host whose Node stays unhealthy, then reimage it, and then replace it with a spare.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub auto_repair: bool,
    /// Repair nothing while more of the cluster's Nodes than this are unhealthy. The default is 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5000))]
    pub max_unhealthy: Option<u32>,
    /// How long a Node may be not Ready before it counts as unhealthy, such as `10m`. The default is 5 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unhealthy_timeout: Option<String>,
    /// How long a host may take to restart, to reach the discovery image, or to be installed and join. The default is 30 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_startup_timeout: Option<String>,
}

/// How fast a policy rolls out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    /// How many of the pool's hosts may be out of service at once. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5000))]
    pub max_unavailable: Option<u32>,
}

/// The settings of the policy `Replace`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplaceUpgrade {
    /// With `OnDelete`, nothing is rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["RollingUpdate", "OnDelete"]))]
    pub strategy: Option<String>,
    /// The pace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<Pace>,
}

/// What a pool would install.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutTarget {
    /// The InstallProfile.
    pub profile: String,
    /// The checksum of its image.
    pub image_checksum: String,
    /// That of its `arm64Image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arm64_image_checksum: Option<String>,
    /// The version of the cluster's release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl RolloutTarget {
    /// The checksums of its images.
    pub fn checksums(&self) -> Vec<&str> {
        std::iter::once(&self.image_checksum)
            .chain(&self.arm64_image_checksum)
            .map(String::as_str)
            .collect()
    }
}

/// How far a rollout has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    /// It counts the pool's rollouts, from 1.
    pub number: u32,
    /// Whether it goes on.
    pub state: RolloutState,
    /// What it is doing, what it waits for, or why it has stopped.
    pub message: String,
    /// The last `spec.rollout.id` that was taken up.
    pub request: String,
    /// Whether `spec.management` began it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_by_policy: bool,
    /// What it installs.
    pub target: RolloutTarget,
    /// The InstallProfile that most of the hosts had before, if that was another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_profile: Option<String>,
    /// How many spares the pool has beyond its replicas.
    pub surge: u32,
    /// When it began.
    pub start_time: Timestamp,
}

/// Whether a rollout goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutState {
    /// It takes hosts as its budget allows.
    #[default]
    Running,
    /// `spec.pausedUntil` holds it.
    Paused,
    /// Something has failed. Only a new rollout takes more hosts.
    Stopped,
    /// It was called off.
    Cancelled,
    /// No host is left to take.
    Completed,
}

impl RolloutStatus {
    /// Whether it may yet take a host.
    pub fn is_active(&self) -> bool {
        matches!(self.state, RolloutState::Running | RolloutState::Paused)
    }
}
