//! Networks that an ISO sets up without DHCP.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Where a machine that was taken over has its [`StaticNetwork`]: in the live image, and in the installed system.
pub const TAKEN_OVER_PATH: &str = "/etc/muster/network.v1.json";

/// The name of the network in that file. No NMStateConfig can have it.
pub const TAKEN_OVER: &str = "(taken over)";

/// One NMStateConfig, as an ISO carries it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StaticNetwork {
    /// The NMStateConfig's name.
    pub name: String,
    /// The host's ports. A host that has any of them takes this network.
    pub interfaces: Vec<Port>,
    /// The nmstate document.
    pub config: serde_json::Value,
}

/// What an nmstate document calls one of a host's ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Port {
    /// Its name in the document. The host's own name for it does not matter.
    pub name: String,
    /// Its permanent address.
    #[cfg_attr(
        feature = "resources",
        schemars(regex(pattern = "^([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}$"))
    )]
    pub mac_address: String,
}

/// The static network that a host took, and what of it does not work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "resources", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct AppliedNetwork {
    /// The NMStateConfig's name.
    pub name: String,
    /// Differs between versions of it.
    pub digest: String,
    /// What could not be applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

impl StaticNetwork {
    /// Whether it is meant for a host with these MAC addresses.
    pub fn is_for(&self, macs: &[String]) -> bool {
        self.interfaces.iter().any(|port| port.is_among(macs))
    }

    /// What a host reports once it has taken this network, if all goes well.
    pub fn applied(&self) -> AppliedNetwork {
        let mut content = serde_json::json!([self.interfaces, self.config]);
        content.sort_all_objects();
        let digest = hex::encode(&Sha256::digest(content.to_string())[..8]);
        AppliedNetwork { name: self.name.clone(), digest, problems: Vec::new() }
    }

    /// Each port's name with its address, parsed.
    pub fn ports<M: std::str::FromStr>(
        &self,
    ) -> Result<std::collections::BTreeMap<String, M>, M::Err> {
        self.interfaces
            .iter()
            .map(|port| Ok((port.name.clone(), port.mac_address.parse()?)))
            .collect()
    }
}

impl Port {
    /// Whether its address is one of `macs`.
    pub fn is_among(&self, macs: &[String]) -> bool {
        macs.iter().any(|mac| mac.eq_ignore_ascii_case(&self.mac_address))
    }
}
