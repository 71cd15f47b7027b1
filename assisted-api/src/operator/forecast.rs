//! Edits of an Agent's spec, played through the lifecycle itself, so that a preview cannot differ from the deed.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::Surroundings;
use crate::lifecycle::{self, Assessment, Context, Event, Host};
use crate::resources::{Agent, AgentSpec};

#[derive(Clone)]
pub(super) struct Forecast<'a> {
    /// The Agent as it is stored.
    pub(super) agent: &'a Agent,
    pub(super) surroundings: &'a Surroundings,
    /// The spec and the host after `patches`.
    pub(super) spec: AgentSpec,
    pub(super) host: Host,
    pub(super) patches: Vec<Value>,
    context: Context,
}

impl<'a> Forecast<'a> {
    pub(super) fn new(agent: &'a Agent, surroundings: &'a Surroundings) -> Result<Self, String> {
        if agent.hardware().is_none() {
            return Err("it has not reported its disks yet".into());
        }
        if agent.record().is_some_and(|record| record.running_install().is_some()) {
            return Err("an install is under way; wait for it, or withdraw the approval".into());
        }
        if agent.record().is_some_and(|record| record.is_erasing()) {
            return Err("its disks are being erased; wait for that".into());
        }
        let profiles = surroundings.profile.iter();
        let context = Context {
            connected: agent.shows_connected(),
            is_approved_unseen: agent.is_approved_unseen(),
            agent_uid: agent.uid().unwrap_or_default(),
            infra_env_profile: surroundings.infra_env_profile.clone(),
            profiles: profiles.map(|object| (object.name_any(), object.profile())).collect(),
            ..Context::default()
        };
        let (spec, host) = (agent.spec.clone(), agent.host());
        Ok(Self { agent, surroundings, spec, host, patches: Vec::new(), context })
    }

    /// Plays one merge patch, whose values are replaced whole.
    pub(super) fn patch(&mut self, patch: Value) -> Result<(), String> {
        let mut spec = json!(self.spec);
        for (field, value) in patch.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        self.spec = serde_json::from_value(spec).map_err(|error| error.to_string())?;
        let host = std::mem::take(&mut self.host);
        (self.host, _) = lifecycle::step(host, &self.spec.request(), &self.context, Event::Tick)
            .map_err(|rejection| rejection.0)?;
        self.patches.push(patch);
        Ok(())
    }

    pub(super) fn assess(&self) -> Assessment {
        lifecycle::assess(&self.host, &self.spec.request(), &self.context)
    }
}
