//! What an InfraEnv's spec has come to, or would.

use std::sync::Arc;

use muster_assisted_api::config::AgentConfig;
use muster_assisted_api::resources::{InfraEnv, NmStateConfig};
use muster_assisted_api::static_network::StaticNetwork;

use super::{InfraEnvs, config, networks};
use crate::platform::k8s::{self, lock};

impl InfraEnvs {
    /// The id and the static networks in the ISO of `object`, once that has been taken up.
    pub(crate) fn made_for(&self, object: &InfraEnv) -> Option<(String, Vec<StaticNetwork>)> {
        let environment = lock(&self.environments).get(&k8s::address(object)).cloned()?;
        (environment.uid == object.metadata.uid)
            .then(|| (environment.id.clone(), environment.selected.networks.clone()))
    }

    /// Says why `object` would get no ISO, were `configs` to be its NMStateConfigs.
    pub(crate) fn check(&self, object: &InfraEnv, configs: &[NmStateConfig]) -> anyhow::Result<()> {
        let selected = networks::select(object, configs.iter().cloned().map(Arc::new).collect())?
            .whole(|_| true)?;
        let site = AgentConfig {
            url: self.addresses.hosts.clone(),
            static_networks: selected.networks,
            ..AgentConfig::default()
        };
        let config = config::complete(site, object)?;
        // A missing base image is no mistake of the spec's, and the status names it.
        let Ok(base) = self.base_image(config::architecture(&object.spec)?) else { return Ok(()) };
        let media = base.personalise(&config, &config::kernel_arguments(&object.spec));
        media.map(drop).map_err(Into::into)
    }
}
