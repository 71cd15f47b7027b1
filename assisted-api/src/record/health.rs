//! What is heard of a host after its install.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::resident::SystemReport;

/// Whether all is well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum Health {
    /// Nothing is wrong.
    Healthy,
    /// Something is wrong.
    Unhealthy,
    /// Muster cannot tell.
    #[default]
    Unknown,
}

/// Who tells of a host's health.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum HealthSource {
    /// Its cluster's API.
    #[default]
    Node,
    /// Its BMC.
    #[serde(rename = "BMC")]
    Bmc,
    /// The resident on its installed system.
    Resident,
}

/// What one source says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Finding {
    /// Who says it.
    pub source: HealthSource,
    /// Its verdict.
    pub health: Health,
    /// The same in words.
    pub message: String,
    /// Since when it has had that verdict.
    pub since: Timestamp,
    /// The latest warning in a BMC's event log. It does not count toward the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_entry: Option<String>,
}

/// What a cluster says of a host's Node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
pub enum NodeState {
    /// It is Ready.
    Ready,
    /// It is not.
    NotReady,
    /// It has been deleted.
    Missing,
    /// The cluster's API does not answer.
    #[default]
    Unseen,
}

/// A host's Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReport {
    /// How it stands.
    pub state: NodeState,
    /// Since when Muster has seen it so.
    pub since: Timestamp,
}

/// The resident of the latest install, once it has been heard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Resident {
    /// Whether it has been heard in the last minute.
    pub is_alive: bool,
    /// What it last said.
    pub report: SystemReport,
    /// The disks that it has had since the install, or since the last maintenance.
    pub known_disks: Vec<String>,
    /// The same for ports with a link.
    pub known_links: Vec<String>,
}

impl Record {
    /// The resident, if it is heard now.
    pub fn live_resident(&self) -> Option<&Resident> {
        self.resident.as_deref().filter(|resident| resident.is_alive)
    }

    /// The verdict of all sources, and since when it holds. `None` for a host that none tells of.
    pub fn verdict(&self) -> Option<(Health, Timestamp)> {
        // A BMC cannot tell that a system runs, so it counts only alone or with bad news.
        let counts = |it: &&Finding| {
            it.source != HealthSource::Bmc
                || it.health == Health::Unhealthy
                || self.health.len() == 1
        };
        [Health::Unhealthy, Health::Healthy, Health::Unknown].into_iter().find_map(|health| {
            let times = self
                .health
                .iter()
                .filter(counts)
                .filter(|it| it.health == health)
                .map(|it| it.since);
            Some((health, if health == Health::Unhealthy { times.min() } else { times.max() }?))
        })
    }
}
