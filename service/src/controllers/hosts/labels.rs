//! Keeping an Agent's labels current.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use muster_assisted_api::resources::{Agent, InfraEnv, labels};
use muster_lifecycle::statuses::classification::LABEL_PREFIX;

use super::{Hosts, UpdateError};
use crate::platform::k8s;

impl Hosts {
    /// Sets the labels of the host's InfraEnv, hardware and classifications, and leaves all others alone.
    pub(super) async fn label(
        self: &Arc<Self>,
        agent: &Agent,
        infra_env: Option<&InfraEnv>,
    ) -> Result<(), UpdateError> {
        let hardware = agent.hardware();
        let mut wanted = infra_env.map(InfraEnv::agent_labels).unwrap_or_default();
        wanted.extend(hardware.map(labels::from_hardware).unwrap_or_default());
        let (this, address) = (Arc::clone(self), k8s::address(agent));
        let classifications = self.platform.classifications.within(&address.0);
        let wake = move || this.get(&address).iter().for_each(|slot| this.schedule(slot));
        wanted.extend(self.queries.labels(&classifications, agent, wake));
        let lapsed = agent
            .labels()
            .keys()
            .filter(|key| key.starts_with(LABEL_PREFIX) && !wanted.contains_key(*key));
        let changed = wanted.iter().filter(|(key, value)| agent.labels().get(*key) != Some(value));
        let wanted: BTreeMap<_, _> = lapsed
            .map(|key| (key, None))
            .chain(changed.map(|(key, value)| (key, Some(value))))
            .collect();
        if !wanted.is_empty() {
            self.remember_written(Agent {
                metadata: k8s::write_labels(&self.platform.client, agent, wanted).await?,
                spec: agent.spec.clone(),
                status: agent.status.clone(),
            });
        }
        Ok(())
    }
}
