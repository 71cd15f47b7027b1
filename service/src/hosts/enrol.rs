//! Giving an enrolling machine its record.

use std::sync::Arc;
use std::time::Instant;

use kube::api::PostParams;
use kube::{Api, ResourceExt};
use muster_assisted_api::enrolment::{self, Enrolment, Occupant, Placement};
use muster_assisted_api::lifecycle::{self, Event};
use muster_assisted_api::resources::{Agent, AgentSpec, InfraEnv};
use uuid::Uuid;

use super::registry::key_hash;
use super::{Holder, Hosts, Slot, UpdateError};
use crate::cluster::{self, lock};

/// How an enrolment ended.
pub(crate) enum Enrolled {
    As(Uuid, Arc<Slot>),
    /// Not yet, for this reason. The machine is to ask again.
    Later(String),
}

impl Hosts {
    pub(crate) async fn enrol(
        self: &Arc<Self>,
        infra_env: &InfraEnv,
        proposed: Uuid,
        newcomer: Enrolment,
    ) -> Result<Enrolled, UpdateError> {
        let namespace = infra_env.namespace().unwrap_or_default();
        let slot_of = |id: Uuid| self.get(&(namespace.clone(), id.to_string()));
        let relatives = self.relatives(&namespace, &newcomer);
        let mut ids = enrolment::candidates(proposed, &newcomer).to_vec();
        // A re-adopted record has an id that its machine's present facts do not lead to.
        let alike = relatives.iter().filter(|(_, holder)| holder.identity == newcomer.identity);
        ids.extend(alike.filter_map(|(name, _)| name.parse::<Uuid>().ok()));
        let occupants = ids.into_iter().map(|id| {
            let Some(slot) = slot_of(id) else { return (id, Occupant::Free) };
            let liveness = lock(&slot.presence).liveness(&newcomer.key_hash, Instant::now());
            let holder = slot.agent().record().and_then(|record| record.enrolment.clone());
            (id, holder.map_or(Occupant::Unclaimed, |holder| Occupant::Held(holder, liveness)))
        });
        let occupants: Vec<_> = occupants.collect();
        let raced = || Ok(Enrolled::Later("its record changed at the same moment".into()));

        let (id, collides_with, twin) = match enrolment::place(&newcomer, &occupants) {
            None => {
                return Ok(Enrolled::Later(
                    "every id that it could have is taken; reboot it".into(),
                ));
            }
            Some(Placement::Known(id)) => {
                return slot_of(id).map_or_else(raced, |slot| Ok(Enrolled::As(id, slot)));
            }
            Some(Placement::Wait(id)) => {
                if let Some(slot) = slot_of(id)
                    .filter(|slot| lock(&slot.presence).probe(&newcomer.key_hash, Instant::now()))
                {
                    slot.probes.send_modify(|count| *count += 1);
                }
                return Ok(Enrolled::Later(format!(
                    "checking whether the machine's last boot still holds the record {id}"
                )));
            }
            Some(Placement::Reclaim(id)) => (id, None, None),
            Some(Placement::New { id, collides_with, twin }) => (id, collides_with, twin),
        };
        let former_key = occupants.iter().find_map(|(candidate, occupant)| match occupant {
            Occupant::Held(holder, _) if *candidate == id => Some(holder.key_hash.clone()),
            _ => None,
        });
        let slot = match slot_of(id) {
            Some(slot) => slot,
            None => self.create(infra_env, id).await?,
        };
        if key_hash(&slot.agent()) != former_key.as_deref() {
            return raced();
        }
        // The other record hears first: were that lost, a twin could later take it over with its approval.
        if let Some(other) = twin.or(collides_with).and_then(slot_of) {
            self.apply(
                &other,
                Holder::Anyone,
                Event::Collided { other: id.to_string(), is_twin: twin.is_some() },
            )
            .await?;
        }
        let is_new = former_key.is_none() && twin.is_none();
        if let Some(found) = lifecycle::resemblance(&newcomer, &relatives).filter(|_| is_new) {
            self.apply(&slot, Holder::Anyone, Event::Resembles(found)).await?;
        }
        let event = Event::Enrolled {
            enrolment: newcomer,
            is_twin: twin.is_some(),
            collides_with: twin.or(collides_with).map(|id| id.to_string()),
        };
        lock(&slot.presence).hear(Instant::now());
        match self.apply(&slot, Holder::Key(former_key), event).await {
            Ok(()) => Ok(Enrolled::As(id, slot)),
            Err(UpdateError::Gone) => raced(),
            Err(error) => Err(error),
        }
    }

    /// The records that share a fact with `newcomer`, by name.
    fn relatives(&self, namespace: &str, newcomer: &Enrolment) -> Vec<(String, Enrolment)> {
        let registry = lock(&self.registry);
        let related =
            registry.slots().filter(|slot| slot.address.0 == namespace).filter_map(|slot| {
                let agent = slot.agent.borrow();
                let holder = agent.record()?.enrolment.as_ref()?;
                let is_related = !holder.shared_with(newcomer).is_empty();
                is_related.then(|| (slot.address.1.clone(), holder.clone()))
            });
        related.collect()
    }

    /// An Agent has no owner: deleting its InfraEnv must not forget what the host was approved for or holds.
    async fn create(
        self: &Arc<Self>,
        infra_env: &InfraEnv,
        id: Uuid,
    ) -> Result<Arc<Slot>, UpdateError> {
        let mut spec = AgentSpec::default();
        spec.approved =
            infra_env.spec.agent_approval.as_ref().is_some_and(|approval| approval.auto_approve);
        let mut agent = Agent::new(&id.to_string(), spec);
        *agent.labels_mut() = infra_env.agent_labels();
        let api = Api::<Agent>::namespaced(
            self.client.clone(),
            &infra_env.namespace().unwrap_or_default(),
        );
        let stored = match api.create(&PostParams::default(), &agent).await {
            Err(error) if cluster::has_code(&error, 409) => api.get(&agent.name_any()).await?,
            created => created?,
        };
        Ok(self.remember(stored).0)
    }
}
