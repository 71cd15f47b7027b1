//! Keeping an Agent's labels current.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use muster_assisted_api::resources::{Agent, InfraEnv, labels};
use muster_lifecycle::statuses::classification::LABEL_PREFIX;
use serde_json::json;

use super::{Hosts, UpdateError};
use crate::platform::k8s::{self, Raw};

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
            let patch = json!({"metadata": {"resourceVersion": agent.resource_version(), "labels": wanted}});
            let stored = Raw::api(&self.platform.client, agent)
                .patch(&agent.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                .await?;
            self.remember_written(Agent {
                metadata: stored.metadata_after(&agent.metadata),
                spec: agent.spec.clone(),
                status: agent.status.clone(),
            });
        }
        Ok(())
    }
}
