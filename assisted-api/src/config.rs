//! What an InfraEnv's ISO carries, and `muster-agent run --config` reads.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The format written today. ISOs outlive releases, so every earlier one stays readable.
pub const CONFIG_VERSION: u32 = 1;

/// Where the live image keeps the configuration.
pub const CONFIG_PATH: &str = "/etc/muster/config.json";

/// A file that exists only in the live image.
pub const LIVE_MARKER_PATH: &str = "/etc/muster/live";

/// The name that agents verify in the service's certificate, whatever address they dial.
pub const SITE_NAME: &str = "service.muster.internal";

/// How the service announces itself over multicast DNS.
pub mod mdns {
    use sha2::{Digest, Sha256};

    /// The DNS-SD service type.
    pub const SERVICE_TYPE: &str = "_muster._tcp.local.";

    /// The TXT key whose value is the [`site_tag`].
    pub const SITE_KEY: &str = "site";

    /// Spares an agent from dialling other sites' services. It proves nothing.
    pub fn site_tag(ca: &str) -> String {
        hex::encode(&Sha256::digest(ca.split_whitespace().collect::<String>())[..8])
    }
}

/// A token, key or password. It stays out of `Debug` output, and so out of logs.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// Wraps a value.
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// The value itself, for the one place that must send or store it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What may be stored and compared in its place. Our secrets are random, so a plain hash is enough.
    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }

    /// A new secret of 244 random bits.
    pub fn generate() -> Self {
        Self(format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// The agent's configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentConfig {
    /// The format's version; a file without one is version 1.
    #[serde(default = "first_version")]
    pub version: u32,
    /// The service's address, such as `https://192.0.2.10:8443`.
    pub url: String,
    /// The InfraEnv to enrol in.
    pub infra_env_id: String,
    /// The enrolment token. It can do nothing else.
    pub token: Secret,
    /// The site's CA certificate, as PEM.
    pub ca: String,
    /// Public keys that may log in to the live system as root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ssh_authorized_keys: Vec<String>,
    /// Networks for hosts that are not to ask DHCP.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_networks: Vec<crate::static_network::StaticNetwork>,
    /// The proxy to reach the service through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proxy: Option<crate::proxy::ProxyConfig>,
    /// More CAs, as PEM, for an HTTPS proxy and for the host's other programs. They never vouch for the service.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub additional_trust_bundle: String,
    /// The names or addresses of time servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ntp_sources: Vec<String>,
    /// Present if the service is a stock assisted-service. That is verified by its own name, under `ca` or, where
    /// that is empty, the public CAs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stock: Option<crate::stock::StockConfig>,
}

fn first_version() -> u32 {
    1
}
