//! Which machine holds a record.

use serde::{Deserialize, Serialize};

use crate::identity::Identity;
use crate::shared::Shared;

/// Who holds a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Enrolment {
    /// The InfraEnv whose ISO it booted.
    pub infra_env: String,
    /// The name of the token that the ISO carried.
    pub token: String,
    /// The BareMetalHost whose own ISO it booted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub booted_by: Option<BootedBy>,
    /// The hash of the key that its agent made at this boot.
    pub key_hash: String,
    /// What the machine said about itself.
    pub identity: Identity,
    /// The agent's name and version.
    pub agent_version: String,
    /// The step types that the agent can run, and the later additions to them that it knows.
    #[cfg_attr(feature = "resources", schemars(with = "Vec<String>"))]
    pub steps: Shared<Vec<String>>,
}

/// The BMC that was given an ISO.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct BootedBy {
    /// Its BareMetalHost.
    pub bare_metal_host: String,
    /// A digest of its address, as a BareMetalHost may be pointed at another machine.
    pub bmc: String,
}

impl Enrolment {
    /// Whether its agent knows `step`, which is one of [`step`](crate::rest::step).
    pub fn knows(&self, step: &str) -> bool {
        self.steps.iter().any(|known| known == step)
    }

    /// The facts that `other` has too, if both came through one InfraEnv.
    pub fn shared_with(&self, other: &Self) -> Vec<String> {
        if self.infra_env == other.infra_env {
            self.identity.shared_with(&other.identity)
        } else {
            Vec::new()
        }
    }
}
