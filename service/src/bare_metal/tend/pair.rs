//! Handing a BareMetalHost's wishes to its Agent.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use muster_assisted_api::bare_metal::{self, ERASE_ONCE};
use muster_assisted_api::lifecycle::{Event, Notice};
use muster_assisted_api::resources::Agent;

use super::Tender;
use crate::cluster;
use crate::hosts::Holder;

impl Tender {
    /// Finds the machine's Agent and hands it what the BareMetalHost says. The inner error is why there is none.
    pub(super) async fn pair(&mut self) -> anyhow::Result<Result<Option<Arc<Agent>>, String>> {
        let (Some(sighting), Some(mac), Some(_)) =
            (&self.sighting, self.object.boot_mac(), self.object.infra_env())
        else {
            return Ok(Ok(None));
        };
        let conflict = |rival| {
            Ok(Err(format!(
                "the BareMetalHost {rival} has the same boot MAC address; correct one of them"
            )))
        };
        if let Some(rival) =
            sighting.rival.as_ref().and_then(|_| self.hosts.bare_metal.rival(&self.object))
        {
            return conflict(rival);
        }
        let namespace = self.object.namespace().unwrap_or_default();
        let slots = self.hosts.with_mac(&namespace, &mac);
        let agents: Vec<Arc<Agent>> = slots.iter().map(|slot| slot.agent()).collect();
        let paired = match bare_metal::pair(
            &sighting.facts,
            self.object.serial(),
            &agents.iter().map(|agent| &**agent).collect::<Vec<_>>(),
        ) {
            Ok(paired) => paired.and_then(|paired| {
                slots.iter().zip(&agents).find(|(_, agent)| std::ptr::eq(&***agent, paired))
            }),
            Err(why) => return Ok(Err(why)),
        };
        let Some((slot, agent)) = paired else { return Ok(Ok(None)) };
        if let Some(patch) =
            bare_metal::agent_patch(&self.object, agent).map_err(|why| anyhow!(why))?
        {
            // One that came after the last look counts too, before anything is handed over.
            if let Some(rival) = self.hosts.bare_metal.rival(&self.object) {
                self.sighting = None;
                return conflict(rival);
            }
            let agents = Api::<Agent>::namespaced(self.hosts.cluster.client.clone(), &namespace);
            match agents
                .patch(&agent.name_any(), &PatchParams::default(), &Patch::Merge(patch))
                .await
            {
                Err(error) if !cluster::has_code(&error, 409) => {
                    return Err(error).context("cannot update its Agent");
                }
                _ => {}
            }
        } else if self.object.has_consent()
            && !self.status.history.consent_spent
            && self.hosts.accepts(slot, Event::Consent).await
        {
            // Spent first: a consent that is lost is asked for again, and one that is used twice destroys data.
            self.status.history.consent_spent = true;
            self.store().await?;
            self.hosts.apply(slot, Holder::Anyone, Event::Consent).await?;
            self.notify(Notice::normal("ConsentSpent", format!("{ERASE_ONCE} has been used")));
        }
        // One that was not needed must not lie in wait for whatever the disk holds in a year.
        let has_disk = agent
            .record()
            .is_some_and(|record| record.approved_disk().is_some() || record.install.is_some());
        self.status.history.consent_spent |= has_disk && self.object.has_consent();
        Ok(Ok(Some(Arc::clone(agent))))
    }
}
