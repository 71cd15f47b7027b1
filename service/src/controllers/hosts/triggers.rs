//! When a host is reconciled although its Agent has not changed.

use std::sync::Arc;
use std::time::Duration;

use muster_assisted_api::resources::{Agent, BareMetalHost};
use muster_lifecycle::bare_metal;

use super::Hosts;
use crate::platform::k8s::{self, Address, lock};

const HEARTBEAT_CHECK: Duration = Duration::from_secs(2);

impl Hosts {
    pub(super) fn add_triggers(self: &Arc<Self>) {
        let platform = &self.platform;
        platform.replicas.changes.add(self, |this, ()| this.schedule_where(|_| true));
        self.infra_envs.network_changes.add(self, |this, address| this.schedule_from(address));
        platform.infra_envs.changes.add(self, |this, change| {
            change.edits().take(1).for_each(|object| this.schedule_from(&k8s::address(object)));
        });
        platform.profiles.changes.add(self, |this, change| {
            for (namespace, _) in change.versions().take(1).map(k8s::address) {
                this.schedule_where(|agent| {
                    is_in(agent, &namespace)
                        || agent.binding().is_some_and(|it| it.namespace == namespace)
                });
            }
        });
        platform.pools.changes.add(self, |this, change| {
            for pool in change.versions_if(|pool| &pool.spec.install_profile_ref.name).take(1) {
                this.schedule_where(|agent| {
                    agent.binding().is_some_and(|it| it.pool_id == pool.id())
                });
            }
        });
        platform.classifications.changes.add(self, |this, change| {
            if let Some(object) = change.edits().next() {
                if change.new.is_none() {
                    this.queries.forget(object);
                }
                let (namespace, _) = k8s::address(object);
                this.schedule_where(|agent| is_in(agent, &namespace));
            }
        });
        platform.bare_metal_hosts.changes.add(self, |this, change| {
            let said = |host: &BareMetalHost| bare_metal::health::view(host);
            for host in change.edits().chain(change.versions_if(said).take(1)) {
                let paired = host.status.as_ref().and_then(|status| status.agent.clone());
                let paired = paired.and_then(|name| this.get(&(k8s::address(host).0, name)));
                this.candidates_for(host)
                    .iter()
                    .chain(&paired)
                    .for_each(|slot| this.schedule(slot));
            }
        });
    }

    fn schedule_from(&self, (namespace, infra_env): &Address) {
        self.schedule_where(|agent| {
            is_in(agent, namespace) && agent.infra_env() == Some(infra_env)
        });
    }

    fn schedule_where(&self, is_concerned: impl Fn(&Agent) -> bool) {
        self.all()
            .iter()
            .filter(|slot| is_concerned(&slot.agent()))
            .for_each(|slot| self.schedule(slot));
    }

    /// Gives as many waiting hosts their turn as there is room for.
    pub(super) fn admit_waiting(&self) {
        let mut room = self.room();
        let mut waiting = lock(&self.waiting);
        while let Some(next) = waiting.first().cloned() {
            let weight = self.get(&next).map_or(0, |slot| self.weight(&slot.agent()));
            let Some(left) = room.checked_sub(weight) else { break };
            room = left;
            waiting.remove(&next);
            self.queue.add(next);
        }
    }

    /// Looks for hosts that have fallen silent or are overdue, which no write tells of.
    pub(super) async fn check_heartbeats(self: Arc<Self>) {
        loop {
            tokio::time::sleep(HEARTBEAT_CHECK).await;
            let now = k8s::now();
            for slot in self.all() {
                self.skip_if_held_by_other_replica(&slot);
                let agent = slot.agent();
                let record = agent.record();
                if let Some(running) = record.and_then(|record| record.running_install()) {
                    self.images.keep(&running.image_checksum);
                }
                let is_overdue =
                    record.is_some_and(|record| muster_lifecycle::is_overdue(record.phase(), now));
                let is_connected =
                    slot.is_connected() && !record.is_some_and(|record| record.has_left());
                let has_lost_resident =
                    record.is_some_and(|it| it.live_resident().is_some()) && !slot.hears_resident();
                if is_connected != agent.shows_connected()
                    || has_lost_resident
                    || (is_overdue && agent.condition("BootOverdue").is_none())
                {
                    self.schedule(&slot);
                }
            }
            self.admit_waiting();
        }
    }
}

fn is_in(agent: &Agent, namespace: &str) -> bool {
    agent.metadata.namespace.as_deref() == Some(namespace)
}
