//! What the site holds before an import.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, BareMetalHost, InfraEnvSpec, NmStateConfig, labels};

use super::objects::{Objects, entry};
use crate::host::export::spelt_out;

/// The objects of the import's namespace, by name.
#[derive(Default)]
pub(super) struct Stored {
    pub(super) infra_env: InfraEnvSpec,
    pub(super) hosts: BTreeMap<String, BareMetalHost>,
    pub(super) secrets: BTreeMap<String, Secret>,
    pub(super) networks: BTreeMap<String, NmStateConfig>,
    pub(super) agents: BTreeMap<String, Agent>,
    /// The BareMetalHosts of other namespaces, as far as the operator may see them.
    pub(super) elsewhere: Vec<BareMetalHost>,
}

pub(super) fn is_imported(object: &impl ResourceExt) -> bool {
    object.labels().contains_key(labels::IMPORTED_INTO)
}

pub(super) fn macs_of(agent: &Agent) -> &[String] {
    agent.enrolment().map_or(&[], |enrolment| &enrolment.identity.mac_addresses)
}

impl Stored {
    pub(super) fn objects_of(&self, name: &str) -> Option<Objects> {
        let host = self.hosts.get(name)?.clone();
        let secret = host.spec.bmc.as_ref().and_then(|bmc| self.secrets.get(&bmc.credentials_name));
        let network = self.networks.get(name).filter(|network| is_imported(*network));
        Some(Objects { secret: secret.cloned(), network: network.cloned(), host })
    }

    /// Each BMC's address, with its user name and password.
    pub(super) fn logins(&self) -> impl Iterator<Item = (String, (String, String))> {
        self.hosts.values().filter_map(|host| {
            let bmc = host.spec.bmc.as_ref()?;
            let secret = self.secrets.get(&bmc.credentials_name)?;
            let data = secret.data.as_ref()?;
            let value = |key: &str| data.get(key).map(|_| entry(Some(secret), key).to_owned());
            Some((spelt_out(&bmc.address), (value("username")?, value("password")?)))
        })
    }

    /// Whether an import made `network` for a host that has been deleted since.
    pub(super) fn is_left_over(&self, network: &NmStateConfig) -> bool {
        is_imported(network) && !self.hosts.contains_key(&network.name_any())
    }

    pub(super) fn agents_by_mac(&self) -> HashMap<&str, &Agent> {
        let all = self.agents.values();
        all.flat_map(|agent| macs_of(agent).iter().map(move |mac| (mac.as_str(), agent))).collect()
    }
}
