//! Hearing from hosts, where any request may reach any replica.

use std::sync::Arc;
use std::time::Instant;

use kube::{Api, ResourceExt};
use muster_assisted_api::config::Secret;
use muster_assisted_api::resources::Agent;
use muster_lifecycle::enrolment::Liveness;

use super::{Hosts, Slot, UpdateError};
use crate::platform::k8s::{self, lock};
use crate::platform::reflector::Cache;

impl Hosts {
    /// The host whose agent holds `key`, which counts as a sign of life.
    pub(crate) async fn authenticate(
        self: &Arc<Self>,
        key: &Secret,
        infra_env_id: &str,
        name: &str,
    ) -> Result<Arc<Slot>, UpdateError> {
        let find =
            || lock(&self.registry).by_key_hash(&key.hash()).filter(|slot| slot.address.1 == name);
        if find().is_none()
            && !self.platform.replicas.is_alone()
            && name.parse::<uuid::Uuid>().is_ok()
        {
            self.look_up(infra_env_id, name).await?;
        }
        let slot = find().ok_or(UpdateError::Gone)?;
        lock(&slot.presence).hear(Instant::now());
        let agent = slot.agent();
        if !agent.shows_connected() && !agent.record().is_some_and(|record| record.has_left()) {
            self.schedule(&slot);
        }
        Ok(slot)
    }

    /// Another replica may have given out the key a moment ago, and a refusal would end the host's install.
    async fn look_up(self: &Arc<Self>, infra_env_id: &str, name: &str) -> Result<(), UpdateError> {
        let Some(open) = self.infra_envs.by_id(infra_env_id) else { return Ok(()) };
        if !self.look_ups.allows() {
            return Err(UpdateError::Busy("too many unknown keys are being looked up"));
        }
        let api: Api<Agent> = k8s::namespaced_api(&self.platform.client, &*open.object);
        if let Some(agent) = api.get_opt(name).await?.filter(|agent| !k8s::is_restoring(agent)) {
            self.learn(agent);
        }
        Ok(())
    }

    /// Reads the Agent afresh if another replica can have changed it, so that nothing is refused on old grounds.
    pub(crate) async fn catch_up(self: &Arc<Self>, slot: &Slot) -> Result<(), UpdateError> {
        if self.platform.replicas.is_alone() { Ok(()) } else { self.read_again(slot).await }
    }

    pub(super) async fn read_again(self: &Arc<Self>, slot: &Slot) -> Result<(), UpdateError> {
        let known = slot.agent();
        match self.api(&known).get_opt(&slot.address.1).await? {
            Some(newer) if newer.uid() == known.uid() && !slot.is_closed() => {
                self.learn(newer);
                Ok(())
            }
            _ => {
                self.remove(&slot.address, known.metadata.uid.as_deref());
                Err(UpdateError::Gone)
            }
        }
    }

    /// Has this replica note itself on the Agent, if that is news. Gives the probes that this poll answers.
    pub(crate) fn hold_poll(self: &Arc<Self>, slot: &Arc<Slot>) -> i64 {
        let presence = slot.agent().presence();
        if presence.replica != self.platform.replicas.me || presence.answered != presence.probes {
            *lock(&slot.claim) = Some(presence.probes);
            self.schedule(slot);
        }
        presence.probes
    }

    /// Whether this replica decides for the host, and reports its silence.
    pub(super) fn speaks_for(&self, slot: &Slot) -> bool {
        lock(&slot.claim).is_some()
            || self.platform.replicas.speaks_for(&slot.agent().presence().replica)
    }

    pub(super) fn liveness(&self, slot: &Slot, newcomer: &str) -> Liveness {
        lock(&slot.presence).liveness(
            newcomer,
            Instant::now(),
            self.platform.replicas.in_touch_for(),
        )
    }

    /// Cuts the host's poll short, whichever replica holds it, to learn whether it polls again.
    pub(super) async fn probe(
        self: &Arc<Self>,
        slot: &Slot,
        newcomer: &str,
    ) -> Result<(), UpdateError> {
        let _turn = slot.turn.lock().await;
        let (asked, agent) = (Instant::now(), slot.agent());
        if lock(&slot.presence).needs_probe(newcomer, asked) {
            let mut status = agent.status.clone().unwrap_or_default();
            status.presence.probes += 1;
            self.learn(k8s::patch_status(&self.platform.client, &*agent, &status).await?);
            lock(&slot.presence).note_probe(newcomer, asked, Instant::now());
        }
        Ok(())
    }
}
